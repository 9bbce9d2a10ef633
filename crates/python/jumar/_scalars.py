"""Keeps arithmetic on Python floats on the host.

A float that changes between calls reaches the backend as a float64 scalar tensor, which the device has no kernels for.
What is computed from such scalars alone is computed before the program runs, and becomes further inputs.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx import Graph, Node

from jumar._trace import Trace, ancestors, extracted, is_number, is_tensor

aten = torch.ops.aten

_COMPARISONS = {aten.eq.Tensor, aten.ne.Tensor, aten.lt.Tensor, aten.le.Tensor, aten.gt.Tensor, aten.ge.Tensor}
# Elementwise ops that PyTorch does not tag as such.
_UNTAGGED = {aten.floor_divide.default, aten.masked_fill.Tensor, aten.fill.Tensor}


def hoist_scalars(trace: Trace) -> Callable[..., Sequence[Any]] | None:
    """Moves the nodes out of the trace. The result, if there are any, gives the new inputs from the old ones."""
    _restate_casts(trace.module.graph)
    primals = list(trace.forward.inputs)
    scalars = {node for node in primals if is_number(node) or (_is_scalar(node) and node not in trace.forward.updates)}
    if not any(_is_double(node) and node.users for node in scalars):
        return None
    graph = trace.module.graph
    for node in list(graph.nodes):
        known = scalars.union(primals) if is_number(node) else scalars
        if node.op == "call_function" and known.issuperset(node.all_input_nodes) and not node.is_impure():
            scalars.update([node] if is_number(node) or _is_scalar(node) else [])
    for node in list(filter(_is_double, scalars)):
        scalars.update(narrow(node, [user for user in node.users if user not in scalars]))

    doubles = [node for node in scalars if any(map(_is_double, [node, *node.all_input_nodes]))]
    moved = ancestors(doubles, scalars).difference(primals)
    tensors = set(filter(is_tensor, moved))
    results = [node for node in graph.nodes if node in tensors and not tensors.issuperset(node.users)]
    for stage in filter(None, [trace.forward, trace.backward]):
        stage.nodes = [node for node in stage.nodes if node not in tensors]
    trace.forward.inputs = [*primals, *results]

    return extracted(trace.module, primals, moved, results).forward


def narrow(scalar: Node, users: list[Node]) -> list[Node]:
    """Gives a float64 scalar in float32 to the users that round it so anyway, and returns the cast if there is one."""
    users = [user for user in users if _rounds_scalars(user)]
    if not users:
        return []
    with scalar.graph.inserting_before(min(users)):
        cast = scalar.graph.call_function(aten._to_copy.default, (scalar,), {"dtype": torch.float32})
    cast.meta["val"] = scalar.meta["val"].float()
    for user in users:
        user.replace_input_with(scalar, cast)
    return [cast]


def _restate_casts(graph: Graph) -> None:
    """PyTorch puts casts around an op with a changing float after tracing, so no decomposition has met them."""
    for cast in graph.find_nodes(op="call_function", target=torch.ops.prims.convert_element_type.default):
        source, dtype = cast.args
        cast.target, cast.args, cast.kwargs = aten._to_copy.default, (source,), {"dtype": dtype}


def _rounds_scalars(node: Node) -> bool:
    """Whether the node computes in float32 or less, whatever the dtype of an operand without axes."""
    if node.target in _COMPARISONS:
        return any(_is_narrow(operand) and operand.meta["val"].dim() > 0 for operand in node.all_input_nodes)
    return (node.target in _UNTAGGED or torch.Tag.pointwise in getattr(node.target, "tags", ())) and _is_narrow(node)


def _is_scalar(node: Node) -> bool:
    return is_tensor(node) and node.meta["val"].dim() == 0 and node.meta["val"].device.type == "cpu"


def _is_double(node: Node) -> bool:
    return is_tensor(node) and node.meta["val"].dtype == torch.float64


def _is_narrow(node: Node) -> bool:
    return is_tensor(node) and node.meta["val"].is_floating_point() and not _is_double(node)
