"""Writes this folder's files: seednet's float16 backward graph as PyTorch traces it, its inputs, and its results.

    crates/python/develop .venv/bin/python examples/seednet/regenerate.py

The expected gradients are PyTorch's, in float64, from the same saved tensors.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch._dynamo.backends.common import aot_autograd
from torch._functorch._aot_autograd.utils import make_boxed_func
from torch.fx import GraphModule, Interpreter, Node
from workloads import WORKLOADS

from jumar._bridge import Bridge
from jumar._layout import PLAIN, Layout
from jumar._sizes import Sizes
from jumar._tracing import ops_kept_whole

HERE = Path(__file__).resolve().parent
# As a gradient scaler would, keeps small float16 gradients from vanishing.
LOSS_SCALE = 1024


def capture() -> tuple[GraphModule, Sequence[torch.Tensor], list[str | None]]:
    """Trains a step, and returns the backward graph, what it was called with, and the name of each result."""
    model, inputs, loss_fn = WORKLOADS["seednet"]("small")
    names = {id(parameter): f"grad_{name.replace('.', '_')}" for name, parameter in model.named_parameters()}
    results: list[str | None] = []
    calls = []

    def recording(graph: GraphModule, _: Any) -> Any:
        def run(*args: torch.Tensor) -> Any:
            calls.append((graph, args))
            return graph(*args)

        return make_boxed_func(run)

    def backend(graph: GraphModule, example_inputs: Sequence[Any]) -> Callable[..., Any]:
        results.extend(names.get(id(example)) for example in example_inputs)
        with ops_kept_whole():
            return aot_autograd(fw_compiler=recording)(graph, example_inputs)

    with torch.autocast("cpu", torch.float16):
        output = torch.compile(model, backend=backend, fullgraph=True)(*inputs)
    (LOSS_SCALE * loss_fn(output.float())).backward()
    return *calls[-1], results


class InFloat64(Interpreter):
    """Runs a graph with every floating dtype widened."""

    def run_node(self, n: Node) -> Any:
        result = super().run_node(n)
        return result.double() if isinstance(result, torch.Tensor) and result.is_floating_point() else result

    def call_function(self, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        is_float = kwargs.get("dtype") is not None and kwargs["dtype"].is_floating_point
        return super().call_function(target, args, {**kwargs, "dtype": torch.float64} if is_float else kwargs)


def to_text(graph: GraphModule, inputs: dict[str, torch.Tensor], names: list[str | None]) -> str:
    """The graph as `.jir`, with row-major inputs and outputs."""
    bridge = Bridge(graph, Sizes([], []))
    *nodes, output = graph.graph.nodes
    for node in nodes:
        if node.op == "placeholder":
            node.meta["val"] = inputs[node.name]
            bridge.declare(node, node.name, "input", PLAIN)
        else:
            bridge.add(node)
    for name, node in zip(names, output.args[0], strict=True):
        if name is not None:
            bridge.output(name, node, Layout.contiguous(node.meta["val"].shape), PLAIN)
    assert not bridge.refused, bridge.refused
    return bridge.builder.text().replace(f"{HERE.parents[1]}/", "")


def main(folder: Path) -> None:
    graph, args, names = capture()
    placeholders = graph.graph.find_nodes(op="placeholder")
    inputs = {node.name: arg.detach().contiguous().clone() for node, arg in zip(placeholders, args, strict=True)}
    gradients = InFloat64(graph).run(*inputs.values())
    expected = {name: x.float().contiguous() for name, x in zip(names, gradients, strict=True) if name is not None}
    (folder / "backward.jir").write_text(to_text(graph, inputs, names), encoding="utf-8")
    save_file(inputs, folder / "inputs.safetensors")
    save_file(expected, folder / "expected.safetensors")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else HERE)
