"""The rewrites on masks and values at the edge of their side conditions, against eager PyTorch in the same dtype."""

import math

import oracle
import pytest
import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint

import jumar

A, B = "Ascend910A", "Ascend910B2"
F16, BF16, F32 = torch.float16, torch.bfloat16, torch.float32
INF = math.inf
# In a row shorter than one AVX-512 vector, the attention kernel of PyTorch loses a NaN that its definition keeps.
LENGTH = 24
FUTURE = torch.ones(LENGTH, LENGTH, dtype=torch.bool).triu(1)
NO_PADDING = torch.zeros(2, 1, 1, LENGTH, dtype=torch.bool)
LEFT_PADDING = torch.arange(LENGTH) < torch.tensor([0, 3]).view(2, 1, 1, 1)
RIGHT_PADDING = LEFT_PADDING.flip(-1)


def compile_once(function, **options):
    torch.compiler.reset()
    jumar.clear_reports()
    return oracle.compiled(function, **options)


def issues(op):
    return f"ascend.aclnn{op}(" in jumar.reports()[-1].programs[0].compiled


def assert_same(actual, expected, name):
    """The same elements are finite, and those are close."""
    finite = expected.isfinite()
    assert torch.equal(actual.isfinite(), finite), f"{name} is finite in other places"
    tolerance = 4 * oracle.TOLERANCES[expected.dtype]
    actual, expected = actual[finite].double(), expected[finite].double()
    assert (actual - expected).norm() <= tolerance * expected.norm(), name


def assert_same_step(compiled, function, inputs, case=""):
    actual, expected = oracle.step(compiled, inputs), oracle.step(function, inputs)
    for name in filter(lambda name: not name.startswith("input"), expected):
        assert_same(actual[name], expected[name], f"{case}: {name}")


def bias(hidden, number, dtype):
    return torch.zeros(hidden.shape, dtype=dtype).masked_fill(hidden, number)


def by_hand(mask, scale=0.25, after=lambda y: y):
    def attend(q, k, v, padding):
        return after(mask(q @ k.mT * scale, padding).softmax(-1).to(v.dtype) @ v)

    return attend


def added(number=None, dtype=None, **options):
    """One number for padding and the future. By default it is the lowest of the scores' dtype."""

    def mask(scores, padding):
        own = dtype or scores.dtype
        return scores + bias(padding | FUTURE, number or torch.finfo(own).min, own)

    return by_hand(mask, **options)


def filled(scores, padding):
    return scores.masked_fill(padding | FUTURE, -INF)


def two_levels(dtype):
    lowest = torch.finfo(dtype).min
    return by_hand(lambda scores, padding: (scores + bias(padding, lowest, dtype)).masked_fill(FUTURE, -INF))


def two_biases(dtype, future):
    lowest = torch.finfo(dtype).min
    return by_hand(lambda scores, padding: scores + (bias(padding, lowest, dtype) + bias(FUTURE, future, dtype)))


def narrowed(scores, padding):
    return (scores + bias(padding | FUTURE, torch.finfo(F32).min, F32)).to(scores.dtype)


def masked_sdpa(q, k, v, padding):
    return F.scaled_dot_product_attention(q, k, v, ~(padding | FUTURE))


def causal_sdpa(q, k, v, padding):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


# Each with the dtypes in which a 910B runs it as one kernel.
ATTENTIONS = {
    "lowest float32": (added(dtype=F32), {F16, BF16}),
    "lowest of the dtype": (added(), {BF16}),
    "added -inf": (added(-INF), {F16, BF16}),
    "filled": (by_hand(filled), {F16, BF16}),
    "masked sdpa": (masked_sdpa, {F16, BF16}),
    "causal sdpa": (causal_sdpa, {F16, BF16}),
    "two levels": (two_levels(F16), {BF16}),
    "two levels in float32": (two_levels(F32), set()),
    "two biases": (two_biases(F32, -INF), set()),
    "two biases that overflow": (two_biases(F16, -65504.0), {BF16}),
    "filled, unscaled": (by_hand(filled, scale=1.0), {F16, BF16}),
    "filled, then nan_to_num": (by_hand(filled, after=torch.nan_to_num), {F16, BF16}),
    "-1e4": (added(-1e4, F32), {F16, BF16}),
    "-1e9": (added(-1e9, F32), {BF16}),
    "narrowed sum": (by_hand(narrowed), set()),
}
QUICK = {
    ("lowest float32", A, F16),
    ("filled", A, F16),
    ("two levels", A, F16),
    ("lowest float32", B, BF16),
    ("filled", B, BF16),
    ("masked sdpa", B, BF16),
    ("causal sdpa", B, F16),
    ("two levels", B, F16),
    ("-1e9", B, F16),
    ("-1e4", B, BF16),
    ("two levels", B, BF16),
}
# These masks overflow float16 in the user's own arithmetic, where a 910A saturates.
SATURATED = {"narrowed sum"}


