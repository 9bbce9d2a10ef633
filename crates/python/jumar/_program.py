"""One Jumar program, with the glue between its buffers and PyTorch's tensors."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch.fx import Node

from jumar import _native
from jumar._arrivals import Arrivals, Expected
from jumar._bridge import Bridge, Names, unsupported
from jumar._devices import torch_npu_jit, torch_npu_options
from jumar._errors import PerformanceWarning, PrecisionWarning, Unsupported
from jumar._launch import Buffer, Device, Launch, Role
from jumar._layout import DTYPES, PLAIN, Layout
from jumar._sizes import Sizes
from jumar._stage_call import Finish, StageCall
from jumar._trace import Stage, Trace, is_tensor, view_root

_SEED = "random_seed"
_SEED_BYTES = 8


@dataclass(frozen=True)
class Context:
    """What all programs of one specialisation share."""

    device: Device
    compiler: _native.Compiler
    sizes: Sizes
    names: Mapping[Node, str]
    """The user's names for the inputs."""
    parameters: frozenset[Node]
    formats: Mapping[Node, str]
    """The forward inputs whose formats are known. Any other tensor is taken plain."""
    replay: bool


class RefusedNodesError(Exception):
    """The nodes that keep a program from compiling."""

    def __init__(self, nodes: dict[Node, Unsupported]) -> None:
        super().__init__(nodes)
        self.nodes = nodes


@dataclass
class _Results:
    """How a stage's results come from its arguments, its output buffers and constants, laid end to end."""

    buffers: dict[str, Buffer] = field(default_factory=dict)
    holders: dict[Node, str] = field(default_factory=dict)
    constants: list[Any] = field(default_factory=list)
    sources: list[Node | str | int] = field(default_factory=list)
    """For each result: an argument, a buffer's name, or the position of a constant."""
    finishes: list[tuple[int, Finish]] = field(default_factory=list)
    copied_back: list[Node] = field(default_factory=list)
    """Inputs that the program cannot update itself. Their new contents are the last results."""


