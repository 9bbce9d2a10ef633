"""All that differs between the PyTorch versions that Jumar supports."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib.util import find_spec
from typing import Any

import torch
from torch._decomp import decomposition_table, decompositions
from torch._dynamo.utils import counters
from torch._functorch import partitioners
from torch._guards import TracingContext
from torch._ops import OpOverload
from torch._subclasses import FakeTensorMode
from torch.fx import GraphModule, Node

from jumar._errors import PerformanceWarning, warn


def _has_module(name: str) -> bool:
    parent = name.rpartition(".")[0]
    return (not parent or _has_module(parent)) and find_spec(name) is not None


_DESCRIBES_INPUTS = _has_module("torch._functorch._aot_autograd.descriptors")
CAN_STORE_GRAPHS = torch.torch_version.TorchVersion(torch.__version__) >= "2.13.0a0"


def with_regions_inlined(module: GraphModule) -> GraphModule:
    """Dynamo's graph without calls of `nested_compile_region`. Where PyTorch cannot inline them, they fall back."""
    if not _has_module("torch._higher_order_ops.passes.inline_invoke_subgraph"):
        return module
    from torch._higher_order_ops.passes.inline_invoke_subgraph import inline_invoke_subgraph

    return inline_invoke_subgraph(module)


def describe_constants(module: GraphModule) -> None:
    """Gives each constant tensor of AOTAutograd's graph the example value that newer versions give it."""
    for node in module.graph.find_nodes(op="get_attr"):
        constant = operator.attrgetter(node.target)(module)
        if "val" not in node.meta and isinstance(constant, torch.Tensor):
            node.meta["val"] = FakeTensorMode(allow_non_fake_inputs=True).from_tensor(constant, static_shapes=True)


def settle_checkpoints(module: GraphModule) -> None:
    """Marks as saved what one checkpoint of a joint graph hands to the next."""
    settle = partitioners.cleanup_recompute_tags
    takes_kind = "is_default_partition" in inspect.signature(settle).parameters
    settle(module, **{"is_default_partition": True} if takes_kind else {})


def without_tokens(primals: Sequence[Node]) -> list[Node]:
    """The forward inputs of a joint graph but for the tokens, by which PyTorch orders ops with effects."""
    if _DESCRIBES_INPUTS:
        return [node for node in primals if type(node.meta.get("desc")).__name__ != "ForwardTokenAOTInput"]
    metadata = TracingContext.get().fw_metadata
    return list(primals[len(metadata.tokens) if metadata else 0 :])


def positions_in_dynamos_graph(inputs: Sequence[Node], count: int) -> dict[Node, int]:
    """For those inputs of AOTAutograd's graph where it is known, which of Dynamo's `count` inputs each is."""
    if _DESCRIBES_INPUTS:
        indices = {node: getattr(node.meta.get("desc"), "idx", None) for node in inputs}
        return {node: index for node, index in indices.items() if index is not None and index < count}
    return {node: index for index, node in enumerate(inputs)} if len(inputs) == count else {}


@contextmanager
def side_effects_in_checkpoints() -> Iterator[None]:
    """Lets Dynamo trace a checkpointed layer that sets a Python variable, as transformers' attention does."""
    flag = "skip_fwd_side_effects_in_bwd_under_checkpoint"
    if hasattr(torch._dynamo.config, flag):
        with torch._dynamo.config.patch({flag: True}):
            yield
        return
    before = set(counters["graph_break"])
    yield
    if any("Mutating a variable not in the current scope" in it for it in counters["graph_break"].keys() - before):
        cause = f"PyTorch {torch.__version__} cannot trace a checkpointed function that sets a Python variable"
        warn(f"{cause}, so it runs eagerly; 2.10 can", PerformanceWarning)


def tangents_like_outputs(module: GraphModule) -> AbstractContextManager[object]:
    """The default of newer versions. Older ones ask for channels-last gradients in a way that torch_npu rejects.

    With it they fail on an expanded output, so it is set only where it is needed.
    """
    flag = "guess_tangent_strides_as_outputs"
    outputs = (node.meta.get("example_value") for node in module.graph.output_node().all_input_nodes)
    is_needed = any(
        isinstance(it, torch.Tensor) and it.device.type == "npu" and _is_channels_last(it) for it in outputs
    )
    is_known = hasattr(torch._functorch.config, flag)
    return torch._functorch.config.patch({flag: True}) if is_needed and is_known else nullcontext()


def _is_channels_last(tensor: torch.Tensor) -> bool:
    """It reads no symbolic stride, which would add a guard."""
    return tensor.dim() in (4, 5) and isinstance(tensor.stride(1), int) and tensor.stride(1) == 1


def shape_rules_to_restore() -> dict[OpOverload, Callable[..., Any]]:
    """PyTorch's own rules, where an older torch_npu has put others: by those, dropout's mask holds bits."""
    own = {torch.ops.aten.native_dropout.default: decompositions.native_dropout}
    return {op: rule for op, rule in own.items() if not decomposition_table[op].__module__.startswith("torch._")}
