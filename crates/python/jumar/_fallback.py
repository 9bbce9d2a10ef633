"""A graph with unsupported ops: those run in PyTorch, and each run of other nodes is a program of its own."""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

import torch
from torch.fx import Node, map_arg

from jumar._errors import Unsupported
from jumar._program import Context, Program, RefusedNodesError
from jumar._sizes import UnknownSizeError
from jumar._specialization import Memo, second_backward_error
from jumar._stage_call import StageCall
from jumar._trace import Stage, Trace, is_number, is_tensor, view_root

Values = dict[Node, Any]
Step = Callable[[Values], None]


class GraphInParts:
    """Finds every unsupported node, starting from some. It runs once `load` has been called."""

    def __init__(self, trace: Trace, context: Context, refused: dict[Node, Unsupported]) -> None:
        self._trace, self._context = trace, context
        self._backward = trace.backward or Stage([], [], [])
        # Checkpointed values are saved like any others, since PyTorch could not repeat a program's random numbers.
        forward_nodes = set(trace.forward.nodes)
        late = [node for node in self._backward.nodes if node not in forward_nodes]
        read_late = [*(operand for node in late for operand in node.all_input_nodes), *self._backward.outputs]
        known_late = {*late, *self._backward.inputs}
        self._saved = [n for n in dict.fromkeys(read_late) if isinstance(n, Node) and n not in known_late]
        self._needed = [
            {*trace.forward.outputs, *trace.forward.updates, *trace.forward.updates.values(), *self._saved},
            set(self._backward.outputs),
        ]
        self.refused = dict(refused)
        while True:
            count = len(self.refused)
            # What has been saved need not have kept the format that it came in.
            self._pieces = [
                self._cut(trace.forward.nodes, self._needed[0], context),
                self._cut(late, self._needed[1], replace(context, formats={})),
            ]
            if len(self.refused) == count:
                break
        self.programs = [program for pieces in self._pieces for _, program in pieces if program is not None]
        self._steps: list[list[tuple[Step, list[Node]]]] = []

    def _cut(self, nodes: list[Node], needed: Collection[Any], context: Context) -> list[tuple[Stage, Program | None]]:
        """The runs of nodes in order, each with its program unless PyTorch runs it."""
        pieces: list[tuple[Stage, Program | None]] = []
        for is_eager, group in groupby(nodes, self._is_eager):
            run = list(group)
            inside = set(run)
            inputs = dict.fromkeys(
                operand
                for node in run
                for operand in node.all_input_nodes
                if operand not in inside and (is_eager or (is_tensor(operand) and not is_number(node)))
            )
            outputs = [node for node in run if node in needed or not inside.issuperset(node.users)]
            stage = Stage(list(inputs), run, outputs)
            try:
                pieces.append((stage, None if is_eager else Program(Trace(self._trace.module, stage), context)))
            except RefusedNodesError as error:
                if all(node in self.refused for node in error.nodes):
                    raise
                self.refused |= error.nodes
        return pieces

    def _is_eager(self, node: Node) -> bool:
        if node.target is operator.getitem:
            return node.args[0] in self.refused
        if node.op == "get_attr":
            return all(user in self.refused for user in node.users)
        return node in self.refused

    def load(self) -> None:
        """Prepares the programs on the device."""
        for pieces, needed, role in zip(self._pieces, self._needed, self._trace.roles, strict=False):
            steps: list[tuple[Step, list[Node]]] = []
            read_later = set(needed)
            for stage, program in reversed(pieces):
                step: Step = partial(self._run_eagerly, stage)
                if program is not None:
                    step = partial(self._run_program, stage, program.load(role)[0])
                steps.append((step, [node for node in stage.inputs if node not in read_later]))
                read_later.update(stage.inputs)
            self._steps.append(steps[::-1])

    def forward(self, args: Sequence[Any]) -> tuple[list[Any], Memo]:
        stage = self._trace.forward
        values = self._run(0, dict(zip(stage.inputs, args, strict=True)))

        def before_updates(node: Node) -> Any:
            return values[node].clone() if view_root(node) in stage.updates else values[node]

        saved = {node: before_updates(node) for node in self._saved}
        contents = [before_updates(content) for content in stage.updates.values()]
        for target, content in zip(stage.updates, contents, strict=True):
            values[target].copy_(content)
        # An output among them would otherwise keep its own autograd graph alive.
        versioned = {n: (v.detach(), v._version) if is_tensor(n) else (v, None) for n, v in saved.items()}
        return list(map_arg(stage.outputs, values.__getitem__)), Memo(values=versioned)

    def backward(self, args: Sequence[Any], memo: Memo, *, keep: bool) -> list[Any]:
        if memo.values is None:
            raise second_backward_error()
        if any(version is not None and value._version != version for value, version in memo.values.values()):
            raise RuntimeError(
                "one of the variables needed for gradient computation has been modified by an inplace operation"
            )
        values = {node: value for node, (value, _) in memo.values.items()}
        if memo.values and not keep:
            memo.values = None
        values.update(zip(self._backward.inputs, args, strict=True))
        return list(map_arg(self._backward.outputs, self._run(1, values).__getitem__))

    def _run(self, stage: int, values: Values) -> Values:
        for step, dead in self._steps[stage]:
            step(values)
            for node in dead:
                del values[node]
        return values

    def _run_program(self, stage: Stage, call: StageCall, values: Values) -> None:
        seed = self._context.device.seed() if call.needs_seed else None
        values.update(zip(stage.outputs, call([values[node] for node in stage.inputs], seed), strict=True))

    def _run_eagerly(self, stage: Stage, values: Values) -> None:
        local = {node: values[node] for node in stage.inputs}
        for node in stage.nodes:
            target: Any = node.target
            if node.op == "get_attr":
                local[node] = operator.attrgetter(target)(self._trace.module)
            else:
                args, kwargs = map_arg((node.args, node.kwargs), local.__getitem__)
                local[node] = self._as_traced(node, target(*args, **kwargs))
        values.update((node, local[node]) for node in stage.outputs)

    def _as_traced(self, node: Node, result: Any) -> Any:
        """Programs were compiled for the traced strides, which a device's own kernel need not give."""
        if not is_tensor(node) or not isinstance(result, torch.Tensor) or result.layout != torch.strided:
            return result
        try:
            layout = self._context.sizes.layout(node.meta["val"])
        except UnknownSizeError:
            return result
        return result if result.shape != layout.shape or layout.describes(result) else layout.copy_of(result)
