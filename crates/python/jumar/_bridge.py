"""Translates PyTorch's nodes into a Jumar graph. It knows no op by name but those that address memory."""

from __future__ import annotations

import ctypes
import itertools
import operator
from typing import Any, TypeGuard

import torch
from torch._ops import OpOverload
from torch.fx import GraphModule, Node

from jumar import _native
from jumar._errors import Unsupported
from jumar._layout import DTYPES, PLAIN, Layout
from jumar._offsets import storage_offset
from jumar._origins import module_path, source_line, unsupported
from jumar._sizes import Sizes, UnknownSizeError
from jumar._tables import is_table
from jumar._trace import ForeignCommand, is_number, view_root
from jumar._tracing import op_name

aten = torch.ops.aten

# Arguments that say where a tensor lives or how it is strided, which a Jumar graph does not record.
_PLACEMENT = {"device", "layout", "memory_format", "pin_memory", "non_blocking", "implicit"}
# Checks that tracing has already made, unless they read data.
_ASSERTIONS = {aten._assert_scalar.default, aten._assert_tensor_metadata.default}
# A slice that is this many times smaller than its tensor is written by index.
_SMALL_PART = 4


class _RefusedError(_native.Error):
    """The reason why a node cannot be translated."""


def is_array(value: object) -> bool:
    """Whether a graph can hold a traced value."""
    return _is_plain_array(value) and value.dtype in DTYPES and value.dim() <= _native.MAX_RANK


def _is_plain_array(value: object) -> TypeGuard[torch.Tensor]:
    return isinstance(value, torch.Tensor) and value.layout == torch.strided


def _is_backward(op: OpOverload) -> bool:
    return _native.is_backward(op_name(op))


