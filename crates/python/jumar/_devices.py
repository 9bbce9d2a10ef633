"""Where programs run, and how a stage gets its memory there."""

from __future__ import annotations

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol

import torch

from jumar import _native
from jumar._bridge import PLAIN

_log = logging.getLogger("jumar")


@dataclass(frozen=True)
class Buffer:
    """An output of a stage, before it is allocated."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype
    storage_format: str = PLAIN


@dataclass(frozen=True)
class Launch:
    """One stage of a loaded program."""

    executable: _native.Executable
    backward: bool
    outputs: Sequence[Buffer]
    updated: Sequence[int]
    """The positions of the inputs that it overwrites."""


class Device(Protocol):
    """What the tensors of one torch device run on."""

    native: _native.Device
    torch_device: torch.device

    def formats(self, tensors: Sequence[torch.Tensor]) -> tuple[int, ...]:
        """Codes that differ whenever `storage_format` would for one of the tensors."""

    def storage_format(self, tensor: torch.Tensor) -> str:
        """The format in which a program takes this tensor."""

    def seed(self) -> torch.Tensor:
        """The next seed from torch's generator."""

    def allocate_saved(self, size: int) -> Any:
        """The block that one forward call leaves for its backward call."""

    def copy_saved(self, saved: Any) -> Any:
        """Another such block with the same content."""

    def run(self, launch: Launch, inputs: list[torch.Tensor], saved: Any) -> list[torch.Tensor]:
        """Runs a stage and returns its outputs."""


class HostTensors:
    """CPU tensors, copied to and from a device or the emulator around each stage."""

    torch_device = torch.device("cpu")

    def __init__(self, soc: str | None) -> None:
        self.native = _native.Device.open(soc, int(os.environ.get("LOCAL_RANK", 0)))

    def formats(self, tensors: Sequence[torch.Tensor]) -> tuple[int, ...]:
        return ()

    def storage_format(self, tensor: torch.Tensor) -> str:
        return PLAIN

    def seed(self) -> torch.Tensor:
        return torch.empty(1, dtype=torch.int64, device="cpu").random_()

    def allocate_saved(self, size: int) -> _native.Memory:
        return self.native.allocate(size, "the values saved for backward")

    def copy_saved(self, saved: _native.Memory) -> _native.Memory:
        return self.native.copy(saved)

    def run(self, launch: Launch, inputs: list[torch.Tensor], saved: _native.Memory | None) -> list[torch.Tensor]:
        outputs = [torch.empty_strided(o.shape, o.strides, dtype=o.dtype, device="cpu") for o in launch.outputs]
        sources, targets = ([tensor.data_ptr() for tensor in tensors] for tensors in (inputs, outputs))
        launch.executable.run_from_host(launch.backward, sources, targets, launch.updated, saved)
        return outputs


@cache
def device_for(torch_device: torch.device, soc: str | None) -> Device:
    """The device that runs graphs whose tensors are on `torch_device`. It says once which that is."""
    if torch_device.type != "cpu":
        raise _native.Error(f"Jumar runs cpu and npu tensors, not {torch_device.type} tensors")
    device = HostTensors(soc)
    level = logging.WARNING if device.native.is_emulated else logging.INFO
    _log.log(level, "Jumar runs %s tensors on %s", torch_device, device.native)
    return device