def attention_cases():
    for name in ATTENTIONS:
        for soc, dtype in [(A, F16), (B, F16), (B, BF16)]:
            if soc == B or name not in SATURATED:
                marks = [] if (name, soc, dtype) in QUICK else [pytest.mark.exhaustive]
                yield pytest.param(name, soc, dtype, marks=marks, id=f"{name}-{soc}-{dtype}")


def heads(dtype, size=1.0):
    """Small whole numbers, whose products are exact, laid out as projections leave them."""
    generator = torch.Generator().manual_seed(0)
    q, k, v = (torch.randint(-1, 2, (2, LENGTH, 2, 16), generator=generator).to(dtype) for _ in range(3))
    return [q * size, k, v]


def on_heads(attend):
    return lambda q, k, v, padding: attend(*(x.transpose(1, 2) for x in (q, k, v)), padding)


def training(tensors):
    return [x.requires_grad_() for x in tensors]


@pytest.mark.parametrize(("name", "soc", "dtype"), list(attention_cases()))
def test_attention_follows_pytorch_for_any_mask_and_value(name, soc, dtype):
    attend, fused = on_heads(ATTENTIONS[name][0]), ATTENTIONS[name][1]
    compiled = compile_once(attend, soc=soc)
    for case, padding in {"none": NO_PADDING, "left": LEFT_PADDING, "right": RIGHT_PADDING}.items():
        assert_same_step(compiled, attend, [*training(heads(dtype)), padding], f"{case} padding")
    assert issues("FlashAttentionScoreGrad") == (soc == B and dtype in fused)

    def check_output(case, tensors, padding):
        inputs = [*training(tensors), padding]
        assert_same(compiled(*inputs).detach(), attend(*inputs).detach(), case)

    if soc == B or dtype in fused - {F16} or "float32" in name:
        check_output("large scores", heads(dtype, 64.0), LEFT_PADDING)
    for number in [math.nan, INF] if soc == B else [math.nan]:
        for position, tensor in enumerate(["query", "key", "value"]):
            tensors = heads(dtype)
            tensors[position][1, -1, 0, 0] = number
            if not (tensor == "query" and number == INF and "sdpa" in name):
                check_output(f"{number} in a hidden {tensor}", tensors, RIGHT_PADDING)


@pytest.mark.parametrize(("soc", "dtype"), [(A, F32), (B, F32), (B, BF16)])
def test_sdpa_differentiates_the_even_weights_of_a_row_that_a_finite_mask_hides(soc, dtype):
    """The gradient of PyTorch's CPU kernel takes each such weight for 1, so the reference is its definition."""

    def attend(q, k, v, padding):
        return F.scaled_dot_product_attention(q, k, v, bias(padding | FUTURE, torch.finfo(dtype).min, dtype))

    by_definition = sdpa_kernel(SDPBackend.MATH)(on_heads(attend))
    assert_same_step(compile_once(on_heads(attend), soc=soc), by_definition, [*training(heads(dtype)), LEFT_PADDING])


@pytest.mark.parametrize("soc", [A, B])
@pytest.mark.parametrize("attend", [masked_sdpa, causal_sdpa], ids=["masked", "causal"])
def test_sdpa_without_passes(attend, soc):
    attend = on_heads(attend)
    compiled = compile_once(attend, soc=soc, optimize=False)
    assert_same_step(compiled, attend, [*training(heads(F16)), LEFT_PADDING])
    q, k, v = training(heads(F16))
    k.detach()[1, -1, 0, 0] = math.nan
    assert_same(compiled(q, k, v, RIGHT_PADDING).detach(), attend(q, k, v, RIGHT_PADDING).detach(), "hidden NaN")


@pytest.mark.parametrize("optimize", [True, False])
def test_sdpa_keeps_a_nan_in_rows_that_are_wholly_hidden(optimize):
    q, k, v = heads(BF16)
    k[1, 0, 0, 0] = math.nan
    attend = on_heads(masked_sdpa)
    actual = compile_once(attend, optimize=optimize)(q, k, v, LEFT_PADDING)
    with sdpa_kernel(SDPBackend.MATH):
        assert_same(actual, attend(q, k, v, LEFT_PADDING), "output")


def test_a_row_whose_visible_scores_are_all_minus_infinity_does_not_see_the_future():
    q, k, v = (x.transpose(1, 2).contiguous() for x in heads(BF16))
    q[..., 0], k[:, :, 0, 0] = 1.0, -INF
    attend = by_hand(filled)
    assert_same(compile_once(attend)(q, k, v, NO_PADDING), attend(q, k, v, NO_PADDING), "output")
    assert issues("FlashAttentionScore")


