"""Chooses where programs run, and runs them for CPU tensors."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Sequence
from functools import cache

import torch
from torch._subclasses.fake_tensor import unset_fake_temporarily

from jumar import _native
from jumar._launch import Device, Launch
from jumar._layout import PLAIN

_log = logging.getLogger("jumar")


class HostTensors:
    """CPU tensors, copied to and from a device or the emulator around each stage."""

    torch_device = torch.device("cpu")

    def __init__(self, soc: str | None) -> None:
        self.native = _native.Device.open(soc, int(os.environ.get("LOCAL_RANK", 0)))

    def formats(self, tensors: Sequence[torch.Tensor]) -> tuple[str | None, ...]:
        return (PLAIN,) * len(tensors)

    def seed(self) -> torch.Tensor:
        return torch.empty(1, dtype=torch.int64, device="cpu").random_()

    def allocate_saved(self, size: int) -> _native.Memory:
        return self.native.allocate(size, "the values saved for backward")

    def copy_saved(self, saved: _native.Memory) -> _native.Memory:
        return self.native.copy(saved)

    def run(self, launch: Launch, inputs: list[torch.Tensor], saved: _native.Memory | None) -> list[torch.Tensor]:
        outputs = [torch.empty_strided(o.shape, o.strides, dtype=o.dtype, device="cpu") for o in launch.outputs]
        # Autograd has gradients of zeros that own no memory.
        inputs = [tensor if tensor.data_ptr() else torch.zeros(tensor.shape, dtype=tensor.dtype) for tensor in inputs]
        sources, targets = ([tensor.data_ptr() for tensor in tensors] for tensors in (inputs, outputs))
        if launch.executable.run_from_host(launch.backward, sources, targets, launch.updated, saved):
            # A gradient scaler looks for Inf, which a chip that saturates never gives.
            for gradient in outputs:
                gradient.fill_(torch.inf)
        return outputs


def torch_npu_options() -> tuple[str | None, str] | None:
    """The precision mode and the HF32 digits, if torch_npu has set them. They hold for the whole process."""
    torch_npu = sys.modules.get("torch_npu")
    if torch_npu is None or not torch_npu.npu.is_initialized():
        return None
    mode = torch_npu._C._npu_getOption("ACL_PRECISION_MODE")
    return mode.decode() if mode else None, f"{torch_npu.npu.conv.allow_hf32:d}{torch_npu.npu.matmul.allow_hf32:d}"


@cache
def device_for(torch_device: torch.device, soc: str | None) -> Device:
    """The device that runs graphs whose tensors are on `torch_device`. It says once which that is."""
    device: Device
    if torch_device.type == "cpu":
        device = HostTensors(soc)
    elif torch_device.type == "npu":
        from jumar._npu import NpuTensors  # It needs torch_npu.

        with unset_fake_temporarily():
            device = NpuTensors(torch_device)
    else:
        raise _native.Error(f"Jumar runs cpu and npu tensors, not {torch_device.type} tensors")
    level = logging.WARNING if device.native.is_emulated else logging.INFO
    _log.log(level, "Jumar runs %s tensors on %s", torch_device, device.native)
    return device
