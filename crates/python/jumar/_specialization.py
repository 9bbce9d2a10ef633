"""A graph compiled for one set of shapes and formats."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import torch

from jumar._launch import Foreign, Role
from jumar._program import Context, Program


@dataclass(slots=True)
class Memo:
    """What one forward call leaves for its backward call."""

    block: Any
    """The program's saved values."""
    seed: torch.Tensor | None
    prepared: Sequence[torch.Tensor]
    """What was prepared from frozen weights."""
    values: dict[Any, Any] = field(default_factory=dict)
    """What the foreign ops of the backward stage read."""
    generator_states: dict[Any, torch.Tensor] = field(default_factory=dict)


class Specialization(Protocol):
    """Runs a graph for one set of shapes and formats."""

    program: Program

    def forward(self, args: Sequence[Any]) -> tuple[list[Any], Memo]:
        """The forward outputs, and what backward needs."""

    def backward(self, args: Sequence[Any], memo: Memo, *, keep: bool) -> list[Any]:
        """The gradients, given the kept inputs and the tangents. With `keep` the memo stays fit for another call."""


class WholeGraph:
    """Forward and backward as the two stages of one program."""

    def __init__(self, program: Program, roles: Sequence[Role], context: Context) -> None:
        self.program = program
        self._device, self._prepared = context.device, context.prepared
        self._saved_bytes = program.native.saved_bytes
        self._stages = program.load(*roles)
        self._needs_seed = any(stage.needs_seed for stage in self._stages)

    def forward(self, args: Sequence[Any], foreign: Foreign | None = None) -> tuple[list[Any], Memo]:
        preparation = self.program.preparation
        prepared = () if preparation is None else self._prepared.get(preparation, args)
        seed = self._device.seed() if self._needs_seed else None
        block = self._device.allocate_saved(self._saved_bytes) if self._saved_bytes else None
        return self._stages[0](args, (seed, *prepared), block, foreign), Memo(block, seed, prepared)

    def backward(self, args: Sequence[Any], memo: Memo, *, keep: bool, foreign: Foreign | None = None) -> list[Any]:
        block = memo.block
        if self._saved_bytes:
            if block is None:
                raise second_backward_error()
            if keep:
                block = self._device.copy_saved(block)
            else:
                memo.block = None
        return self._stages[1](args, (memo.seed, *memo.prepared), block, foreign)


def second_backward_error() -> RuntimeError:
    """What PyTorch says when the saved values have gone."""
    return RuntimeError(
        "Trying to backward through the graph a second time, after its saved values have been freed. "
        "Specify retain_graph=True in the first call."
    )
