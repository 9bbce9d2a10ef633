"""Splits a trace's nodes between one program and the calls of PyTorch that its foreign commands stand for."""

from __future__ import annotations

import itertools
import operator
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch.fx import Node

from jumar._bridge import is_array
from jumar._offsets import ADDRESSING_MEMORY
from jumar._origins import op_label
from jumar._overlap import overlapped
from jumar._sizes import Sizes
from jumar._trace import ForeignCommand, Stage, Trace, is_number, is_tensor, view_source

aten = torch.ops.aten


@dataclass
class HostCall:
    """Nodes that PyTorch runs in one go."""

    steps: list[Node] = field(default_factory=list)
    """The foreign nodes, after the views, numbers and constants that they read."""
    held: list[Node] = field(default_factory=list)
    """What they read that Python holds: inputs, and earlier foreign nodes."""
    operands: list[Node] = field(default_factory=list)
    """What they read that the program computes."""
    results: list[Node] = field(default_factory=list)
    """Those of them that the program reads."""
    kept: list[Node] = field(default_factory=list)
    """Those that Python reads later."""
    dead: list[Node] = field(default_factory=list)
    """What Python has held for it alone."""
    is_deferred: bool = False
    """Whether it overwrites an input, and so runs once the program has read that."""


@dataclass
class HostStage:
    """PyTorch's share of a stage."""

    calls: list[HostCall]
    """By the numbers of their commands."""
    ending: HostCall
    """Gives `outputs` and `updates`, after the program."""
    outputs: dict[int, Node]
    updates: dict[Node, Node]
    given: list[Node]
    """All that Python must hold as the stage starts."""


