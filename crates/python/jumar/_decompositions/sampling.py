"""Rewrites of random ops into uniform and normal draws."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from jumar._decompositions.table import rewrites

aten, prims = torch.ops.aten, torch.ops.prims

_DIGITS = 24
"""The random bits in one float32 draw."""


@rewrites(prims.uniform.default)
def _uniform(shape: Sequence[int], *, low: float, high: float, dtype: torch.dtype, device: Any, **rest: Any) -> Any:
    return (
        NotImplemented if rest.get("generator") else torch.rand(shape, device=device).mul(high - low).add(low).to(dtype)
    )


@rewrites(prims.normal.default)
def _normal(shape: Sequence[int], *, mean: float, std: float, dtype: torch.dtype, device: Any, **rest: Any) -> Any:
    return NotImplemented if rest.get("generator") else torch.randn(shape, device=device).mul(std).add(mean).to(dtype)


@rewrites(aten.randint.low)
def _randint(low: int, high: int, size: Sequence[int], *, dtype: Any = None, device: Any = None, **_: Any) -> Any:
    """The remainder of 48 random bits, whose bias is under 2^-16 for the ranges that it takes."""
    if high - low > 2**32:
        return NotImplemented
    upper, lower = (torch.rand(2, *size, device=device) * 2**_DIGITS).int().long()
    return ((upper * 2**_DIGITS + lower) % (high - low) + low).to(dtype or torch.int64)


@rewrites(aten.randint.default)
def _randint_from_zero(high: int, size: Sequence[int], **options: Any) -> Any:
    return _randint(0, high, size, **options)


@rewrites(aten.randint_like.low_dtype)
def _randint_like(x: Tensor, low: int, high: int, *, dtype: Any = None, device: Any = None, **_: Any) -> Any:
    return _randint(low, high, x.shape, dtype=dtype or x.dtype, device=device or x.device)


@rewrites(aten.randint_like.default)
def _randint_like_from_zero(x: Tensor, high: int, **options: Any) -> Any:
    return _randint_like(x, 0, high, **options)


@rewrites(aten.multinomial.default)
def _multinomial(weights: Tensor, count: int, replacement: bool = False, *, generator: Any = None) -> Any:
    if generator is not None:
        return NotImplemented
    weights = weights.float()
    if replacement:
        totals = weights.cumsum(-1)
        # A draw from (0, total] never lands on a weight of zero.
        draws = (1 - torch.rand(*weights.shape[:-1], count, device=weights.device)) * totals[..., -1:]
        return torch.searchsorted(totals, draws)
    waits = -torch.rand_like(weights).clamp(min=2.0**-_DIGITS).log()
    return (weights / waits).topk(count).indices


@rewrites(aten.rrelu_with_noise_functional.default)
def _rrelu(
    x: Tensor, noise: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False, generator: Any = None
) -> Any:
    if generator is not None:
        return NotImplemented
    if not training:
        return torch.nn.functional.leaky_relu(x, (lower + upper) / 2), noise.clone()
    slopes = torch.where(x <= 0, torch.rand_like(x) * (upper - lower) + lower, 1)
    return x * slopes, slopes
