"""The `_foreach_*` ops, as one op for each tensor. The passes join those of a tensor into one kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from jumar._decompositions.numeric import computing_dtype
from jumar._decompositions.table import REWRITES, overloads

aten = torch.ops.aten

_SAME_IN_TORCH = """
    abs acos add asin atan ceil clamp_max clamp_min clone cos cosh div erf erfc exp expm1 floor frac lerp lgamma log
    log10 log1p log2 max mm mul neg pow reciprocal round rsqrt sigmoid sign sin sinh sqrt sub tan tanh trunc
"""


def _for_each(function: Callable[..., Tensor], *args: Any, **options: Any) -> list[Tensor]:
    """An argument that is no list serves every call."""
    count = next(len(arg) for arg in args if isinstance(arg, Sequence))
    columns = (arg if isinstance(arg, Sequence) else [arg] * count for arg in args)
    return [function(*row, **options) for row in zip(*columns, strict=True)]


def _add_scaled(combine: Callable[[Tensor, Tensor], Tensor], x: Tensor, a: Tensor, b: Tensor, scale: Any = 1) -> Tensor:
    """`addcmul` or `addcdiv`, with a scale that may be a tensor or change between calls."""
    dtype = torch.promote_types(torch.promote_types(x.dtype, a.dtype), b.dtype)
    wide = computing_dtype(dtype)
    return (x.to(wide) + combine(a.to(wide) * scale, b.to(wide))).to(dtype)


def _powsum(x: Tensor, order: float = 2, dtype: torch.dtype | None = None) -> Tensor:
    wide = torch.promote_types(dtype or x.dtype, torch.float32)
    return x.to(wide).abs().pow(order).sum().to(dtype or x.dtype)


def _norm(x: Tensor, order: float = 2, dtype: torch.dtype | None = None) -> Tensor:
    norm: Tensor = torch.linalg.vector_norm(x, order, dtype=dtype)
    return norm


_FUNCTIONS: dict[str, Callable[..., Any]] = {name: getattr(torch, name) for name in _SAME_IN_TORCH.split()} | {
    "addcdiv": partial(_add_scaled, torch.div),
    "addcmul": partial(_add_scaled, torch.mul),
    "copy": aten.copy,
    "maximum": torch.clamp_min,
    "minimum": torch.clamp_max,
    "norm": _norm,
    "powsum": _powsum,
    "zero": torch.zeros_like,
}
for _name, _function in _FUNCTIONS.items():
    REWRITES.update(dict.fromkeys(overloads(f"_foreach_{_name}"), partial(_for_each, _function)))
