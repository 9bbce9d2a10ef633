"""torch_npu's own fused ops, in terms of PyTorch's. Autograd differentiates these, and the passes fuse them again.

A definition returns NotImplemented for arguments that it does not cover, and the op then stays as it is.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch._ops import OpOverload

from jumar import _attention

_UNBOUNDED = 2**31 - 1
# The values of `sparse_mode`.
_MASK_WITHIN_BAND, _MASK, _CAUSAL_FROM_START, _CAUSAL_FROM_END, _BAND_FROM_END = range(5)
# For each layout, the permutation from it to [batch, heads, positions, features], once its heads are an axis.
_LAYOUTS = {"BNSD": [0, 1, 2, 3], "BSND": [0, 2, 1, 3], "BSH": [0, 2, 1, 3], "SBH": [1, 2, 0, 3]}
_STATISTIC_COPIES = 8


def definitions() -> dict[OpOverload, Callable[..., Any]]:
    """Those of the ops that the loaded torch_npu has."""
    names = [name for name in _DEFINITIONS if "torch_npu" in sys.modules and hasattr(torch.ops.npu, name)]
    return {getattr(torch.ops.npu, name).default: partial(_without_autocast, _DEFINITIONS[name]) for name in names}


def _without_autocast(definition: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    with torch._C._DisableAutocast():
        return definition(*args, **kwargs)


def _rms_norm(x: Tensor, weight: Tensor, epsilon: float = 1e-6) -> tuple[Tensor, Tensor]:
    wide = x.float()
    rstd = torch.rsqrt(wide.pow(2).mean(list(range(-weight.dim(), 0)), keepdim=True) + epsilon)
    return (weight.float() * (wide * rstd)).to(x.dtype), rstd.detach()


def _add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor, epsilon: float = 1e-6) -> tuple[Tensor, ...]:
    total = x + residual
    return *_rms_norm(total, weight, epsilon), total


def _add_layer_norm(
    x: Tensor, residual: Tensor, weight: Tensor, bias: Tensor, epsilon: float = 1e-5, _: bool = False
) -> tuple[Tensor, ...]:
    total = x + residual
    y, mean, rstd = torch.native_layer_norm(total.float(), weight.shape, weight.float(), bias.float(), epsilon)
    return y.to(total.dtype), mean.detach(), rstd.detach(), total


def _swiglu(x: Tensor, dim: int = -1) -> Tensor:
    gate, value = x.chunk(2, dim)
    return F.silu(gate) * value


def _geglu(x: Tensor, dim: int = -1, approximate: int = 1, activate_left: bool = False) -> tuple[Tensor, Tensor]:
    gate, value = x.chunk(2, dim)[:: 1 if activate_left else -1]
    activated = F.gelu(gate, approximate="tanh" if approximate else "none")
    return activated * value, activated.detach()


def _fast_gelu(x: Tensor) -> Tensor:
    return (x.float() * torch.sigmoid(1.702 * x.float())).to(x.dtype)


def _rotary(x: Tensor, cos: Tensor, sin: Tensor, mode: str = "half", rotation: Tensor | None = None) -> Any:
    if rotation is not None or mode not in ("half", "interleave"):
        return NotImplemented
    if mode == "half":
        half = x.shape[-1] // 2
        rotated = torch.cat([-x[..., half:], x[..., :half]], -1)
    else:
        rotated = torch.stack([-x[..., 1::2], x[..., ::2]], -1).flatten(-2)
    return (x * cos + rotated * sin).to(x.dtype)


def _permute_tokens(tokens: Tensor, experts: Tensor, kept: int | None = None, padded: bool = False) -> Any:
    if kept or padded:
        return NotImplemented
    # Float32 holds any number of experts exactly, and only floats are sorted on the AI Core.
    order = experts.flatten().float().sort(stable=True).indices
    places = torch.empty_like(order).scatter(0, order, torch.arange(order.shape[0], device=order.device))
    return tokens.index_select(0, order // (experts.shape[1] if experts.dim() == 2 else 1)), places.int()


def _unpermute_tokens(
    tokens: Tensor, places: Tensor, weights: Tensor | None = None, padded: bool = False, shape: Any = None
) -> Any:
    if padded:
        return NotImplemented
    restored = tokens.index_select(0, places)
    if weights is None:
        return restored, tokens.new_empty(0)
    weighted = restored.unflatten(0, weights.shape).float() * weights.float().unsqueeze(-1)
    return weighted.sum(1).to(tokens.dtype), tokens.detach()


def _first(results: Any) -> Any:
    return results if results is NotImplemented else results[0]


def _fusion_attention(*args: Any, **kwargs: Any) -> Any:
    schema = torch.ops.npu.npu_fusion_attention.default._schema
    given: dict[str, Any] = {parameter.name: parameter.default_value for parameter in schema.arguments}
    given |= dict(zip(given, args, strict=False)) | kwargs
    layout, mode = given["input_layout"].upper(), given["sparse_mode"]
    has_rare_operand = any(given.get(name) is not None for name in ["prefix", "sink", "dropout_mask", "padding_mask"])
    q, k, v = (given[name] for name in ["query", "key", "value"])
    if layout not in _LAYOUTS or mode > _BAND_FROM_END or has_rare_operand:
        return NotImplemented
    if "H" in layout:
        features = q.shape[2] // given["head_num"]
        q, k, v = (
            q.unflatten(2, (-1, features)),
            k.unflatten(2, (-1, features)),
            v.unflatten(2, (k.shape[2] // features, -1)),
        )
    order, scale, bias = _LAYOUTS[layout], given["scale"], given["pse"]
    q, k, v = (x.permute(order) for x in (q, k, v))
    # A bias with fewer rows than there are queries is the vendor's compressed ALiBi.
    if bias is not None and bias.shape[-2] not in (1, q.shape[2]):
        return NotImplemented

    hidden = _hidden(q, k, given["atten_mask"], mode, given["pre_tockens"], given["next_tockens"])
    # The kernel hides by a finite number, so a row that is wholly hidden has even weights.
    mask = None if hidden is None else torch.where(~hidden, 0.0, torch.finfo(torch.float32).min)
    if bias is not None:
        mask = bias * scale if hidden is None else torch.where(hidden, torch.finfo(q.dtype).min, bias * scale)
    is_grouped = bool(q.shape[1] != k.shape[1])
    is_causal = hidden is not None and bias is None and mode == _CAUSAL_FROM_START
    dropout = 1 - given["keep_prob"]
    output = _attention.traced(
        q, k, v, None if is_causal else mask, dropout, is_causal, scale=scale, enable_gqa=is_grouped
    )
    output = output.permute([order.index(axis) for axis in range(4)]).contiguous()
    statistics = _softmax_statistics(q.detach(), k.detach(), None if mask is None else mask.detach(), scale)
    return output.flatten(2) if "H" in layout else output, *statistics, q.new_empty(0), 0, 0, 0


def _hidden(q: Tensor, k: Tensor, mask: Tensor | None, mode: int, before: int, after: int) -> Tensor | None:
    """The scores that a mask and a sparse mode hide. Without a mask the kernel ignores the mode."""
    if mask is None or mode == _MASK or (mode == _MASK_WITHIN_BAND and min(before, after) >= _UNBOUNDED):
        return None if mask is None else mask.bool()
    if mode in (_CAUSAL_FROM_START, _CAUSAL_FROM_END):
        before, after = _UNBOUNDED, 0
    queries, keys = q.shape[2], k.shape[2]
    diagonal = keys - queries if mode in (_CAUSAL_FROM_END, _BAND_FROM_END) else 0
    visible = torch.ones(queries, keys, dtype=torch.bool, device=q.device)
    visible = visible.tril(diagonal + after) if after < _UNBOUNDED else visible
    visible = visible.triu(diagonal - before) if before < _UNBOUNDED else visible
    return ~(visible & ~mask.bool()) if mode == _MASK_WITHIN_BAND else ~visible


def _softmax_statistics(q: Tensor, k: Tensor, mask: Tensor | None, scale: float) -> list[Tensor]:
    """Each row's largest score and sum of exponentials. They take all the scores, but only if something reads them."""
    scores = q.float() @ k.float().repeat_interleave(q.shape[1] // k.shape[1], 1).mT * scale
    scores = scores if mask is None else scores + mask
    largest = scores.amax(-1, keepdim=True)
    total = (scores - largest).exp().sum(-1, keepdim=True)
    return [it.expand(-1, -1, -1, _STATISTIC_COPIES).contiguous() for it in (largest, total)]


def _grouped_matmul(xs: list[Tensor], weights: list[Tensor], **given: Any) -> Any:
    """One tensor on each side and one result, with the groups' sizes or ends on the device."""
    groups, cut, counting = (
        given.pop("group_list", None),
        given.pop("group_type", None),
        given.pop("group_list_type", 0),
    )
    is_single = len(xs) == len(weights) == 1 and given.pop("split_item", 0) in (2, 3)
    is_plain = is_single and not any(given.values()) and xs[0].dtype == weights[0].dtype == torch.bfloat16
    if (
        not (is_plain and hasattr(F, "grouped_mm"))
        or groups is None
        or counting not in (0, 1)
        or (cut, weights[0].dim()) not in [(0, 3), (2, 2)]
    ):
        return NotImplemented
    ends = groups.int().cumsum(0, dtype=torch.int32) if counting else groups.int()
    return [torch.ops.aten._grouped_mm(xs[0], weights[0], ends)]


_DEFINITIONS: dict[str, Callable[..., Any]] = {
    "_npu_moe_token_unpermute": _unpermute_tokens,
    "fast_gelu": _fast_gelu,
    "npu_add_layer_norm": _add_layer_norm,
    "npu_add_rms_norm": _add_rms_norm,
    "npu_fast_gelu": _fast_gelu,
    "npu_fusion_attention": _fusion_attention,
    "npu_geglu": _geglu,
    "npu_gelu": F.gelu,
    "npu_grouped_matmul": _grouped_matmul,
    "npu_linear": F.linear,
    "npu_mish": F.mish,
    "npu_moe_token_permute": _permute_tokens,
    "npu_moe_token_unpermute": lambda *args: _first(_unpermute_tokens(*args)),
    "npu_rms_norm": _rms_norm,
    "npu_rotary_mul": _rotary,
    "npu_silu": F.silu,
    "npu_swiglu": _swiglu,
}
