"""Computes, while compiling, the constants that pass through a dtype that the device lacks.

Models build tables of positions in float64 or complex numbers and then narrow them. Where a table depends on nothing
but constants and sizes, one node takes the place of all that computes it, and the bridge makes that a constant.
"""

from __future__ import annotations

import operator
from typing import Any

import torch
from torch._ops import OpOverload
from torch.fx import GraphModule, Node

from jumar._layout import DTYPES
from jumar._scalars import narrow
from jumar._trace import ancestors, extracted, is_number, is_tensor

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
    for node in reversed(tables):
        _replace(module, node, ancestors([node], constants))
    for node in sorted(steps, reverse=True):
        if not node.users:
            module.graph.erase_node(node)
    return module


def _replace(module: GraphModule, node: Node, steps: set[Node]) -> None:
    sizes = sorted({operand for step in steps for operand in step.all_input_nodes} - steps)
    on_host, device = extracted(module, sizes, steps, [node]), node.meta["val"].device
    for step in on_host.graph.nodes:
        if "device" in step.kwargs:
            step.update_kwarg("device", torch.device("cpu"))
    on_host.recompile()

    def table(*sizes: Any) -> Any:
        return on_host(*sizes)[0].to(device)

    node.target, node.args, node.kwargs, node.meta[_MARK] = table, tuple(sizes), {}, True


def _is_foreign(node: Node) -> bool:
    return is_tensor(node) and node.meta["val"].dtype not in DTYPES


def _is_pure(node: Node) -> bool:
    """Whether the same operands always give the same tensors."""
    if isinstance(node.target, OpOverload):
        is_random = torch.Tag.nondeterministic_seeded in node.target.tags
        return node.target.namespace == "aten" and not (is_random or node.is_impure() or is_number(node))
    return node.target is operator.getitem or (node.op == "get_attr" and is_tensor(node))
