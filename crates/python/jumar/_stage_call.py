"""Runs one stage of a loaded program. This is the path of every step, so all that can be is worked out beforehand."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch._C._profiler import _RecordFunctionFast

from jumar._arrivals import Arrivals, store
from jumar._launch import Device, Foreign, Launch

Finish = Callable[[torch.Tensor], torch.Tensor]


@dataclass(frozen=True, slots=True)
class StageCall:
    """Takes the stage's arguments and gives its results."""

    name: str
    """What a profiler calls it."""
    device: Device
    launch: Launch
    arrivals: Arrivals
    feeds: list[int]
    """For each input of the program, its position among the arguments. The seed and prepared weights follow."""
    constants: list[Any]
    picks: list[int]
    finishes: list[tuple[int, Finish]]
    copied_back: list[int]
    needs_seed: bool

    def __call__(
        self, args: Sequence[Any], extra: Sequence[Any] = (), saved: Any = None, foreign: Foreign | None = None
    ) -> list[Any]:
        pool: list[Any] = [*args, *extra]
        with _RecordFunctionFast(self.name):
            copied = self.arrivals.fit(pool)
            inputs = [pool[position] for position in self.feeds]
            pool[len(args) :] = self.device.run(self.launch, inputs, saved, foreign)
        pool += self.constants
        results = [pool[position] for position in self.picks]
        for position, finish in self.finishes:
            results[position] = finish(results[position])
        if copied:
            for position in {self.feeds[index] for index in self.launch.updated}.intersection(copied):
                store(args[position], pool[position])
        for position in reversed(self.copied_back):
            store(args[position], results.pop())
        return results
