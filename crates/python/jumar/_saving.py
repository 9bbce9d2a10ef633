"""Lets `save_compiled_function` store a compiled graph, so that another process need not trace it.

What is stored is AOTAutograd's graph. Jumar compiles it again, for the device at hand, at its first call.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._guards import TracingContext
from torch._inductor.output_code import OutputCode
from torch.fx import GraphModule

from jumar import _native

_VERSION = 1
_KEPT_FACTS = {"ac_graph_id", "desc", "has_backward_hook", "partitioner_tag", "recompute", "stack_trace", "val"}


def is_wanted() -> bool:
    """Whether PyTorch is compiling a graph in order to store it."""
    return all(getattr(torch._functorch.config, f"{how}_autograd_cache", False) for how in ["force", "bundled"])


def storable(compiled: Callable[..., Any]) -> Callable[..., Any]:
    """AOTAutograd's function, in the form that Dynamo stores."""
    from torch._dynamo.aot_compile_types import BundledAOTAutogradSerializableCallable  # Older versions lack it.

    return BundledAOTAutogradSerializableCallable(compiled)


def frozen(module: GraphModule) -> bytes:
    """A graph as it is now."""
    from torch.fx._graph_pickler import GraphPickler, Options

    return GraphPickler.dumps(module, Options(ops_filter=None, node_metadata_key_filter=_KEPT_FACTS.__contains__))


def thawed(graph: bytes) -> GraphModule:
    """The graph that `frozen` was given."""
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
