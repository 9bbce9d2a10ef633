"""One of PyTorch's graphs, compiled anew for each set of shapes and formats that it meets."""

from __future__ import annotations

import itertools
import os
import threading
import time
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch._C._profiler import _RecordFunctionFast
from torch.fx import Node

from jumar import _advice, _reports
from jumar._cache import SpecializationCache
from jumar._devices import device_for
from jumar._dynamo import tracing_notes
from jumar._errors import FallbackWarning, Unsupported, UnsupportedError, listing, warn
from jumar._folding import fold_batch_norms
from jumar._foreign import GraphWithForeignOps
from jumar._layout import PLAIN
from jumar._options import Options
from jumar._prepared import PreparedWeights
from jumar._program import Context, Program
from jumar._scalars import hoist_scalars
from jumar._sizes import Sizes, symbol_readers
from jumar._specialization import Memo, Specialization, WholeGraph
from jumar._tickets import BACKWARD_STAGE
from jumar._trace import Trace, is_tensor
from jumar._translation import RefusedNodesError

_serial_numbers = itertools.count()


class CompiledGraph:
    """A trace with a bounded cache of its specialisations."""

    def __init__(
        self,
        trace: Trace,
        options: Options,
        names: Mapping[Node, str],
        parameters: frozenset[Node],
        buffers: Collection[Node],
    ) -> None:
        self._trace, self._options, self._names, self._parameters = trace, options, names, parameters
        self._frozen = trace.untrained(parameters.union(buffers)) if options.freeze else frozenset()
        if self._frozen:
            fold_batch_norms(trace, self._frozen)
        self._prepared = PreparedWeights()
        self._notes = tracing_notes()
        inputs = trace.forward.inputs
        self._device = device_for(trace.device, options.soc)
        self._host_scalars = hoist_scalars(trace, self._device.torch_device)
        self._readers = symbol_readers(inputs)
        self._tensors = [
            position
            for position, node in enumerate(inputs)
            if is_tensor(node) and node.meta["val"].device.type == self._device.torch_device.type
        ]
        self._cache = SpecializationCache(options)
        self._lock = threading.Lock()
        self._warned: set[Unsupported] = set()
        self._compilations = 0
        self._last_kinds: list[str] = []

    def forward(self, args: Sequence[Any]) -> tuple[Specialization, list[Any], Memo]:
        """Runs the specialisation that fits the arguments, and returns it with the outputs and what backward needs."""
        compiled = self._specialization(args)
        host = self._host_scalars
        outputs, memo = compiled.forward(args) if host is None else host.around(compiled.forward, args)
        for position, source in self._trace.forward.objects.items():
            outputs[position] = args[source]
        return compiled, outputs, memo

    def _specialization(self, args: Sequence[Any]) -> Specialization:
        sizes = tuple([read(args) for read in self._readers.values()])
        formats = self._device.formats([args[position] for position in self._tensors])
        with self._lock:
            return self._cache.get((sizes, formats), lambda: self._compile(args, Sizes(self._readers, sizes), formats))

    def _compile(self, args: Sequence[Any], sizes: Sizes, formats: Sequence[str | None]) -> Specialization:
        start, name, options = time.perf_counter(), f"graph_{next(_serial_numbers)}", self._options
        device, inputs = self._device, self._trace.forward.inputs
        known = {inputs[position]: name for position, name in zip(self._tensors, formats, strict=True) if name}
        compiler = options.compiler(device.native)
        context = Context(
            device.torch_device,
            sizes,
            self._names,
            self._parameters,
            known,
            compiler.writes_in_part,
            name=name,
            device=device,
            compiler=compiler,
            replay=options.replay,
            frozen=self._frozen,
            prepared=self._prepared,
        )
        with _RecordFunctionFast(f"jumar::{name} compile"):
            compiled, fallbacks = self._specialize(context)
        notes = (*self._notes, *self._note_change(args, known))
        program = _reports.ProgramReport(name, compiled.program.native)
        seconds, not_replayed = time.perf_counter() - start, tuple(compiled.program.not_replayed)
        _reports.latest.append(
            _reports.Report(name, str(device.native), (program,), fallbacks, seconds, not_replayed, notes)
        )
        if options.dump is not None:
            _dump(program, Path(options.dump).expanduser())
        return compiled

    def _specialize(self, context: Context) -> tuple[Specialization, tuple[Unsupported, ...]]:
        try:
            return WholeGraph(Program(self._trace, context), self._trace.roles, context), ()
        except RefusedNodesError as error:
            refused = error.nodes
        compiled = GraphWithForeignOps(self._trace, context, refused)
        # Under compiled autograd another program's backward stage stands in the graph, and that is no fallback.
        foreign = (node for node in self._trace.module.graph.nodes if node.target is not BACKWARD_STAGE)
        fallbacks = [compiled.refused[node] for node in foreign if node in compiled.refused]
        self._fall_back(fallbacks)
        compiled.load()
        return compiled, tuple(fallbacks)

    def _fall_back(self, ops: list[Unsupported]) -> None:
        if self._options.strict and ops:
            raise UnsupportedError(ops)
        if not self._warned.issuperset(ops):
            self._warned.update(ops)
            message = f"Jumar leaves these ops to PyTorch; the option `strict` forbids that:{listing(ops)}"
            warn(message, FallbackWarning)

    def _note_change(self, args: Sequence[Any], formats: Mapping[Node, str]) -> list[str]:
        """Says which input differs from the last compilation's, tensors first."""
        given = sorted(zip(self._trace.forward.inputs, args, strict=False), key=lambda pair: not is_tensor(pair[0]))
        kinds = [_kind(arg, formats.get(node)) for node, arg in given]
        compared = zip(given, self._last_kinds, kinds, strict=False)
        changes = (
            f"`{self._names.get(node, node.name)}` was {old} and is {new}"
            for (node, _), old, new in compared
            if old != new
        )
        change = next(changes, "its program had left the cache; see the option `cache_size`")
        self._compilations, self._last_kinds = self._compilations + 1, kinds
        return [_advice.about_new_sizes(self._compilations, change)] if self._compilations > 1 else []


def _kind(arg: Any, storage_format: str | None) -> str:
    """All of an argument that a specialisation depends on."""
    if not isinstance(arg, torch.Tensor) or arg.layout != torch.strided:
        return str(arg) if isinstance(arg, int) else ""
    strides = "" if arg.is_contiguous() else f" with strides {list(arg.stride())}"
    return f"{list(arg.shape)}{strides}{'' if storage_format in (None, PLAIN) else f' in {storage_format}'}"


def _dump(program: _reports.ProgramReport, directory: Path) -> None:
    prefix = f"rank_{os.environ['RANK']}_" if "RANK" in os.environ else ""
    directory.mkdir(parents=True, exist_ok=True)
    (directory / f"{prefix}{program.name}.jir").write_text(program.source, encoding="utf-8")
