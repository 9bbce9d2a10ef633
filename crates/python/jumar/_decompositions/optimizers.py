"""PyTorch's fused optimisers and its loss scaling, as arithmetic in float32."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload

from jumar._decompositions.table import overloads, rewrites

aten = torch.ops.aten


def _wide(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def _with_changing_factor(op: OpOverload, x: Tensor, y: Tensor, *, alpha: Any = 1) -> Any:
    """PyTorch makes an input of a changing float that is an operand, but traces again for each `alpha`."""
    if not isinstance(alpha, torch.SymFloat) or not isinstance(y, Tensor):
        return NotImplemented
    return op(_wide(x), aten.mul.Tensor(_wide(y), alpha)).to(torch.result_type(x, y))


CHANGING_FACTORS = {op: partial(_with_changing_factor, op) for op in [aten.add.Tensor, aten.sub.Tensor]}


def _bias_correction(beta: float, step: Tensor) -> Tensor:
    """`1 - beta ** step`, without the digits that float32 loses in the first steps."""
    return -torch.expm1(step * math.log(beta)) if beta else torch.ones_like(step)


def _update(
    rule: Callable[..., Sequence[Tensor]],
    *lists: list[Tensor],
    maximize: bool,
    grad_scale: Tensor | None = None,
    found_inf: Tensor | None = None,
    **settings: Any,
) -> None:
    """`lists` has the parameters, their gradients, each state, and the steps if any. A state that is off is empty.

    `rule` takes one tensor of each, and gives the new parameter and states.
    """

    def store(tensor: Tensor, new: Tensor) -> None:
        tensor.copy_(new if found_inf is None else torch.where(found_inf.reshape(()) == 1, tensor, new))

    for parameter, gradient, *states in zip(*filter(None, lists), strict=True):
        unscaled = _wide(gradient) if grad_scale is None else _wide(gradient) / grad_scale.reshape(())
        new = rule(_wide(parameter), -unscaled if maximize else unscaled, *map(_wide, states), **settings)
        for pair in zip([parameter, *states], new, strict=False):
            store(*pair)
        if grad_scale is not None:
            store(gradient, unscaled)


def _adam(
    parameter: Tensor,
    gradient: Tensor,
    *states: Tensor,
    lr: float | Tensor,
    beta1: float,
    beta2: float,
    weight_decay: float,
    eps: float,
    amsgrad: bool,
    is_decoupled: bool,
) -> Sequence[Tensor]:
    mean, square, *largest, step = states
    if weight_decay and is_decoupled:
        parameter = parameter * (1 - lr * weight_decay)
    elif weight_decay:
        gradient = gradient + parameter * weight_decay
    mean = mean + (gradient - mean) * (1 - beta1)
    square = square * beta2 + gradient * (1 - beta2) * gradient
    largest = [torch.maximum(largest[0], square)] if amsgrad else []
    spread = (largest[0] if amsgrad else square).sqrt() / _bias_correction(beta2, step).sqrt() + eps
    return parameter - mean * (lr / _bias_correction(beta1, step)) / spread, mean, square, *largest


def _sgd(
    parameter: Tensor,
    gradient: Tensor,
    *velocity: Tensor,
    lr: float | Tensor,
    weight_decay: float,
    momentum: float,
    dampening: float,
    nesterov: bool,
    is_first_step: bool,
) -> Sequence[Tensor]:
    if weight_decay:
        gradient = gradient + parameter * weight_decay
    if velocity:
        velocity = (gradient if is_first_step else velocity[0] * momentum + gradient * (1 - dampening),)
        gradient = gradient + velocity[0] * momentum if nesterov else velocity[0]
    return parameter - gradient * lr, *velocity


def _adagrad(
    parameter: Tensor,
    gradient: Tensor,
    total: Tensor,
    step: Tensor,
    *,
    lr: float | Tensor,
    lr_decay: float,
    weight_decay: float,
    eps: float,
) -> Sequence[Tensor]:
    if weight_decay:
        gradient = gradient + parameter * weight_decay
    total = total + gradient * gradient
    return parameter - gradient * (lr / (1 + (step - 1) * lr_decay)) / (total.sqrt() + eps), total


_RULES: dict[str, Callable[..., Sequence[Tensor]]] = {
    "adagrad": _adagrad,
    "adam": partial(_adam, is_decoupled=False),
    "adamw": partial(_adam, is_decoupled=True),
    "sgd": _sgd,
}
FUSED_OPTIMIZERS = {op: partial(_update, rule) for name, rule in _RULES.items() for op in overloads(f"_fused_{name}_")}
"""These change tensors in place, and so run above autograd. PyTorch fails to trace most of them below it."""


@rewrites(aten._amp_foreach_non_finite_check_and_unscale.default)
def _unscale(gradients: list[Tensor], found_inf: Tensor, inverse_scale: Tensor) -> tuple[list[Tensor], Tensor]:
    # A product with zero is NaN unless the element is finite, and so the check is a sum that joins the unscaling.
    checks = torch.stack([(_wide(gradient) * 0).sum() for gradient in gradients])
    unscaled = [(_wide(gradient) * inverse_scale.reshape(())).to(gradient.dtype) for gradient in gradients]
    return unscaled, torch.where(checks.sum().isnan(), 1.0, found_inf)


@rewrites(aten._amp_update_scale.default)
def _update_scale(
    scale: Tensor, successes: Tensor, found_inf: Tensor, growth: float, backoff: float, interval: int
) -> tuple[Tensor, Tensor]:
    failed, is_due, grown = found_inf.reshape(()) != 0, successes + 1 == interval, scale * growth
    kept = torch.where(is_due.reshape(()) & grown.isfinite(), grown, scale)
    return torch.where(failed, scale * backoff, kept), torch.where(failed | is_due, 0, successes + 1)
