"""Keeps what programs prepare from frozen weights, for as long as those weights live unchanged."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook


@dataclass(frozen=True)
class Preparation:
    """A program that casts, permutes and converts frozen weights."""

    fingerprint: int
    positions: Sequence[int]
    """Where the weights are among the graph's arguments."""
    run: Callable[[Sequence[Any]], list[torch.Tensor]]


@dataclass(frozen=True)
class _Entry:
    versions: list[int]
    blocks: list[torch.Tensor]
    watches: list[weakref.ref[torch.UntypedStorage]]


class PreparedWeights:
    """Shared by a graph's specialisations. Dynamo may run one graph on many modules, so each has an entry."""

    def __init__(self) -> None:
        self._entries: dict[tuple[int, ...], _Entry] = {}
        self._lock = threading.Lock()

    def get(self, preparation: Preparation, args: Sequence[Any]) -> list[torch.Tensor]:
        """The prepared blocks for these arguments. They are made again after a counted change or an optimizer step."""
        weights = [args[position] for position in preparation.positions]
        key = (preparation.fingerprint, *map(torch.Tensor.data_ptr, weights))
        versions = [0 if weight.is_inference() else weight._version for weight in weights]
        entries = self._entries
        with self._lock:
            if key not in entries or entries[key].versions != versions:
                entries.pop(key, None)
                # Another tensor may get the address of one that has gone.
                watches = [weakref.ref(it.untyped_storage(), lambda _: entries.pop(key, None)) for it in weights]
                entries[key] = _Entry(versions, preparation.run(args), watches)
                if any(weight.requires_grad for weight in weights):
                    _trainable().add(self)
            return entries[key].blocks

    def forget(self, addresses: set[int]) -> None:
        """Drops what was prepared from a weight at any of these addresses."""
        with self._lock:
            for key in list(self._entries):
                if not addresses.isdisjoint(key[1:]):
                    self._entries.pop(key, None)


@cache
def _trainable() -> weakref.WeakSet[PreparedWeights]:
    """Those that an optimizer's step concerns. A fused optimizer changes weights without counting that."""
    watched = weakref.WeakSet[PreparedWeights]()

    def after_step(optimizer: torch.optim.Optimizer, *_: Any) -> None:
        # A compiled step does count its changes.
        if torch.compiler.is_compiling() or not watched:
            return
        weights = (weight for group in optimizer.param_groups for weight in group["params"])
        addresses = {it.data_ptr() for it in weights if it.requires_grad and it.layout == torch.strided}
        for prepared in list(watched):
            prepared.forget(addresses)

    register_optimizer_step_post_hook(after_step)
    return watched
