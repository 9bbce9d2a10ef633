"""Rewrites of the distances between rows."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from jumar._decompositions.table import rewrites

aten = torch.ops.aten


def _pull(grad: Tensor, difference: Tensor, distance: Tensor, p: float) -> Tensor:
    """The gradient of the p-norms along the last axis of `difference`."""
    ratio = difference.abs() / distance[..., None]
    slope = (ratio == 1).to(grad.dtype) if p == math.inf else ratio ** (p - 1)
    return torch.where((difference == 0) | (p == 0), 0, grad[..., None] * difference.sign() * slope)


def _norms(difference: Tensor, p: float) -> Tensor:
    if difference.numel() == 0:
        return difference.new_zeros(difference.shape[:-1])
    return aten.linalg_vector_norm(difference, p, [-1])  # type: ignore[no-any-return]


@rewrites(aten._cdist_forward.default)
def _cdist(x: Tensor, y: Tensor, p: float, compute_mode: int | None) -> Tensor:
    return _norms(x.unsqueeze(-2) - y.unsqueeze(-3), p)


@rewrites(aten._cdist_backward.default)
def _cdist_backward(grad: Tensor, x: Tensor, y: Tensor, p: float, distance: Tensor) -> Tensor:
    return _pull(grad, x.unsqueeze(-2) - y.unsqueeze(-3), distance, p).sum(-2)


def _pairs(x: Tensor) -> tuple[Tensor, ...]:
    """The positions of the first rows and of the second rows of all pairs."""
    count = x.shape[0]
    first = torch.repeat_interleave(torch.arange(count, device=x.device).flip(0), output_size=count * (count - 1) // 2)
    before = first * (2 * count - first - 1) // 2
    return first, torch.arange(first.shape[0], device=x.device) - before + first + 1


@rewrites(aten._pdist_forward.default)
def _pdist(x: Tensor, p: float = 2) -> Tensor:
    first, second = _pairs(x)
    return _norms(x.index_select(0, first) - x.index_select(0, second), p)


@rewrites(aten._pdist_backward.default)
def _pdist_backward(grad: Tensor, x: Tensor, p: float, distance: Tensor) -> Tensor:
    first, second = _pairs(x)
    pull = _pull(grad, x.index_select(0, first) - x.index_select(0, second), distance, p)
    return x.new_zeros(x.shape).index_add(0, first, pull).index_add(0, second, pull, alpha=-1)
