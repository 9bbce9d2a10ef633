"""A graph from AOTAutograd, sorted into a forward and a backward stage."""

from __future__ import annotations

import operator
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch._dynamo import compiled_autograd
from torch._functorch.partitioners import must_recompute
from torch.fx import Graph, GraphModule, Node
from torch.types import py_sym_types

from jumar import _versions
from jumar._launch import Role

aten = torch.ops.aten


@dataclass(frozen=True)
class ForeignCommand:
    """A place in a program where PyTorch runs some ops."""

    number: int
    """Its position among those of its stage."""
    ops: str
    operands: list[Node]
    results: list[Node]


@dataclass
class Stage:
    """Nodes that run together."""

    inputs: list[Node]
    """What the caller passes, in order."""
    nodes: list[Node]
    outputs: list[Any]
    """Nodes, numbers and None."""
    updates: dict[Node, Node] = field(default_factory=dict)
    """The new content of each input that is changed in place."""
    gradient_of: Sequence[Node] = ()
    """In a backward stage, the input that each output is the gradient of. An effect's token stands for itself."""
    objects: dict[int, int] = field(default_factory=dict)
    """The outputs that are objects among the forward inputs, such as a device mesh: each position, and the input's.

    `outputs` has None for them.
    """
    foreign: dict[Node, ForeignCommand] = field(default_factory=dict)
    """The command that takes the place of each of these nodes."""
    unread: frozenset[Node] = frozenset()
    """The inputs that only PyTorch reads."""

    def take_objects(self, primals: list[Node]) -> Stage:
        """Fills `objects`."""
        for position, output in enumerate(self.outputs):
            is_input = isinstance(output, Node) and output.op == "placeholder"
            if is_input and not is_tensor(output) and not is_number(output):
                self.objects[position], self.outputs[position] = primals.index(output), None
        return self


@dataclass
class Trace:
    """The stages of a graph."""

    module: GraphModule
    forward: Stage
    backward: Stage | None = None
    """Its inputs are `kept` and then the tangents. Its nodes include the forward ones that are computed again."""
    kept: list[Node] = field(default_factory=list)
    """The forward inputs that PyTorch itself would save, and so guards against change until backward has run."""
    is_backward_pass: bool = False
    """Whether its one stage is a backward pass, which compiled autograd has traced."""

    @property
    def roles(self) -> list[Role]:
        """What each stage is for."""
        if self.backward is not None:
            return [Role.FORWARD, Role.BACKWARD]
        return [Role.BACKWARD if self.is_backward_pass else Role.INFERENCE]

    @property
    def device(self) -> torch.device:
        """The device of the graph's tensors. CPU scalars may stand beside those of another."""
        devices = (node.meta["val"].device for node in self.module.graph.nodes if is_tensor(node))
        return next((device for device in devices if device.type != "cpu"), torch.device("cpu"))

    def untrained(self, weights: Iterable[Node]) -> frozenset[Node]:
        """Those of some inputs that the graph neither updates nor gives a gradient."""
        pairs = zip(self.backward.gradient_of, self.backward.outputs, strict=True) if self.backward else ()
        trained = {primal for primal, gradient in pairs if gradient is not None}
        return frozenset(weights).difference(trained, self.forward.updates)


def inference_trace(module: GraphModule) -> Trace:
    """The one stage of a graph that needs no gradients."""
    updates = _take_updates(module, lambda _: True)
    inputs, nodes, outputs = _parts(module)
    stage = Stage(inputs, nodes, outputs, updates).take_objects(inputs)
    return Trace(module, stage, is_backward_pass=compiled_autograd.in_compiled_autograd_region)


