"""Turns a trace into a Jumar graph, and works out how its results come from the graph's outputs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch.fx import Node

from jumar._bridge import Bridge, Names
from jumar._errors import Unsupported
from jumar._launch import Buffer
from jumar._layout import PLAIN, Layout
from jumar._sizes import Sizes
from jumar._stage_call import Finish
from jumar._trace import Stage, Trace, is_tensor, view_root

SEED = "random_seed"


@dataclass(frozen=True)
class Boundary:
    """What is known of a graph's inputs in one call."""

    torch_device: torch.device
    sizes: Sizes
    names: Mapping[Node, str]
    """The user's names for the inputs."""
    parameters: frozenset[Node]
    formats: Mapping[Node, str]
    """The forward inputs whose formats are known. Any other tensor is taken plain."""
    writes_in_part: bool
    """Whether the chip can update a slice of an input without copying the rest."""


class RefusedNodesError(Exception):
    """The nodes that keep a program from compiling."""

    def __init__(self, nodes: dict[Node, Unsupported]) -> None:
        super().__init__(nodes)
        self.nodes = nodes


@dataclass
class Results:
    """How a stage's results come from its arguments, its output buffers and constants, laid end to end."""

    buffers: dict[str, Buffer] = field(default_factory=dict)
    holders: dict[Node, str] = field(default_factory=dict)
    constants: list[Any] = field(default_factory=list)
    sources: list[Node | str | int] = field(default_factory=list)
    """For each result: an argument, a buffer's name, or the position of a constant."""
    finishes: list[tuple[int, Finish]] = field(default_factory=list)
    copied_back: list[Node] = field(default_factory=list)
    """Inputs that the program cannot update itself. Their new contents are the last results."""


