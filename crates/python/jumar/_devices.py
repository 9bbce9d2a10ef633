"""Chooses where programs run, and runs them for CPU tensors."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Sequence
from functools import cache
from types import ModuleType

import torch
from torch._subclasses.fake_tensor import unset_fake_temporarily

from jumar import _native
from jumar._launch import Device, Launch, Role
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
        sources, targets = ([tensor.data_ptr() for tensor in tensors] for tensors in (inputs, outputs))
        watch = launch.role is Role.BACKWARD
        if launch.executable.run_from_host(launch.backward, watch, sources, targets, launch.updated, saved):
            # A gradient scaler looks for Inf, which a chip that saturates never gives.
            for gradient in filter(torch.is_floating_point, [*outputs, *(inputs[index] for index in launch.updated)]):
                gradient.fill_(torch.inf)
        return outputs


def torch_npu_options() -> tuple[str | None, str] | None:
    """The precision mode and the HF32 digits, if torch_npu has set them. They hold for the whole process."""
    if (torch_npu := _running_torch_npu()) is None:
        return None
    mode = torch_npu._C._npu_getOption("ACL_PRECISION_MODE")
    return mode.decode() if mode else None, f"{torch_npu.npu.conv.allow_hf32:d}{torch_npu.npu.matmul.allow_hf32:d}"


def torch_npu_jit() -> bool | None:
    """Whether torch_npu, if it is running, has JIT compilation on. Its queued commands are compiled first."""
    if (torch_npu := _running_torch_npu()) is None:
        return None
    # Asking for the stream drains the queue.
    torch_npu._C._npu_getCurrentRawStream(torch_npu.npu.current_device())
    return bool(torch_npu._C._npu_getOption("jitCompile") == b"enable")


def _running_torch_npu() -> ModuleType | None:
    torch_npu = sys.modules.get("torch_npu")
    return torch_npu if torch_npu is not None and torch_npu.npu.is_initialized() else None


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
