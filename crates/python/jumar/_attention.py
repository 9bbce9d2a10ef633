"""Keeps `scaled_dot_product_attention` whole while PyTorch traces, with its dropout, on every device."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey
from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing

_DTYPES = (torch.float16, torch.bfloat16, torch.float32)


def traced(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """Stands in for PyTorch's function. Calls that the op below cannot express get PyTorch's own definition."""

    def original() -> Tensor:
        arguments = (query, key, value, attn_mask, dropout_p, is_causal)
        op = torch.ops.aten.scaled_dot_product_attention.default
        result: Tensor = op._op_dk(
            DispatchKey.CompositeImplicitAutograd, *arguments, scale=scale, enable_gqa=enable_gqa
        )
        return result

    fits = _fits(query, key, value) and 0 <= dropout_p < 1 and (attn_mask is None or not is_causal)
    if not fits or (enable_gqa and key.shape[:-2] != value.shape[:-2]):
        return original()
    with disable_proxy_modes_tracing(), torch.no_grad():
        order = original().dim_order()
    shared = [(*x.shape[:-3], 1) if enable_gqa else x.shape[:-2] for x in (key, value)]
    leading: Sequence[int] = torch.broadcast_shapes(query.shape[:-2], *shared)
    *outer, heads = (1, *leading)
    key_heads = key.shape[-3] if enable_gqa else heads

    def with_four_axes(x: Tensor, own_heads: int) -> Tensor:
        return x.expand(*outer, own_heads, *x.shape[-2:]).reshape(math.prod(outer), own_heads, *x.shape[-2:])

    q, k, v = with_four_axes(query, heads), with_four_axes(key, key_heads), with_four_axes(value, key_heads)
    mask = attn_mask
    if mask is not None and mask.dtype == torch.bool:
        mask = torch.where(mask, 0.0, -torch.inf).to(query.dtype)
    if mask is not None and len(leading) > 2 and mask.dim() > 3:
        mask = with_four_axes(mask, mask.shape[-3])
    bits = torch.ops.jumar_prim.dropout_bits(q.detach(), [*q.shape[:3], k.shape[2]], dropout_p) if dropout_p else None
    output: Tensor = _attention(q, k, v, mask, bits, dropout_p, is_causal, scale)
    output = output.reshape(*leading, *output.shape[2:])
    if output.device.type != "cpu":
        return output
    # The caller's views were traced with the strides of PyTorch's own result.
    return output.permute(order).contiguous().permute([order.index(axis) for axis in range(len(order))])


def _fits(query: Tensor, key: Tensor, value: Tensor) -> bool:
    # A custom op has no rule for `vmap`, `torch.func.grad` or forward mode.
    is_transformed = torch._C._are_functorch_transforms_active() or torch.autograd.forward_ad._current_level >= 0
    has_elements = all(x.dim() >= 2 and x.numel() > 0 for x in (query, key, value))
    return not is_transformed and has_elements and query.dtype in _DTYPES


def _bytes_for(size: Sequence[int]) -> int:
    return (math.prod(size) + 127) // 128 * 16


_BITS = "jumar_prim::dropout_bits"
torch.library.define(_BITS, "(Tensor like, SymInt[] size, float p) -> Tensor", tags=[torch.Tag.nondeterministic_seeded])


@torch.library.impl(_BITS, "default")
def _dropout_bits(like: Tensor, size: Sequence[int], p: float) -> Tensor:
    """One bit for each element, lowest first, which is set for those that are kept."""
    kept = torch.rand(_bytes_for(size), 8) >= p
    return (kept.long() << torch.arange(8)).sum(1).to(like.device, torch.uint8)


@torch.library.register_fake(_BITS)  # type: ignore[untyped-decorator]
def _(like: Tensor, size: Sequence[int], p: float) -> Tensor:
    return like.new_empty(_bytes_for(size), dtype=torch.uint8)


def _weights_and_dropout(
    q: Tensor, k: Tensor, mask: Tensor | None, bits: Tensor | None, p: float, is_causal: bool, scale: float
) -> tuple[Tensor, Tensor]:
    """The weights and dropout's factors for them. The ops below compute in PyTorch only if they fall back to it."""
    scores = q.float() @ _for_each_head(k, q).mT * scale + (0 if mask is None else mask)
    if is_causal:
        scores = scores.masked_fill(torch.ones_like(scores, dtype=torch.bool).triu(1), -torch.inf)
    weights = scores.softmax(-1).masked_fill(scores.isneginf().all(-1, keepdim=True), 0)
    if bits is None:
        return weights, weights.new_ones(())
    kept = (bits.cpu()[:, None] >> torch.arange(8) & 1).flatten()[: weights.numel()]
    return weights, kept.view(weights.shape).to(weights) / (1 - p)


def _for_each_head(x: Tensor, q: Tensor) -> Tensor:
    return x.float().repeat_interleave(q.shape[1] // x.shape[1], 1)


def _scale(q: Tensor, scale: float | None) -> float:
    return 1 / math.sqrt(q.shape[3]) if scale is None else scale


@torch.library.custom_op("jumar_prim::scaled_dot_product_attention", mutates_args=())
def _attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    bits: Tensor | None,
    p: float,
    is_causal: bool,
    scale: float | None,
) -> Tensor:
    weights, factors = _weights_and_dropout(q, k, mask, bits, p, is_causal, _scale(q, scale))
    return (weights * factors @ _for_each_head(v, q)).to(q.dtype).contiguous()


@_attention.register_fake
def _(q: Tensor, k: Tensor, v: Tensor, *rest: Any) -> Tensor:
    return q.new_empty(*q.shape[:3], v.shape[3])


@torch.library.custom_op("jumar_prim::scaled_dot_product_attention_backward", mutates_args=())
def _attention_backward(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    bits: Tensor | None,
    p: float,
    is_causal: bool,
    scale: float | None,
    grad: Tensor,
    mask_grad: bool,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    def summed(gradient: Tensor, like: Tensor) -> Tensor:
        return gradient.reshape(like.shape[0], like.shape[1], -1, *like.shape[2:]).sum(2).to(like.dtype).contiguous()

    scale, grad = _scale(q, scale), grad.float()
    weights, factors = _weights_and_dropout(q, k, mask, bits, p, is_causal, scale)
    weighted = grad @ _for_each_head(v, q).mT * factors * weights
    scores_grad = weighted - weights * weighted.sum(-1, keepdim=True)
    return (
        summed(scores_grad @ _for_each_head(k, q) * scale, q),
        summed(scores_grad.mT @ q.float() * scale, k),
        summed((weights * factors).mT @ grad, v),
        scores_grad.sum_to_size(mask.shape).to(mask.dtype) if mask is not None and mask_grad else q.new_empty(0),
    )


@_attention_backward.register_fake
def _(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, *rest: Any) -> tuple[Tensor, ...]:
    of_mask = mask.new_empty(mask.shape) if mask is not None and rest[-1] else q.new_empty(0)
    return q.new_empty(q.shape), k.new_empty(k.shape), v.new_empty(v.shape), of_mask


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:5])
    ctx.settings = inputs[5:]


def _gradients(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    mask_grad = ctx.needs_input_grad[3]
    *gradients, of_mask = _attention_backward(*ctx.saved_tensors, *ctx.settings, grad, mask_grad)
    return *gradients, of_mask if mask_grad else None, None, None, None, None


_attention.register_autograd(_gradients, setup_context=_save)
