"""Compares Jumar with eager torch_npu on the emulator, and prints the tables of docs/performance.md."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from chart import svg

Json = dict[str, Any]

HERE = Path(__file__).resolve().parent
CHIPS = ["Ascend910A", "Ascend910B2"]
WORKLOADS = "resnet18 resnet50 mobilenet_v2 convnext_tiny dcgan unet3d stn style_transfer seednet vit bert gpt2 llama"
TIMED_WORKLOADS = ["resnet50", "mobilenet_v2", "bert"]
PASSES = """cse simplify fold-transposes fuse-patterns fuse-norms sink-reshapes fuse-epilogues save-less
    propagate-formats permute-weights merge-moves hoist-constants cut-stages plan-memory"""
COLUMNS = {
    "Modelled ms": ("modelled_ms", 1, ".1f"),
    "Kernels": ("kernels", 1, ".0f"),
    "Rearranged MB": ("layout_bytes", 1e6, ".0f"),
    "Peak MB": ("peak_bytes", 1e6, ".0f"),
    "AI CPU commands": ("ai_cpu_launches", 1, ".0f"),
}
MEAN = "geometric mean"


@dataclass(frozen=True)
class Run:
    """The steps of some workloads on one chip. Sections and times go by "WORKLOAD BACKEND"."""

    chip: str
    folder: Path
    workloads: Sequence[str]
    sections: Json
    times: Json

    def ratio(self, workload: str, key: str) -> float:
        return float(self.sections[f"{workload} jumar"][key] / self.sections[f"{workload} eager"][key])

    def mean_ratio(self, key: str) -> float:
        ratios = [self.ratio(workload, key) for workload in self.workloads]
        return geometric_mean(ratios) if all(ratios) else 0.0


def jumar(*args: object) -> str:
    return subprocess.run(["jumar", *map(str, args)], check=True, stdout=subprocess.PIPE, text=True).stdout


def run_steps(root: Path, chip: str, size: str, workloads: Sequence[str]) -> Run:
    folder, toolkit = root / f"{chip}-{size}", root / "toolkit"
    folder.mkdir(parents=True, exist_ok=True)
    jumar("emulator", toolkit)
    trace = folder / "trace.jsonl"
    settings = {"JUMAR_EMULATOR_SOC": chip, "JUMAR_EMULATOR_DRY": "1"}
    settings["JUMAR_EMULATOR_TRACE"] = str(trace) if size == "full" else ""
    settings["PYTHONPATH"] = os.pathsep.join([str(HERE.parent), os.environ.get("PYTHONPATH", "")])
    steps = [sys.executable, HERE / "steps.py", folder, size, *workloads]
    command: list[Any] = ["sh", "-c", '. "$0" && exec "$@"', toolkit / "set_env.sh", *steps]
    subprocess.run(command, check=True, env=os.environ | settings, stdout=sys.stderr)
    sections = json.loads(jumar("audit", trace, "--json"))["sections"] if size == "full" else []
    times = json.loads((folder / "times.json").read_text())
    return Run(chip, folder, workloads, {section["label"]: section for section in sections}, times)


def print_table(title: str, head: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(
        f"### {title}\n", *("| " + " | ".join(row) + " |" for row in [head, ["---"] * len(head), *rows]), "", sep="\n"
    )


def print_comparison(run: Run) -> None:
    def cell(workload: str, key: str, unit: float, spec: str) -> str:
        return " → ".join(format(run.sections[f"{workload} {side}"][key] / unit, spec) for side in ("eager", "jumar"))

    rows = [[workload, *(cell(workload, *column) for column in COLUMNS.values())] for workload in run.workloads]
    means = [f"**{run.mean_ratio(key):.2f}**" for key, _, _ in list(COLUMNS.values())[:-1]]
    print_table(run.chip, ["Eager → Jumar", *COLUMNS], [*rows, [f"Jumar / eager, {MEAN}", *means, ""]])


def print_contributions(runs: Sequence[Run]) -> None:
    def compiled(run: Run, *switches: str) -> list[Json]:
        graphs = sorted(run.folder.glob("*.jir"))
        return [json.loads(jumar("compile", graph, "--soc", run.chip, "--json", *switches)) for graph in graphs]

    figures: dict[str, Callable[[Json], float]] = {
        "time": lambda report: report["step"]["modelled_ms"],
        "peak": lambda report: report["peak_bytes"],
    }
    with_all = {run.chip: compiled(run) for run in runs}

    def growth(*switches: str) -> Iterable[str]:
        for run in runs:
            pairs = list(zip(compiled(run, *switches), with_all[run.chip], strict=True))
            for figure in figures.values():
                yield f"{geometric_mean(figure(off) / figure(on) for off, on in pairs) - 1:+.1%}"

    rows = [[f"`{name}`", *growth("--without", name)] for name in PASSES.split()]
    head = ["Switched off", *(f"{run.chip} {figure}" for run in runs for figure in figures)]
    print_table("What each pass contributes", head, [*rows, ["All of them", *growth("--unoptimized")]])


def print_host_times(run: Run) -> None:
    def row(workload: str) -> list[str]:
        eager, ours = (run.times[f"{workload} {side}"] for side in ("eager", "jumar"))
        steps = [f"{1e3 * eager['step']:.1f} → {1e3 * ours['step']:.1f}", f"{ours['step'] / eager['step']:.2f}"]
        return [workload, *steps, f"{ours['first_step'] - ours['compile']:.1f}", f"{ours['compile']:.2f}"]

    head = ["Small size", "Step ms, eager → Jumar", "Ratio", "First call: PyTorch s", "First call: Jumar s"]
    print_table("Time on the host", head, map(row, run.workloads))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", default=WORKLOADS.split(), choices=WORKLOADS.split())
    parser.add_argument("--chips", nargs="+", default=CHIPS)
    parser.add_argument("--keep", type=Path, help="keep the traces and graphs in this folder")
    parser.add_argument("--chart", type=Path, help="draw the speed-ups in this SVG file")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = args.keep or Path(scratch)
        runs = [run_steps(root, chip, "full", args.workloads) for chip in args.chips]
        for run in runs:
            print_comparison(run)
        print_contributions(runs)
        print_host_times(run_steps(root, args.chips[0], "small", TIMED_WORKLOADS))
    if args.chart:
        speedups = {
            run.chip: {workload: 1 / run.ratio(workload, "modelled_ms") for workload in run.workloads}
            | {MEAN: 1 / run.mean_ratio("modelled_ms")}
            for run in runs
        }
        args.chart.write_text(svg(speedups))


main()
