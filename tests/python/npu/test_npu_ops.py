"""torch_npu's own fused ops compile, and give what they give eagerly, forward and backward."""

import re
from functools import partial

import oracle
import pytest
import torch
import torch_npu as npu
from settings import needs_torch

import jumar

FUTURE = torch.ones(2048, 2048, dtype=torch.bool).triu(1)


def check(function, *inputs, dtype=torch.bfloat16, autocast=None):
    """An input is a tensor, or the shape of a random one that needs a gradient."""
    inputs = [x if torch.is_tensor(x) else torch.randn(x).to(dtype).requires_grad_() for x in inputs]
    expected = oracle.step(function, inputs, device="npu", autocast=autocast)
    actual = oracle.step(function, inputs, wrap=oracle.compiled, device="npu", autocast=autocast)
    assert {name: x.dtype for name, x in actual.items()} == {name: x.dtype for name, x in expected.items()}
    errors = oracle.errors(actual, expected)
    assert max(errors.values()) < oracle.TOLERANCES[dtype] / 2, errors
    return jumar.reports()[-1].programs[0].compiled


def experts(x, weights, chosen):
    permuted, places = npu.npu_moe_token_permute(x, chosen)
    ramp = torch.arange(len(permuted), device=x.device, dtype=x.dtype)[:, None]
    return permuted, places, npu.npu_moe_token_unpermute(permuted * ramp, places, weights)


def grouped(x, weight, groups, **options):
    return npu.npu_grouped_matmul([x.detach()], [weight.detach()], group_list=groups, split_item=3, **options)[0]


ROWS, HEADS = (3, 5, 64), (2, 5, 3, 16)
CASES = {
    "rms_norm": (lambda x, w: npu.npu_rms_norm(x, w, 1e-3)[0], ROWS, (64,)),
    "rms_norm_statistics": (lambda x, w: npu.npu_rms_norm(x.detach(), w.detach()), ROWS, (5, 64)),
    "add_rms_norm": (lambda *xs: npu.npu_add_rms_norm(*(x.detach() for x in xs)), ROWS, ROWS, (64,)),
    "add_layer_norm": (lambda *xs: npu.npu_add_layer_norm(*xs, 1e-3, True)[::3], ROWS, ROWS, (64,), (64,)),
    "swiglu": (lambda x: npu.npu_swiglu(x), ROWS),
    "swiglu_of_rows": (lambda x: npu.npu_swiglu(x, 0), (4, 32)),
    "geglu": (lambda x: npu.npu_geglu(x)[0], ROWS),
    "geglu_left": (lambda x: npu.npu_geglu(x, -1, 0, True)[0], ROWS),
    "gelus": (lambda x: (npu.npu_gelu(x), npu.npu_gelu(x, approximate="tanh"), npu.npu_fast_gelu(x)), ROWS),
    "rotary": (lambda *xs: npu.npu_rotary_mul(*xs), HEADS, (1, 5, 1, 16), (1, 5, 1, 16)),
    "rotary_interleaved": (lambda *xs: npu.npu_rotary_mul(*xs, "interleave"), HEADS, (1, 5, 1, 16), (1, 5, 1, 16)),
    "grouped_rows": (partial(grouped, group_type=0), (40, 16), (3, 16, 32), torch.tensor([7, 7, 40])),
    "grouped_depth": (
        lambda x, y, sizes: grouped(x.t(), y, sizes, group_type=2, group_list_type=1),
        *((40, 16), (40, 32), torch.tensor([7, 9, 24])),
    ),
    "experts": (experts, (6, 32), (6, 2), torch.tensor([[0, 3], [1, 0], [3, 1], [3, 0], [1, 3], [0, 1]]).int()),
}


NEEDS = {"grouped": needs_torch("2.10", "grouped_mm"), "experts": needs_torch("2.10", "this form of unpermuting")}


@pytest.mark.parametrize("name", [pytest.param(name, marks=NEEDS.get(name.split("_")[0], ())) for name in CASES])
def test_an_op(name):
    check(*CASES[name])


def test_an_op_without_gradients():
    x = torch.randn(ROWS).npu()
    with torch.inference_mode():
        torch.testing.assert_close(oracle.compiled(lambda x: npu.npu_swiglu(x))(x).cpu(), npu.npu_swiglu(x).cpu())


def shape(layout, heads, positions):
    return tuple({"B": 2, "N": heads, "S": positions, "D": 16, "H": 16 * heads}[axis] for axis in layout)


def padding():
    hidden = torch.rand(2, 1, 9, 12) < 0.3
    hidden[0, 0, 4] = True
    return hidden


# The layout, the heads of the keys, the mask, and other arguments.
ATTENTIONS = {
    "plain": ("BNSD", 4, None, {}),
    "mask": ("BSND", 2, padding(), {"sparse_mode": 1}),
    "mask_in_a_band": ("BSH", 2, FUTURE[:9, :12].clone(), {"next_tockens": 0}),
    "causal": ("SBH", 1, FUTURE, {"sparse_mode": 2}),
    "causal_from_the_end": ("BNSD", 4, FUTURE, {"sparse_mode": 3}),
    "band": ("BSND", 4, FUTURE, {"sparse_mode": 4, "pre_tockens": 3, "next_tockens": 1}),
}


@pytest.mark.parametrize("name", ATTENTIONS)
def test_attention(name):
    layout, key_heads, mask, options = ATTENTIONS[name]

    def attend(q, k, v, mask=None):
        return npu.npu_fusion_attention(q, k, v, 4, layout, atten_mask=mask, scale=0.3, **options)[0]

    keys = shape(layout, key_heads, 12)
    compiled = check(attend, shape(layout, 4, 9), keys, keys, *[] if mask is None else [mask])
    assert compiled.count("ascend.aclnnFlashAttentionScore") == 2
    assert not re.search(r"f(16|32)\[(2,4|8),9,12\]", compiled), "the scores are stored"


def test_attention_gives_its_statistics_and_takes_a_bias():
    def attend(q, k, bias):
        return npu.npu_fusion_attention(q, k, k, 4, "BNSD", pse=bias, scale=0.3)[:3]

    check(attend, *(torch.randn(2, 4, 9, width).half() for width in [16, 16, 9]), dtype=torch.float16)


def test_attention_that_is_not_covered_falls_back():
    def attend(x):
        return npu.npu_fusion_attention(x, x, x, 2, "TND", actual_seq_qlen=[4, 9], actual_seq_kvlen=[4, 9])[0]

    with pytest.raises(jumar.UnsupportedError, match="npu_fusion_attention"):
        oracle.compiled(attend)(torch.randn(9, 2, 16).half().npu().requires_grad_())
