"""Keeps arithmetic on the host's scalars on the host.

A float that changes between calls reaches the backend as a float64 scalar tensor, which the device has no kernels for.
An optimiser of `npu` tensors counts its steps in CPU scalars. What is computed from such scalars alone is computed
before the program runs, and becomes further inputs.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch.fx import Graph, Node

from jumar._trace import Stage, Trace, ancestors, extracted, is_number, is_random, is_tensor

aten = torch.ops.aten

Result = TypeVar("Result")

_COMPARISONS = {aten.eq.Tensor, aten.ne.Tensor, aten.lt.Tensor, aten.le.Tensor, aten.gt.Tensor, aten.ge.Tensor}
# Elementwise ops that PyTorch does not tag as such.
_UNTAGGED = {aten.floor_divide.default, aten.masked_fill.Tensor, aten.fill.Tensor}


@dataclass(frozen=True)
class HostScalars:
    """The nodes that were moved out of a trace."""

    compute: Callable[..., Sequence[Any]]
    """From the graph's inputs, gives the new contents of those in `updated` and then the trace's new inputs."""
    updated: Sequence[int]

    def around(self, run: Callable[[Sequence[Any]], Result], args: Sequence[Any]) -> Result:
        """Calls `run` with the trace's inputs. The scalars change only if it succeeds."""
        values = self.compute(*args)
        result = run([*args, *values[len(self.updated) :]])
        for position, content in zip(self.updated, values, strict=False):
            args[position].copy_(content)
        return result


def hoist_scalars(trace: Trace, device: torch.device) -> HostScalars | None:
    """Moves the nodes out of the trace, if there are any."""
    graph, stage = trace.module.graph, trace.forward
    _restate_casts(graph)
    primals = list(stage.inputs)
    # A backward stage would need what the host has overwritten by then.
    takes_every_scalar = device.type != "cpu" and trace.backward is None
    scalars = {node for node in primals if _is_scalar(node) and (takes_every_scalar or node not in stage.updates)}
    if not any(node.users and (takes_every_scalar or _is_double(node)) for node in scalars):
        return None
    scalars.update(filter(is_number, primals))
    for node in list(graph.nodes):
        operands = (
            operand in scalars or (is_number(node) and operand.op == "placeholder") for operand in node.all_input_nodes
        )
        is_known = node.op == "call_function" and all(operands) and not node.is_impure() and not is_random(node)
        if is_known and (is_number(node) or _is_scalar(node)):
            scalars.add(node)
    for node in list(filter(_is_double, scalars)):
        scalars.update(narrow(node, [user for user in node.users if user not in scalars]))

    wanted = [node for node in scalars if takes_every_scalar or any(map(_is_double, [node, *node.all_input_nodes]))]
    moved = ancestors(filter(is_tensor, wanted), scalars).difference(primals)
    tensors = set(filter(is_tensor, moved))
    updated = [node for node in primals if node in scalars and stage.updates.get(node) in tensors]
    contents = [stage.updates.pop(node) for node in updated]
    for each in filter(None, [stage, trace.backward]):
        each.nodes = [node for node in each.nodes if node not in tensors]
    packed = _pack(stage, scalars, device) if takes_every_scalar else []
    stored, on_host = set(stage.updates.values()), tensors.union(packed)
    results = [node for node in sorted(tensors) if node in stored or not on_host.issuperset(node.users)]
    stage.inputs = [*primals, *results, *packed]
    host = extracted(trace.module, primals, [*moved, *packed], [*contents, *results, *packed])
    return HostScalars(host.forward, [primals.index(node) for node in updated])


def _pack(stage: Stage, scalars: Container[Node], device: torch.device) -> list[Node]:
    """Has the device's nodes read float32 scalars from one vector, and returns the node of that, if there is one."""
    readers: dict[Node, list[Node]] = {}
    for node in stage.nodes:
        if is_tensor(node) and node.meta["val"].device == device:
            for operand in node.all_input_nodes:
                if operand in scalars and is_tensor(operand) and operand.meta["val"].dtype == torch.float32:
                    readers.setdefault(operand, []).append(node)
    if not readers:
        return []
    graph, example = stage.nodes[0].graph, next(iter(readers)).meta["val"]
    with graph.inserting_before(graph.output_node()):
        vector = graph.call_function(_send, (list(readers), device))
    vector.meta["val"] = example.new_empty(len(readers), device=device)
    elements = []
    for index, (scalar, nodes) in enumerate(readers.items()):
        with graph.inserting_after(vector):
            element = graph.call_function(aten.select.int, (vector, 0, index))
        element.meta["val"] = example.new_empty((), device=device)
        elements.append(element)
        for node in nodes:
            node.replace_input_with(scalar, element)
    stage.nodes[:0] = elements
    return [vector]


def _send(scalars: Sequence[torch.Tensor], device: torch.device) -> torch.Tensor:
    # A copy from pinned memory waits for nothing.
    return torch.stack(list(scalars)).pin_memory().to(device, non_blocking=True)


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
