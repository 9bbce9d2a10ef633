"""The backend's errors and warnings."""

from __future__ import annotations

import sys
import traceback
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from types import FrameType

from jumar._native import Error

_LIBRARIES = ("torch", "torch_npu", "jumar", "contextlib", "functools")


@dataclass(frozen=True)
class Unsupported:
    """A node that Jumar cannot compile for the chip."""

    node: str
    """Its name in PyTorch's graph."""
    op: str
    source: str | None
    """The ``file:line`` that it comes from."""
    reason: str

    def __str__(self) -> str:
        return f"{self.op}{f' at {self.source}' if self.source else ''}: {self.reason}"


def listing(ops: Iterable[Unsupported]) -> str:
    """One indented line for each op, without the repeats that a stack of layers brings."""
    return "".join(f"\n  {line}" for line in dict.fromkeys(map(str, ops)))


class UnsupportedError(Error):
    """Raised under ``strict`` for a graph that does not compile whole. ``ops`` holds every node that is in the way."""

    def __init__(self, ops: Sequence[Unsupported]) -> None:
        super().__init__(ops)
        self.ops = tuple(ops)

    def __str__(self) -> str:
        return f"Jumar cannot compile these ops:{listing(self.ops)}"


class FallbackWarning(UserWarning):
    """Some of a graph's ops run in PyTorch, between the program's commands."""


class PrecisionWarning(UserWarning):
    """torch_npu's compile options, which Jumar leaves alone, make some float32 commands less precise."""


class PerformanceWarning(UserWarning):
    """A program takes a slow path, such as attention that is not fused. The message says why."""


def warn(message: str, category: type[Warning]) -> None:
    """Warns at the innermost line of the call stack that is the user's."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    level = next((level for level, frame in enumerate(frames, 1) if _is_users(frame)), 1)
    warnings.warn(message, category, stacklevel=level)


def _is_users(frame: FrameType) -> bool:
    """The wrappers that PyTorch generates belong to no module."""
    package = frame.f_globals.get("__name__", "").partition(".")[0]
    return bool(package) and package not in _LIBRARIES