@pytest.mark.parametrize("scale", [0.25, 1.0])
def test_scores_near_the_end_of_float16_stay_hidden_on_a_910a(scale):
    q, k, v = (x.transpose(1, 2).contiguous() for x in heads(F16))
    q[:], k[:, :, :4], k[:, :, 4:] = 60.0, -60.0, 60.0
    attend = added(dtype=F32, scale=scale)
    assert_same(compile_once(attend, soc=A)(q, k, v, NO_PADDING), attend(q, k, v, NO_PADDING), "output")


@pytest.mark.parametrize(("length", "features"), [(8, 16), (32, 2)])
def test_tiny_queries_and_huge_keys_keep_their_scores(length, features):
    generator = torch.Generator().manual_seed(0)
    q, k, v = (torch.randint(-1, 2, (1, 2, length, features), generator=generator).half() for _ in range(3))
    attend = by_hand(lambda scores, _: scores, scale=0.125, after=lambda y: y * 8)
    actual, expected = (
        oracle.step(f, [*training([q * 2.0**-22, k * 2.0**15, v / 8]), None])
        for f in (compile_once(attend, soc=A), attend)
    )
    for name in ["output 0", "gradient of input 0"]:
        assert_same(actual[name], expected[name], name)


@pytest.mark.parametrize("attend", [masked_sdpa, causal_sdpa, added(dtype=F32)], ids=["masked", "causal", "by hand"])
def test_recomputed_masking_leaves_the_overflow_flag_clear(attend):
    def again(*inputs):
        return checkpoint(on_heads(attend), *inputs, use_reentrant=False)

    assert_same_step(compile_once(again, soc=A), again, [*training(heads(F16, 64.0)), LEFT_PADDING])


@pytest.mark.parametrize(("count", "features", "layout"), [(257, 16, None), (128, 512, "BNSD"), (127, 512, "BSND")])
def test_attention_keeps_to_the_limits_of_the_kernel(count, features, layout):
    x = torch.randn(1, 2, count, features, generator=torch.Generator().manual_seed(0)).bfloat16()
    attend = on_heads(lambda q, k, v, _: F.scaled_dot_product_attention(q, k, v))
    assert_same(compile_once(attend)(x, x, x, None), attend(x, x, x, None), "output")
    assert issues("FlashAttentionScore") == (layout is not None)
    assert layout is None or layout in jumar.reports()[-1].programs[0].compiled


EDGES = torch.tensor([0.0, -0.0, 1.0, -3.0, 1e-7, 300.0, -300.0, 6e4, -6e4, INF, -INF, math.nan]).half()


def rotated(x, table):
    x, table = x.float(), table.float()
    return (x * table + torch.cat((-x[..., 1:], x[..., :1]), -1) * table).half()


def gelu(x):
    return 0.5 * x * (1.0 + torch.tanh(math.sqrt(2.0 / math.pi) * (x + 0.044715 * x.pow(3.0))))


def rms_norm(x, weight):
    return weight * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6))


def test_arithmetic_follows_pytorch_at_the_ends_of_float16():
    def results(x, rows, pairs, twos):
        return {
            "factors that overflow": x * 1024.0 * 2.0**-10,
            "factors that vanish": x * 2.0**-10 * 512.0 != 0,
            "adding zero": torch.atan2((x + 0.0).float(), -twos[0].float()),
            "scaled sum": torch.add(x.float(), x.float(), alpha=-2).half(),
            "rotation": rotated(pairs, twos.view(1, 1, 1, 2)),
            "gelu": gelu(x),
            "rms norm": rms_norm(rows, twos),
        }

    inputs = EDGES, EDGES.view(-1, 2), torch.tensor([[[[4e4, 3e4]]]]).half(), torch.full((2,), 2.0).half()
    actual = compile_once(results)(*inputs)
    for name, expected in results(*inputs).items():
        # By hand, `1 + tanh` is rounded to float16.
        close = torch.isclose(actual[name].double(), expected.double(), rtol=1e-3, atol=1e-3, equal_nan=True)
        assert close.all(), name


def test_relu_and_max_pool_with_ties_and_nan():
    def pooled(x):
        return F.max_pool2d(F.relu(x), 2)

    x = torch.tensor([[2.0, 2.0, -1.0, 0.0, math.nan, 1.0, -INF, -INF], [2.0, 1.0, 0.0, -2.0, 3.0, 0.0, -INF, -INF]])
    inputs = [x.view(1, 1, 2, 8).requires_grad_()]
    assert_same_step(compile_once(pooled), pooled, inputs)
