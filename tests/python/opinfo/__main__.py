"""Runs PyTorch's operator tests through Jumar with `strict`, and compares the verdicts with the committed list."""

import argparse
import gc
import json
import logging
import sys
from collections import Counter
from fnmatch import fnmatchcase
from pathlib import Path

import torch

from .entries import DEFAULT_SOC, FAULT, PASSED, Settings, check, entries


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m opinfo", description=__doc__)
    parser.add_argument("names", nargs="*", default=["*"], help="entries to run, such as 'nn.functional.*'")
    parser.add_argument("--dtype", default="float32", help="such as float16, int64 or bool")
    parser.add_argument("--soc", default=DEFAULT_SOC)
    parser.add_argument("--interface", help="force aclop or aclnn")
    parser.add_argument("--samples", type=int, default=100, help="the most samples of one entry, taken evenly")
    parser.add_argument("--shard", type=int, nargs=2, default=(0, 1), metavar=("INDEX", "COUNT"))
    parser.add_argument("--dynamo", action="store_true", help="go through torch.compile")
    parser.add_argument("--log", type=Path, help="append verdicts here, and skip the entries that it already holds")
    parser.add_argument("--update", action="store_true", help="write the verdicts into the committed list")
    return parser.parse_args()


def main():
    args = parse_arguments()
    logging.disable(logging.ERROR)  # PyTorch logs a traceback for each op that it cannot trace.
    gc.freeze()  # Or every collection walks the whole database.
    settings = Settings(getattr(torch, args.dtype), args.soc, args.samples, args.dynamo, args.interface)
    known = entries(settings)
    names = [name for name in known if any(fnmatchcase(name, pattern) for pattern in args.names)]
    names = names[args.shard[0] :: args.shard[1]]
    if not names:
        sys.exit(f"no {args.dtype} entry is called {' or '.join(args.names)}")
    lines = args.log.read_text().splitlines() if args.log and args.log.exists() else []
    logged = {name: (verdict, reason) for name, verdict, reason in map(json.loads, lines)}
    listed = settings.exceptions()

    outcomes, surprises = {}, 0
    for name in names:
        verdict, reason = outcomes[name] = logged.get(name) or check(known[name], settings)
        if args.log and name not in logged:
            with args.log.open("a") as log:
                print(json.dumps([name, verdict, reason]), file=log)
        if verdict == FAULT or verdict != listed.get(name, [PASSED])[0]:
            surprises += verdict == FAULT or not args.update
            print(f"{name}: {verdict}: {reason}", flush=True)
    counts = Counter(verdict for verdict, _ in outcomes.values())
    print(f"{len(names)} entries:", ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common()))
    if args.update:
        rows = [(name, *outcome) for name, outcome in sorted((listed | outcomes).items()) if outcome[0] != PASSED]
        settings.exceptions_file.write_text("".join("\t".join(row) + "\n" for row in rows))
    return bool(surprises)


if __name__ == "__main__":
    sys.exit(main())
