"""Flash attention, and the other fused operators of transformers."""

import pytest
import torch
import torch.nn.functional as F
import torch_npu
from harness import cases_test, issuing, kernels, only_910b, vendor_or
from torch.nn.functional import scaled_dot_product_attention as attend

FLASH = "FlashAttentionScore@910B FlashAttentionScoreGrad@910B FlashAttentionScoreV4@950 FlashAttentionScoreGradV4@950"


def future():
    return torch.ones(2048, 2048, dtype=torch.bool).triu(1).npu()


def band(before, after):
    """The keys that each of 5 queries sees among 7, counted from the bottom right."""
    return torch.ones(5, 7, dtype=torch.bool).tril(2 + after).triu(2 - before)


def fused(layout, visible=None, **options):
    """Four heads of queries share two of keys."""
    order = {"BNSD": (0, 1, 2, 3), "BSND": (0, 2, 1, 3), "BSH": (0, 2, 1, 3), "SBH": (2, 0, 1, 3)}[layout]

    def arranged(x):
        return x.permute(order).flatten(len(layout) - 1)

    def vendors(*operands):
        mask = future() if options else None
        return torch_npu.npu_fusion_attention(
            *map(arranged, operands), 4, layout, atten_mask=mask, scale=0.3, **options
        )[0]

    return vendor_or(
        vendors,
        lambda *operands: arranged(attend(*operands, visible, scale=0.3, enable_gqa=True)),
        lambda t: (t(2, 4, 5, 16), t(2, 2, 7, 16), t(2, 2, 7, 16)),
    )


def packed(*operands):
    ends = {"actual_seq_qlen": [3, 8], "actual_seq_kvlen": [3, 8]}
    return torch_npu.npu_fusion_attention(*operands, 2, "TND", atten_mask=future(), scale=0.25, sparse_mode=2, **ends)[
        0
    ]


def one_by_one(*operands):
    sequences = zip(*(x.transpose(0, 1).split([3, 5], 1) for x in operands), strict=True)
    return torch.cat([attend(*sequence, is_causal=True) for sequence in sequences], 1).transpose(0, 1)


def rotary(x, cos, sin):
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat([-second, first], -1) * sin


def interleaved_rotary(x, cos, sin):
    return x * cos + torch.stack([-x[..., 1::2], x[..., ::2]], -1).flatten(-2) * sin


def tables(t):
    return t(2, 5, 3, 8), t(1, 5, 1, 8), t(1, 5, 1, 8)


CASES = {
    FLASH: lambda t: attend(*(t(2, 5, 3, 8).transpose(1, 2) for _ in range(3))),
    f"{FLASH}: causal": lambda t: attend(t(2, 3, 5, 8), t(2, 3, 5, 8), t(2, 3, 5, 8), is_causal=True),
    f"{FLASH}: a mask": lambda t: attend(
        t(2, 3, 5, 8), t(2, 3, 7, 8), t(2, 3, 7, 8), t.mask(2, 1, 5, 7) | (torch.arange(7) == 0).to(t.device)
    ),
    f"{FLASH}: BSND": fused("BSND"),
    f"{FLASH}: SBH": fused("SBH"),
    f"{FLASH}: from the bottom right": fused("BSH", band(9, 0), sparse_mode=3),
    f"{FLASH}: a band": fused("BNSD", band(2, 1), sparse_mode=4, pre_tockens=2, next_tockens=1),
    f"{FLASH}: a shift": vendor_or(
        lambda q, k, v, shift: torch_npu.npu_fusion_attention(q, k, v, 3, "BNSD", shift, scale=0.25)[0],
        lambda q, k, v, shift: attend(q, k, v, shift * 0.25),
        lambda t: (t(2, 3, 5, 16), t(2, 3, 7, 16), t(2, 3, 7, 16), t.fixed(2, 3, 5, 7)),
    ),
    "FlashAttentionVarLenScore@910B FlashAttentionUnpaddingScoreGrad@910B": vendor_or(
        packed, one_by_one, lambda t: [t(8, 2, 16) for _ in range(3)]
    ),
    "SwiGlu SwiGluGrad": vendor_or(torch_npu.npu_swiglu, lambda x: F.silu(x[:, :4]) * x[:, 4:], lambda t: [t(3, 8)]),
    "GeGluV3 GeGluV3Backward": vendor_or(
        lambda x: [torch_npu.npu_geglu(x, -1, 0, True)[0], torch_npu.npu_geglu(x, 0, 1, False)[0]],
        lambda x: [F.gelu(x[:, :4]) * x[:, 4:], x[:2] * F.gelu(x[2:], approximate="tanh")],
        lambda t: [t(4, 8)],
    ),
    "RotaryPositionEmbedding RotaryPositionEmbeddingGrad": vendor_or(torch_npu.npu_rotary_mul, rotary, tables),
    "RotaryPositionEmbedding: interleaved": vendor_or(
        lambda *inputs: torch_npu.npu_rotary_mul(*inputs, "interleave"), interleaved_rotary, tables
    ),
    "ScaledMaskedSoftmax@950 ScaledMaskedSoftmaxBackward@950": vendor_or(
        lambda x, mask: torch_npu.npu_scaled_masked_softmax(x, mask, 0.5),
        lambda x, mask: (x * 0.5).masked_fill(mask, -10000).softmax(-1),
        lambda t: (t(2, 2, 32, 32), t.mask(2, 1, 32, 32)),
    ),
}

