"""Attention is one kernel each way in every form that the kernel has, and says why where it is not."""

import math
import re
import warnings
from functools import partial

import oracle
import pytest
import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint

import jumar
from jumar._attention import _attention

A, B, C = "Ascend910A", "Ascend910B2", "Ascend950PR_9599"
F16, BF16, F32 = torch.float16, torch.bfloat16, torch.float32
sdpa = F.scaled_dot_product_attention
LENGTH = 20
HEADS = (2, 4, LENGTH, 16)
FEWER_HEADS = (2, 2, LENGTH, 16)
PADDING = torch.arange(LENGTH) >= torch.tensor([0, 5]).view(2, 1, 1, 1)
SLOPES = (torch.arange(4.0).view(4, 1, 1) * torch.arange(LENGTH) / -16).bfloat16().float()


def draw(dtype, *shapes):
    return [torch.randn(shape).to(dtype).requires_grad_() for shape in shapes]


def compiled_text():
    return "\n".join(program.compiled for program in jumar.reports()[-1].programs)


def kernels():
    """The lines that issue the forward kernel, and those that issue the backward one."""
    return [re.findall(rf"ascend\.aclnnFlashAttentionScore{end}(?:V4)?\(.*", compiled_text()) for end in ("", "Grad")]


def check_fused(function, *inputs, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("error", jumar.PerformanceWarning)
        oracle.check(function, *inputs, **options)
    [forward], [_] = kernels()
    assert "Softmax(" not in compiled_text()
    return forward


def distance():
    positions = torch.arange(LENGTH)
    return positions[:, None] - positions


def repeated(x):
    return x[:, :, None].expand(-1, -1, 2, -1, -1).flatten(1, 2)


def by_hand(q, k, v, mask=lambda scores: scores):
    return mask(q @ k.mT / 4).softmax(-1) @ v


def projected(x):
    return x.transpose(1, 2)


# Each with the shapes of its inputs, and what the kernel must be told.
FORMS = {
    "plain": (sdpa, [HEADS] * 3, 'inputLayout="BNSD"'),
    "causal": (partial(sdpa, is_causal=True), [HEADS] * 3, "nextTokens=0"),
    "causal, more keys": (partial(sdpa, is_causal=True), [HEADS, (2, 4, 27, 16), (2, 4, 27, 16)], "nextTokens=0"),
    "causal, fewer keys": (partial(sdpa, is_causal=True), [HEADS, (2, 4, 9, 16), (2, 4, 9, 16)], "nextTokens=0"),
    "causal and padded": (lambda *qkv: sdpa(*qkv, (distance() >= 0) & PADDING), [HEADS] * 3, "nextTokens=0"),
    "window": (
        lambda *qkv: sdpa(*qkv, (distance() >= -2) & (distance() < 6) & PADDING),
        [HEADS] * 3,
        "preTokens=5, nextTokens=2",
    ),
    "only the past but one": (lambda *qkv: sdpa(*qkv, distance() > 0), [HEADS] * 3, "nextTokens=2147483647"),
    "past or padding": (lambda *qkv: sdpa(*qkv, (distance() >= 0) | ~PADDING), [HEADS] * 3, "nextTokens=2147483647"),
    "bias": (lambda q, k, v: sdpa(q, k, v, SLOPES.to(q.dtype)), [HEADS] * 3, "scaleValue=1.0"),
    "bias with infinities": (
        lambda q, k, v: sdpa(q, k, v, SLOPES.to(q.dtype).masked_fill((distance() < 0) | ~PADDING, -math.inf)),
        [HEADS] * 3,
        "scaleValue=1.0",
    ),
    "grouped": (partial(sdpa, enable_gqa=True), [HEADS, FEWER_HEADS, FEWER_HEADS], "headNum=4"),
    "packed": (lambda x: sdpa(*x.permute(2, 0, 3, 1, 4)), [(2, LENGTH, 3, 4, 16)], 'inputLayout="BSND"'),
    "viewed": (
        lambda *qkv: sdpa(*map(projected, qkv)).transpose(1, 2).view(2, LENGTH, -1),
        [(2, LENGTH, 4, 16)] * 3,
        'inputLayout="BSND"',
    ),
    "narrow values": (sdpa, [HEADS, HEADS, (2, 4, LENGTH, 6)], "scaleValue=0.25"),
    "wide values": (sdpa, [(2, 4, LENGTH, 4), (2, 4, LENGTH, 4), HEADS], "scaleValue=0.5"),
    "negative scale": (partial(sdpa, scale=-0.25), [HEADS] * 3, "scaleValue=1.0"),
    "two axes": (sdpa, [HEADS[2:]] * 3, "headNum=1"),
    "three axes": (lambda *qkv: sdpa(*qkv, PADDING[:, 0]), [(2, LENGTH, 16)] * 3, "headNum=2"),
    "five axes": (lambda *qkv: sdpa(*qkv, PADDING), [(3, *HEADS)] * 3, "headNum=4"),
    "shared keys": (sdpa, [HEADS, (1, 1, LENGTH, 16), (1, 1, LENGTH, 16)], "headNum=4"),
    "by hand": (by_hand, [HEADS] * 3, "scaleValue=0.25"),
    "by hand, packed": (lambda x: by_hand(*x.permute(2, 0, 3, 1, 4)), [(2, LENGTH, 3, 4, 16)], 'inputLayout="BSND"'),
    "by hand, three axes": (
        partial(by_hand, mask=lambda scores: scores.masked_fill(~PADDING[:, 0], -math.inf)),
        [(2, LENGTH, 16)] * 3,
        "headNum=1",
    ),
    "by hand, causal": (
        partial(by_hand, mask=lambda scores: scores.masked_fill(torch.ones(LENGTH, LENGTH).tril() == 0, -math.inf)),
        [HEADS] * 3,
        "nextTokens=0",
    ),
    "by hand, bias": (partial(by_hand, mask=lambda x: x + SLOPES.to(x.dtype)), [HEADS] * 3, "scaleValue=1.0"),
}


def form_cases():
    targets = [(B, F32), (C, BF16), (B, F16), (B, BF16), (C, F32), (C, F16)]
    for position, name in enumerate(FORMS):
        for soc, dtype in targets:
            marks = [] if (soc, dtype) == targets[position % 2] else [pytest.mark.exhaustive]
            yield pytest.param(name, soc, dtype, marks=marks, id=f"{name}-{soc}-{dtype}")


@pytest.mark.parametrize(("name", "soc", "dtype"), list(form_cases()))
def test_a_form_is_one_kernel_each_way(name, soc, dtype):
    function, shapes, told = FORMS[name]
    assert told in check_fused(lambda *inputs: function(*inputs), *draw(dtype, *shapes), soc=soc)


@pytest.mark.parametrize("name", ["bias with infinities", "grouped", "five axes", "wide values"])
@pytest.mark.parametrize("options", [{"soc": A}, {"optimize": False}, {"interface": "aclop"}], ids=str)
def test_a_form_is_right_without_the_kernel_of_aclnn(name, options):
    function, shapes, _ = FORMS[name]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore" if "interface" in options else "error", jumar.PerformanceWarning)
        oracle.check(lambda *inputs: function(*inputs), *draw(F16, *shapes), **options)


@pytest.mark.parametrize("attend", [sdpa, by_hand, lambda *qkv: sdpa(*qkv, PADDING)], ids=["sdpa", "by hand", "masked"])
def test_repeated_heads_reach_the_kernel_once(attend):
    check_fused(lambda q, k, v: attend(q, repeated(k), repeated(v)), *draw(F32, HEADS, FEWER_HEADS, FEWER_HEADS))
    assert "f32[2,4,20,16], f32[2,2,20,16], f32[2,2,20,16]" in kernels()[1][0]


def test_repeated_heads_that_something_else_reads_keep_their_gradient():
    def attend(q, k, v):
        k = repeated(k)
        return sdpa(q, k, repeated(v)) + k.sin()

    oracle.check(attend, *draw(F32, HEADS, FEWER_HEADS, FEWER_HEADS))


def test_a_long_causal_sequence_takes_the_mode_with_one_small_mask():
    inputs = draw(BF16, *[(1, 1, 2100, 4)] * 3)
    assert "sparseMode=2" in check_fused(lambda *qkv: sdpa(*qkv, is_causal=True), *inputs)
    assert "2100,2100" not in compiled_text()


@pytest.mark.parametrize("dtype", [F32, BF16])
def test_a_mask_from_outside_may_hide_whole_rows_with_either_level(dtype):
    mask = torch.zeros(2, 1, LENGTH, LENGTH, dtype=dtype).masked_fill(~PADDING, torch.finfo(dtype).min)
    mask = mask.masked_fill(distance() < 0, -math.inf)
    mask[0, 0, 7] = -math.inf
    with sdpa_kernel(SDPBackend.MATH):
        check_fused(lambda *inputs: sdpa(*inputs), *draw(dtype, *[HEADS] * 3), mask)


def dropping(q, k, v):
    return sdpa(q, k, v, dropout_p=0.25)


@torch.library.custom_op("test_attention::same", mutates_args=())
def same(x: torch.Tensor) -> torch.Tensor:
    return x.clone()


same.register_fake(torch.empty_like)
same.register_autograd(lambda _, grad: same(grad))


@pytest.mark.filterwarnings("ignore::jumar.FallbackWarning")
@pytest.mark.parametrize(
    ("attend", "soc"),
    [
        *((dropping, soc) for soc in (A, B, C)),
        pytest.param(lambda *qkv: checkpoint(dropping, *qkv, use_reentrant=False), B, id="recomputed"),
        pytest.param(lambda *qkv: same(dropping(*qkv)), B, id="beside a fallback"),
    ],
)
def test_dropout_drops_the_same_weights_both_ways(attend, soc):
    # With the identity for values, the output shows which weights were kept.
    inputs = [*draw(F32, HEADS, (2, 4, 13, 16)), torch.eye(13).repeat(2, 4, 1, 1).requires_grad_()]
    compiled = torch.compile(attend, backend="jumar", options={"soc": soc})
    results = oracle.step(compiled, inputs)
    kept = results["output 0"] != 0
    assert 0.7 < kept.float().mean() < 0.8
    assert not torch.equal(kept, compiled(*inputs) != 0)
    exact = oracle.step(lambda q, k, v: (q @ k.mT / 4).softmax(-1) * kept / 0.75 @ v, inputs, dtype=torch.float64)
    assert max(oracle.errors(results, exact).values()) < 1e-4
    assert all(kernels()) == (soc != A)


def test_two_calls_drop_different_weights():
    first, second = oracle.compiled(lambda *qkv: (dropping(*qkv), dropping(*qkv)))(*draw(F32, *[HEADS] * 3))
    assert not torch.equal(first, second)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_inference_is_fused(mode):
    q, k, v = (torch.randn(HEADS) for _ in range(3))
    with mode():
        torch.testing.assert_close(oracle.compiled(lambda *qkv: sdpa(*qkv))(q, k, v), sdpa(q, k, v))
    assert kernels()[0]


def test_a_symbolic_length_is_fused():
    compiled = torch.compile(lambda x: sdpa(x, x, x, is_causal=True), backend="jumar", dynamic=True)
    for length in (9, 12):
        x = torch.randn(2, 3, length, 8)
        torch.testing.assert_close(compiled(x), sdpa(x, x, x, is_causal=True))
        assert kernels()[0]


def test_the_op_that_tracing_records_also_runs_in_pytorch():
    def recorded(q, k, v, mask):
        return _attention(q, k, v, mask, None, 0.0, False, None)

    inputs = draw(F32, HEADS, FEWER_HEADS, FEWER_HEADS, (4, 1, LENGTH))
    exact = oracle.step(partial(sdpa, enable_gqa=True), inputs, dtype=torch.float64)
    assert max(oracle.errors(oracle.step(recorded, inputs), exact).values()) < 1e-5


def with_weights(q, k, v):
    weights = (q @ k.mT).softmax(-1)
    return weights @ v, weights


@pytest.mark.parametrize(
    ("function", "shapes", "reason"),
    [
        (sdpa, [*[HEADS] * 3, (4, LENGTH, LENGTH)], "gives no gradient for its mask"),
        (sdpa, [(1, 1, 9, 800)] * 3, "has 800 features in a head, and the kernel takes 768"),
        (with_weights, [HEADS] * 3, "its weights are read elsewhere"),
    ],
)
def test_unfused_attention_says_why(function, shapes, reason):
    with pytest.warns(jumar.PerformanceWarning, match=rf"attention at .*test_attention.py:\d+: .*{reason}"):
        report = oracle.check(lambda *inputs: function(*inputs), *draw(F32, *shapes))
    assert reason in str(report)
