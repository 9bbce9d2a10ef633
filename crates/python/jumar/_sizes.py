"""Turns the symbolic sizes of a traced graph into the numbers of one call."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import sympy
import torch
from torch.fx import Node
from torch.types import py_sym_types

from jumar._layout import Layout

Reader = Callable[[Sequence[Any]], int]


class UnknownSizeError(Exception):
    """A size that depends on the contents of a tensor."""

    def __init__(self) -> None:
        super().__init__("a size or a number depends on the data")


def symbol_readers(inputs: Iterable[Node]) -> dict[sympy.Symbol, Reader]:
    """For each symbol in the inputs, a function that finds its value among a call's arguments."""
    readers: dict[sympy.Symbol, Reader] = {}

    def offer(size: object, reader: Reader) -> None:
        if isinstance(size, torch.SymInt) and size.node.expr.is_Symbol:
            readers.setdefault(size.node.expr, reader)

    for position, node in enumerate(inputs):
        value = node.meta.get("val")
        offer(value, itemgetter(position))
        if isinstance(value, torch.Tensor) and value.layout == torch.strided:
            for axis in range(value.dim()):
                offer(value.size(axis), partial(_measure, position, torch.Tensor.size, (axis,)))
                offer(value.stride(axis), partial(_measure, position, torch.Tensor.stride, (axis,)))
            offer(value.storage_offset(), partial(_measure, position, torch.Tensor.storage_offset, ()))
    return readers


def _measure(position: int, method: Callable[..., Any], axis: tuple[int, ...], args: Sequence[Any]) -> int:
    return int(method(args[position], *axis))


class Sizes:
    """Evaluates symbolic numbers, given the values of the symbols."""

    def __init__(self, symbols: Iterable[sympy.Symbol], values: Iterable[int]) -> None:
        self._bindings = {symbol: sympy.Integer(value) for symbol, value in zip(symbols, values, strict=True)}
        self._known: dict[sympy.Basic, sympy.Basic] = {}

    def number(self, value: Any) -> Any:
        """The plain number that a symbolic one stands for. Anything else is returned as it is."""
        if not isinstance(value, py_sym_types):
            return value
        expression = value.node.expr
        if expression not in self._known:
            self._known[expression] = expression.xreplace(self._bindings)
        if self._known[expression].free_symbols:
            raise UnknownSizeError
        return value.node.pytype(self._known[expression])

    def shape(self, tensor: torch.Tensor) -> tuple[int, ...]:
        """The shape of a traced tensor."""
        return tuple(map(self.number, tensor.shape))

    def layout(self, tensor: torch.Tensor) -> Layout:
        """The shape, strides and offset of a traced tensor."""
        strides = tuple(map(self.number, tensor.stride()))
        return Layout(self.shape(tensor), strides, self.number(tensor.storage_offset()))

    def dense_layout(self, tensor: torch.Tensor) -> Layout:
        """The layout for a copy of a traced tensor. Only its shape must be known."""
        try:
            return self.layout(tensor).made_dense()
        except UnknownSizeError:
            return Layout.contiguous(self.shape(tensor))

    def knows(self, sizes: Iterable[Any]) -> bool:
        """Whether none of these numbers depends on the data."""
        return all(self._bindings.keys() >= it.node.expr.free_symbols for it in sizes if isinstance(it, py_sym_types))
