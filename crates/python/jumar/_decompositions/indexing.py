"""Rewrites into gathers, scatters and sorts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from jumar._decompositions.table import REWRITES, rewrites

aten = torch.ops.aten


@rewrites(aten.as_strided_copy.default)
def _as_strided_copy(x: Tensor, size: list[int], stride: list[int], storage_offset: int | None = None) -> Tensor:
    return x.as_strided(size, stride, storage_offset).clone(memory_format=torch.contiguous_format)


@rewrites(aten.resize.default)
def _resize(x: Tensor, size: list[int], *, memory_format: torch.memory_format | None = None) -> Tensor:
    """Only where the result holds none of the memory around `x`."""
    count = math.prod(size)
    if not x.is_contiguous() or count > x.numel() or memory_format not in (None, torch.contiguous_format):
        return NotImplemented  # type: ignore[no-any-return]
    return x.flatten()[:count].view(size).clone()


@rewrites(aten.diagonal_scatter.default)
def _diagonal_scatter(x: Tensor, src: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    matrices = x.movedim((dim1, dim2), (-2, -1))
    width = matrices.shape[-1]
    start = offset if offset >= 0 else -offset * width
    flat = matrices.flatten(-2).slice_scatter(src, -1, start, start + src.shape[-1] * (width + 1), width + 1)
    return _laid_out_like(x, flat.reshape(matrices.shape).movedim((-2, -1), (dim1, dim2)))


def _laid_out_like(model: Tensor, x: Tensor) -> Tensor:
    """Later views were traced against the strides that the op itself gives."""
    return aten.copy(torch.empty_like(model), x)  # type: ignore[no-any-return]


def _ranks(mask: Tensor, shape: Sequence[int], spare: int) -> Tensor:
    """For each element: how many true ones come before it if it is true, else `spare`."""
    flat = mask.expand(shape).flatten()
    return torch.where(flat, flat.cumsum(0, dtype=torch.int32) - 1, spare)


@rewrites(aten.masked_scatter.default)
def _masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    shape = torch.broadcast_shapes(x.shape, mask.shape)
    padded = torch.cat([source.flatten(), source.new_zeros(1)])
    return torch.where(mask, padded.index_select(0, _ranks(mask, shape, source.numel())).view(shape), x).contiguous()


@rewrites(aten.masked_scatter_backward.default)
def _masked_scatter_backward(grad: Tensor, mask: Tensor, sizes: Sequence[int]) -> Tensor:
    count = grad.new_empty(sizes).numel()
    return (
        grad.new_zeros(count + 1)
        .index_copy(0, _ranks(mask, grad.shape, count).long(), grad.flatten())[:count]
        .view(sizes)
    )


@rewrites(aten.take.default)
def _take(x: Tensor, index: Tensor) -> Tensor:
    # PyTorch's own rewrite would read an index without axes as a number.
    return x.flatten()[index.flatten()].view(index.shape)


@rewrites(aten.histc.default)
def _histc(x: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    values, low, high = x.flatten().float(), x.new_full((), min).float(), x.new_full((), max).float()
    if min == max:
        low, high = (values.min(), values.max()) if x.numel() else (low, high)
        low, high = low - (low == high).float(), high + (low == high).float()
    places = ((values - low) * bins / (high - low)).clamp(max=bins - 1)
    places = torch.where((values >= low) & (values <= high), places, bins).int()
    return places.new_zeros(bins + 1).index_add(0, places, torch.ones_like(places))[:bins].to(x.dtype)


@rewrites(aten.put.default)
def _put(x: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    return _laid_out_like(x, x.flatten().index_put((index.flatten(),), source.flatten(), accumulate).view(x.shape))


@rewrites(aten.index_reduce.default)
def _index_reduce(
    x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    along = index.long().view([-1 if axis == dim % source.ndim else 1 for axis in range(source.ndim)])
    return x.scatter_reduce(dim, along.expand(source.shape), source, reduce, include_self=include_self)


@rewrites(aten.repeat_interleave.Tensor)
def _repeat_interleave(repeats: Tensor, *, output_size: int | None = None) -> Tensor:
    if output_size is None:
        return NotImplemented  # type: ignore[no-any-return]
    positions = torch.arange(output_size, device=repeats.device)
    return torch.searchsorted(repeats.cumsum(0), positions, right=True).to(repeats.dtype)


def _of_rank(x: Tensor, dim: int, rank: Tensor, keepdim: bool) -> tuple[Tensor, ...]:
    """The values at a place in sorted order, and their positions."""
    picked = (each.gather(dim, rank) for each in x.sort(dim=dim, stable=True))
    return tuple((each if keepdim else each.squeeze(dim)).contiguous() for each in picked)


@rewrites(aten.kthvalue.default)
def _kthvalue(x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> tuple[Tensor, ...]:
    return _of_rank(x, dim, torch.full_like(x.sum(dim, keepdim=True), k - 1, dtype=torch.int64), keepdim)


def _median_along(skips_nan: bool, x: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, ...]:
    # NaNs sort last, so the first of them follows the numbers.
    size, numbers = x.shape[dim] if x.ndim else 1, (~x.isnan()).sum(dim, keepdim=True)
    middle = (numbers - 1).clamp(min=0) // 2
    return _of_rank(x, dim, middle if skips_nan else torch.where(numbers < size, numbers, middle), keepdim)


def _median(skips_nan: bool, x: Tensor) -> Tensor:
    return _median_along(skips_nan, x.flatten(), 0)[0] if x.numel() else x.new_full((), torch.nan)


for _op, _skips_nan in ((aten.median, False), (aten.nanmedian, True)):
    REWRITES[_op.default] = partial(_median, _skips_nan)
    REWRITES[_op.dim] = partial(_median_along, _skips_nan)
