"""Times a float32 training step in eager torch_npu on the emulator, beside PyTorch's own on the CPU.

Usage: python benches/emulator.py [WORKLOAD ...] [--threads N] [--single-operator]

First source the emulator's set_env.sh.
"""

from __future__ import annotations

import argparse
import os
import time
from collections.abc import Callable

import torch
from workloads import WORKLOADS

ROUNDS = 15


def training_step(name: str, device: str) -> Callable[[], None]:
    model, inputs, _ = WORKLOADS[name]("small")
    model = model.npu() if device == "npu" else model  # type: ignore[operator]
    inputs = tuple(x.to(device) for x in inputs)

    def step() -> None:
        model.zero_grad()
        model(*inputs).sum().backward()
        if device == "npu":
            torch.accelerator.synchronize()

    return step


def milliseconds(step: Callable[[], None]) -> tuple[float, float]:
    """Wall-clock time, and the CPU time of all threads."""
    wall, cpu = time.perf_counter(), time.process_time()
    step()
    return 1e3 * (time.perf_counter() - wall), 1e3 * (time.process_time() - cpu)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=["resnet18", "bert"])
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--single-operator", action="store_true", help="with JIT and private formats, not aclnn")
    args = parser.parse_args()
    os.environ["RAYON_NUM_THREADS"] = str(args.threads)
    torch.set_num_threads(args.threads)

    import torch_npu

    if args.single_operator:
        torch_npu.npu.set_compile_mode(jit_compile=True)
        torch_npu.npu.config.allow_internal_format = True
    torch_npu.npu.conv.allow_hf32 = False

    print(f"{'best of ' + str(ROUNDS):<24}{'CPU eager':>12}{'emulator':>12}{'ratio':>8}")
    for name in args.workloads:
        steps = [training_step(name, device) for device in ("cpu", "npu")]
        rounds = [[milliseconds(step) for step in steps] for _ in range(ROUNDS)]
        for clock, label in enumerate(["wall ms", "CPU ms"]):
            cpu, npu = (min(times[side][clock] for times in rounds) for side in range(2))
            print(f"{name + ', ' + label:<24}{cpu:>12.1f}{npu:>12.1f}{npu / cpu:>8.2f}")


if __name__ == "__main__":
    main()
