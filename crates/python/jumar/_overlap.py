"""Orders a stage's nodes so that the device computes while a collective is under way."""

from __future__ import annotations

import operator
from collections.abc import Container

from torch.fx import Node

from jumar._trace import ancestors, view_source


def overlapped(nodes: list[Node], foreign: Container[Node]) -> list[Node]:
    """Starts each collective early and waits for it late. The collectives keep their order."""
    if not any(map(_is_wait, nodes)):
        return nodes
    return _with_early_starts(_with_late_waits(nodes), foreign)


def _with_late_waits(nodes: list[Node]) -> list[Node]:
    ordered: list[Node] = []
    held: dict[Node, int] = {}
    for position, node in enumerate(nodes):
        if _is_wait(node) or view_source(node) in held:
            held[node] = position
        else:
            ordered += [*sorted(ancestors(node.all_input_nodes, held), key=held.pop), node]
    return [*ordered, *held]


def _with_early_starts(nodes: list[Node], foreign: Container[Node]) -> list[Node]:
    """Of the work since the last foreign node, what a collective does not need comes after its start."""
    ordered: list[Node] = []
    since: dict[Node, None] = {}
    for node in nodes:
        if node not in foreign:
            since[node] = None
            continue
        is_start = _is_collective(node) and not _is_wait(node)
        may_pass = is_start or node.target is operator.getitem
        needed = ancestors(node.all_input_nodes, since) if may_pass else set(since)
        ordered += [*(it for it in since if it in needed), node]
        since = {it: None for it in since if it not in needed}
    return [*ordered, *since]


def _is_collective(node: Node) -> bool:
    return "c10d_functional" in getattr(node.target, "namespace", "")


def _is_wait(node: Node) -> bool:
    return _is_collective(node) and node.target.__name__.startswith("wait_tensor")  # type: ignore[union-attr]
