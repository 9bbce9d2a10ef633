"""Compares Jumar with eager torch_npu on the emulator, and prints the tables of docs/performance.md.

It fails if switching a pass off lowers a workload's modelled time by more than 1%.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import passes
from chart import svg
from common import Json, jumar, print_table

HERE = Path(__file__).resolve().parent
DTYPES = {"Ascend910A": ["float16"], "Ascend910B2": ["float16", "bfloat16"]}
WORKLOADS = "resnet18 resnet50 mobilenet_v2 convnext_tiny dcgan unet3d stn style_transfer seednet vit bert gpt2 llama"
# The peer has no kernel for their trilinear upsampling in bfloat16.
NO_PEER = {("unet3d", "bfloat16"), ("seednet", "bfloat16")}
TIMED_WORKLOADS = ["resnet50", "mobilenet_v2", "bert"]
COLUMNS = {
    "Modelled ms": ("modelled_ms", 1, ".1f"),
    "Kernels": ("kernels", 1, ".0f"),
    "Rearranged MB": ("layout_bytes", 1e6, ".0f"),
    "Peak MB": ("peak_bytes", 1e6, ".0f"),
    "AI CPU commands": ("ai_cpu_launches", 1, ".0f"),
}
# The other columns hold zeros, of which a geometric mean says nothing.
AVERAGED = {"modelled_ms", "kernels", "peak_bytes"}
MEAN = "geometric mean"


@dataclass(frozen=True)
class Run:
    """The steps of some workloads on one chip in one dtype. Sections and times go by "WORKLOAD BACKEND"."""

    title: str
    workloads: Sequence[str]
    sections: Json
    times: Json

    def ratio(self, workload: str, key: str) -> float:
        return float(self.sections[f"{workload} jumar"][key] / self.sections[f"{workload} eager"][key])

    def mean_ratio(self, key: str) -> float:
        return geometric_mean(self.ratio(workload, key) for workload in self.workloads)


def run_steps(root: Path, job: str, chip: str, dtype: str, workloads: Sequence[str]) -> Run:
    """Does one of the jobs of steps.py, in a process of its own."""
    trace, times = (root / f"{job}-{dtype}-{chip}{extension}" for extension in (".jsonl", ".json"))
    settings = {"JUMAR_EMULATOR_SOC": chip, "JUMAR_EMULATOR_DRY": "1"}
    settings["JUMAR_EMULATOR_TRACE"] = str(trace) if job == "compare" else ""
    settings["PYTHONPATH"] = os.pathsep.join([str(HERE.parent), os.environ.get("PYTHONPATH", "")])
    steps = [sys.executable, HERE / "steps.py", job, dtype, *workloads, "--graphs", root / "graphs", "--times", times]
    command: list[Any] = ["sh", "-c", '. "$0" && exec "$@"', root / "toolkit/set_env.sh", *steps]
    subprocess.run(command, check=True, env=os.environ | settings, stdout=sys.stderr)
    sections = json.loads(jumar("audit", trace, "--json"))["sections"] if job == "compare" else []
    by_label = {section["label"]: section for section in sections}
    return Run(f"{chip}, {dtype}", workloads, by_label, json.loads(times.read_text()))


def print_comparison(run: Run) -> None:
    def cell(workload: str, key: str, unit: float, spec: str) -> str:
        return " → ".join(format(run.sections[f"{workload} {side}"][key] / unit, spec) for side in ("eager", "jumar"))

    rows = [[workload, *(cell(workload, *column) for column in COLUMNS.values())] for workload in run.workloads]
    means = [f"**{run.mean_ratio(key):.2f}**" if key in AVERAGED else "" for key, _, _ in COLUMNS.values()]
    print_table(run.title, ["Peer → Jumar", *COLUMNS], [*rows, [f"Jumar / peer, {MEAN}", *means]])


def print_host_times(run: Run) -> None:
    def row(workload: str) -> list[str]:
        eager, ours = (run.times[f"{workload} {side}"] for side in ("eager", "jumar"))
        steps = [f"{1e3 * eager['step']:.1f} → {1e3 * ours['step']:.1f}", f"{ours['step'] / eager['step']:.2f}"]
        return [workload, *steps, f"{ours['first_step'] - ours['compile']:.1f}", f"{ours['compile']:.2f}"]

    head = ["Small size", "Step ms, peer → Jumar", "Ratio", "First call: PyTorch s", "First call: Jumar s"]
    print_table("Time on the host", head, map(row, run.workloads))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", default=WORKLOADS.split(), choices=WORKLOADS.split())
    parser.add_argument("--chips", nargs="+", default=list(DTYPES), choices=DTYPES)
    parser.add_argument("--keep", type=Path, help="keep the traces and graphs in this folder")
    parser.add_argument("--chart", type=Path, help="draw the speed-ups in this SVG file")
    args = parser.parse_args()
    settings = [(chip, dtype) for chip in args.chips for dtype in DTYPES[chip]]
    with tempfile.TemporaryDirectory() as scratch:
        root = args.keep or Path(scratch)
        (root / "graphs").mkdir(parents=True, exist_ok=True)
        jumar("emulator", root / "toolkit")
        runs = []
        for chip, dtype in settings:
            if with_peer := [workload for workload in args.workloads if (workload, dtype) not in NO_PEER]:
                runs.append(run_steps(root, "compare", chip, dtype, with_peer))
                print_comparison(runs[-1])
            run_steps(root, "defaults", chip, dtype, args.workloads)
        every_pass_pays = passes.check(root / "graphs")
        print_host_times(run_steps(root, "time", *settings[0], TIMED_WORKLOADS))
    if args.chart:
        speedups = {
            run.title: {workload: 1 / run.ratio(workload, "modelled_ms") for workload in run.workloads}
            | {MEAN: 1 / run.mean_ratio("modelled_ms")}
            for run in runs
        }
        args.chart.write_text(svg(speedups))
    sys.exit(not every_pass_pays)


main()
