"""Lets PyTorch's cache and `save_compiled_function` store a compiled graph, so that another process need not trace it.

What is stored is AOTAutograd's graph. Jumar compiles it again, for the device at hand, at its first call.
"""

from __future__ import annotations

import ctypes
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
from torch._inductor.output_code import OutputCode
from torch._subclasses import FakeTensor, FakeTensorMode
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.types import py_sym_types
from torch.utils._python_dispatch import _disable_current_modes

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


class _Constant:
    """A tensor that is pickled as bytes. With torch_npu, its own way prints warnings, or fails while tracing."""

    def __init__(self, tensor: torch.Tensor) -> None:
        with _disable_current_modes():
            dense = tensor.detach().cpu().resolve_conj().resolve_neg().contiguous()
            self._recipe = ctypes.string_at(dense.data_ptr(), dense.nbytes), dense.dtype, dense.shape, tensor.device

    def __reduce__(self) -> tuple[Any, ...]:
        return _stored_constant, self._recipe


def _stored_constant(content: bytes, dtype: torch.dtype, shape: torch.Size, device: torch.device) -> torch.Tensor:
    """Stored files name this function, so it may not move."""
    with _disable_current_modes():
        tensor = torch.empty(shape, dtype=dtype, device="cpu")
        assert len(content) == tensor.nbytes
        ctypes.memmove(tensor.data_ptr(), content, tensor.nbytes)
        return tensor.to(device)


def pickled(module: GraphModule) -> bytes | _Unstorable:
    """A graph as it is now."""
    from torch.fx._graph_pickler import GraphPickler, Options

    # The copy lacks the nesting of inputs and outputs, which Jumar does not read and PyTorch warns about as it loads.
    graph = Graph()
    graph.output(graph.graph_copy(module.graph, {}))
    # A module's class may be a local one.
    for facts, name in itertools.product((node.meta for node in graph.nodes), _MODULE_STACKS):
        if facts.get(name):
            facts[name] = {key: (path, str(kind)) for key, (path, kind) in facts[name].items()}
    try:
        options = Options(ops_filter=None, node_metadata_key_filter=_KEPT_FACTS.__contains__)
        copy = GraphModule(module, graph)
        for name, constant in list(copy.named_buffers(recurse=False, remove_duplicate=False)):
            if constant.layout == torch.strided:
                delattr(copy, name)
                setattr(copy, name, _Constant(constant))
        return GraphPickler.dumps(copy, options)
    except Exception as fault:
        return _Unstorable(fault)


def unpickled(graph: bytes) -> GraphModule:
    """The graph that `pickled` was given."""
    from torch.fx._graph_pickler import GraphPickler

    # Loading overwrites the mode's symbols and guards, so it must not be the one from which Dynamo makes its guards.
    module = GraphPickler.loads(graph, FakeTensorMode(shape_env=ShapeEnv(), allow_non_fake_inputs=True))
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
