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
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import passes
from chart import svg
from common import Json, jumar, print_table

HERE = Path(__file__).resolve().parent
WORKLOADS = "resnet18 resnet50 mobilenet_v2 convnext_tiny dcgan unet3d stn style_transfer seednet vit bert gpt2 llama"
FINETUNING = ["qwen3", "qwen3_lora", "qwen3_moe", "bert_classifier", "dit"]
TIMED_WORKLOADS = ["resnet50", "bert", "llama"]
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
class Setting:
    """What both sides run as."""

    chip: str
    dtype: str
    single_operator: bool = False

    def __str__(self) -> str:
        return f"{self.chip}, {self.dtype}, {'single-operator mode' if self.single_operator else 'defaults'}"


SETTINGS = [
    Setting("Ascend910B2", "bfloat16"),
    Setting("Ascend910B2", "float16"),
    Setting("Ascend950PR_9599", "bfloat16"),
    Setting("Ascend910B2", "float16", single_operator=True),
    Setting("Ascend910A", "float16", single_operator=True),
]
GIBIBYTES = {"Ascend910B2": 64, "Ascend950PR_9599": 128, "Ascend910A": 32}


@dataclass(frozen=True)
class Run:
    """The steps of some workloads in one setting. Sections and times go by "WORKLOAD SIDE"."""

    setting: Setting
    workloads: Sequence[str]
    sections: Json
    times: Json

    def ratio(self, workload: str, key: str) -> float:
        return float(self.sections[f"{workload} jumar"][key] / self.sections[f"{workload} eager"][key])

    def mean_ratio(self, key: str) -> float:
        return geometric_mean(self.ratio(workload, key) for workload in self.workloads)


def run_steps(root: Path, job: str, setting: Setting, workloads: Sequence[str]) -> Run:
    """Does one of the jobs of steps.py, in a process of its own."""
    trace, times = (root / f"{job}, {setting}{extension}" for extension in (".jsonl", ".json"))
    variables = {"JUMAR_EMULATOR_SOC": setting.chip, "JUMAR_EMULATOR_DRY": "1"}
    variables["JUMAR_EMULATOR_TRACE"] = "" if job == "time" else str(trace)
    variables["PYTHONPATH"] = os.pathsep.join([str(HERE.parent), os.environ.get("PYTHONPATH", "")])
    options = ["--graphs", root / "graphs", "--times", times, *["--single-operator"] * setting.single_operator]
    steps = [sys.executable, HERE / "steps.py", job, setting.dtype, *workloads, *options]
    command: list[Any] = ["sh", "-c", '. "$0" && exec "$@"', root / "toolkit/set_env.sh", *steps]
    subprocess.run(command, check=True, env=os.environ | variables, stdout=sys.stderr)
    sections = [] if job == "time" else json.loads(jumar("audit", trace, "--json"))["sections"]
    if too_large := [it["label"] for it in sections if it["peak_bytes"] > GIBIBYTES[setting.chip] << 30]:
        sys.exit(f"These do not fit an {setting.chip}: {', '.join(too_large)}")
    return Run(setting, workloads, {section["label"]: section for section in sections}, json.loads(times.read_text()))


def print_speedups(runs: Sequence[Run]) -> None:
    rows = [[name, *(f"{1 / run.ratio(name, 'modelled_ms'):.2f}" for run in runs)] for name in runs[0].workloads]
    rows.append([MEAN, *(f"**{1 / run.mean_ratio('modelled_ms'):.2f}**" for run in runs)])
    rows.append([f"Peak memory / peer's, {MEAN}", *(f"{run.mean_ratio('peak_bytes'):.2f}" for run in runs)])
    print_table("Modelled speed-up", ["Workload", *(str(run.setting) for run in runs)], rows)


def print_comparison(run: Run) -> None:
    def cell(workload: str, key: str, unit: float, spec: str) -> str:
        return " → ".join(format(run.sections[f"{workload} {side}"][key] / unit, spec) for side in ("eager", "jumar"))

    rows = [[workload, *(cell(workload, *column) for column in COLUMNS.values())] for workload in run.workloads]
    means = [f"**{run.mean_ratio(key):.2f}**" if key in AVERAGED else "" for key, _, _ in COLUMNS.values()]
    print_table(str(run.setting), ["Peer → Jumar", *COLUMNS], [*rows, [f"Jumar / peer, {MEAN}", *means]])


def print_finetuning(run: Run) -> None:
    def cells(workload: str, key: str, unit: float) -> list[str]:
        sections = (run.sections.get(f"{workload} {side}") for side in ("eager", "tuned", "jumar"))
        return ["" if section is None else f"{section[key] / unit:.1f}" for section in sections]

    head = [f"{side} {unit}" for unit in ("ms", "GB") for side in ("Default", "Tuned", "Jumar")]
    rows = ([name, *cells(name, "modelled_ms", 1), *cells(name, "peak_bytes", 1e9)] for name in run.workloads)
    print_table(f"Whole steps of fine-tuning: {run.setting}", ["Workload", *head], rows)


def print_host_times(run: Run) -> None:
    def row(workload: str) -> list[str]:
        eager, ours, replayed = (run.times[f"{workload} {side}"] for side in ("eager", "jumar", "replay"))
        steps = [f"{1e3 * side['step']:.1f} ({side['step'] / eager['step']:.2f})" for side in (ours, replayed)]
        first_call = [f"{ours['first_step'] - ours['compile']:.1f}", f"{ours['compile']:.2f}"]
        return [workload, f"{1e3 * eager['step']:.1f}", *steps, *first_call]

    head = ["Small size", "Peer ms", "Jumar ms (ratio)", "With replay", "First call: PyTorch s", "First call: Jumar s"]
    print_table(f"Time on the host: {run.setting}", head, map(row, run.workloads))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", default=WORKLOADS.split(), choices=WORKLOADS.split())
    parser.add_argument("--chips", nargs="+", default=list(GIBIBYTES), choices=GIBIBYTES)
    parser.add_argument("--keep", type=Path, help="keep the traces and graphs in this folder")
    parser.add_argument("--chart", type=Path, help="draw the speed-ups over torch_npu's defaults in this SVG file")
    args = parser.parse_args()
    settings = [setting for setting in SETTINGS if setting.chip in args.chips]
    if args.chart and settings[0].single_operator:
        parser.error("the chart needs a chip that has aclnn")
    with tempfile.TemporaryDirectory() as scratch:
        root = args.keep or Path(scratch)
        (root / "graphs").mkdir(parents=True, exist_ok=True)
        jumar("emulator", root / "toolkit")
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            whole_steps = pool.submit(run_steps, root, "finetune", SETTINGS[0], FINETUNING)
            runs = list(pool.map(lambda setting: run_steps(root, "compare", setting, args.workloads), settings))
        print_speedups(runs)
        for run in runs:
            print_comparison(run)
        print_finetuning(whole_steps.result())
        every_pass_pays = passes.check(root / "graphs")
        print_host_times(run_steps(root, "time", settings[0], TIMED_WORKLOADS))
    if args.chart:
        speedups = {
            f"{run.setting.chip}, {run.setting.dtype}": {
                **{workload: 1 / run.ratio(workload, "modelled_ms") for workload in run.workloads},
                MEAN: 1 / run.mean_ratio("modelled_ms"),
            }
            for run in runs
            if not run.setting.single_operator
        }
        args.chart.write_text(svg(speedups))
    sys.exit(not every_pass_pays)


main()
