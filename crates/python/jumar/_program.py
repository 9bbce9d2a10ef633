"""One Jumar program, with the glue between its buffers and PyTorch's tensors."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import torch
from torch.fx import Node

from jumar import _native
from jumar._arrivals import Arrivals, Expected
from jumar._devices import precision_losses, torch_npu_jit
from jumar._errors import PerformanceWarning, PrecisionWarning, warn
from jumar._launch import Buffer, Device, Launch, Role
from jumar._layout import DTYPES, PLAIN
from jumar._origins import unsupported
from jumar._prepared import Preparation, PreparedWeights
from jumar._stage_call import StageCall
from jumar._trace import Trace
from jumar._translation import SEED, Boundary, RefusedNodesError, Results, Translation

_SEED_BYTES = 8


@dataclass(frozen=True)
class Context(Boundary):
    """What a specialisation is compiled with."""

    name: str
    device: Device
    compiler: _native.Compiler
    replay: bool
    frozen: frozenset[Node]
    """The inputs that are promised not to change."""
    prepared: PreparedWeights


class Program:
    """Compiles a trace, or raises `RefusedNodesError`."""

    def __init__(self, trace: Trace, context: Context) -> None:
        self._context = context
        self.not_replayed: list[str] = []
        translation = Translation(trace, context)
        self._inputs, self._stages, self._results = translation.inputs, translation.stages, translation.results
        frozen = {name for name, node in self._inputs.items() if node in context.frozen}
        try:
            self.native, preparation = context.compiler.compile(translation.builder, frozen)
        except _native.LoweringError as error:
            message, faults = error.args
            blamed = translation.blamed()
            if not all(name in blamed for name, _ in faults):
                raise _native.Error(message) from None
            refused = {node: unsupported(node, why) for name, why in faults for node in blamed[name]}
            raise RefusedNodesError(refused) from None
        self._prepared_bytes = dict(preparation.output_bytes()) if preparation else {}
        self.preparation = preparation and self._preparation(preparation)

    def load(self, *roles: Role) -> list[StageCall]:
        """Prepares the program on the device, and returns a callable for each stage, given what each is for."""
        device = self._context.device
        stays_on_device = device.torch_device.type != "cpu"
        replay = self._context.replay and stays_on_device
        executable = _native.Executable(self.native, device.native, torch_npu_jit(), replay)
        for index, stage in enumerate(["forward", "backward"][: len(roles)] if self._context.replay else []):
            obstacle = executable.replay_obstacle(index > 0) if stays_on_device else "its tensors are on the CPU"
            self.not_replayed += [f"the {stage} stage is not replayed: {obstacle}"] if obstacle else []
        for loss in precision_losses(executable):
            warn(loss, PrecisionWarning)
        for slow_path in [*self.native.warnings(), *device.native.take_warnings(), *self.not_replayed]:
            warn(slow_path, PerformanceWarning)
        stages = zip(["forward", "backward"], self._results, roles, strict=False)
        return [self._stage_call(name, self.native, executable, results, role) for name, results, role in stages]

    def _preparation(self, native: _native.Program) -> Preparation:
        """It is loaded only if no other specialisation has done its work."""
        buffers = {name: Buffer((size,), (1,), torch.uint8, PLAIN) for name, size in self._prepared_bytes.items()}

        @cache
        def load() -> StageCall:
            executable = _native.Executable(native, self._context.device.native, torch_npu_jit(), False)
            results = Results(buffers, sources=list(buffers))
            return self._stage_call("prepare", native, executable, results, Role.INFERENCE)

        positions = {node: position for position, node in enumerate(self._stages[0].inputs)}
        weights = [positions[self._inputs[name]] for name in native.inputs(False)]
        return Preparation(native.fingerprint(), weights, lambda args: load()(args))

    def _stage_call(
        self, label: str, native: _native.Program, executable: _native.Executable, results: Results, role: Role
    ) -> StageCall:
        backward = label == "backward"
        stage = self._stages[backward]
        positions = {node: position for position, node in enumerate(stage.inputs)}
        extra_bytes = {SEED: _SEED_BYTES} | self._prepared_bytes
        extra_positions = {name: len(positions) + index for index, name in enumerate(extra_bytes)}
        given = native.inputs(backward)
        read = [None if name in extra_bytes else self._inputs[name] for name in given]
        # The buffers that the program does not write are empty, and come last.
        names = list(dict.fromkeys([*native.outputs(backward), *results.buffers]))
        places: dict[Node | str | int, int] = dict(positions.items())
        places |= {name: len(positions) + index for index, name in enumerate(names)}
        places |= {index: len(positions) + len(names) + index for index in range(len(results.constants))}
        known = self._context.formats
        launch = Launch(
            executable,
            backward,
            role,
            # With one size for both stages, a caching allocator serves both from one block.
            executable.workspace_bytes + max(native.scratch_bytes(False), native.scratch_bytes(True)),
            outputs=[results.buffers[name] for name in names],
            formats=[PLAIN if node is None else known.get(node, PLAIN) for node in read],
            sizes=[
                extra_bytes[name] if name in extra_bytes else self._stored_bytes(self._inputs[name]) for name in given
            ],
            # A saved tensor's hooks may have sent it through the host.
            unverified=[
                index for index, node in enumerate(read) if node is not None and (backward or node not in known)
            ],
            updated=[index for index, node in enumerate(read) if node in stage.updates],
            is_replayed=self._context.replay and not self.not_replayed,
        )
        on_device = set(read)
        viewed = {source for source in results.sources if isinstance(source, Node)}
        expected = [
            self._expected(node, position, is_read=node in on_device)
            for node, position in positions.items()
            if node in on_device or (node in viewed and node.meta["val"].layout == torch.strided)
        ]
        return StageCall(
            f"jumar::{self._context.name} {label}",
            self._context.device,
            launch,
            Arrivals(expected),
            feeds=[extra_positions[name] if name in extra_bytes else positions[self._inputs[name]] for name in given],
            constants=results.constants,
            picks=[places[source] for source in results.sources],
            finishes=results.finishes,
            copied_back=[positions[node] for node in results.copied_back],
            needs_seed=SEED in given,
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
