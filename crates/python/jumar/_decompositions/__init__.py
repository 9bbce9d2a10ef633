"""How ops that Jumar does not define are reached: tracing rewrites them into ops that it does.

Most rewrites are PyTorch's own. They run below autograd, so a backward op needs one as much as a forward op does.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions
from torch._ops import OpOverload

from jumar import _native
from jumar._decompositions import bags, distances, indexing, lists, numeric, optimizers, prims, sampling, special
from jumar._decompositions.table import REWRITES

__all__ = [
    "bags",
    "decompositions",
    "distances",
    "indexing",
    "lists",
    "numeric",
    "optimizers",
    "prims",
    "sampling",
    "special",
]

# Ops that PyTorch can rewrite, but leaves alone in its core set.
_BEYOND_CORE = """
    _addmm_activation _batch_norm_no_update _batch_norm_with_update_functional addmv batch_norm_backward cauchy
    conj_physical copysign diagonal dist exponential fmax fmin geometric linalg_vector_norm log_normal narrow_copy
    normal permute_copy round rrelu_with_noise_backward tril_indices triu_indices unbind_copy unfold view_copy
"""


@cache
def decompositions() -> dict[OpOverload, Callable[..., Any]]:
    """The table that tracing applies. An op that Jumar defines stays whole."""
    beyond_core = get_decompositions([getattr(torch.ops.aten, name) for name in _BEYOND_CORE.split()])
    table: dict[Any, Callable[..., Any]] = {**dict(core_aten_decompositions().items()), **beyond_core, **REWRITES}
    return {op: rewrite for op, rewrite in table.items() if not _native.knows(str(op))} | optimizers.CHANGING_FACTORS
