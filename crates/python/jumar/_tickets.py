"""Carries a forward call's state to its backward call, in the place that AOTAutograd has for a saved size.

Compiled autograd does not call the backward function that it was given. It copies the backward graph into one of its
own, and passes sizes by value. So that graph is one op, which finds the state by the ticket's number.
"""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from jumar._specialization import Memo, Specialization

# PyTorch would take a size of 0 or 1 for a constant.
_new_numbers = itertools.count(2)
# Taking these first keeps the numbers of a training loop steady, and compiled autograd from tracing each step anew.
_free_numbers: list[int] = []
_calls: weakref.WeakValueDictionary[int, ForwardCall] = weakref.WeakValueDictionary()
# The calls that checkpointing has repeated, by the storage of the block that each filled.
_repeats: weakref.WeakKeyDictionary[torch.UntypedStorage, ForwardCall] = weakref.WeakKeyDictionary()


class ForwardCall:
    """What one forward call leaves for its backward call."""

    def __init__(self, specialization: Specialization, memo: Memo, objects: dict[int, Any]) -> None:
        self._specialization, self._memo = specialization, memo
        self.objects = objects
        """What backward gives beside gradients, by position."""

    def take_block(self) -> torch.Tensor | None:
        """The saved block if it is a tensor. As a saved one it is subject to hooks, such as those of offloading."""
        block = self._memo.block
        if not isinstance(block, torch.Tensor):
            return None
        self._memo.block = None
        is_inside_backward = torch._C._current_graph_task_id() != -1
        if is_inside_backward:
            _repeats[block.untyped_storage()] = self
        return block

    def backward(self, block: torch.Tensor, inputs: Sequence[Any]) -> list[Any]:
        """The gradients, given the saved block if it travelled as a tensor, and the kept inputs and the tangents."""
        # A repeat whose inputs came back with other strides ran another program, which lays its block out otherwise.
        call = _repeats.get(block.untyped_storage(), self) if _repeats else self
        memo = replace(call._memo, block=block) if block.numel() else call._memo
        keep = torch._C._autograd._get_current_graph_task_keep_graph()
        return call._specialization.backward(inputs, memo, keep=keep)


class Ticket(int):
    """A number that no other live ticket has, and that keeps its call alive."""

    call: ForwardCall

    def __new__(cls, call: ForwardCall) -> Ticket:
        try:
            number = _free_numbers.pop()
        except IndexError:
            number = next(_new_numbers)
        ticket = super().__new__(cls, number)
        ticket.call = _calls[number] = call
        return ticket

    def __del__(self, free: list[int] = _free_numbers) -> None:
        free.append(int(self))


@torch.library.custom_op("jumar::backward_stage", mutates_args=())
def _backward_stage(
    ticket: int,
    block: torch.Tensor,
    inputs: Sequence[torch.Tensor],
    sizes: Sequence[int],
    kinds: str,
) -> list[torch.Tensor]:
    """`kinds` has the rank, dtype and device of each gradient, and `sizes` all their sizes."""
    gradients = [gradient for gradient in _calls[ticket].backward(block, inputs) if gradient is not None]
    # An op's results must have the strides that it promised, and memory of their own.
    taken = {tensor.untyped_storage().data_ptr() for tensor in inputs}
    for index, gradient in enumerate(gradients):
        if not gradient.is_contiguous() or gradient.untyped_storage().data_ptr() in taken:
            gradients[index] = gradient.clone(memory_format=torch.contiguous_format)
        taken.add(gradients[index].untyped_storage().data_ptr())
    return gradients


@_backward_stage.register_fake
def _(
    ticket: int, block: torch.Tensor, inputs: Sequence[torch.Tensor], sizes: Sequence[int], kinds: str
) -> list[torch.Tensor]:
    remaining = iter(sizes)
    return [
        torch.empty(list(itertools.islice(remaining, int(rank))), dtype=getattr(torch, dtype), device=device)
        for rank, dtype, device in map(str.split, kinds.splitlines())
    ]


BACKWARD_STAGE = torch.ops.jumar.backward_stage.default


def kinds_of(gradients: Sequence[torch.Tensor]) -> str:
    """The `kinds` of `BACKWARD_STAGE`, as text because an op can take no list of dtypes."""
    return "\n".join(f"{it.dim()} {str(it.dtype).removeprefix('torch.')} {it.device}" for it in gradients)