class Names:
    """Gives out each name once."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def new(self, wanted: str) -> str:
        """The name, with a number after it if it is taken."""
        candidates = itertools.chain([wanted], (f"{wanted}_{number}" for number in itertools.count(1)))
        name = next(name for name in candidates if name not in self._taken)
        self._taken.add(name)
        return name


class Bridge:
    """Adds nodes to a graph. One that it cannot translate goes into `refused`, and translation goes on past it."""

    def __init__(self, module: GraphModule, sizes: Sizes) -> None:
        self.builder = _native.Builder()
        self.refused: dict[Node, Unsupported] = {}
        self.inputs: dict[Node, _native.Value] = {}
        """Each input as it lies in memory."""
        self.input_names = Names()
        self._module = module
        self._sizes = sizes
        self._values: dict[Node, Any] = {}
        self._random_streams: dict[Node, int] = {}
        self._token: _native.Value | None = None
        """What the last foreign command gave for the next to wait for."""
        self.partial_updates: set[Node] = set()
        """New contents of inputs, of which a slice's assignment may write only the slice."""

    def declare(self, node: Node, name: str, kind: str, storage_format: str) -> None:
        """Declares the memory of an input as it is, and derives the tensor from that."""
        traced = node.meta["val"]
        if not is_array(traced) or not self._sizes.knows([*traced.shape, *traced.stride()]):
            return
        self.builder.set_origin(name, None, "", False)
        dtype, layout = DTYPES[traced.dtype], self._sizes.layout(traced)
        if layout.is_empty:
            self._values[node] = self._op("aten.full", layout.shape, 0, dtype)
            return
        stored_shape = layout.stored_shape if layout.is_packed else (layout.span,)
        stored = self.inputs[node] = self.builder.input(name, kind, dtype, stored_shape, storage_format)
        if not layout.is_packed:
            stored = self._op("aten.as_strided", stored, layout.shape, layout.strides, 0)
        elif not layout.is_contiguous:
            stored = self._op("aten.expand", self._op("aten.permute", stored, layout.inverse_order), layout.shape)
        self._values[node] = stored

    def add(self, node: Node) -> None:
        """Translates a node. A second translation is a recomputation, and draws the same random numbers."""
        again = node in self._random_streams
        self._adopt(node, is_recomputed=again)
        upcoming = self.builder.random_stream
        self.builder.random_stream = self._random_streams.setdefault(node, upcoming)
        try:
            self._values[node] = self._translate(node)
        except (UnknownSizeError, _native.Error) as fault:
            self.refused[node] = unsupported(node, str(fault))
        if again:
            self.builder.random_stream = upcoming

    def add_foreign(self, first: Node, command: ForeignCommand) -> None:
        """Adds a command by which PyTorch runs `first` and the nodes after it. Empty tensors do not travel."""
        layouts = {it: self._sizes.dense_layout(it.meta["val"]) for it in [*command.operands, *command.results]}
        operands = []
        for node in (node for node in command.operands if not layouts[node].is_empty):
            self._adopt(node)
            operands.append(self._stored(node, layouts[node]))
        self._adopt(first, is_recomputed=first in self._random_streams)
        self._random_streams[first] = self.builder.random_stream
        given = [node for node in command.results if not layouts[node].is_empty]
        types = [(DTYPES[node.meta["val"].dtype], layouts[node].stored_shape) for node in given]
        after = self._token if command.number else None
        *results, self._token = self.builder.foreign(command.number, command.ops, operands, after, types)
        stored = dict(zip(given, results, strict=True))
        for node in command.results:
            self._adopt(node)
            if node in stored:
                self._values[node] = self._op("aten.permute", stored[node], layouts[node].inverse_order)
            else:
                self._values[node] = self._op("aten.full", layouts[node].shape, 0, DTYPES[node.meta["val"].dtype])

    def output(self, name: str, node: Node, layout: Layout, storage_format: str) -> None:
        """Declares a node as an output, which it is then blamed for."""
        self._adopt(node)
        try:
            self.builder.output(name, self._stored(node, layout), storage_format)
        except _native.Error as fault:
            self.refused[node] = unsupported(node, str(fault))

    def update(self, name: str, target: Node, content: Node, layout: Layout) -> None:
        """Declares the new content of an input."""
        self._adopt(content)
        self.builder.update(name, self._stored(content, layout), self.inputs[target])

    def _adopt(self, node: Node, *, is_recomputed: bool = False) -> None:
        self.builder.set_origin(node.name, source_line(node), module_path(node), is_recomputed)

    def _stored(self, node: Node, layout: Layout) -> _native.Value:
        """The array that the memory of a tensor holds, in a dense layout."""
        value = self._exact(node)
        return value if layout.is_contiguous else self._op("aten.permute", value, layout.order)

    def _translate(self, node: Node) -> Any:
        if is_number(node):
            return self._sizes.number(node.meta["val"])
        if node.op == "get_attr":
            return self._constant(operator.attrgetter(str(node.target))(self._module))
        if is_table(node):
            return self._constant(node.target(*self._argument(node.args, self._exact)))  # type: ignore[operator]
        if node.target is operator.getitem:
            results, position = self._values.get(node.all_input_nodes[0]), node.args[1]
            return None if results is None or node.meta.get("val") is None else results[position]
        if node.target is aten.detach.default:
            return self._value(node.all_input_nodes[0])  # PyTorch has already differentiated.
        if node.target in _ASSERTIONS:
            return [self._sizes.number(operand.meta["val"]) for operand in node.all_input_nodes]
        if not isinstance(node.target, OpOverload) or not _native.knows(op_name(node.target)):
            raise _RefusedError("Jumar has no such op")
        traced = node.meta.get("val")
        for tensor in traced if isinstance(traced, (list, tuple)) else [traced]:
            if isinstance(tensor, torch.Tensor):
                self._dtype(tensor.dtype)
        if node.target in (aten.as_strided.default, aten.as_strided_copy.default, aten.as_strided_scatter.default):
            return self._address_memory(node)
        if node in self.partial_updates and (written := self._assigned_slice(node)) is not None:
            return written
        results = self.builder.call(op_name(node.target), *self._arguments(node, node.target))
        first = traced[0] if isinstance(traced, (list, tuple)) else traced
        if _is_backward(node.target) and isinstance(first, torch.Tensor) and first.is_floating_point():
            # For mixed dtypes, tracing may promise a wider gradient than PyTorch's own kernel gives.
            results[0] = self._op("aten._to_copy", results[0], DTYPES[first.dtype])
        self._check(node, results)
        return results if isinstance(traced, (list, tuple)) else results[0]

    def _arguments(self, node: Node, op: OpOverload) -> tuple[list[Any], dict[str, Any]]:
        # Statistics that Jumar keeps wider than PyTorch does reach their backward op unrounded.
        read = self._value if _is_backward(op) else self._exact
        names = (parameter.name for parameter in op._schema.arguments)
        positional = [self._argument(arg, read) for arg in node.args if next(names) not in _PLACEMENT]
        given = {name: arg for name, arg in node.kwargs.items() if arg is not None and name not in _PLACEMENT}
        return positional, {name: self._argument(arg, read) for name, arg in given.items()}

    def _argument(self, arg: Any, read: Any) -> Any:
        if isinstance(arg, Node):
            return self._sizes.number(arg.meta["val"]) if is_number(arg) else read(arg)
        if isinstance(arg, (list, tuple)):
            return [self._argument(element, read) for element in arg]
        return self._dtype(arg) if isinstance(arg, torch.dtype) else self._sizes.number(arg)

    def _value(self, node: Node) -> _native.Value:
        """The node's value, or a stand-in if it was refused."""
        if not isinstance(self._values.get(node), _native.Value):
            traced = node.meta.get("val")
            if not _is_plain_array(traced):
                raise _RefusedError(f"reads {node.name}, which is not a dense tensor")
            if traced.dim() > _native.MAX_RANK:
                raise _RefusedError(f"reads {node.name}, whose rank is past the limit of {_native.MAX_RANK}")
            dtype, shape = self._dtype(traced.dtype), self._sizes.shape(traced)
            assert self.refused, f"{node.name} is read before it is computed"
            name = self.input_names.new(f"refused_{node.name}")
            self._values[node] = self.builder.input(name, "transient", dtype, shape, PLAIN)
        value: _native.Value = self._values[node]
        return value

    def _exact(self, node: Node) -> _native.Value:
        """The node's value in the dtype that PyTorch gives it."""
        value = self._value(node)
        dtype = self._dtype(node.meta["val"].dtype)
        return value if value.dtype == dtype else self._op("aten._to_copy", value, dtype)

    def _check(self, node: Node, results: list[_native.Value]) -> None:
        """Holds the results that are read to the types that PyTorch traced."""
        traced = node.meta["val"]
        is_tuple = isinstance(traced, (list, tuple))
        read = {user.args[1] for user in node.users if user.target is operator.getitem} if is_tuple else {0}
        for position, tensor in enumerate(traced if is_tuple else [traced]):
            if tensor is None or position not in read:
                continue
            if position >= len(results):
                raise _RefusedError(f"Jumar gives no result {position}")
            shape, result = self._sizes.shape(tensor), results[position]
            # PyTorch's devices differ in the precision of what an op saves for backward, and in saving it at all.
            is_saved = position > 0 and tensor.is_floating_point()
            same_dtype = result.dtype == DTYPES[tensor.dtype] or is_saved
            if not same_dtype or not (tuple(result.shape) == shape or (is_saved and 0 in (*shape, *result.shape))):
                raise _RefusedError(f"Jumar gives {result}, where PyTorch gives {tensor.dtype}{list(shape)}")

    def _address_memory(self, node: Node) -> _native.Value:
        """Strides and offsets count in the memory of the operand, whose order Jumar's graph does not keep."""
        op: Any = node.target
        given = dict(zip((parameter.name for parameter in op._schema.arguments), node.args, strict=False)) | node.kwargs
        operand: Any = given.pop("self")
        named = {name: self._argument(arg, self._exact) for name, arg in given.items()}
        root = operand if "src" in named else view_root(operand, self.inputs)
        layout = self._sizes.layout(root.meta["val"])
        if named.get("storage_offset") is None:
            named["storage_offset"] = storage_offset(operand, self._sizes)
        named["storage_offset"] -= storage_offset(root, self._sizes)
        if layout.is_dense:
            memory = self._stored(root, layout)
        elif root in self.inputs and "src" not in named:
            memory = self.inputs[root]
        else:
            raise _RefusedError("addresses the memory of a tensor that has gaps or repeats")
        [result] = self.builder.call(op_name(op), [memory], named)
        return self._op("aten.permute", result, layout.inverse_order) if "src" in named else result

    def _assigned_slice(self, node: Node) -> _native.Value | None:
        """`index_copy` for an assignment to a small slice of an input, since that writes in place."""
        if node.target not in (aten.slice_scatter.default, aten.select_scatter.default) or node.kwargs:
            return None
        whole, part, *place = self._argument(node.args, self._exact)
        axis, *bounds = place or [0]
        size, is_slice = whole.shape[axis], node.target is aten.slice_scatter.default
        start, end, step = [*bounds, None, None, None][:3]
        rows = range(size)[start:end:step] if is_slice else range(start % size, start % size + 1)
        if not 0 < len(rows) <= size // _SMALL_PART or part.dtype != whole.dtype:
            return None
        shape = [len(rows) if at == axis % len(whole.shape) else extent for at, extent in enumerate(whole.shape)]
        part = self._op("aten.expand", part if is_slice else self._op("aten.unsqueeze", part, axis), shape)
        return self._op("aten.index_copy", whole, axis, self._constant(torch.tensor(rows, device="cpu")), part)

    def _constant(self, tensor: object) -> _native.Value | None:
        if not _is_plain_array(tensor) or tensor.dtype not in DTYPES:
            return None
        dense = tensor.detach().cpu().resolve_neg().contiguous()
        return self.builder.constant(DTYPES[dense.dtype], dense.shape, ctypes.string_at(dense.data_ptr(), dense.nbytes))

    def _op(self, name: str, *args: Any) -> _native.Value:
        return self.builder.call(name, args, {})[0]

    @staticmethod
    def _dtype(dtype: torch.dtype) -> _native.DType:
        if dtype not in DTYPES:
            raise _RefusedError(f"Jumar has no {dtype}")
        return DTYPES[dtype]
