"""Lets PyTorch's cache and `save_compiled_function` store a compiled graph, so that another process need not trace it.

What is stored is AOTAutograd's graph. Jumar compiles it again, for the device at hand, at its first call.
"""

from __future__ import annotations

import hashlib
import itertools
import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

import torch
from torch._guards import TracingContext
from torch._inductor.output_code import OutputCode
from torch._subclasses import FakeTensor
from torch.fx import GraphModule, Node
from torch.types import py_sym_types

from jumar import _native, _versions

_VERSION = 1
# A smaller graph is traced in about a second.
_LEAST_NODES_CACHED = 200
_MODULE_STACKS = ["nn_module_stack", "fwd_nn_module_stack"]
_KEPT_FACTS = {
    "ac_graph_id",
    "desc",
    "has_backward_hook",
    "partitioner_tag",
    "recompute",
    "stack_trace",
    "val",
    *_MODULE_STACKS,
}


def is_wanted() -> bool:
    """Whether PyTorch is compiling a graph in order to store it."""
    return all(getattr(torch._functorch.config, f"{how}_autograd_cache", False) for how in ["force", "bundled"])


@contextmanager
def through_cache(module: GraphModule, facts: object) -> Iterator[None]:
    """Has AOTAutograd look one of Dynamo's graphs up in its cache, and store it. `facts` join the key."""
    nodes = [node for graph in module.modules() if isinstance(graph, GraphModule) for node in graph.graph.nodes]
    if (
        not _versions.CAN_STORE_GRAPHS
        or is_wanted()
        or len(nodes) < _LEAST_NODES_CACHED
        or not _is_self_contained(nodes)
    ):
        yield
        return
    torch_npu = getattr(sys.modules.get("torch_npu"), "__version__", None)
    places = [
        (node.meta.get("stack_trace"), [path for path, _ in node.meta.get("nn_module_stack", {}).values()])
        for node in nodes
    ]
    digest = hashlib.sha256(repr((_package_digest(), torch_npu, facts, places)).encode()).hexdigest()
    settings = dict.fromkeys(
        ["force_autograd_cache", "bundled_autograd_cache", "force_non_lazy_backward_lowering"], True
    )
    tag = f"{torch.compiler.config.cache_key_tag} jumar {digest}"
    tagged = torch.compiler.config.patch(cache_key_tag=tag)  # type: ignore[attr-defined]
    with torch._functorch.config.patch(settings), tagged:
        yield


def _is_self_contained(nodes: Sequence[Node]) -> bool:
    """A stored graph has no guards on storage offsets, and holds no objects, such as device meshes."""
    examples = (node.meta.get("example_value") for node in nodes if node.op == "placeholder")
    has_objects = any(not isinstance(it, (FakeTensor, *py_sym_types)) for it in examples)
    return not has_objects and not any("as_strided" in str(node.target) for node in nodes)


@cache
def _package_digest() -> str:
    """Changes with any code that takes part in tracing."""
    package = Path(__file__).resolve().parent
    sources = [path.read_bytes() for path in sorted(package.rglob("*.py"))]
    return hashlib.sha256(b"".join([_native.__version__.encode(), *sources])).hexdigest()


def storable(compiled: Callable[..., Any]) -> Callable[..., Any]:
    """AOTAutograd's function, in the form that Dynamo stores."""
    from torch._dynamo.aot_compile_types import BundledAOTAutogradSerializableCallable  # Older versions lack it.

    return BundledAOTAutogradSerializableCallable(compiled)


class _Unstorable:
    """Stands for a graph that cannot be pickled. It compiles all the same, and only storing it fails."""

    def __init__(self, fault: Exception) -> None:
        self._cause = repr(fault)

    def __reduce__(self) -> NoReturn:
        raise pickle.PicklingError(f"Jumar cannot store this graph: {self._cause}")


def pickled(module: GraphModule) -> bytes | _Unstorable:
    """A graph as it is now."""
    from torch.fx._graph_pickler import GraphPickler, Options

    # A module's class may be a local one.
    for facts, name in itertools.product((node.meta for node in module.graph.nodes), _MODULE_STACKS):
        if facts.get(name):
            facts[name] = {key: (path, str(kind)) for key, (path, kind) in facts[name].items()}
    try:
        return GraphPickler.dumps(module, Options(ops_filter=None, node_metadata_key_filter=_KEPT_FACTS.__contains__))
    except Exception as fault:
        return _Unstorable(fault)


def unpickled(graph: bytes) -> GraphModule:
    """The graph that `pickled` was given."""
    from torch.fx._graph_pickler import GraphPickler

    module = GraphPickler.loads(graph, TracingContext.get().fake_mode)  # type: ignore[arg-type]
    assert isinstance(module, GraphModule)
    return module


class StoredStage(OutputCode):
    """Stored files name this class and each `rebuild`, so none of them may move."""

    def __init__(self, run: Callable[..., Any] | None, rebuild: Callable[..., Any], *recipe: Any) -> None:
        self._run, self._rebuild, self._recipe, self._version = run, rebuild, recipe, _VERSION
        self._boxed_call = True

    def __call__(self, inputs: Sequence[Any]) -> Any:
        assert self._run is not None
        return self._run(inputs)

    def prepare_for_serialization(self) -> None:
        self._run = None

    def post_compile(self, *_: Any, **__: Any) -> None:
        if self._version > _VERSION:
            raise _native.Error(f"the function was saved in format {self._version}, which needs a newer Jumar")
        self._run = self._run or self._rebuild(*self._recipe)

    def set_triton_bundle(self, triton_bundle: Any) -> None:
        """There is none."""
