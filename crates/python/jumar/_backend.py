"""The ``torch.compile`` backend.

AOTAutograd traces forward and backward as one graph and asks a partition function to cut it. Jumar makes that cut
itself, after optimising, so it hands back two graphs that stand for the stages:

    forward:   primals                                       ->  outputs, block, kept primals, ticket, sizes
    backward:  ticket, sizes, block, kept primals, tangents  ->  gradients

The sizes are those of the gradients' sizes that are symbolic.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import sympy
import torch
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.source import TensorPropertySource
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.sym_node import SymNode
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from jumar import _saving, _versions
from jumar._decompositions import decompositions
from jumar._dynamo import prepare_tracing_for
from jumar._graph import CompiledGraph
from jumar._offsets import guard_offsets, offset_sources
from jumar._options import Options
from jumar._tables import with_tables
from jumar._tickets import BACKWARD_STAGE, ForwardCall, Ticket, kinds_of
from jumar._trace import Stage, Trace, inference_trace, is_tensor, joint_trace
from jumar._trace_cache import through_cache
from jumar._tracing import npu_composites, ops_kept_whole

Boxed = Callable[[list[Any]], list[Any]]

# The first compilation, which imports this module, may be under inference mode.
with unset_fake_temporarily(), torch.inference_mode(False):
    _NO_BLOCK = torch.empty(0, device="cpu")
_PATH_NOISE = re.compile(r"^l_(self_)?|(?<![a-z\d])(modules|parameters|buffers)_|_$")


def backend(
    module: GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """Compiles one of Dynamo's graphs. The mode ``reduce-overhead`` is the option ``replay``; others change nothing."""
    of_mode = {"replay": mode == "reduce-overhead"}
    parsed = Options.parse({**of_mode, **(options or {})})
    inputs = module.graph.find_nodes(op="placeholder")
    names, kinds = [_PATH_NOISE.sub("", node.name) for node in inputs], list(map(_kind_of, inputs, example_inputs))
    compilation = _Compilation(parsed, names, kinds, offset_sources(module, example_inputs))
    compile_graph = aot_autograd(
        partition_fn=compilation.partition,
        fw_compiler=compilation.forward,
        bw_compiler=compilation.backward,
        inference_compiler=compilation.inference,
        decompositions=npu_composites() | decompositions(),
        keep_inference_input_mutations=True,
    )
    module = _versions.with_regions_inlined(module)
    with (
        ops_kept_whole(),
        _versions.tangents_like_outputs(module),
        through_cache(module, (parsed, names, kinds)),
    ):
        compiled = compile_graph(module, example_inputs)
    return _saving.storable(compiled) if _saving.is_wanted() else compiled


def _kind_of(node: Node, example: Any) -> str:
    if isinstance(example, torch.nn.Parameter):
        return "parameter"
    return "buffer" if node.meta.get("tensor_dict", {}).get("_dynamo_static_input_type") else "input"


prepare_tracing_for(backend)


class _Compilation:
    """The callbacks of AOTAutograd for one graph."""

    def __init__(
        self, options: Options, names: list[str], kinds: list[str], offsets: Sequence[TensorPropertySource] = ()
    ) -> None:
        self._options, self._names, self._kinds, self._offsets = options, names, kinds, offsets
        self._recipe: tuple[Any, ...] | None = None
        """The arguments of `_stored_forward`, if the graph is to be stored."""
        self._joint: Trace
        self._sizes: dict[sympy.Expr, tuple[int, int]] = {}
        """Each symbolic size of a gradient, as the position and axis of a primal that has it."""

    def inference(self, module: GraphModule, example_inputs: Sequence[Any]) -> Boxed:
        graph = self._compiled(inference_trace(self._prepared(module, None)))
        return self._storable(_boxed(lambda args: graph.forward(args)[1]))

    def partition(
        self, module: GraphModule, joint_inputs: Any, *, num_fwd_outputs: int, **_: Any
    ) -> tuple[GraphModule, GraphModule]:
        trace = self._joint = joint_trace(self._prepared(module, num_fwd_outputs), num_fwd_outputs)
        assert trace.backward is not None
        ticket = torch.SymInt(SymNode(sympy.Integer(0), ShapeEnv(), int, 0))
        block = _declared_block(trace.forward.inputs)
        pairs = zip(trace.backward.gradient_of, trace.backward.outputs, strict=True)
        with_gradient = [primal for primal, gradient in pairs if gradient is not None]
        positions = {node: position for position, node in enumerate(trace.forward.inputs)}
        for primal in with_gradient:
            symbolic = ((axis, size) for axis, size in enumerate(primal.meta["val"].shape) if not isinstance(size, int))
            self._sizes |= {size.node.expr: (positions[primal], axis) for axis, size in symbolic}
        sizes = [trace.forward.inputs[position].meta["val"].shape[axis] for position, axis in self._sizes.values()]
        forward = _declaration(trace.forward.inputs, [*trace.forward.outputs, block, *trace.kept, ticket, *sizes])
        return forward, _one_op(trace.backward, ticket, sizes, block, [it.meta["val"] for it in with_gradient])

    def forward(self, module: GraphModule, example_inputs: Sequence[Any]) -> Boxed:
        graph = self._compiled(self._joint)
        positions = {node: position for position, node in enumerate(self._joint.forward.inputs)}
        kept = [positions[node] for node in self._joint.kept]
        axes = list(self._sizes.values())
        assert self._joint.backward is not None
        objects = self._joint.backward.objects.items()

        def run(args: list[Any]) -> list[Any]:
            specialization, outputs, memo = graph.forward(args)
            call = ForwardCall(specialization, memo, {position: args[source] for position, source in objects})
            block = call.take_block()
            saved = [_NO_BLOCK if block is None else block, *[args[position] for position in kept]]
            sizes = [args[position].size(axis) for position, axis in axes]
            return [*outputs, *saved, Ticket(call), *sizes]

        return self._storable(_boxed(run))

    def backward(self, module: GraphModule, example_inputs: Sequence[Any]) -> Boxed:
        assert self._joint.backward is not None
        recipe = 1 + len(self._sizes), [gradient is not None for gradient in self._joint.backward.outputs]
        run = _backward_stage(*recipe)
        return run if self._recipe is None else _saving.StoredStage(run, _backward_stage, *recipe)

    def _storable(self, run: Boxed) -> Boxed:
        return run if self._recipe is None else _saving.StoredStage(run, _stored_forward, *self._recipe)

    def _prepared(self, module: GraphModule, forward_outputs: int | None) -> GraphModule:
        if _saving.is_wanted():
            graph = _saving.pickled(module)
            self._recipe = asdict(self._options), self._names, self._kinds, graph, forward_outputs
        _versions.describe_constants(module)
        guard_offsets(module, self._offsets)
        return with_tables(module)

    def _compiled(self, trace: Trace) -> CompiledGraph:
        """Gives the inputs the names and kinds that they have in the user's program."""
        known = _versions.positions_in_dynamos_graph(trace.forward.inputs, len(self._names))
        unique = {self._names[index] or node.name: node for node, index in known.items()}
        parameters = frozenset(node for node, index in known.items() if self._kinds[index] == "parameter")
        buffers = [node for node, index in known.items() if self._kinds[index] == "buffer"]
        return CompiledGraph(trace, self._options, {node: name for name, node in unique.items()}, parameters, buffers)


