"""Lets PyTorch's cache and `save_compiled_function` store a compiled graph, so that another process need not trace it.

What is stored is AOTAutograd's graph. Jumar compiles it again, for the device at hand, at its first call.
"""

from __future__ import annotations

import ctypes
import itertools
import pickle
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import torch
from torch._inductor.output_code import OutputCode
from torch._subclasses import FakeTensorMode
from torch.fx import Graph, GraphModule
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._python_dispatch import _disable_current_modes

from jumar import _native

_VERSION = 1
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
