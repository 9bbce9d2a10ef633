"""Checks the tensors that reach a program against those that it was compiled for.

Dynamo's guards cover only part of this. A saved tensor's hook, a gradient, or an op left to PyTorch may bring any
strides, a pending negation or no memory at all, and a graph of `npu` tensors may be given CPU tensors.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import torch

from jumar import _native
from jumar._layout import Layout

_Tensor = torch.Tensor
_KIND = attrgetter("shape", "dtype", "device")


@dataclass(frozen=True)
class Expected:
    """One argument of a stage, as the program reads it."""

    position: int
    name: str
    layout: Layout
    dtype: torch.dtype
    device: torch.device

    def fitted(self, tensor: torch.Tensor) -> torch.Tensor:
        """The tensor itself if the program can take it as it lies, and otherwise a copy that it can."""
        layout = self.layout
        if tensor.shape != layout.shape:
            given, wanted = list(tensor.shape), list(layout.shape)
            raise _native.Error(f"{self.name} has shape {given}, but the graph was compiled for {wanted}")
        # Autograd has gradients of zeros that own no memory.
        if tensor._is_zerotensor():
            tensor = torch.zeros(layout.shape, dtype=self.dtype, device=self.device)
        if tensor.is_neg():
            # torch_npu's own way to resolve the negation recurses without end.
            tensor = -torch._neg_view(tensor.detach())
        if tensor.dtype != self.dtype or not layout.describes(tensor):
            tensor = layout.copy_of(tensor.detach().to(self.dtype))
        if tensor.device != self.device:
            # Moving the tensor itself would close its gaps and spell out its repeats.
            memory = tensor.detach().as_strided((layout.span,), (1,)).to(self.device)
            tensor = memory.as_strided(layout.shape, layout.strides)
        return tensor


class Arrivals:
    """The tensor arguments of one stage."""

    def __init__(self, expected: Sequence[Expected]) -> None:
        self._expected = expected
        self._positions = [tensor.position for tensor in expected]
        self._kinds = [(tensor.layout.shape, tensor.dtype, tensor.device) for tensor in expected]
        self._strides = [tensor.layout.strides for tensor in expected]

    def fit(self, args: list[Any]) -> list[int]:
        """Replaces each argument that the program cannot take as it lies with a copy, and returns their positions."""
        tensors = [args[position] for position in self._positions]
        # This is the path of every step, so the usual case is found with no loop in Python.
        are_alike = list(map(_KIND, tensors)) == self._kinds and list(map(_Tensor.stride, tensors)) == self._strides
        if are_alike and not any(map(_Tensor.is_neg, tensors)) and not any(map(_Tensor._is_zerotensor, tensors)):
            return []
        for expected, tensor in zip(self._expected, tensors, strict=True):
            args[expected.position] = expected.fitted(tensor)
        given = zip(self._positions, tensors, strict=True)
        return [position for position, tensor in given if args[position] is not tensor]


def store(argument: torch.Tensor, content: torch.Tensor) -> None:
    """Gives its new content to an argument that the program could not update where it lies."""
    if argument.is_neg():
        argument, content = torch._neg_view(argument), -content
    argument.copy_(content)
