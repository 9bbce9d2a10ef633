"""Issues a steady training step of ResNet-18 in eager torch_npu: the step that `--example resnet18` audits.

Usage, with the emulator's set_env.sh sourced:

    JUMAR_EMULATOR_DRY=1 JUMAR_EMULATOR_TRACE=trace python benches/eager_step.py && jumar audit trace
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterable

import torch
import torch_npu
import torchvision

BATCH, SIDE = 32, 224

# torch_npu's foreach ops refuse private formats; its own fused optimisers are the fast way there.
OPTIMIZERS: dict[str, Callable[[Iterable[torch.nn.Parameter]], torch.optim.Optimizer]] = {
    "sgd": lambda parameters: torch.optim.SGD(parameters, 0.01, momentum=0.9, weight_decay=1e-4, foreach=False),
    "adamw": lambda parameters: torch.optim.AdamW(parameters, 0.01, weight_decay=0.01, foreach=False),
    "fused-sgd": lambda parameters: torch_npu.optim.NpuFusedSGD(parameters, 0.01, momentum=0.9, weight_decay=1e-4),
    "fused-adamw": lambda parameters: torch_npu.optim.NpuFusedAdamW(parameters, 0.01, weight_decay=0.01),
}


def training_step(name: str) -> Callable[[], None]:
    """Leaves out loss scaling, which would only add to eager's cost: on the 910A it needs the chip's overflow flag."""
    model = torchvision.models.resnet18().npu()
    optimizer = OPTIMIZERS[name](model.parameters())
    images, labels = torch.zeros(BATCH, 3, SIDE, SIDE), torch.arange(BATCH)

    def step() -> None:
        is_fused = hasattr(optimizer, "clip_grad_norm_fused_")
        optimizer.zero_grad(set_to_none=not is_fused)
        with torch.autocast("npu", torch.float16):
            loss = torch.nn.functional.cross_entropy(model(images.to("npu")), labels.to("npu"))
        loss.backward()
        if hasattr(optimizer, "clip_grad_norm_fused_"):
            optimizer.clip_grad_norm_fused_(1.0)
        else:
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=False)
        optimizer.step()
        loss.item()
        torch.accelerator.synchronize()

    return step


def main() -> None:
    torch_npu.npu.set_compile_mode(jit_compile=True)
    torch_npu.npu.config.allow_internal_format = True
    mark = ctypes.CDLL("libascendcl.so").jumarEmulatorMark
    for name in OPTIMIZERS:
        step = training_step(name)
        step()
        step()
        mark(name.encode())
        step()
        mark(b"")


if __name__ == "__main__":
    main()
