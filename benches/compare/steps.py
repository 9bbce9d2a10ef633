"""Runs mixed-precision training steps on `npu` tensors, in eager torch_npu and under Jumar, in one process.

`python benches/compare` starts it with the emulator in CANN's place, computing nothing and tracing every command.
"""

import argparse
import ctypes
import gc
import json
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import finetuning
import torch
import torch_npu
from tuning import tune
from workloads import WORKLOADS, with_eager_attention

import jumar

TIMED_STEPS = 30
JOBS = {
    "compare": "mark the third step of each side in the trace",
    "finetune": "the same for whole steps of fine-tuning, and for a peer that is tuned by hand",
    "time": "time each side on the host, at the small size",
}
# The arguments of `torch.compile`.
SIDES: dict[str, dict[str, Any] | None] = {
    "eager": None,
    "jumar": {"options": {"strict": True}},
    "replay": {"mode": "reduce-overhead"},
}


def training_step(workload: str, side: str, args: argparse.Namespace) -> Callable[[], None]:
    with torch.device("meta"):
        model, examples, _ = WORKLOADS[workload]("small" if args.job == "time" else "full")
    unplaced: Any = (with_eager_attention(model) if args.single_operator else model).to_empty(device="npu")
    model = unplaced.npu()
    inputs = [torch.zeros(x.shape, dtype=x.dtype, device="npu") for x in examples]
    forward = model if (settings := SIDES[side]) is None else torch.compile(model, backend="jumar", **settings)
    gradient: list[torch.Tensor] = []

    def step() -> None:
        model.zero_grad()
        with torch.autocast("npu", getattr(torch, args.dtype)):
            output = forward(*inputs)
        if not gradient:
            gradient.append(torch.zeros(output.shape, dtype=output.dtype, device="npu"))
        output.backward(gradient[0])
        torch_npu.npu.synchronize()

    return step


def finetuning_step(workload: str, side: str) -> Callable[[], None]:
    with torch.device("meta"):
        model, examples = finetuning.WORKLOADS[workload]("full")
    # Leaving the meta device unties the weights.
    getattr(model.to_empty(device="npu"), "tie_weights", lambda: None)()
    batch = {name: torch.zeros(x.shape, dtype=x.dtype, device="npu") for name, x in examples.items()}
    if side == "tuned":
        tune(model)
    backend = side if side == "jumar" else None
    whole_step = finetuning.training_step(model, batch, backend, fused=side == "tuned" or None)

    def step() -> None:
        whole_step()
        torch_npu.npu.synchronize()

    return step


def sides(workload: str, job: str) -> list[str]:
    if job != "finetune":
        return list(SIDES) if job == "time" else ["eager", "jumar"]
    # Default torch_npu reads the experts' offsets back to the host, and here nothing has computed them.
    return ["tuned", "jumar"] if workload.endswith("moe") else ["eager", "tuned", "jumar"]


def seconds(step: Callable[[], None]) -> float:
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def save_graphs(workload: str, args: argparse.Namespace) -> None:
    name = f"{workload}-{args.dtype}-{os.environ['JUMAR_EMULATOR_SOC']}{'-eager' * args.single_operator}"
    for index, program in enumerate(program for report in jumar.reports() for program in report.programs):
        (args.graphs / f"{name}{f'.{index}' if index else ''}.jir").write_text(program.source)


def measure(workload: str, side: str, args: argparse.Namespace) -> dict[str, float]:
    """Does the job for one workload. Returns times on the host."""
    step = finetuning_step(workload, side) if args.job == "finetune" else training_step(workload, side, args)
    times = {"first_step": seconds(step), "compile": sum(report.compile_seconds for report in jumar.reports())}
    step()
    if args.job == "time":
        return times | {"step": statistics.median(seconds(step) for _ in range(TIMED_STEPS))}
    mark = ctypes.CDLL("libascendcl.so").jumarEmulatorMark
    mark(f"{workload} {side}".encode())
    step()
    mark(b"")
    if args.job == "compare":
        save_graphs(workload, args)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=JOBS, help="; ".join(f"{job}: {meaning}" for job, meaning in JOBS.items()))
    parser.add_argument("dtype", choices=["float16", "bfloat16"])
    parser.add_argument("workloads", nargs="+")
    parser.add_argument("--single-operator", action="store_true", help="JIT, private formats and unfused attention")
    parser.add_argument("--graphs", type=Path, required=True, help="the folder for the graphs")
    parser.add_argument("--times", type=Path, required=True, help="the JSON file for the times")
    args = parser.parse_args()

    if args.single_operator:
        torch_npu.npu.set_compile_mode(jit_compile=True)
        torch_npu.npu.config.allow_internal_format = True
    times = {}
    for workload in args.workloads:
        for side in sides(workload, args.job):
            times[f"{workload} {side}"] = measure(workload, side, args)
            # What one run leaves on the device would count toward the next one's peak.
            torch.compiler.reset()
            jumar.clear_reports()
            gc.collect()
            torch_npu.npu.empty_cache()
    args.times.write_text(json.dumps(times))


if __name__ == "__main__":
    main()
