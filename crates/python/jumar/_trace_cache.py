"""Joins AOTAutograd's cache on disk, so that a later process need not trace forward and backward again."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import torch
from torch._subclasses import FakeTensor
from torch.fx import GraphModule, Node
from torch.types import py_sym_types

from jumar import _native, _saving, _versions

# A smaller graph is traced in about a second.
_LEAST_NODES_CACHED = 200
_FLAGS = ["force_autograd_cache", "bundled_autograd_cache", "force_non_lazy_backward_lowering"]


@contextmanager
def through_cache(module: GraphModule, facts: object) -> Iterator[None]:
    """Has AOTAutograd look one of Dynamo's graphs up in its cache, and store it. `facts` join the key."""
    nodes = [node for graph in module.modules() if isinstance(graph, GraphModule) for node in graph.graph.nodes]
    is_worth_storing = len(nodes) >= _LEAST_NODES_CACHED and _is_self_contained(nodes)
    if not _versions.CAN_STORE_GRAPHS or _saving.is_wanted() or not is_worth_storing:
        yield
        return
    torch_npu = getattr(sys.modules.get("torch_npu"), "__version__", None)
    places = [
        (node.meta.get("stack_trace"), [path for path, _ in node.meta.get("nn_module_stack", {}).values()])
        for node in nodes
    ]
    digest = hashlib.sha256(repr((_package_digest(), torch_npu, facts, places)).encode()).hexdigest()
    tag = f"{torch.compiler.config.cache_key_tag} jumar {digest}"
    tagged = torch.compiler.config.patch(cache_key_tag=tag)  # type: ignore[attr-defined]
    with torch._functorch.config.patch(dict.fromkeys(_FLAGS, True)), tagged:
        yield


def _is_self_contained(nodes: Sequence[Node]) -> bool:
    """A stored graph has no guards on storage offsets or floats, and holds no objects, such as device meshes."""
    examples = (node.meta.get("example_value") for node in nodes if node.op == "placeholder")
    has_objects = any(not isinstance(it, (FakeTensor, *py_sym_types)) for it in examples)
    is_unguarded = ("as_strided" in str(node.target) or _is_changing_float(node) for node in nodes)
    return not has_objects and not any(is_unguarded) and not any(map(_is_custom_op, nodes))


def _is_custom_op(node: Node) -> bool:
    """Its gradient may be edited, which would not change the key."""
    name = getattr(getattr(node.target, "overloadpacket", node.target), "_qualified_op_name", "aten::")
    return name.partition("::")[0] not in ("aten", "prims", "npu")


def _is_changing_float(node: Node) -> bool:
    """Tracing may build the value that it has now into the graph."""
    return isinstance(node.meta.get("example_value"), torch.SymFloat) and (
        node.op == "placeholder" or node.target == "item"
    )


@cache
def _package_digest() -> str:
    """Changes with any code that takes part in tracing."""
    package = Path(__file__).resolve().parent
    sources = [path.read_bytes() for path in sorted(package.rglob("*.py"))]
    return hashlib.sha256(b"".join([_native.__version__.encode(), *sources])).hexdigest()