class Program:
    """Compiles a trace, or raises `RefusedNodesError`."""

    def __init__(self, trace: Trace, context: Context) -> None:
        self._context = context
        self.not_replayed: list[str] = []
        self._bridge = Bridge(trace.module, context.sizes)
        self._bridge.input_names.new(_SEED)
        self._inputs: dict[str, Node] = {}
        self._output_names = Names()
        self._stages = [trace.forward] if trace.backward is None else [trace.forward, trace.backward]
        self._results = [self._translate(stage, trace) for stage in self._stages]
        if self._bridge.refused:
            raise RefusedNodesError(self._bridge.refused)
        try:
            self.native = context.compiler.compile(self._bridge.builder)
        except _native.LoweringError as error:
            message, faults = error.args
            blamed = self._blamed()
            if not all(name in blamed for name, _ in faults):
                raise _native.Error(message) from None
            refused = {node: unsupported(node, why) for name, why in faults for node in blamed[name]}
            raise RefusedNodesError(refused) from None

    def load(self, *roles: Role) -> list[StageCall]:
        """Prepares the program on the device, and returns a callable for each stage, given what each is for."""
        device = self._context.device
        stays_on_device = device.torch_device.type != "cpu"
        replay = self._context.replay and stays_on_device
        executable = _native.Executable(self.native, device.native, torch_npu_jit(), replay)
        for index, stage in enumerate(["forward", "backward"][: len(roles)] if self._context.replay else []):
            obstacle = executable.replay_obstacle(index > 0) if stays_on_device else "its tensors are on the CPU"
            self.not_replayed += [f"the {stage} stage is not replayed: {obstacle}"] if obstacle else []
        if (options := torch_npu_options()) and (loss := executable.precision_loss(*options)):
            warnings.warn(loss, PrecisionWarning, stacklevel=1)
        for slow_path in [*self.native.warnings(), *device.native.take_warnings(), *self.not_replayed]:
            warnings.warn(slow_path, PerformanceWarning, stacklevel=1)
        return [self._stage_call(executable, index, role) for index, role in enumerate(roles)]

    def _blamed(self) -> dict[str, list[Node]]:
        """The nodes that answer for each name in the graph. An input's strides are the concern of its readers."""
        nodes = {node: [node] for stage in self._stages for node in stage.nodes}
        readers = {
            name: [user for user in node.users if user in nodes] or [node]
            for own_name, node in self._inputs.items()
            for name in (own_name, node.name)
        }
        return readers | {node.name: blamed for node, blamed in nodes.items()}

    def _translate(self, stage: Stage, trace: Trace) -> _Results:
        bridge, context = self._bridge, self._context
        if stage is trace.backward:
            bridge.builder.begin_backward()
        kept = set(trace.kept)
        for node in stage.inputs:
            if is_tensor(node) and (node.users or node in stage.updates) and node not in bridge.inputs:
                outlives_reads = trace.backward is None or stage is trace.backward or node in kept
                lasting = "parameter" if node in context.parameters else "input"
                name = bridge.input_names.new(context.names.get(node, node.name))
                self._inputs[name] = node
                bridge.declare(node, name, lasting if outlives_reads else "transient", context.formats.get(node, PLAIN))
        for node in stage.nodes:
            bridge.add(node)
        return _Results() if bridge.refused else self._deliver(stage)

    def _deliver(self, stage: Stage) -> _Results:
        """Declares the stage's outputs, with the strides and the aliasing that PyTorch traced."""
        results, sizes = _Results(), self._context.sizes
        for target, content in stage.updates.items():
            layout = sizes.layout(target.meta["val"])
            if target in self._bridge.inputs and layout.is_dense and self._is_on_device(target):
                name = self._output_names.new(f"updated_{self._context.names.get(target, target.name)}")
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

    def _gradient(self, results: _Results, gradient: Node, of: Node) -> str:
        """A gradient laid out like its input becomes that input's `grad` without a copy."""
        layout = self._context.sizes.layout(of.meta["val"])
        layout = layout if layout.is_dense else Layout.contiguous(layout.shape)
        name = self._output_names.new(f"grad_{self._context.names.get(of, of.name)}")
        self._declare_buffer(results, name, gradient, layout, self._context.formats.get(of, PLAIN))
        return name

    def _tensor(self, results: _Results, output: Node, root: Node, *, is_shared: bool) -> None:
        layout, root_layout = (self._context.sizes.layout(node.meta["val"]) for node in (output, root))
        if (is_shared or not layout.is_dense) and root_layout.is_dense:
            results.sources.append(self._buffer(results, root, root_layout))
            self._view(results, output, root)
        elif layout.is_dense:
            results.sources.append(self._buffer(results, output, layout))
        else:
            results.sources.append(self._buffer(results, output, Layout.contiguous(layout.shape)))
            results.finishes.append((len(results.sources) - 1, layout.copy_of))

    def _view(self, results: _Results, view: Node, root: Node) -> None:
        """Makes the latest result, so far `root`, into its view."""
        if view is not root:
            layout, root_layout = (self._context.sizes.layout(node.meta["val"]) for node in (view, root))
            results.finishes.append((len(results.sources) - 1, partial(_restride, layout, root_layout.offset)))

    def _buffer(self, results: _Results, node: Node, layout: Layout) -> str:
        """The name of the one buffer that holds the node."""
        if node not in results.holders:
            results.holders[node] = self._output_names.new(node.name)
            self._declare_buffer(results, results.holders[node], node, layout, PLAIN)
        return results.holders[node]

    def _declare_buffer(self, results: _Results, name: str, node: Node, layout: Layout, storage_format: str) -> None:
        results.buffers[name] = Buffer(layout.shape, layout.strides, node.meta["val"].dtype, storage_format)
        if not layout.is_empty:
            self._bridge.output(name, node, layout, storage_format)

    def _is_on_device(self, node: Node) -> bool:
        return bool(node.meta["val"].device.type == self._context.device.torch_device.type)

    def _stage_call(self, executable: _native.Executable, index: int, role: Role) -> StageCall:
        backward, stage, results = index > 0, self._stages[index], self._results[index]
        positions = {node: position for position, node in enumerate(stage.inputs)}
        read = [None if name == _SEED else self._inputs[name] for name in self.native.inputs(backward)]
        written = self.native.outputs(backward)
        # The buffers that the program does not write are empty, and come last.
        names = list(dict.fromkeys([*written, *results.buffers]))
        places: dict[Node | str | int, int] = dict(positions.items())
        places |= {name: len(positions) + index for index, name in enumerate(names)}
        places |= {index: len(positions) + len(names) + index for index in range(len(results.constants))}
        known = self._context.formats
        launch = Launch(
            executable,
            backward,
            role,
            # With one size for both stages, a caching allocator serves both from one block.
            executable.workspace_bytes + max(self.native.scratch_bytes(False), self.native.scratch_bytes(True)),
            outputs=[results.buffers[name] for name in names],
            formats=[PLAIN if node is None else known.get(node, PLAIN) for node in read],
            sizes=[_SEED_BYTES if node is None else self._stored_bytes(node) for node in read],
            # A saved tensor's hooks may have sent it through the host.
            unverified=[
                index for index, node in enumerate(read) if node is not None and (backward or node not in known)
            ],
            updated=[index for index, node in enumerate(read) if node in stage.updates],
        )
        on_device = set(read)
        viewed = {source for source in results.sources if isinstance(source, Node)}
        expected = [
            self._expected(node, position, is_read=node in on_device)
            for node, position in positions.items()
            if node in on_device or (node in viewed and node.meta["val"].layout == torch.strided)
        ]
        return StageCall(
            self._context.device,
            launch,
            Arrivals(expected),
            feeds=[len(positions) if node is None else positions[node] for node in read],
            constants=results.constants,
            picks=[places[source] for source in results.sources],
            finishes=results.finishes,
            copied_back=[positions[node] for node in results.copied_back],
            needs_seed=None in read,
        )

    def _expected(self, node: Node, position: int, *, is_read: bool) -> Expected:
        traced, context = node.meta["val"], self._context
        device = context.device.torch_device if is_read else traced.device
        return Expected(
            position, context.names.get(node, node.name), context.sizes.layout(traced), traced.dtype, device
        )

    def _stored_bytes(self, node: Node) -> int:
        traced, storage_format = node.meta["val"], self._context.formats.get(node, PLAIN)
        layout = self._context.sizes.layout(traced)
        shape = (layout.span,) if storage_format == PLAIN else layout.shape
        size = _native.storage_bytes(DTYPES[traced.dtype], shape, storage_format)
        assert size is not None, "the graph's input was built in this format"
        return size


def _restride(layout: Layout, root_offset: int, root: torch.Tensor) -> torch.Tensor:
    return root.as_strided(layout.shape, layout.strides, root.storage_offset() + layout.offset - root_offset)
