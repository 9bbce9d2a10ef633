"""Computes, while compiling, the constants that pass through a dtype that the device lacks.

Models build tables of positions in float64 or complex numbers and then narrow them. Where a table depends on nothing
but constants and sizes, one node takes the place of all that computes it, and the bridge makes that a constant.
"""

from __future__ import annotations

import itertools
import operator
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch._ops import OpOverload
from torch.fx import GraphModule, Interpreter, Node

from jumar._layout import DTYPES
from jumar._scalars import narrow
from jumar._trace import ancestors, extracted, is_number, is_random, is_tensor

_MARK = "jumar_table"


def is_table(node: Node) -> bool:
    """Whether the node's target gives a constant from its arguments, which are sizes."""
    return _MARK in node.meta


def with_tables(module: GraphModule) -> GraphModule:
    """Changes the graph in place."""
    if not any(map(_is_foreign, module.graph.nodes)):
        return module
    constants: set[Node] = set()
    for node in module.graph.nodes:
        if _is_pure(node) and all(operand in constants or is_number(operand) for operand in node.all_input_nodes):
            constants.add(node)
    for node in sorted(filter(_is_foreign, constants)):
        if node.meta["val"].dim() == 0 and node.meta["val"].dtype == torch.float64:
            constants.update(narrow(node, [user for user in node.users if user not in constants]))

    tables = [
        node
        for node in sorted(constants)
        if is_tensor(node) and not _is_foreign(node) and any(map(_is_foreign, node.all_input_nodes))
    ]
    steps = ancestors(tables, constants)
    host = _Host(module, steps)
    for node in tables:
        node.target, node.args, node.kwargs, node.meta[_MARK] = host.table(node), host.sizes[node], {}, True
    for node in sorted(steps, reverse=True):
        if not node.users:
            module.graph.erase_node(node)
    return module


class _Host:
    """Computes the tables on the CPU. They may share steps, each of which runs once if they are asked for in order."""

    def __init__(self, module: GraphModule, steps: set[Node]) -> None:
        self.sizes: dict[Node, tuple[Node, ...]] = {}
        """The numbers that each step depends on."""
        for step in sorted(steps):
            operands = (self.sizes.get(operand, (operand,)) for operand in step.all_input_nodes)
            self.sizes[step] = tuple(dict.fromkeys(itertools.chain(*operands)))
        originals = [*dict.fromkeys(itertools.chain(*self.sizes.values())), *self.sizes]
        copy = extracted(module, originals[: len(originals) - len(steps)], steps, [])
        self._copies = dict(zip(originals, copy.graph.nodes, strict=False))
        for step in copy.graph.nodes:
            if "device" in step.kwargs:
                step.update_kwarg("device", torch.device("cpu"))
        self._interpreter, self._lock = Interpreter(copy), threading.Lock()
        self._steps = frozenset(self._copies[step] for step in steps)
        self._missing = set(self._steps)
        self._waiting: dict[Node, set[Node]] = {}
        """The readers of each value that have not run. A value is kept only for them."""

    def table(self, node: Node) -> Callable[..., Any]:
        """A function from the node's sizes to its value."""
        step, device = self._copies[node], node.meta["val"].device
        inputs = [self._copies[size] for size in self.sizes[node]]

        def table(*sizes: Any) -> Any:
            with self._lock:
                return self._compute(step, dict(zip(inputs, sizes, strict=True))).to(device)

        return table

    def _compute(self, table: Node, sizes: dict[Node, Any]) -> Any:
        values = self._interpreter.env
        if any(values.get(size, value) != value for size, value in sizes.items()):
            values.clear()
            self._missing = set(self._steps)
        values.update(sizes)
        pending = sorted(ancestors([table], self._missing))
        for step in pending:
            values[step] = self._interpreter.run_node(step)
            self._missing.remove(step)
            self._waiting[step] = set(step.users)
        result = values[table]
        for step in pending:
            for operand in step.all_input_nodes:
                self._waiting.get(operand, set()).discard(step)
        touched = {table, *pending, *(operand for step in pending for operand in step.all_input_nodes)}
        for step in touched:
            if step in self._steps and not self._waiting[step]:
                del values[step]
                self._missing.add(step)
        return result


def _is_foreign(node: Node) -> bool:
    return is_tensor(node) and node.meta["val"].dtype not in DTYPES


def _is_pure(node: Node) -> bool:
    """Whether the same operands always give the same tensors."""
    if isinstance(node.target, OpOverload):
        return node.target.namespace == "aten" and not (is_random(node) or node.is_impure() or is_number(node))
    return node.target is operator.getitem or (node.op == "get_attr" and is_tensor(node))