# The gradient of attention is computed from its rounded result.
test_values = cases_test(CASES, looser=2)

INFERENCE_CASES = {
    "PromptFlashAttentionV3": vendor_or(
        lambda q, k, v: torch_npu.npu_prompt_flash_attention(
            q, k, v, atten_mask=future(), num_heads=4, num_key_value_heads=2, input_layout="BNSD", sparse_mode=2
        ),
        lambda q, k, v: attend(q, k, v, is_causal=True, scale=1, enable_gqa=True),
        lambda t: (t.fixed(2, 4, 5, 16), t.fixed(2, 2, 5, 16), t.fixed(2, 2, 5, 16)),
    ),
    "IncreFlashAttentionV4": vendor_or(
        lambda *inputs: torch_npu.npu_incre_flash_attention(
            *inputs[:3], atten_mask=inputs[3], num_heads=2, input_layout="BNSD", scale_value=0.25
        ),
        lambda q, k, v, hidden: attend(q, k, v, ~hidden[:, None, None]),
        lambda t: (t.fixed(2, 2, 1, 16), t.fixed(2, 2, 9, 16), t.fixed(2, 2, 9, 16), t.mask(2, 9)),
    ),
}
test_inference = only_910b(cases_test(INFERENCE_CASES, [torch.float16, torch.bfloat16]))


def test_the_backward_of_attention_drops_what_the_forward_dropped():
    q, k = torch.randn(2, 1, 2, 32, 32)
    eye = torch.eye(32).expand(1, 2, 32, 32)
    leaves = [x.npu().requires_grad_() for x in (q, k, eye)]
    weights, grad = attend(*leaves, dropout_p=0.25), torch.randn(1, 2, 32, 32)
    kept = weights.detach().cpu() != 0
    assert 0.7 < kept.float().mean() < 0.8
    references = [x.clone().requires_grad_() for x in (q, k, eye)]
    expected = (attend(*references[:2], eye) * kept / 0.75) @ references[2]
    actual = [weights, *torch.autograd.grad(weights, leaves, grad.npu())]
    torch.testing.assert_close([x.cpu() for x in actual], [expected, *torch.autograd.grad(expected, references, grad)])


@pytest.mark.parametrize(("layout", "transposes"), [("BNSD", 3), ("BSND", 0)])
def test_attention_transposes_each_operand_that_is_a_view(layout, transposes):
    x = torch.randn(2, 5, 3, 16).half().npu()
    x = x.transpose(1, 2) if layout == "BNSD" else x
    with issuing("") as launches:
        torch_npu.npu_fusion_attention(x, x, x, 3, layout)
    [names] = kernels(launches, "FlashAttentionScore") or kernels(launches, "FlashAttentionScoreV4")
    assert names == ["Transpose"] * transposes + ["FlashAttentionScore"]
