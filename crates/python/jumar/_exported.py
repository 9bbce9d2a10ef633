"""Turns a program that `torch.export` saved into the text of a graph. Nothing runs, and no weight is read."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NoReturn

import torch
from torch._functorch.aot_autograd import aot_module_simplified
from torch._guards import TracingContext, tracing
from torch._subclasses import FakeTensorMode
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, InputSpec
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from jumar import _native, _versions
from jumar._decompositions import decompositions
from jumar._errors import FallbackWarning, Unsupported, listing, warn
from jumar._sizes import Sizes
from jumar._split import Split
from jumar._tables import with_tables
from jumar._trace import Trace, inference_trace, is_tensor, joint_trace
from jumar._tracing import npu_composites, ops_kept_whole
from jumar._translation import Boundary, RefusedNodesError, Translation


class _TracedError(Exception):
    """Stops AOTAutograd once it has traced."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace


def graph_text(path: Path, *, with_backward: bool) -> str:
    """The `.jir` text of a `.pt2` file, at the sizes that it was exported with."""
    try:
        with path.open("rb") as file:
            exported = torch.export.load(file)
    except Exception as fault:
        raise _native.Error(f"{path}: cannot be read as a file from torch.export.save: {fault}") from None
    specs = exported.graph_signature.input_specs
    trace = _traced(exported, with_backward)
    known = _versions.positions_in_dynamos_graph(trace.forward.inputs, len(specs))
    names = {node: (specs[index].target or specs[index].arg.name).replace(".", "_") for node, index in known.items()}
    parameters = frozenset(node for node, index in known.items() if specs[index].kind is InputKind.PARAMETER)
    boundary = Boundary(trace.device, Sizes([], []), names, parameters, formats={}, writes_in_part=False)
    text, refused = _translated(trace, boundary)
    if refused:
        warn(f"These ops would run in PyTorch:{listing(refused.values())}", FallbackWarning)
    return text


def _translated(trace: Trace, boundary: Boundary) -> tuple[str, dict[Node, Unsupported]]:
    """Outputs are refused only once every node has been accepted, so this can take several rounds."""
    refused: dict[Node, Unsupported] = {}
    while True:
        try:
            own = Split(trace, refused, boundary.sizes).trace if refused else trace
            return Translation(own, boundary).builder.text(), refused
        except RefusedNodesError as error:
            if error.nodes.keys() <= refused.keys():
                raise
            refused |= error.nodes


def _traced(exported: ExportedProgram, with_backward: bool) -> Trace:
    def inference(gm: GraphModule, example_inputs: Any) -> NoReturn:
        raise _TracedError(inference_trace(_prepared(gm)))

    def partition(module: GraphModule, _: Any, *, num_fwd_outputs: int, **__: Any) -> NoReturn:
        raise _TracedError(joint_trace(_prepared(module), num_fwd_outputs))

    nodes, specs = exported.graph.find_nodes(op="placeholder"), exported.graph_signature.input_specs
    trained = _trained(exported, dict(zip(nodes, specs, strict=True))) if with_backward else set()
    # Tracing gives new names to the sizes that depend on data.
    for node in exported.graph.nodes:
        node.meta.pop("unbacked_bindings", None)
    with FakeTensorMode(allow_non_fake_inputs=True, shape_env=ShapeEnv()) as mode:
        examples = [_example(node, is_trained=node in trained) for node in nodes]
    try:
        with ops_kept_whole(), tracing(TracingContext(mode)):
            aot_module_simplified(
                exported.graph_module,
                examples,
                inference,
                partition_fn=partition,
                decompositions=npu_composites() | decompositions(),
                keep_inference_input_mutations=True,
            )
    except _TracedError as traced:
        if with_backward and traced.trace.backward is None:
            raise _native.Error("no output of the program has a gradient, so it has no backward") from None
        return traced.trace
    except Exception as fault:
        raise _native.Error(f"PyTorch cannot trace the program: {fault}") from None
    raise AssertionError("AOTAutograd calls one of its compilers")


def _prepared(module: GraphModule) -> GraphModule:
    _versions.describe_constants(module)
    return with_tables(module)


def _trained(exported: ExportedProgram, specs: dict[Node, InputSpec]) -> set[Node]:
    """The parameters that require a gradient, or else the floating-point inputs."""
    parameters = {node: spec.target for node, spec in specs.items() if spec.kind is InputKind.PARAMETER}
    trained = {node for node, name in parameters.items() if exported.state_dict[str(name)].requires_grad}
    given = (node for node, spec in specs.items() if spec.kind is InputKind.USER_INPUT and is_tensor(node))
    return trained or {node for node in given if node.meta["val"].is_floating_point()}


def _example(node: Node, *, is_trained: bool) -> Any:
    traced = node.meta.get("val")
    if not isinstance(traced, torch.Tensor):
        return _concrete(traced, node)
    shape, strides = ([_concrete(size, node) for size in sizes] for sizes in (traced.shape, traced.stride()))
    return torch.empty_strided(shape, strides, dtype=traced.dtype, device=traced.device, requires_grad=is_trained)


def _concrete(size: Any, node: Node) -> Any:
    if not isinstance(size, torch.SymInt):
        return size
    if size.node.hint is None:
        raise _native.Error(f"the file has no example size for the input {node.name}; export it with static shapes")
    return size.node.hint