class Translation:
    """Fills `builder`, or raises `RefusedNodesError`."""

    def __init__(self, trace: Trace, boundary: Boundary) -> None:
        self._boundary = boundary
        self._bridge = Bridge(trace.module, boundary.sizes)
        self._bridge.input_names.new(SEED)
        self._output_names = Names()
        self.builder = self._bridge.builder
        self.inputs: dict[str, Node] = {}
        self.stages = [trace.forward] if trace.backward is None else [trace.forward, trace.backward]
        self.results = [self._translate(stage, trace) for stage in self.stages]
        if self._bridge.refused:
            raise RefusedNodesError(self._bridge.refused)

    def blamed(self) -> dict[str, list[Node]]:
        """The nodes that answer for each name in the graph. An input's strides are the concern of its readers."""
        foreign = {node for stage in self.stages for node in stage.foreign}
        own = dict.fromkeys(node for stage in self.stages for node in stage.nodes if node not in foreign)
        imported = (it for stage in self.stages for command in stage.foreign.values() for it in command.results)
        readers = {
            name: [user for user in node.users if user in own] or [node]
            for own_name, node in [*self.inputs.items(), *((node.name, node) for node in imported)]
            for name in (own_name, node.name)
        }
        return readers | {node.name: [node] for node in own}

    def _translate(self, stage: Stage, trace: Trace) -> Results:
        bridge, boundary = self._bridge, self._boundary
        if stage is trace.backward:
            bridge.builder.begin_backward()
        kept = set(trace.kept)
        for node in stage.inputs:
            is_read = node.users and node not in stage.unread
            if is_tensor(node) and (is_read or node in stage.updates) and node not in bridge.inputs:
                outlives_reads = trace.backward is None or stage is trace.backward or node in kept
                lasting = "parameter" if node in boundary.parameters else "input"
                name = bridge.input_names.new(boundary.names.get(node, node.name))
                self.inputs[name] = node
                bridge.declare(
                    node, name, lasting if outlives_reads else "transient", boundary.formats.get(node, PLAIN)
                )
        if boundary.writes_in_part:
            bridge.partial_updates = {new for old, new in stage.updates.items() if new.args[:1] == (old,)}
        for node in stage.nodes:
            if node in stage.foreign:
                bridge.add_foreign(node, stage.foreign[node])
            else:
                bridge.add(node)
        return Results() if bridge.refused else self._deliver(stage)

    def _deliver(self, stage: Stage) -> Results:
        """Declares the stage's outputs, with the strides and the aliasing that PyTorch traced."""
        results, sizes = Results(), self._boundary.sizes
        for target, content in stage.updates.items():
            layout = sizes.layout(target.meta["val"])
            if target in self._bridge.inputs and layout.is_dense and self._is_on_device(target):
                name = self._output_names.new(f"updated_{self._boundary.names.get(target, target.name)}")
                self._bridge.update(name, target, content, layout)
            else:
                results.copied_back.append(target)

        inputs = set(stage.inputs)
        outputs = [*stage.outputs, *(stage.updates[target] for target in results.copied_back)]
        roots = [view_root(output, inputs) if is_tensor(output) else None for output in outputs]
        aliases: dict[Node | None, set[Node]] = {}
        for output, root in zip(outputs, roots, strict=True):
            aliases.setdefault(root, set()).add(output)
        for position, (output, root) in enumerate(zip(outputs, roots, strict=True)):
            if root is None:
                results.sources.append(len(results.constants))
                results.constants.append(sizes.number(output.meta.get("val") if isinstance(output, Node) else output))
            elif stage.gradient_of:
                results.sources.append(self._gradient(results, output, stage.gradient_of[position]))
            elif root in inputs and position < len(stage.outputs):
                results.sources.append(root)
                self._view(results, output, root)
            else:
                self._tensor(results, output, root, is_shared=len(aliases[root]) > 1 and root not in inputs)
            if root is not None and not self._is_on_device(output):
                results.finishes.append((position, partial(torch.Tensor.to, device=output.meta["val"].device)))
        return results

    def _gradient(self, results: Results, gradient: Node, of: Node) -> str:
        """A gradient laid out like its input becomes that input's `grad` without a copy."""
        layout = self._boundary.sizes.layout(of.meta["val"]).made_dense()
        name = self._output_names.new(f"grad_{self._boundary.names.get(of, of.name)}")
        self._declare_buffer(results, name, gradient, layout, self._boundary.formats.get(of, PLAIN))
        return name

    def _tensor(self, results: Results, output: Node, root: Node, *, is_shared: bool) -> None:
        layout, root_layout = (self._boundary.sizes.layout(node.meta["val"]) for node in (output, root))
        if (is_shared or not layout.is_dense) and root_layout.is_dense:
            results.sources.append(self._buffer(results, root, root_layout))
            self._view(results, output, root)
        elif layout.is_dense:
            results.sources.append(self._buffer(results, output, layout))
        else:
            results.sources.append(self._buffer(results, output, Layout.contiguous(layout.shape)))
            results.finishes.append((len(results.sources) - 1, layout.copy_of))

    def _view(self, results: Results, view: Node, root: Node) -> None:
        """Makes the latest result, so far `root`, into its view."""
        if view is not root:
            layout, root_layout = (self._boundary.sizes.layout(node.meta["val"]) for node in (view, root))
            results.finishes.append((len(results.sources) - 1, partial(_restride, layout, root_layout.offset)))

    def _buffer(self, results: Results, node: Node, layout: Layout) -> str:
        """The name of the one buffer that holds the node."""
        if node not in results.holders:
            results.holders[node] = self._output_names.new(node.name)
            self._declare_buffer(results, results.holders[node], node, layout, PLAIN)
        return results.holders[node]

    def _declare_buffer(self, results: Results, name: str, node: Node, layout: Layout, storage_format: str) -> None:
        results.buffers[name] = Buffer(layout.shape, layout.strides, node.meta["val"].dtype, storage_format)
        if not layout.is_empty:
            self._bridge.output(name, node, layout, storage_format)

    def _is_on_device(self, node: Node) -> bool:
        return bool(node.meta["val"].device.type == self._boundary.torch_device.type)


def _restride(layout: Layout, root_offset: int, root: torch.Tensor) -> torch.Tensor:
    return root.as_strided(layout.shape, layout.strides, root.storage_offset() + layout.offset - root_offset)
