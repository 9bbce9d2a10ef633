"""One of PyTorch's graphs, compiled anew for each set of shapes and formats that it meets."""

from __future__ import annotations

import itertools
import os
import threading
import time
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.fx import Node

from jumar import _reports
from jumar._cache import SpecializationCache
from jumar._devices import device_for
from jumar._errors import FallbackWarning, Unsupported, UnsupportedError, listing
from jumar._fallback import GraphInParts
from jumar._options import Options
from jumar._program import Context, RefusedNodesError
from jumar._scalars import hoist_scalars
from jumar._sizes import Sizes, symbol_readers
from jumar._specialization import Memo, Specialization, WholeGraph
from jumar._tickets import BACKWARD_STAGE
from jumar._trace import Trace, is_tensor

_serial_numbers = itertools.count()


class CompiledGraph:
    """A trace with a bounded cache of its specialisations."""

    def __init__(self, trace: Trace, options: Options, names: Mapping[Node, str], parameters: frozenset[Node]) -> None:
        self._trace, self._options, self._names, self._parameters = trace, options, names, parameters
        inputs = trace.forward.inputs
        self._device = device_for(_torch_device(trace), options.soc)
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
            return self._cache.get((sizes, formats), lambda: self._compile(Sizes(self._readers, sizes), formats))

    def _compile(self, sizes: Sizes, formats: Sequence[str | None]) -> Specialization:
        start = time.perf_counter()
        device, inputs = self._device, self._trace.forward.inputs
        known = {inputs[position]: name for position, name in zip(self._tensors, formats, strict=True) if name}
        compiler = self._options.compiler(device.native)
        context = Context(device, compiler, sizes, self._names, self._parameters, known, self._options.replay)
        compiled: Specialization
        refused: dict[Node, Unsupported] = {}
        try:
            compiled = WholeGraph(self._trace, context)
        except RefusedNodesError as error:
            refused = error.nodes
        if refused:
            compiled = parts = GraphInParts(self._trace, context, refused)
            # Under compiled autograd another program's backward stage stands in the graph, and that is no fallback.
            foreign = (node for node in self._trace.module.graph.nodes if node.target is not BACKWARD_STAGE)
            refused = {node: parts.refused[node] for node in foreign if node in parts.refused}
            self._fall_back(list(refused.values()))
            parts.load()
        self._report(compiled, tuple(refused.values()), time.perf_counter() - start)
        return compiled

    def _fall_back(self, ops: list[Unsupported]) -> None:
        if self._options.strict and ops:
            raise UnsupportedError(ops)
        if not self._warned.issuperset(ops):
            self._warned.update(ops)
            message = f"Jumar leaves these ops to PyTorch; the option `strict` forbids that:{listing(ops)}"
            warnings.warn(message, FallbackWarning, stacklevel=1)

    def _report(self, compiled: Specialization, fallbacks: tuple[Unsupported, ...], seconds: float) -> None:
        name, is_in_parts = f"graph_{next(_serial_numbers)}", isinstance(compiled, GraphInParts)
        programs = tuple(
            _reports.ProgramReport(f"{name}_part_{index}" if is_in_parts else name, program.native)
            for index, program in enumerate(compiled.programs)
        )
        not_replayed = tuple(reason for program in compiled.programs for reason in program.not_replayed)
        device = str(self._device.native)
        _reports.latest.append(_reports.Report(name, device, programs, fallbacks, seconds, not_replayed))
        if self._options.dump is not None:
            prefix = f"rank_{os.environ['RANK']}_" if "RANK" in os.environ else ""
            directory = Path(self._options.dump).expanduser()
            directory.mkdir(parents=True, exist_ok=True)
            for program in programs:
                (directory / f"{prefix}{program.name}.jir").write_text(program.source, encoding="utf-8")


def _torch_device(trace: Trace) -> torch.device:
    """The device of the graph's tensors. CPU scalars may stand beside those of another."""
    devices = (node.meta["val"].device for node in trace.module.graph.nodes if is_tensor(node))
    return next((device for device in devices if device.type != "cpu"), torch.device("cpu"))
