"""Rewrites of arithmetic."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from jumar._decompositions.table import REWRITES, rewrites

aten, prims = torch.ops.aten, torch.ops.prims

REWRITES.update(dict.fromkeys([aten.__lshift__.Scalar, aten.__lshift__.Tensor], aten.bitwise_left_shift))
REWRITES.update(dict.fromkeys([aten.__rshift__.Scalar, aten.__rshift__.Tensor], aten.bitwise_right_shift))


def computing_dtype(dtype: torch.dtype) -> torch.dtype:
    """What PyTorch computes in for a result of `dtype`: float32 for the 16-bit floats."""
    return torch.promote_types(dtype, torch.float32) if dtype.is_floating_point else dtype


def as_float(x: Tensor) -> Tensor:
    """Integers become float32, as in any op that computes on real numbers."""
    return x if x.is_floating_point() else x.float()


@rewrites(aten.signbit.default)
def _signbit(x: Tensor) -> Tensor:
    # Only its reciprocal tells -0 from 0.
    return (x < 0) | (x.reciprocal() < 0) if x.is_floating_point() else x < 0


@rewrites(prims.fmax.default)
def _fmax(a: Tensor, b: Tensor) -> Tensor:
    return torch.where(b.isnan() | (a > b), a, b)


@rewrites(prims.fmin.default)
def _fmin(a: Tensor, b: Tensor) -> Tensor:
    return torch.where(b.isnan() | (a < b), a, b)


@rewrites(aten.exp2.default)
def _exp2(x: Tensor) -> Tensor:
    return torch.pow(2.0, as_float(x))


@rewrites(aten.ldexp.Tensor)
def _ldexp(x: Tensor, exponent: Tensor) -> Tensor:
    return (x * _exp2(exponent.float())).to(as_float(x.new_empty(0, dtype=torch.result_type(x, exponent))).dtype)


@rewrites(aten.hypot.default)
def _hypot(a: Tensor, b: Tensor) -> Tensor:
    x, y = a.float().abs(), b.float().abs()
    long, short = torch.maximum(x, y), torch.minimum(x, y)
    length = torch.where(long == 0, 0, long * (1 + (short / long).square()).sqrt())
    return torch.where(x.isinf() | y.isinf(), math.inf, length).to(torch.result_type(a, b))


@rewrites(aten.angle.default)
def _angle(x: Tensor) -> Tensor:
    if x.is_complex():
        return NotImplemented  # type: ignore[no-any-return]
    x = as_float(x)
    return torch.where(x.isnan(), x, (x < 0).to(x.dtype) * math.pi)


@rewrites(aten.logcumsumexp.default)
def _logcumsumexp(x: Tensor, dim: int) -> Tensor:
    """A scan in doubling steps. Subtracting one maximum from a whole row would underflow its early sums.

    Each place keeps its own maximum apart from the sum below it, so that a large result is rounded only once.
    """
    peaks, size, reach = x.float(), x.shape[dim] if x.ndim else 1, 1
    sums = torch.ones_like(peaks)
    while reach < size:
        spans = [[each.narrow(dim, start, size - reach) for each in (peaks, sums)] for start in (0, reach)]
        joint_peak = torch.maximum(spans[0][0], spans[1][0])
        shift = joint_peak.masked_fill(joint_peak.isinf(), 0)
        earlier, later = (total * (peak - shift).exp() for peak, total in spans)
        peaks = torch.cat([peaks.narrow(dim, 0, reach), joint_peak], dim)
        sums = torch.cat([sums.narrow(dim, 0, reach), earlier + later], dim)
        reach *= 2
    return (peaks + sums.log()).to(x.dtype)


@rewrites(aten.addbmm.default)
def _addbmm(x: Tensor, left: Tensor, right: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    return torch.addmm(x, left.transpose(0, 1).flatten(1), right.flatten(0, 1), beta=beta, alpha=alpha)


@rewrites(aten._trilinear.default)
def _trilinear(
    a: Tensor,
    b: Tensor,
    c: Tensor,
    missing_a: Sequence[int],
    missing_b: Sequence[int],
    missing_c: Sequence[int],
    summed: Sequence[int],
    unroll_dim: int = 1,
) -> Tensor:
    rank = a.ndim + len(missing_a)

    def axes(missing: Sequence[int]) -> str:
        return "".join(chr(ord("a") + axis) for axis in range(rank) if axis not in missing)

    return torch.einsum(f"{axes(missing_a)},{axes(missing_b)},{axes(missing_c)}->{axes(summed)}", a, b, c).contiguous()


@rewrites(aten._efficientzerotensor.default)
def _zero_tensor(size: Sequence[int], **options: Any) -> Tensor:
    return torch.zeros(size, **options)


@rewrites(aten.logspace.default)
def _logspace(start: float, end: float, steps: int, base: float = 10, *, dtype: Any = None, **options: Any) -> Any:
    """PyTorch's own rewrite works in float64, which only integer results need."""
    if dtype is not None and not dtype.is_floating_point:
        return NotImplemented
    return torch.pow(base, torch.linspace(start, end, steps, **options)).to(dtype or torch.get_default_dtype())
