"""Jumar's own rewrites, for ops that PyTorch has none for or none that the device can run."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch._ops import OpOverload

Rewrite = TypeVar("Rewrite", bound=Callable[..., Any])

REWRITES: dict[OpOverload, Callable[..., Any]] = {}


def rewrites(*ops: OpOverload) -> Callable[[Rewrite], Rewrite]:
    """Registers a function of the ops' arguments. It may change no tensor in place, and may return NotImplemented."""

    def register(function: Rewrite) -> Rewrite:
        REWRITES.update(dict.fromkeys(ops, function))
        return function

    return register


def overloads(name: str) -> list[OpOverload]:
    """Those of an ATen op that take no `out`. There are none if this PyTorch lacks the op."""
    packet = getattr(torch.ops.aten, name, None)
    every = [] if packet is None else [getattr(packet, overload) for overload in packet.overloads()]
    return [op for op in every if not any(argument.is_out for argument in op._schema.arguments)]
