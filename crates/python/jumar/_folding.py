"""Folds a frozen batch norm into the weights of the convolution before it."""

from __future__ import annotations

import operator
from collections.abc import Collection
from typing import Any

import torch
from torch.fx import Node, map_arg

from jumar._trace import Trace

aten = torch.ops.aten


def fold_batch_norms(trace: Trace, frozen: Collection[Node]) -> None:
    """Changes the trace. A convolution stays if its result has another reader, or if a checkpoint repeats the norm."""
    stage, fixed = trace.forward, set(frozen)
    repeated = set(trace.backward.nodes if trace.backward else ())
    for node in stage.nodes:
        if node.all_input_nodes and fixed.issuperset(node.all_input_nodes):
            fixed.add(node)
    dropped, added = set[Node](), dict[Node, list[Node]]()
    for norm in filter(_uses_running_statistics, stage.nodes):
        conv: Any = norm.args[0]
        results = [user for user in norm.users if user.users]
        is_alone = conv.target is aten.convolution.default and len(conv.users) == 1 and norm not in repeated
        if not is_alone or len(results) != 1 or results[0].target is not operator.getitem or results[0].args[1] != 0:
            continue
        [result] = results
        weights = [it for it in (*conv.args[1:3], *norm.args[1:5]) if it is not None]
        is_grouped_transpose = conv.args[6] and conv.args[8] != 1
        is_alike = _kind(result) == _kind(conv)
        if fixed.issuperset(weights) and is_alike and not is_grouped_transpose:
            added[result] = _fold(conv, norm, result)
            dropped |= {conv, norm, *norm.users} - {result}
    stage.nodes = [new for old in stage.nodes if old not in dropped for new in [*added.get(old, ()), old]]


def _uses_running_statistics(node: Node) -> bool:
    if node.target in (aten.native_batch_norm.default, aten._native_batch_norm_legit.default):
        return node.args[5] is False
    return node.target in (aten._native_batch_norm_legit_no_training.default, aten._batch_norm_no_update.default)


def _kind(node: Node) -> str:
    """As text, because comparing symbolic sizes would add guards."""
    tensor = node.meta["val"]
    return f"{tensor.dtype} {tensor.stride()}"


def _fold(conv: Node, norm: Node, result: Node) -> list[Node]:
    """Makes `result` a convolution with scaled weights, and returns the nodes that scale them."""
    added: list[Node] = []

    def add(op: Any, *args: Any, **kwargs: Any) -> Node:
        with result.graph.inserting_before(result):
            node = result.graph.call_function(op, args, kwargs)
        with result.meta["val"].fake_mode:
            node.meta = norm.meta | {"val": op(*map_arg(args, lambda it: it.meta["val"]), **kwargs)}
        added.append(node)
        return node

    wide = torch.promote_types(conv.meta["val"].dtype, torch.float32)

    def cast(node: Any, dtype: torch.dtype = wide) -> Any:
        is_so = node is None or node.meta["val"].dtype == dtype
        return node if is_so else add(aten._to_copy.default, node, dtype=dtype)

    x, weight, bias, *geometry = conv.args
    gamma, beta, mean, variance = map(cast, norm.args[1:5])
    scale = add(aten.rsqrt.default, add(aten.add.Tensor, variance, norm.args[-1]))
    scale = scale if gamma is None else add(aten.mul.Tensor, scale, gamma)
    centred = add(aten.neg.default, mean) if bias is None else add(aten.sub.Tensor, cast(bias), mean)
    shift = add(aten.mul.Tensor, centred, scale)
    shift = shift if beta is None else add(aten.add.Tensor, shift, beta)

    traced, is_transposed = conv.meta["val"], geometry[3]
    along_outputs = [-1 if axis == int(bool(is_transposed)) else 1 for axis in range(traced.dim())]
    scaled = add(aten.mul.Tensor, cast(weight), add(aten.view.default, scale, along_outputs))
    arguments = (x, cast(scaled, traced.dtype), cast(shift, traced.dtype), *geometry)
    result.target, result.args, result.meta = conv.target, arguments, conv.meta | {"val": result.meta["val"]}
    return added
