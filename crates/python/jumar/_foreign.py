"""A graph with unsupported ops. It is still one program, and PyTorch runs those ops between its commands."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch.fx import GraphModule, Node, map_arg

from jumar._arrivals import Expected, store
from jumar._errors import Unsupported
from jumar._layout import Layout
from jumar._offsets import ADDRESSING_MEMORY
from jumar._origins import unsupported
from jumar._program import Context, Program
from jumar._sizes import UnknownSizeError
from jumar._specialization import Memo, WholeGraph, second_backward_error
from jumar._split import HostCall, HostStage, Split, shared_with_foreign_views
from jumar._trace import Trace, is_number, is_random, is_tensor
from jumar._translation import RefusedNodesError

Values = dict[Any, Any]

_SHARED = "its result shares memory with an output that PyTorch makes"


class GraphWithForeignOps:
    """Finds every unsupported node, starting from some. It runs once `load` has been called."""

    def __init__(self, trace: Trace, context: Context, refused: dict[Node, Unsupported]) -> None:
        self._trace, self._context = trace, context
        self.refused = dict(refused)
        while True:
            shared = shared_with_foreign_views(trace.forward, self.refused)
            self.refused = {node: unsupported(node, _SHARED) for node in shared} | self.refused
            self._split = Split(trace, self.refused, context.sizes)
            try:
                self.program = Program(self._split.trace, context)
                break
            except RefusedNodesError as error:
                if all(node in self.refused for node in error.nodes):
                    raise
                self.refused = error.nodes | self.refused
        forward, *later = self._split.stages
        late_inputs = set(trace.backward.inputs if trace.backward else ())
        self._saved = [node for stage in later for node in stage.given if node not in late_inputs]
        repeated = {node for stage in later for call in stage.calls for node in call.steps}
        first = (node for call in forward.calls for node in call.steps if node in self._split.foreign)
        self._drawing_twice = {node for node in first if node in repeated and _may_draw(node)}
        calls = (call for stage in self._split.stages for call in [*stage.calls, stage.ending])
        self._addresses_memory = any(node.target in ADDRESSING_MEMORY for call in calls for node in call.steps)
        self._whole: WholeGraph

    def load(self) -> None:
        """Prepares the program on the device."""
        self._whole = WholeGraph(self.program, self._trace.roles, self._context)

    def forward(self, args: Sequence[Any]) -> tuple[list[Any], Memo]:
        stage = self._trace.forward
        run = self._run(0, dict(zip(stage.inputs, args, strict=True)))
        # The program may overwrite an input before PyTorch has read it.
        for node in stage.updates.keys() & run.values.keys():
            run.values[node] = (
                _with_own_storage(run.values[node]) if self._addresses_memory else run.values[node].clone()
            )
        outputs, memo = self._whole.forward(args, run)
        for target, content in run.finish(outputs).items():
            store(args[stage.inputs.index(target)], content)
        # An output among them would otherwise keep its own autograd graph alive.
        saved = ((node, run.values[node]) for node in self._saved)
        memo.values = {n: (v.detach(), v._version) if is_tensor(n) else (v, None) for n, v in saved}
        memo.generator_states = run.generator_states
        return outputs, memo

    def backward(self, args: Sequence[Any], memo: Memo, *, keep: bool) -> list[Any]:
        assert self._trace.backward is not None
        if len(memo.values) < len(self._saved):
            raise second_backward_error()
        if any(version is not None and value._version != version for value, version in memo.values.values()):
            raise RuntimeError(
                "one of the variables needed for gradient computation has been modified by an inplace operation"
            )
        given = dict(zip(self._trace.backward.inputs, args, strict=True))
        run = self._run(1, given | {node: value for node, (value, _) in memo.values.items()})
        run.generator_states = memo.generator_states
        if not keep:
            memo.values.clear()
        gradients = self._whole.backward(args, memo, keep=keep, foreign=run)
        run.finish(gradients)
        return gradients

    def _run(self, index: int, known: Values) -> _Run:
        stage = self._split.stages[index]
        values = {node: known[node] for node in stage.given}
        return _Run(self._trace.module, self._context, stage, self._split.foreign, self._drawing_twice, values)


def _with_own_storage(tensor: torch.Tensor) -> torch.Tensor:
    """A copy that keeps the offset, and all that lies around the tensor."""
    memory = tensor.as_strided((tensor.untyped_storage().nbytes() // tensor.element_size(),), (1,), 0)
    return memory.clone().as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


def _may_draw(node: Node) -> bool:
    """A custom op need not declare that it draws random numbers."""
    is_pytorchs = node.target is operator.getitem or getattr(node.target, "namespace", "") in ("aten", "prims")
    return is_random(node) or not is_pytorchs


class _Run:
    """PyTorch's share of one run of a stage. The program asks for each call's `operands`, then its `results`."""

    def __init__(
        self,
        module: GraphModule,
        context: Context,
        stage: HostStage,
        foreign: set[Node],
        drawing_twice: set[Node],
        values: Values,
    ) -> None:
        self._module, self._context, self._stage = module, context, stage
        self._foreign, self._drawing_twice = foreign, drawing_twice
        self.values = values
        self.generator_states: dict[tuple[Node, torch.device], torch.Tensor] = {}
        """Where each node that a checkpoint repeats found each generator."""
        self.has_overflowed = False
        self._operands: Values = {}
        self._deferred: list[tuple[HostCall, Values]] = []

    def operands(self, number: int) -> list[torch.Tensor]:
        device, self._operands = self._context.device.torch_device, {}
        for node in self._stage.calls[number].operands:
            layout, dtype = self._dense_layout(node), node.meta["val"].dtype
            self._operands[node] = torch.empty_strided(layout.shape, layout.strides, dtype=dtype, device=device)
        return [tensor for tensor in self._operands.values() if tensor.numel()]

    def results(self, number: int) -> list[torch.Tensor]:
        call, operands, self._operands = self._stage.calls[number], self._operands, {}
        local = {node: tensor.to(node.meta["val"].device) for node, tensor in operands.items()}
        local |= {node: self.values[node] for node in call.held}
        for node in call.dead:
            del self.values[node]
        if call.is_deferred:
            self._deferred.append((call, local))
            return []
        self._evaluate(call, local)
        fitted = (self._expected(node).fitted(local[node]) for node in call.results)
        return [tensor for tensor in fitted if tensor.numel()]

    def finish(self, outputs: list[Any]) -> dict[Node, torch.Tensor]:
        """Fills in PyTorch's outputs, and returns the new content of each input that it updates."""
        for call, local in self._deferred:
            self._evaluate(call, local)
        ending = self._stage.ending
        local = self._evaluate(ending, {node: self.values[node] for node in ending.held})
        for position, node in self._stage.outputs.items():
            outputs[position] = self._marked(local[node])
        return {target: self._marked(local[content]) for target, content in self._stage.updates.items()}

    def _marked(self, result: Any) -> Any:
        """A gradient scaler must find an overflow even if the program itself gives no gradient."""
        is_marked = self.has_overflowed and isinstance(result, torch.Tensor) and result.is_floating_point()
        return result * torch.inf if is_marked else result

    def _evaluate(self, call: HostCall, local: Values) -> Values:
        def read(node: Node) -> Any:
            return self._as_traced(node, local[node])

        last_readers = {operand: node for node in call.steps for operand in node.all_input_nodes}
        lasting = {*call.kept, *call.results, *self._stage.outputs.values(), *self._stage.updates.values()}
        for node in call.steps:
            target: Any = node.target
            if node.op == "get_attr":
                local[node] = operator.attrgetter(target)(self._module)
            elif is_number(node) and node not in self._foreign:
                local[node] = self._context.sizes.number(node.meta["val"])
            else:
                args, kwargs = map_arg((node.args, node.kwargs), read)
                with self._drawing_as_before(node):
                    local[node] = self._as_traced(node, target(*args, **kwargs))
            for operand in node.all_input_nodes:
                if last_readers[operand] is node and operand not in lasting:
                    local.pop(operand, None)
        self.values |= {node: local[node] for node in call.kept}
        return local

    @contextmanager
    def _drawing_as_before(self, node: Node) -> Iterator[None]:
        if node not in self._drawing_twice:
            yield
            return
        # An op in a graph of npu tensors may draw on the host.
        device = self._context.device
        generators = {torch.device("cpu"): torch.default_generator, device.torch_device: device.generator}
        with ExitStack() as restoring:
            for place, generator in generators.items():
                now = generator.get_state()
                if (before := self.generator_states.setdefault((node, place), now)) is not now:
                    restoring.callback(generator.set_state, now)
                    generator.set_state(before)
            yield

    def _dense_layout(self, node: Node) -> Layout:
        return self._context.sizes.dense_layout(node.meta["val"])

    def _expected(self, node: Node) -> Expected:
        return Expected(
            0, node.name, self._dense_layout(node), node.meta["val"].dtype, self._context.device.torch_device
        )

    def _as_traced(self, node: Node, value: Any) -> Any:
        """Views were traced for certain strides, which a device's own kernel or a saved tensor's hook need not give."""
        if not is_tensor(node) or not isinstance(value, torch.Tensor) or value.layout != torch.strided:
            return value
        try:
            layout = self._context.sizes.layout(node.meta["val"])
        except UnknownSizeError:
            return value
        return value if value.shape != layout.shape or layout.describes(value) else layout.copy_of(value)