def _stored_forward(
    options: dict[str, Any], names: list[str], kinds: list[str], graph: bytes, forward_outputs: int | None
) -> Boxed:
    """The first stage of a stored graph, which has a second if it says how many outputs are forward's."""
    compilation, module = _Compilation(Options.parse(options), names, kinds), _saving.unpickled(graph)
    if forward_outputs is None:
        return compilation.inference(module, ())
    return compilation.forward(compilation.partition(module, None, num_fwd_outputs=forward_outputs)[0], ())


def _backward_stage(numbers: int, has_gradient: list[bool]) -> Boxed:
    """Its arguments start with so many `numbers`: the ticket and the sizes."""

    def run(args: list[Any]) -> list[Any]:
        ticket, (block, *inputs) = args[0], args[numbers:]
        args.clear()
        gradients: list[Any] = ticket.call.backward(block, inputs)
        if len(gradients) != len(has_gradient):
            # A checkpoint repeated the call in a graph that has other symbolic sizes among its inputs.
            given = (gradient for gradient in gradients if gradient is not None)
            gradients = [next(given) if is_given else None for is_given in has_gradient]
        for position, passed_on in ticket.call.objects.items():
            gradients[position] = passed_on
        return gradients

    return _boxed(run)


def _boxed(function: Boxed) -> Boxed:
    """Tells AOTAutograd to pass the arguments as one list."""
    function._boxed_call = True  # type: ignore[attr-defined]
    return function


def _declared_block(primals: Sequence[Node]) -> torch.Tensor:
    """Stands for the block. AOTAutograd forbids `retain_graph` if a saved tensor shares memory with no input."""
    tensors = [node.meta["val"] for node in primals if is_tensor(node)]
    dense = next((tensor for tensor in tensors if tensor.layout == torch.strided), None)
    with tensors[0].fake_mode:
        return torch.empty(0) if dense is None else dense.detach().as_strided((0,), (1,), 0)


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


def _one_op(
    stage: Stage,
    ticket: torch.SymInt,
    sizes: Sequence[torch.SymInt],
    block: torch.Tensor,
    primals: Sequence[torch.Tensor],
) -> GraphModule:
    """The backward graph, which only compiled autograd runs. `primals` are those that get a gradient."""
    module = _declaration([ticket, *sizes, block, *stage.inputs], [])
    graph = module.graph
    ticket_node, *inputs = graph.find_nodes(op="placeholder")
    size_nodes = {size.node.expr: node for size, node in zip(sizes, inputs, strict=False)}
    block_node, *tensors = inputs[len(sizes) :]
    shapes = [size if isinstance(size, int) else size_nodes[size.node.expr] for x in primals for size in x.shape]

    output = graph.output_node()
    with graph.inserting_before(output):
        gradients = graph.call_function(BACKWARD_STAGE, (ticket_node, block_node, tensors, shapes, kinds_of(primals)))
        picks = [graph.call_function(operator.getitem, (gradients, index)) for index in range(len(primals))]
    for pick, original in zip(picks, filter(None, stage.outputs), strict=True):
        pick.meta = dict(original.meta)
    remaining = iter(picks)
    output.args = ([None if original is None else next(remaining) for original in stage.outputs],)
    module.recompile()
    return module
