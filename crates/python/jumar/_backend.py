"""The ``torch.compile`` backend.

AOTAutograd traces forward and backward as one graph and asks a partition function to cut it. Jumar makes that cut
itself, after optimising, so it hands back two graphs that only declare a calling convention:

    forward:   primals                                ->  outputs, block, kept primals, ticket
    backward:  ticket, block, kept primals, tangents  ->  gradients
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import sympy
import torch
from torch._dynamo.backends.common import aot_autograd
from torch._higher_order_ops.passes.inline_invoke_subgraph import inline_invoke_subgraph
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.sym_node import SymNode

from jumar._decompositions import decompositions
from jumar._graph import CompiledGraph
from jumar._options import Options
from jumar._specialization import Memo, Specialization
from jumar._tables import with_tables
from jumar._trace import Trace, inference_trace, joint_trace
from jumar._tracing import npu_composites, ops_kept_whole

Boxed = Callable[[list[Any]], list[Any]]

with unset_fake_temporarily():
    _NO_BLOCK = torch.empty(0, device="cpu")
_PATH_NOISE = re.compile(r"^l_(self_)?|(?<![a-z\d])(modules|parameters|buffers)_|_$")


def backend(
    module: GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """Compiles one of Dynamo's graphs. ``mode`` names settings of Inductor, and changes nothing here."""
    compilation = _Compilation(module, example_inputs, Options.parse(options or {}))
    compile_graph = aot_autograd(
        partition_fn=compilation.partition,
        fw_compiler=compilation.forward,
        bw_compiler=lambda *_: _boxed(_backward),
        inference_compiler=compilation.inference,
        decompositions=npu_composites() | decompositions(),
        keep_inference_input_mutations=True,
    )
    with ops_kept_whole():
        return compile_graph(inline_invoke_subgraph(module), example_inputs)


class _Ticket(int):
    """Carries a forward call's state to its backward call, in the place that AOTAutograd has for a saved size."""

    specialization: Specialization
    memo: Memo


class _Compilation:
    """The callbacks of AOTAutograd for one graph."""

    def __init__(self, module: GraphModule, example_inputs: Sequence[Any], options: Options) -> None:
        self._options = options
        self._names = [_PATH_NOISE.sub("", node.name) for node in module.graph.find_nodes(op="placeholder")]
        self._is_parameter = [isinstance(example, torch.nn.Parameter) for example in example_inputs]
        self._joint: Trace

    def inference(self, module: GraphModule, example_inputs: Sequence[Any]) -> Boxed:
        graph = self._compiled(inference_trace(with_tables(module)))
        return _boxed(lambda args: graph.forward(args)[1])

    def partition(
        self, module: GraphModule, joint_inputs: Any, *, num_fwd_outputs: int, **_: Any
    ) -> tuple[GraphModule, GraphModule]:
        trace = self._joint = joint_trace(with_tables(module), num_fwd_outputs)
        assert trace.backward is not None
        ticket = torch.SymInt(SymNode(sympy.Integer(0), None, int, 0))
        # AOTAutograd would take a fake tensor for a donated buffer, and forbid `retain_graph`.
        block = _NO_BLOCK
        forward = _declaration(trace.forward.inputs, [*trace.forward.outputs, block, *trace.kept, ticket])
        return forward, _declaration([ticket, block, *trace.backward.inputs], trace.backward.outputs)

    def forward(self, module: GraphModule, example_inputs: Sequence[Any]) -> Boxed:
        graph = self._compiled(self._joint)
        positions = {node: position for position, node in enumerate(self._joint.forward.inputs)}
        kept = [positions[node] for node in self._joint.kept]

        def run(args: list[Any]) -> list[Any]:
            ticket = _Ticket()
            ticket.specialization, outputs, ticket.memo = graph.forward(args)
            block = _NO_BLOCK
            if isinstance(ticket.memo.block, torch.Tensor):
                # As a saved tensor it is subject to hooks, such as those of checkpointing and offloading.
                block, ticket.memo.block = ticket.memo.block, None
            return [*outputs, block, *[args[position] for position in kept], ticket]

        return _boxed(run)

    def _compiled(self, trace: Trace) -> CompiledGraph:
        """Gives the inputs the names and kinds that they have in the user's program."""
        indices = {node: getattr(node.meta.get("desc"), "idx", None) for node in trace.forward.inputs}
        known = {node: index for node, index in indices.items() if index is not None and index < len(self._names)}
        unique = {self._names[index] or node.name: node for node, index in known.items()}
        parameters = frozenset(node for node, index in known.items() if self._is_parameter[index])
        return CompiledGraph(trace, self._options, {node: name for name, node in unique.items()}, parameters)


def _backward(args: list[Any]) -> list[Any]:
    ticket, block, *inputs = args
    args.clear()
    memo = Memo(block, ticket.memo.seed) if block.numel() else ticket.memo
    keep = torch._C._autograd._get_current_graph_task_keep_graph()
    gradients: list[Any] = ticket.specialization.backward(inputs, memo, keep=keep)
    return gradients


def _boxed(function: Boxed) -> Boxed:
    """Tells AOTAutograd to pass the arguments as one list."""
    function._boxed_call = True  # type: ignore[attr-defined]
    return function


def _declaration(inputs: Sequence[Any], outputs: Sequence[Any]) -> GraphModule:
    """A graph that is never run, whose inputs and outputs are like the given nodes or example values."""
    graph = Graph()
    copies: dict[int, Node] = {}

    def like(original: Any, make: Callable[[], Node]) -> Any:
        if not isinstance(original, (Node, torch.Tensor, torch.SymInt)):
            return original
        if id(original) not in copies:
            copy = copies[id(original)] = make()
            copy.meta = dict(original.meta) if isinstance(original, Node) else {"val": original}
        return copies[id(original)]

    for position, original in enumerate(inputs):
        like(original, lambda: graph.placeholder(f"input_{position}"))  # noqa: B023
    graph.output([like(original, lambda: graph.call_function(NotImplementedError)) for original in outputs])
    return GraphModule(torch.nn.Module(), graph)