def joint_trace(module: GraphModule, forward_outputs: int) -> Trace:
    """The two stages of a joint graph, whose first outputs are the forward ones."""
    _versions.settle_checkpoints(module)
    updates = _take_updates(module, lambda copy: not _is_tagged_backward(copy))
    inputs, nodes, outputs = _parts(module)
    tangents = [node for node in inputs if "tangents" in str(node.target)]
    primals = inputs[: len(inputs) - len(tangents)]
    results, gradients = outputs[:forward_outputs], outputs[forward_outputs:]

    # Nodes that PyTorch's own rewrites have added carry no tag.
    late, early = set(tangents), ancestors([*results, *updates.values()], set(nodes))
    for node in nodes:
        if node not in early and (_is_tagged_backward(node) or not late.isdisjoint(node.all_input_nodes)):
            late.add(node)
    forward = Stage(primals, [node for node in nodes if node not in late], results, updates).take_objects(primals)

    backward_nodes = _with_recomputation([node for node in nodes if node in late], forward.nodes)
    read = [operand for node in backward_nodes for operand in node.all_input_nodes if not is_number(node)]
    roots = {view_root(node) for node in [*read, *gradients] if isinstance(node, Node)}
    kept = [node for node in primals if node in roots and node not in updates and is_tensor(node)]
    # PyTorch orders ops with effects by tokens. Forward's get no gradient, and backward's are its last outputs.
    sources = _versions.without_tokens(primals)
    gradient_of = [*sources, *gradients[len(sources) :]]
    backward = Stage([*kept, *tangents], backward_nodes, gradients, gradient_of=gradient_of).take_objects(primals)
    return Trace(module, forward, backward, kept)


def _parts(module: GraphModule) -> tuple[list[Node], list[Node], list[Any]]:
    """The inputs, the other nodes with each `getitem` next to its tuple, and the outputs."""
    for item in module.graph.find_nodes(op="call_function", target=operator.getitem):
        item.args[0].append(item)
    *nodes, output = module.graph.nodes
    inputs = [node for node in nodes if node.op == "placeholder"]
    return inputs, [node for node in nodes if node.op != "placeholder"], list(output.args[0])


def _is_tagged_backward(node: Node) -> bool:
    return "backward" in node.meta.get("partitioner_tag", "")


def _take_updates(module: GraphModule, is_forward: Callable[[Node], bool]) -> dict[Node, Node]:
    """Removes the copies that write to forward's inputs, which leaves a graph of immutable values."""
    updates = {}
    for copy in module.graph.find_nodes(op="call_function", target=aten.copy_.default):
        target, content = copy.args[:2]
        if target.op == "placeholder" and is_forward(copy):
            updates[target] = content
            copy.replace_all_uses_with(content)
            module.graph.erase_node(copy)
    return updates


def ancestors(roots: Iterable[Any], among: Container[Node]) -> set[Node]:
    """The roots and all that they read, as far as `among` reaches."""
    found: set[Node] = set()
    pending = [root for root in roots if isinstance(root, Node)]
    while pending:
        node = pending.pop()
        if node in among and node not in found:
            found.add(node)
            pending += node.all_input_nodes
    return found


def extracted(module: GraphModule, inputs: Iterable[Node], nodes: Iterable[Node], outputs: list[Node]) -> GraphModule:
    """A copy of some of a graph's nodes that PyTorch can run alone."""
    graph = Graph()
    copies = {node: graph.placeholder(node.name) for node in inputs}
    for node in sorted(nodes):
        copies[node] = graph.node_copy(node, copies.__getitem__)
    graph.output([copies[node] for node in outputs])
    return GraphModule(module, graph)


def _with_recomputation(backward: list[Node], forward: list[Node]) -> list[Node]:
    """Puts each checkpointed forward node just before the first backward node that needs it."""
    waiting = {node: position for position, node in enumerate(forward) if must_recompute(node)}
    ordered = []
    for node in backward:
        ordered += sorted(ancestors(node.all_input_nodes, waiting), key=waiting.pop)
        ordered.append(node)
    return ordered


def is_tensor(node: object) -> bool:
    """Whether this is a node that gives one tensor."""
    return isinstance(node, Node) and isinstance(node.meta.get("val"), torch.Tensor)


def is_number(node: Node) -> bool:
    """Whether the node gives a size or another Python number."""
    return isinstance(node.meta.get("val"), (*py_sym_types, int, float))


def is_random(node: Node) -> bool:
    """Whether the node draws random numbers."""
    return torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())


def view_root(node: Node, stop: Container[Node] = ()) -> Node:
    """The node that owns the memory of a view, or the first on the way there that is in `stop`."""
    while node not in stop and (source := view_source(node)) is not None:
        node = source
    return node


def view_source(node: Node) -> Node | None:
    """The node that this one is a view of, with the same dtype."""
    view: Any = node.args[0] if node.target is operator.getitem else node
    is_view = getattr(view.target, "is_view", False) and view.target is not aten.view.dtype
    return view.args[0] if is_view else None
