"""What a stage asks of the device that runs it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Protocol

import torch

from jumar import _native


@dataclass(frozen=True)
class Buffer:
    """An output of a stage, before it is allocated."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype
    storage_format: str


class Role(Enum):
    """What a stage computes, which decides whether its saturating on a 910A counts as an overflow."""

    INFERENCE = auto()
    FORWARD = auto()
    """The first half of a training step. It may saturate on purpose, as an attention mask does."""
    BACKWARD = auto()


@dataclass(frozen=True)
class Launch:
    """One stage of a loaded program."""

    executable: _native.Executable
    backward: bool
    """Whether it is the program's second stage."""
    role: Role
    scratch_bytes: int
    outputs: Sequence[Buffer]
    formats: Sequence[str]
    """The format of each input."""
    sizes: Sequence[int]
    """The bytes of each input, from its first element to its last."""
    unverified: Sequence[int]
    """The positions of the inputs that may arrive in another format."""
    updated: Sequence[int]
    """The positions of the inputs that it overwrites."""
    is_replayed: bool


class Foreign(Protocol):
    """Runs the foreign commands of one launch, each known by its number."""

    has_overflowed: bool
    """Set by a device that reports a saturated gradient through the gradients themselves."""

    def operands(self, number: int) -> list[torch.Tensor]:
        """New tensors for the program to fill."""

    def results(self, number: int) -> list[torch.Tensor]:
        """Runs the command on those, and gives the tensors that the program reads."""


class ForeignAddresses:
    """A `Foreign` as the native code calls it. `settle` makes tensors fit for the device's copies."""

    def __init__(self, foreign: Foreign, settle: Callable[[list[torch.Tensor]], list[torch.Tensor]]) -> None:
        self._foreign, self._settle = foreign, settle
        self._held: list[torch.Tensor] = []

    def operands(self, number: int) -> list[int]:
        self._held = []
        return self._addresses(self._foreign.operands(number))

    def results(self, number: int) -> list[int]:
        self._held = []
        return self._addresses(self._foreign.results(number))

    def _addresses(self, tensors: list[torch.Tensor]) -> list[int]:
        # They must live until their copies are queued.
        self._held = self._settle(tensors)
        return [tensor.data_ptr() for tensor in self._held]


class Device(Protocol):
    """What the tensors of one torch device run on."""

    native: _native.Device
    torch_device: torch.device
    generator: torch.Generator

    def formats(self, tensors: Sequence[torch.Tensor]) -> tuple[str | None, ...]:
        """The format of each tensor, or None where a program cannot take it as it lies."""

    def seed(self) -> torch.Tensor:
        """The next seed from torch's generator."""

    def allocate_saved(self, size: int) -> Any:
        """The block that one forward call leaves for its backward call."""

    def copy_saved(self, saved: Any) -> Any:
        """Another such block with the same content."""

    def run(
        self, launch: Launch, inputs: list[torch.Tensor], saved: Any, foreign: Foreign | None
    ) -> list[torch.Tensor]:
        """Runs a stage and returns its outputs."""
