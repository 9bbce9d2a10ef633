"""Patches the models of ``finetuning.py`` by hand with torch_npu's fused operators, as fine-tuning frameworks do."""

from __future__ import annotations

from collections.abc import Callable
from types import MethodType
from typing import Any

import torch
import torch_npu
from torch import Tensor, nn


def tune(model: Any) -> None:
    """Gives each module that has one a forward made of fused operators. Attention gets its operands untransposed."""
    future = torch.ones(2048, 2048, dtype=torch.bool, device="npu").triu(1)

    def attend(q: Tensor, k: Tensor, v: Tensor, **options: Any) -> Tensor:
        heads, width = q.shape[2:]
        return torch_npu.npu_fusion_attention(q, k, v, heads, "BSND", scale=width**-0.5, **options)[0].flatten(2)

    def linear(self: Any, x: Tensor) -> Tensor:
        """Without a bias, torch_npu's own gives the weight a transposed gradient, which then has to be copied."""
        return torch.mm(x.flatten(0, -2), self.weight.bfloat16().T).unflatten(0, x.shape[:-1])

    def rms_norm(self: Any, x: Tensor) -> Tensor:
        return torch_npu.npu_rms_norm(x, self.weight, self.variance_epsilon)[0].bfloat16()

    def causal_attention(self: Any, hidden_states: Tensor, position_embeddings: Any, **_: Any) -> tuple[Tensor, None]:
        """Padding on the right needs no mask of its own: no real token looks ahead."""
        q, k, v = (f(hidden_states).unflatten(-1, (-1, self.head_dim)) for f in (self.q_proj, self.k_proj, self.v_proj))
        cos, sin = (table[:, :, None].bfloat16() for table in position_embeddings)
        q, k = (torch_npu.npu_rotary_mul(x, cos, sin) for x in (self.q_norm(q), self.k_norm(k)))
        return self.o_proj(attend(q, k, v, atten_mask=future, sparse_mode=2)), None

    def bert_attention(self: Any, hidden_states: Tensor, attention_mask: Tensor, **_: Any) -> tuple[Tensor, None]:
        x = hidden_states.bfloat16()
        q, k, v = (f(x).unflatten(-1, (self.num_attention_heads, -1)) for f in (self.query, self.key, self.value))
        return attend(q, k, v, atten_mask=~attention_mask, keep_prob=1 - self.dropout.p), None

    def dit_attention(self: Any, x: Tensor) -> Tensor:
        x = x.bfloat16()
        return self.out(attend(*(f(x).unflatten(-1, (self.heads, -1)) for f in (self.query, self.key, self.value))))

    def mlp(self: Any, x: Tensor) -> Tensor:
        return self.down_proj(torch_npu.npu_swiglu(self.gate_up_proj(x)))

    def grouped(left: Tensor, right: Tensor, counts: Tensor, cut: int = 0) -> Tensor:
        options = {"group_list": counts, "group_list_type": 1, "split_item": 3, "group_type": cut}
        return torch_npu.npu_grouped_matmul([left], [right], **options)[0]

    class GroupedLinear(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, x: Tensor, weight: Tensor, counts: Tensor) -> Tensor:
            ctx.save_for_backward(x, weight, counts)
            return grouped(x, weight.mT, counts)

        @staticmethod
        def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
            x, weight, counts = ctx.saved_tensors
            return grouped(grad, weight, counts), grouped(grad.mT, x, counts, cut=2), None

    project: Callable[..., Tensor] = GroupedLinear.apply

    def experts(self: Any, x: Tensor, chosen: Tensor, weights: Tensor) -> Tensor:
        counts = torch.histc(chosen.float(), self.num_experts, 0, self.num_experts).long()
        x, order = torch_npu.npu_moe_token_permute(x, chosen.int())
        x = torch_npu.npu_swiglu(project(x, self.gate_up_proj, counts))
        return torch_npu.npu_moe_token_unpermute(project(x, self.down_proj, counts), order, weights)

    forwards: dict[str, Callable[..., Any]] = {"Qwen3RMSNorm": rms_norm, "Qwen3Attention": causal_attention}
    forwards |= {"Qwen3Experts": experts, "BertSelfAttention": bert_attention, "Attention": dit_attention}
    for module in list(model.modules()):
        # SwiGlu wants one merged projection. Under LoRA it would need a concatenation, which costs more than it saves.
        if type(module).__name__ == "Qwen3MLP" and isinstance(module.up_proj, nn.Linear):
            module.gate_up_proj = nn.Linear(module.hidden_size, 2 * module.intermediate_size, bias=False)
            module.gate_up_proj.weight = nn.Parameter(torch.cat([module.gate_proj.weight, module.up_proj.weight]))
            del module.gate_proj, module.up_proj
            module.forward = MethodType(mlp, module)
    for module in model.modules():
        unbiased = isinstance(module, nn.Linear) and module.bias is None
        if forward := linear if unbiased else forwards.get(type(module).__name__.replace("Moe", "")):
            module.forward = MethodType(forward, module)
