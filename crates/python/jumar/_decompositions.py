"""How ops that Jumar does not define are reached: PyTorch rewrites them into ops that it does."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

from torch._decomp import core_aten_decompositions
from torch._ops import OpOverload

from jumar import _native


@cache
def decompositions() -> dict[OpOverload, Callable[..., Any]]:
    """The table that tracing applies. An op that Jumar defines stays whole."""
    table: dict[Any, Callable[..., Any]] = dict(core_aten_decompositions().items())
    return {op: rewrite for op, rewrite in table.items() if not _native.knows(str(op))}
