"""Storage offsets, which `as_strided` counts in. Dynamo does not guard them, and tracing loses some."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch._dynamo.guards import GuardBuilder, install_guard
from torch._dynamo.source import TensorProperty, TensorPropertySource
from torch.fx import GraphModule, Node

from jumar._sizes import Sizes
from jumar._trace import view_source

aten = torch.ops.aten

# The ops that address the storage of their operand, each with the position of its argument `storage_offset`.
ADDRESSING_MEMORY: dict[object, int] = {
    aten.as_strided.default: 3,
    aten.as_strided_copy.default: 3,
    aten.as_strided_scatter.default: 4,
}
# What a change through a view becomes.
_SCATTERS = {
    aten.as_strided_scatter.default,
    aten.diagonal_scatter.default,
    aten.select_scatter.default,
    aten.slice_scatter.default,
}


def offset_sources(module: GraphModule, example_inputs: Sequence[Any]) -> list[TensorPropertySource]:
    """How Dynamo finds the storage offset of each tensor that it passes to its graph."""
    inputs = zip(module.graph.find_nodes(op="placeholder"), example_inputs, strict=True)
    tensors = (node for node, example in inputs if torch.is_tensor(example) and example.layout == torch.strided)
    traced = (node for node in tensors if _has_constant_offset(node.meta.get("example_value")))
    sources = (getattr(node, "_dynamo_source", None) for node in traced)
    return [TensorPropertySource(source, TensorProperty.STORAGE_OFFSET) for source in sources if source]


def guard_offsets(module: GraphModule, sources: Sequence[TensorPropertySource]) -> None:
    """Guards the inputs' offsets if AOTAutograd's graph counts from the start of an input's storage."""
    if any(map(_addresses_an_input, module.graph.nodes)):
        for source in sources:
            install_guard(source.make_guard(GuardBuilder.EQUALS_MATCH))


def _has_constant_offset(traced: object) -> bool:
    return isinstance(traced, torch.Tensor) and isinstance(traced.storage_offset(), int)


def storage_offset(node: Node, sizes: Sizes) -> int:
    """Where the node's tensor would start in its storage if PyTorch ran the graph."""
    moved = 0
    while (given := _given_offset(node)) is None and (source := _keeps_offset_of(node)) is not None:
        if node.target not in _SCATTERS:
            moved += sizes.layout(node.meta["val"]).offset - sizes.layout(source.meta["val"]).offset
        node = source
    if given is None:
        return moved + sizes.layout(node.meta["val"]).offset
    return moved + int(sizes.number(given.meta["val"] if isinstance(given, Node) else given))


def _given_offset(node: Node) -> Any:
    return _offset_argument(node) if node.target is aten.as_strided.default else None


def _offset_argument(node: Node) -> Any:
    if (position := ADDRESSING_MEMORY.get(node.target)) is None:
        return None
    return node.args[position] if position < len(node.args) else node.kwargs.get("storage_offset")


def _keeps_offset_of(node: Node) -> Node | None:
    """The tensor that the node is a view of, or a changed copy of with the same storage layout."""
    return node.all_input_nodes[0] if node.target in _SCATTERS else view_source(node)


def _addresses_an_input(node: Node) -> bool:
    if _offset_argument(node) is None:
        return False
    node = node.all_input_nodes[0]
    while (source := _keeps_offset_of(node)) is not None:
        node = source
    return node.op == "placeholder"
