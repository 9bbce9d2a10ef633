"""Compares `jumar audit` with the recorder's audit on the 13 full-size workloads, in eager torch_npu.

Usage: compare_audit.py SHARED JUMAR RECORDER EMULATOR [--soc Ascend910A]

JUMAR is the command; RECORDER and EMULATOR are the two toolkit folders. torch_npu must be on PYTHONPATH.
Exits with 1 if a figure differs by more than 10% for a reason that is not listed here.
"""

from __future__ import annotations

import argparse
import ctypes
import gc
import json
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

TOLERANCE = 0.1
# Our column, the recorder's, and the factor between their units.
COLUMNS = [
    ("launches", "commands", 1),
    ("kernels", "kernels", 1),
    ("hidden_conversions", "hidden_conversions", 1),
    ("ai_cpu_launches", "ai_cpu_commands", 1),
    ("layout_bytes", "layout_mb", 1e6),
    ("traffic_bytes", "traffic_mb", 1e6),
    ("peak_bytes", "peak_mb", 1e6),
    ("modelled_ms", "model_ms", 1),
]
EXPLAINED = {
    "style_transfer": "the recorder takes every BNTraining op to need NC1HWC0, but the vendor's selectors offer NCHW "
    "to BNTrainingUpdateGrad, and on the 910B to BNTrainingUpdate",
}


def issue_steps(args: argparse.Namespace) -> None:
    """Runs every workload over the libascendcl that this process finds, and marks one step of each."""
    import torch_npu
    from step import WORKLOADS, training_step  # type: ignore[import-not-found]

    mark = getattr(ctypes.CDLL("libascendcl.so"), args.mark)
    for name in runpy.run_path(str(WORKLOADS))["WORKLOADS"]:
        step = training_step(argparse.Namespace(models=WORKLOADS, workload=name, size="full", backend=None))
        step()
        mark(name.encode())
        step()
        mark(b"")
        del step
        gc.collect()
        torch_npu.npu.empty_cache()


def record(home: Path, mark: str, **settings: str) -> None:
    home = home.resolve()
    toolkit = {"ASCEND_HOME_PATH": str(home), "ASCEND_OPP_PATH": f"{home}/opp", "LD_LIBRARY_PATH": f"{home}/lib64"}
    subprocess.run([sys.executable, *sys.argv, "--mark", mark], env=os.environ | toolkit | settings, check=True)


def compare(args: argparse.Namespace, recording: Path, trace: Path) -> bool:
    from audit import audit  # type: ignore[import-not-found]

    record(args.recorder, "recorderMark", ACL_RECORD=str(recording), ACL_RECORD_SOC=args.soc)
    emulator = {"JUMAR_EMULATOR_TRACE": str(trace), "JUMAR_EMULATOR_SOC": args.soc, "JUMAR_EMULATOR_DRY": "1"}
    record(args.emulator, "jumarEmulatorMark", **emulator)
    sections = json.loads(subprocess.check_output([args.jumar, "audit", trace, "--json"]))["sections"]

    print(f"{'ours / the recorder':<20}", *(f"{ours:>20}" for ours, _, _ in COLUMNS), sep="")
    differences = []
    for section, theirs in zip(sections, audit(recording, args.soc), strict=True):
        pairs = {ours: (section[ours] / unit, theirs[name]) for ours, name, unit in COLUMNS}
        print(f"{section['label']:<20}", *(f"{f'{a:.0f} / {b:.0f}':>20}" for a, b in pairs.values()), sep="")
        differences += [(section["label"], name) for name, (a, b) in pairs.items() if abs(a - b) > TOLERANCE * b]
    for workload, column in differences:
        print(f"{workload}: {column} differs: {EXPLAINED.get(workload, 'UNEXPLAINED')}")
    return all(workload in EXPLAINED for workload, _ in differences)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("shared", "jumar", "recorder", "emulator"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--soc", default="Ascend910A")
    parser.add_argument("--mark", help=argparse.SUPPRESS)
    args = parser.parse_args()
    sys.path.insert(0, str(args.shared / "recorder"))
    if args.mark:
        issue_steps(args)
        return
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not compare(args, Path(scratch, "recording.jsonl"), Path(scratch, "trace.jsonl")))


if __name__ == "__main__":
    main()