class Split:
    """`trace` is the program's share, and `stages` PyTorch's."""

    def __init__(self, trace: Trace, refused: Collection[Node], sizes: Sizes) -> None:
        self._sizes = sizes
        stages = [stage for stage in (trace.forward, trace.backward) if stage is not None]
        self._inputs = {node for stage in stages for node in stage.inputs}
        members = {node for stage in stages for node in stage.nodes}
        self.foreign: set[Node] = set()
        passed_on = (it for it in (trace.backward.outputs if trace.backward else ()) if isinstance(it, Node))
        self._host_gives = self._inputs.intersection([*refused, *passed_on])
        """The foreign nodes, the inputs that are only passed on or that the program cannot take, and their views."""
        self._host_can_get = set(self._inputs)
        """What Python can get without the program."""
        for node in sorted(members):
            if node in refused or (node.target is operator.getitem and node.args[0] in self.foreign):
                self.foreign.add(node)
            if node in self.foreign or view_source(node) in self._host_gives:
                self._host_gives.add(node)
            is_known = is_number(node) or node.op == "get_attr"
            if node in self._host_gives or view_source(node) in self._host_can_get or is_known:
                self._host_can_get.add(node)
        delivered = {it for stage in stages for it in [*stage.outputs, *stage.updates.values()] if isinstance(it, Node)}
        self._host_only: set[Node] = set()
        """What the program neither reads nor computes."""
        for node in sorted(self._host_can_get.difference(delivered - self._host_gives), reverse=True):
            readers = (user for user in node.users if user in members and not is_number(user))
            if all(user in self.foreign or user in self._host_only for user in readers):
                self._host_only.add(node)

        own, self.stages = list[Stage](), list[HostStage]()
        read_later: list[Node] = []
        for stage in reversed(stages):
            nodes = stage.nodes if stage is trace.forward else self._without_repeated_effects(stage, trace.forward)
            own_share, host_share = self._split(stage, overlapped(nodes, self.foreign), read_later)
            own.insert(0, own_share)
            self.stages.insert(0, host_share)
            read_later = [node for node in host_share.given if node not in stage.inputs]
        self.trace = replace(trace, forward=own[0], backward=own[1] if trace.backward else None)

    def _without_repeated_effects(self, backward: Stage, forward: Stage) -> list[Node]:
        """An op with a side effect runs once, even in a checkpoint."""
        once: set[Node] = set()
        for node in filter(self.foreign.__contains__, forward.nodes):
            is_item = node.target is operator.getitem and node.args[0] in once
            if is_item or node.target is torch.ops.higher_order.with_effects:
                once.add(node)
        return [node for node in backward.nodes if node not in once]

    def _split(self, stage: Stage, nodes: list[Node], saved: Sequence[Node]) -> tuple[Stage, HostStage]:
        own, commands, calls = [], {}, list[HostCall]()
        # A view that only PyTorch reads must not end a run of foreign nodes.
        placed = (node for node in nodes if node in self.foreign or node not in self._host_only)
        for (is_foreign, is_deferred), group in itertools.groupby(
            placed, lambda it: (it in self.foreign, _is_deferred(it))
        ):
            run = list(group)
            if not is_foreign:
                own += run
                continue
            call = self._call(run)
            call.is_deferred = is_deferred
            call.results = [node for node in run if node not in self._host_only and self._is_array(node)]
            labels = dict.fromkeys(op_label(node) for node in run if node.target is not operator.getitem)
            commands[run[0]] = ForeignCommand(len(calls), " ".join(labels), call.operands, call.results)
            own.append(run[0])
            calls.append(call)
        outputs = {at: it for at, it in enumerate(stage.outputs) if isinstance(it, Node) and it in self._host_gives}
        updates = {target: content for target, content in stage.updates.items() if content in self._host_gives}
        ending = self._call([], [*outputs.values(), *updates.values()])
        program = replace(
            stage,
            nodes=own,
            outputs=[None if position in outputs else it for position, it in enumerate(stage.outputs)],
            updates={target: content for target, content in stage.updates.items() if target not in updates},
            foreign=commands,
            unread=frozenset(self._host_only.intersection(stage.inputs)),
        )
        return program, HostStage(calls, ending, outputs, updates, _plan_lifetimes([*calls, ending], saved))

    def _call(self, run: list[Node], wanted: Iterable[Node] = ()) -> HostCall:
        """The call that runs some foreign nodes, and also gives the `wanted` ones."""
        call, seen = HostCall(), set(run)
        exact = {it for node in run if node.target in ADDRESSING_MEMORY for it in node.all_input_nodes}
        pending, derived = [*wanted, *(operand for node in run for operand in node.all_input_nodes)], set()
        while pending:
            if (node := pending.pop()) in seen:
                continue
            seen.add(node)
            if node in self.foreign or node in self._inputs:
                call.held.append(node)
            elif node in self._host_can_get or self._is_better_viewed_here(node, exact):
                derived.add(node)
                pending += [] if is_number(node) else node.all_input_nodes
                exact.update(node.all_input_nodes if node in exact else ())
            else:
                call.operands.append(node)
        call.steps = sorted(derived.union(run))
        return call

    def _is_better_viewed_here(self, node: Node, exact: Collection[Node]) -> bool:
        """Whether it is a view whose source is no more to copy, or is needed because its memory is addressed."""
        source = view_source(node)
        if source is None or not is_tensor(node):
            return source is not None
        return node in exact or self._numel(node) >= self._numel(source)

    def _numel(self, node: Node) -> int:
        return int(self._sizes.number(node.meta["val"].numel()))

    def _is_array(self, node: Node) -> bool:
        """Whether the program could read it. Of any other, its readers there need only what tracing knew."""
        return is_array(node.meta.get("val")) and self._sizes.knows(node.meta["val"].shape)


def shared_with_foreign_views(stage: Stage, refused: Collection[Node]) -> set[Node]:
    """The nodes that PyTorch must run too, because outputs share their memory and one is a view that it takes."""
    outputs, viewed = Counter[Node](), set[Node]()
    for output in set(filter(is_tensor, stage.outputs)):
        views = [output]
        while source := _memory_source(views[-1]):
            views.append(source)
        root = views.pop()
        outputs[root] += 1
        if any(view in refused for view in views):
            viewed.add(root)
    roots = (root for root in viewed if outputs[root] > 1 and root.op == "call_function")
    return {root.all_input_nodes[0] if root.target is operator.getitem else root for root in roots}


def _memory_source(node: Node) -> Node | None:
    return node.all_input_nodes[0] if node.target is aten.view.dtype else view_source(node)


def _is_deferred(node: Node) -> bool:
    """Whether the node overwrites an input, and no other reads its result."""
    target: Any = node.target
    is_mutable = hasattr(target, "_schema") and target._schema.is_mutable
    return is_mutable and all(user.op == "output" for user in node.users)


def _plan_lifetimes(calls: list[HostCall], saved: Sequence[Node]) -> list[Node]:
    """Fills each call's `kept` and `dead`, and returns what the first must find."""
    live = dict.fromkeys(saved)
    for call in reversed(calls):
        call.kept = [node for node in call.steps if node in live]
        call.dead = [node for node in call.held if node not in live]
        for node in call.kept:
            del live[node]
        live |= dict.fromkeys(call.held)
    return list(live)
