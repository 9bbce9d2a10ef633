"""Keeps what programs prepare from frozen weights, for as long as those weights live unchanged."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch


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
        """The prepared blocks for these arguments. They are made again after a change that PyTorch has counted."""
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
            return entries[key].blocks
