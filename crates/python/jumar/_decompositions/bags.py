"""Rewrites of `embedding_bag`."""

from __future__ import annotations

import torch
from torch import Tensor

from jumar._decompositions.table import rewrites

aten = torch.ops.aten

_SUM, _MEAN, _MAX = range(3)


@rewrites(aten._embedding_bag.default, aten._embedding_bag_forward_only.default)
def _embedding_bag(
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    scale_grad_by_freq: bool = False,
    mode: int = _SUM,
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int = -1,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The bags, the bag of each index, the sizes, and for maxima the position in `indices` that each came from.

    An index that is padding goes to one spare bag after the others.
    """
    count, positions = offsets.shape[0] - include_last_offset, torch.arange(indices.shape[0], device=indices.device)
    bag_of = torch.where(indices == padding_idx, count, torch.searchsorted(offsets.long(), positions, right=True) - 1)
    sizes = bag_of.new_zeros(count + 1).index_add(0, bag_of, torch.ones_like(bag_of))[:count]
    rows = weight.index_select(0, indices).float()
    empty = rows.new_zeros(count + 1, rows.shape[1])
    if mode == _MAX:
        targets = bag_of[:, None].expand(rows.shape)
        bags = empty.scatter_reduce(0, targets, rows, "amax", include_self=False)
        winners = torch.where(rows == bags.index_select(0, bag_of), positions[:, None], indices.shape[0])
        first = torch.full_like(bags, indices.shape[0], dtype=torch.int64).scatter_reduce(0, targets, winners, "amin")
        return bags[:count].to(weight.dtype), bag_of, sizes, first[:count]
    bags = empty.index_add(0, bag_of, rows if per_sample_weights is None else rows * per_sample_weights[:, None])[
        :count
    ]
    return (
        (bags / sizes.clamp(min=1)[:, None] if mode == _MEAN else bags).to(weight.dtype),
        bag_of,
        sizes,
        sizes.clone(),
    )


def _for_each_index(per_bag: Tensor, bag_of: Tensor) -> Tensor:
    return torch.cat([per_bag, per_bag.new_zeros(1, per_bag.shape[1])]).index_select(0, bag_of)


@rewrites(aten._embedding_bag_backward.default)
def _embedding_bag_backward(
    grad: Tensor,
    indices: Tensor,
    offsets: Tensor,
    bag_of: Tensor,
    sizes: Tensor,
    first: Tensor,
    num_weights: int,
    scale_grad_by_freq: bool,
    mode: int,
    sparse: bool,
    per_sample_weights: Tensor | None,
    padding_idx: int = -1,
) -> Tensor:
    rows = _for_each_index(grad / sizes.clamp(min=1)[:, None] if mode == _MEAN else grad, bag_of)
    if mode == _MAX:
        rows = rows * (_for_each_index(first, bag_of) == torch.arange(indices.shape[0], device=grad.device)[:, None])
    if per_sample_weights is not None:
        rows = rows * per_sample_weights[:, None]
    gradient: Tensor = aten.embedding_backward(rows, indices, num_weights, padding_idx, scale_grad_by_freq, sparse)
    return gradient


@rewrites(aten._embedding_bag_per_sample_weights_backward.default)
def _per_sample_weights_backward(
    grad: Tensor, weight: Tensor, indices: Tensor, offsets: Tensor, bag_of: Tensor, mode: int, padding_idx: int = -1
) -> Tensor:
    return (_for_each_index(grad, bag_of) * weight.index_select(0, indices)).sum(1)
