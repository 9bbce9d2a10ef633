"""Stops PyTorch from taking apart, while it traces for Jumar, ops that the device has kernels for."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import torch
from torch._C import DispatchKey
from torch._decomp import decomposition_table
from torch._decomp.decompositions import upsample_compute_output_size
from torch._library.utils import lookup_op
from torch._ops import OpOverload

from jumar import _attention, _native, _npu_ops, _versions
from jumar._decompositions.optimizers import FUSED_OPTIMIZERS

aten = torch.ops.aten

Kernels = dict[DispatchKey, Callable[..., Any] | None]

_AUTOGRAD_KEYS = (DispatchKey.AutogradCPU, DispatchKey.AutogradPrivateUse1)
_COMPOSITE_KEYS = (DispatchKey.Autograd, DispatchKey.CompositeImplicitAutograd)
_UPSAMPLINGS = [
    aten.upsample_nearest1d,
    aten.upsample_nearest2d,
    aten.upsample_nearest3d,
    aten._upsample_nearest_exact1d,
    aten._upsample_nearest_exact2d,
    aten._upsample_nearest_exact3d,
    aten.upsample_linear1d,
    aten.upsample_bilinear2d,
    aten.upsample_bicubic2d,
    aten.upsample_trilinear3d,
]


def op_name(op: OpOverload) -> str:
    """Jumar's name for an op. One in `jumar` stands in for ATen's of that name, and `jumar_prim` has Jumar's own."""
    dialect = {"jumar": "aten", "jumar_prim": "prim"}.get(op.namespace)
    return f"{dialect}.{op.__name__}" if dialect else str(op)


# ATen's own is a composite that cannot be traced for one row, a symbolic batch or an npu tensor.
@torch.library.custom_op("jumar::affine_grid_generator_backward", mutates_args=())
def _affine_grid_backward(grad: torch.Tensor, size: Sequence[int], align_corners: bool) -> torch.Tensor:
    gradient: torch.Tensor = aten.affine_grid_generator_backward(grad, size, align_corners)
    return gradient.clone(memory_format=torch.contiguous_format)


@_affine_grid_backward.register_fake
def _(grad: torch.Tensor, size: Sequence[int], align_corners: bool) -> torch.Tensor:
    return grad.new_empty(grad.shape[0], len(size) - 2, len(size) - 1)


def _upsample(op: OpOverload, x: torch.Tensor, output_size: list[int] | None, *rest: Any) -> Any:
    """The `vec` overload in terms of the default one, which has a backward op of its own."""
    *align_corners, factors = rest
    size = upsample_compute_output_size(x.size(), output_size, factors)
    if x.shape[0] == 0:  # The default one cannot be traced for an empty batch.
        return x.reshape(*x.shape[:2], *size).clone()
    return op(x, size, *align_corners, *(factors or [None] * len(size)))


def _renorm(x: torch.Tensor, p: float, dim: int, maxnorm: float) -> torch.Tensor:
    """For autograd to differentiate. PyTorch's own gradient is in float64 for CPU tensors."""
    others = [axis for axis in range(x.dim()) if axis != dim % x.dim()]
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    norms = torch.linalg.vector_norm(wide, p, others, keepdim=True)
    return (wide * torch.where(norms > maxnorm, maxnorm / (norms + 1e-7), 1.0)).to(x.dtype)


def npu_composites() -> dict[OpOverload, Callable[..., Any]]:
    """Decompositions for inference mode, which passes by the autograd kernels that `ops_kept_whole` sets."""
    composites = (op for op in _replaced_by_torch_npu() if op._can_decompose() and not _native.knows(str(op)))
    return {op: op.decompose for op in composites} | _npu_ops.definitions()


def _defined_or_own(op: OpOverload, definition: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    result = definition(*args, **kwargs)
    return op._op_dk(DispatchKey.AutogradPrivateUse1, *args, **kwargs) if result is NotImplemented else result


def _replaced_by_torch_npu() -> dict[OpOverload, Callable[..., Any]]:
    """PyTorch's own definitions of the ops for which torch_npu has others, in terms of ops that only it has."""
    return _replaced_ops() if "torch_npu" in sys.modules else {}


@cache
def _replaced_ops() -> dict[OpOverload, Callable[..., Any]]:
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    originals: dict[OpOverload, Callable[..., Any]] = {}
    for name in torch._C._dispatch_get_all_op_names():
        if name.startswith("aten::") and has_kernel(name, DispatchKey.AutogradPrivateUse1):
            op = lookup_op(name)
            is_composite = has_kernel(name, DispatchKey.CompositeImplicitAutograd)
            originals[op] = op.decompose if is_composite else partial(op._op_dk, DispatchKey.Autograd)
    return originals


def _overrides() -> dict[OpOverload, Kernels]:
    """The Python kernels to set, and as None those to remove."""
    everywhere = (*_AUTOGRAD_KEYS, *_COMPOSITE_KEYS)
    overrides: dict[OpOverload, Kernels] = {
        op: {DispatchKey.AutogradPrivateUse1: kernel} for op, kernel in _replaced_by_torch_npu().items()
    }
    for op, definition in _npu_ops.definitions().items():
        overrides[op] = {DispatchKey.AutogradPrivateUse1: partial(_defined_or_own, op, definition)}
    overrides |= {op: dict.fromkeys(_AUTOGRAD_KEYS, update) for op, update in FUSED_OPTIMIZERS.items()}
    overrides[aten.affine_grid_generator_backward.default] = dict.fromkeys(everywhere, _affine_grid_backward)
    overrides[aten.scaled_dot_product_attention.default] = dict.fromkeys(everywhere, _attention.traced)
    overrides[aten.renorm.default] = dict.fromkeys(_AUTOGRAD_KEYS, _renorm)
    for overloads in _UPSAMPLINGS:
        overrides[overloads.vec] = dict.fromkeys(everywhere, partial(_upsample, overloads.default))
        overrides[overloads.default] = dict.fromkeys(_COMPOSITE_KEYS)
    return overrides


@contextmanager
def ops_kept_whole() -> Iterator[None]:
    """Changes kernels that only tracing uses. Dynamo compiles under a lock, so no other backend meets them."""
    overrides, shape_rules = _overrides(), _versions.shape_rules_to_restore()
    for op, rule in shape_rules.items():
        overrides.setdefault(op, {})[DispatchKey.Meta] = rule
    before = {op: dict(op.py_kernels) for op in overrides}
    try:
        for op, kernels in overrides.items():
            _set_kernels(op, {key: kernel for key, kernel in (before[op] | kernels).items() if kernel is not None})
        with _replaced(decomposition_table, shape_rules):
            yield
    finally:
        for op, original in before.items():
            _set_kernels(op, original)


def _set_kernels(op: OpOverload, kernels: dict[DispatchKey, Any]) -> None:
    op.py_kernels.clear()
    op.py_kernels.update(kernels)
    op._dispatch_cache.clear()


@contextmanager
def _replaced(table: dict[Any, Any], entries: dict[Any, Any]) -> Iterator[None]:
    """Unlike `mock.patch.dict`, keeps what is added to the table meanwhile."""
    before = {key: table[key] for key in entries}
    table.update(entries)
    try:
        yield
    finally:
        table.update(before)
