"""Some of PyTorch's rewrites end in its `prims` ops. These lead back to ATen."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor
from torch._inductor import inductor_prims

from jumar._decompositions.numeric import computing_dtype
from jumar._decompositions.table import REWRITES, rewrites

aten, prims = torch.ops.aten, torch.ops.prims

_SAME_IN_ATEN = """
    abs add amax amin bitwise_and bitwise_not bitwise_or bitwise_xor cat eq erf erfc exp exp2 expm1 floor fmod ge gt
    isfinite le log log1p lt maximum minimum mul ne neg pow reciprocal remainder reshape round rsqrt scalar_tensor
    sign signbit sqrt squeeze sub tanh trunc where
"""
REWRITES.update({getattr(prims, name).default: getattr(aten, name) for name in _SAME_IN_ATEN.split()})
REWRITES.update(
    {
        prims.collapse_view.default: aten.flatten,
        prims.convert_element_type.default: Tensor.to,
        prims.rev.default: aten.flip,
        prims.transpose.default: aten.permute,
        prims.view_of.default: aten.alias,
    }
)


@rewrites(prims.div.default)
def _div(a: Tensor, b: Tensor) -> Tensor:
    return torch.div(a, b, rounding_mode=None if torch.result_type(a, b).is_floating_point else "trunc")


@rewrites(inductor_prims.fma)
def _fma(a: Tensor | float, b: Tensor | float, c: Tensor) -> Tensor:
    """Dynamo writes `addcmul_`, `lerp_` and their kin so. A 16-bit product is not rounded before the sum."""
    dtype = (c + a * b).dtype
    wide = computing_dtype(dtype)
    a, b = (x.to(wide) if isinstance(x, Tensor) else x for x in (a, b))
    return (c.to(wide) + a * b).to(dtype)


@rewrites(prims.sum.default)
def _sum(x: Tensor, dims: Sequence[int], *, output_dtype: torch.dtype | None = None) -> Tensor:
    return x.sum(list(dims), dtype=output_dtype or x.dtype) if dims else x.clone()


@rewrites(prims.broadcast_in_dim.default)
def _broadcast_in_dim(x: Tensor, shape: Sequence[int], axes: Sequence[int]) -> Tensor:
    sizes = dict(zip(axes, x.shape, strict=True))
    return x.view([sizes.get(axis, 1) for axis in range(len(shape))]).expand(shape)


@rewrites(prims.copy_strided.default)
def _copy_strided(x: Tensor, strides: Sequence[int]) -> Tensor:
    copy: Tensor = aten.copy(x.new_empty_strided(x.shape, strides), x)
    return copy


@rewrites(prims.split_dim.default)
def _split_dim(x: Tensor, dim: int, outer: int) -> Tensor:
    return x.view(*x.shape[:dim], outer, x.shape[dim] // outer, *x.shape[dim + 1 :])


@rewrites(prims.iota.default)
def _iota(length: int, *, start: int, step: int, dtype: torch.dtype, device: torch.device, **_: bool) -> Tensor:
    return torch.arange(start, start + length * step, step, dtype=dtype, device=device)
