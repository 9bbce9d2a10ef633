"""Runs mixed-precision training steps on `npu` tensors, in eager torch_npu and under Jumar, in one process.

`python benches/compare` starts it with the emulator in CANN's place, computing nothing and tracing every command.
"""

import argparse
import ctypes
import gc
import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch_npu
from workloads import WORKLOADS, Size, with_eager_attention

import jumar

TIMED_STEPS = 30


def training_step(workload: str, size: Size, backend: str) -> Callable[[], None]:
    with torch.device("meta"):
        model, examples, _ = WORKLOADS[workload](size)
    unplaced: Any = with_eager_attention(model).to_empty(device="npu")
    model = unplaced.npu()
    inputs = [torch.zeros(x.shape, dtype=x.dtype, device="npu") for x in examples]
    forward = torch.compile(model, backend="jumar", options={"strict": True}) if backend == "jumar" else model
    gradient: list[torch.Tensor] = []

    def step() -> None:
        model.zero_grad()
        with torch.autocast("npu", torch.float16):
            output = forward(*inputs)
        if not gradient:
            gradient.append(torch.zeros(output.shape, dtype=output.dtype, device="npu"))
        output.backward(gradient[0])
        torch_npu.npu.synchronize()

    return step


def seconds(step: Callable[[], None]) -> float:
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def measure(workload: str, backend: str, args: argparse.Namespace) -> dict[str, float]:
    """Marks the third step in the trace. Returns times on the host."""
    step = training_step(workload, args.size, backend)
    times = {"first_step": seconds(step), "compile": sum(report.compile_seconds for report in jumar.reports())}
    step()
    if args.size == "small":
        return times | {"step": statistics.median(seconds(step) for _ in range(TIMED_STEPS))}
    mark = ctypes.CDLL("libascendcl.so").jumarEmulatorMark
    mark(f"{workload} {backend}".encode())
    step()
    mark(b"")
    for index, program in enumerate(program for report in jumar.reports() for program in report.programs):
        (args.folder / f"{workload}.{index}.jir").write_text(program.source)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where graphs and times go")
    parser.add_argument("size", choices=["small", "full"])
    parser.add_argument("workloads", nargs="+")
    args = parser.parse_args()

    # Single-operator mode with private formats: the default on the 910A, and a choice on later chips.
    torch_npu.npu.set_compile_mode(jit_compile=True)
    torch_npu.npu.config.allow_internal_format = True
    times = {}
    for workload in args.workloads:
        for backend in ("eager", "jumar"):
            times[f"{workload} {backend}"] = measure(workload, backend, args)
            # What one run leaves on the device would count toward the next one's peak.
            torch.compiler.reset()
            jumar.clear_reports()
            gc.collect()
            torch_npu.npu.empty_cache()
    (args.folder / "times.json").write_text(json.dumps(times))


if __name__ == "__main__":
    main()
