"""A graph compiled whole for one set of shapes and formats."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

import torch

from jumar._program import Context, Program
from jumar._trace import Trace


class Memo:
    """What one forward call leaves for its backward call."""

    __slots__ = ("block", "seed", "values")

    def __init__(self, block: Any = None, seed: torch.Tensor | None = None, values: Any = None) -> None:
        self.block = block
        """The program's saved values."""
        self.seed = seed
        self.values = values
        """The tensors that a graph in parts saves."""


class Specialization(Protocol):
    """Runs a graph for one set of shapes and formats."""

    programs: list[Program]

    def forward(self, args: Sequence[Any]) -> tuple[list[Any], Memo]:
        """The forward outputs, and what backward needs."""

    def backward(self, args: Sequence[Any], memo: Memo, *, keep: bool) -> list[Any]:
        """The gradients, given the kept inputs and the tangents. With `keep` the memo stays fit for another call."""


class WholeGraph:
    """Forward and backward as the two stages of one program."""

    def __init__(self, trace: Trace, context: Context) -> None:
        program = Program(trace, context)
        self.programs = [program]
        self._device = context.device
        self._saved_bytes = program.native.saved_bytes
        self._stages = program.load(*trace.roles)
        self._needs_seed = any(stage.needs_seed for stage in self._stages)

    def forward(self, args: Sequence[Any]) -> tuple[list[Any], Memo]:
        seed = self._device.seed() if self._needs_seed else None
        block = self._device.allocate_saved(self._saved_bytes) if self._saved_bytes else None
        return self._stages[0](args, seed, block), Memo(block, seed)

    def backward(self, args: Sequence[Any], memo: Memo, *, keep: bool) -> list[Any]:
        block = memo.block
        if self._saved_bytes:
            if block is None:
                raise second_backward_error()
            if keep:
                block = self._device.copy_saved(block)
            else:
                memo.block = None
        return self._stages[1](args, memo.seed, block)


def second_backward_error() -> RuntimeError:
    """What PyTorch says when the saved values have gone."""
    return RuntimeError(
        "Trying to backward through the graph a second time, after its saved values have been freed. "
        "Specify retain_graph=True in the first call."
    )
