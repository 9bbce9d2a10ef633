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
from jumar._launch import Device, Foreign, ForeignAddresses, Launch, Role
from jumar._layout import PLAIN

_log = logging.getLogger("jumar")
_EXACT_MODE = "must_keep_origin_dtype"


class HostTensors:
    """CPU tensors, copied to and from a device or the emulator around each stage."""

    torch_device = torch.device("cpu")
    generator = torch.default_generator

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

    def run(
        self, launch: Launch, inputs: list[torch.Tensor], saved: _native.Memory | None, foreign: Foreign | None
    ) -> list[torch.Tensor]:
        outputs = [torch.empty_strided(o.shape, o.strides, dtype=o.dtype, device="cpu") for o in launch.outputs]
        sources, targets = ([tensor.data_ptr() for tensor in tensors] for tensors in (inputs, outputs))
        watch = launch.role is Role.BACKWARD
        host = None if foreign is None else ForeignAddresses(foreign, list)
        if launch.executable.run_from_host(launch.backward, watch, sources, targets, launch.updated, saved, host):
            # A gradient scaler looks for Inf, which a chip that saturates never gives.
            for gradient in filter(torch.is_floating_point, [*outputs, *(inputs[index] for index in launch.updated)]):
                gradient.fill_(torch.inf)
            if foreign is not None:
                foreign.has_overflowed = True
        return outputs


def precision_losses(executable: _native.Executable) -> list[str]:
    """A message for each of torch_npu's settings that makes a float32 command less precise."""
    if (torch_npu := _running_torch_npu()) is None:
        return []
    mode = torch_npu._C._npu_getOption("ACL_PRECISION_MODE")
    if command := executable.imprecise_command(mode.decode() if mode else None, "00"):
        cause = f"torch_npu's precision mode may use 16-bit floats in float32 commands such as {command}"
        return [f"{cause}; torch.npu.set_option({{'ACL_PRECISION_MODE': '{_EXACT_MODE}'}}) forbids that"]
    return [
        f"HF32 keeps about 11 bits in float32 commands such as {command}; set torch.npu.{ops}.allow_hf32 = False"
        for ops, digits in [("conv", "10"), ("matmul", "01")]
        if getattr(torch_npu.npu, ops).allow_hf32 and (command := executable.imprecise_command(_EXACT_MODE, digits))
    ]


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
