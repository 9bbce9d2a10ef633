"""`python -m programs FIRST..LAST` checks the programs of those seeds, goes on after a failure, and counts by kind."""

import argparse
import gc
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path

from programs.generate import describe, generate, kind_of
from programs.reduce import reduced
from programs.verdict import judge

OUTCOMES = ("agree", "fail", "PyTorch's")


def seeds(text):
    ranges = (part.partition("..") for part in text.split(","))
    return [seed for first, _, last in ranges for seed in range(int(first), int(last or first) + 1)]


def parse():
    parser = argparse.ArgumentParser(prog="python -m programs", description=__doc__)
    parser.add_argument("seeds", type=seeds, help="FIRST..LAST with both included, one seed, or several with commas")
    parser.add_argument("--device", choices=["cpu", "npu"], default="cpu")
    parser.add_argument("--soc", help="by default the device's chip, or on the CPU a 910A for every third seed")
    parser.add_argument("--kind", action="append", help="only the seeds of this kind")
    parser.add_argument("--no-reduce", action="store_true", help="show a failing program as it was drawn")
    parser.add_argument("--save", type=Path, help="a directory for the failing programs, which are then not printed")
    return parser.parse_args()


def check(seed, options):
    program = generate(seed, options.device, options.soc)
    verdict = judge(program)
    if not (verdict.faults or verdict.inherited):
        return "agree"
    if verdict.faults and not options.no_reduce:
        program, verdict = reduced(program, verdict)
    heading = describe(seed, program, verdict)
    if options.save:
        options.save.mkdir(parents=True, exist_ok=True)
        (options.save / f"{program.device}_{program.soc}_{seed}.py").write_text(heading + program.script())
    print(heading if options.save else heading + program.script(), flush=True)
    return "fail" if verdict.faults else "PyTorch's"


def main():
    options = parse()
    if options.device == "npu":
        import torch_npu

        options.soc = options.soc or torch_npu.npu.get_device_name()
    counts = defaultdict(Counter)
    for seed in options.seeds:
        if options.kind and kind_of(seed) not in options.kind:
            continue
        start = time.process_time()
        outcome = check(seed, options)
        if not counts:
            # Compiling makes much garbage, and each collection would walk all that PyTorch has imported by now.
            gc.freeze()
        for row in (kind_of(seed), "all"):
            counts[row].update({outcome: 1, "seconds": time.process_time() - start})
    print(f"{'kind':20}", *(f"{outcome:>10}" for outcome in OUTCOMES), "  CPU seconds")
    for kind, row in sorted(counts.items(), key=lambda item: (item[0] == "all", item[0])):
        print(f"{kind:20}", *(f"{row[outcome]:10}" for outcome in OUTCOMES), f"{row['seconds']:13.1f}")
    return 1 if counts["all"]["fail"] else 0


if __name__ == "__main__":
    sys.exit(main())
