"""Each rewrite of docs/optimizations.md, at shapes where it fires, against PyTorch in float64."""

import math
import re
from functools import partial

import oracle
import pytest
import torch
import torch.nn.functional as F

import jumar

A, B, C = "Ascend910A", "Ascend910B2", "Ascend950PR_9599"


def draw(*shapes):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator, requires_grad=True) for shape in shapes]


def autocast_of(dtype):
    return None if dtype == torch.float32 else dtype


def compiled_step(function, inputs, dtype, soc, interface="aclop", **options):
    """The output and gradients on Jumar, and the vendor ops that gave them. A 16-bit dtype means autocast."""
    wrap = partial(oracle.compiled, soc=soc, interface=interface, **options)
    results = oracle.step(function, inputs, wrap=wrap, autocast=autocast_of(dtype))
    return results, re.findall(r"ascend\.(\w+)", jumar.reports()[-1].programs[0].compiled)


def assert_as_close_as_pytorch(results, function, inputs, dtype):
    exact = oracle.step(function, inputs, dtype=torch.float64)
    own = oracle.errors(oracle.step(function, inputs, autocast=autocast_of(dtype)), exact)
    for name, error in oracle.errors(results, exact).items():
        assert error <= max(2 * own[name], 1e-5), name


def check(function, inputs, dtype, soc, interface="aclop", **options):
    results, ops = compiled_step(function, inputs, dtype, soc, interface, **options)
    assert_as_close_as_pytorch(results, function, inputs, dtype)
    return ops


def heads(x, weight):
    return F.linear(x, weight / 6).unflatten(-1, (2, 16)).transpose(1, 2)


def at_least_float32(x):
    return x.to(torch.promote_types(x.dtype, torch.float32))


CAUSAL = torch.ones(24, 24, dtype=torch.bool).tril()
# The second sequence is padded on the left, so its first rows see nothing.
PADDED = CAUSAL & (torch.arange(24) >= torch.tensor([0, 5]).view(2, 1, 1, 1))


def eager(mask):
    def attend(q, k, v):
        weights = at_least_float32(mask(q @ k.transpose(-1, -2) * 0.25)).softmax(-1)
        return weights.to(v.dtype) @ v

    return attend


ATTENTIONS = {
    "unmasked": eager(lambda scores: scores),
    "added mask": eager(lambda scores: scores + torch.where(PADDED, 0.0, torch.finfo(torch.float32).min)),
    "filled mask": eager(lambda scores: scores.masked_fill(~CAUSAL, -math.inf)),
    "sdpa": F.scaled_dot_product_attention,
    "causal sdpa": lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True),
    "masked sdpa": lambda q, k, v: F.scaled_dot_product_attention(q, k, v, PADDED),
}
ATTENTION_INPUTS = draw((2, 24, 32), (32, 32), (32, 32), (32, 32))


def attention_layer(attend):
    return lambda x, *weights: attend(*(heads(x, weight) for weight in weights)).transpose(1, 2).flatten(2)


@pytest.mark.parametrize(
    ("name", "dtype"), [*((name, torch.float16) for name in ATTENTIONS), ("added mask", torch.bfloat16)], ids=str
)
def test_attention_is_one_kernel_each_way_on_aclop(name, dtype):
    ops = check(attention_layer(ATTENTIONS[name]), ATTENTION_INPUTS, dtype, B)
    assert (ops.count("FlashAttentionScore"), ops.count("FlashAttentionScoreGrad")) == (1, 1)
    assert "SoftmaxV2" not in ops
    # A mask's factors, one number for each row, are all that may be transposed.
    transposed = re.findall(r"ascend\.Transpose\(.* : \w+\[([\d,]+)\]", jumar.reports()[-1].programs[0].compiled)
    assert len(transposed) == ops.count("Transpose")
    assert all(math.prod(map(int, shape.split(","))) == 2 * 2 * 24 for shape in transposed)


@pytest.mark.parametrize("name", ["added mask", "filled mask"])
def test_attention_masks_scores_in_float16_on_a_910a(name):
    ops = check(attention_layer(ATTENTIONS[name]), ATTENTION_INPUTS, torch.float16, A)
    assert (ops.count("SoftmaxV2"), ops.count("SoftmaxGrad")) == (1, 1)
    assert "f32[2,2,24,24]" not in jumar.reports()[-1].programs[0].compiled


@pytest.mark.parametrize("soc", [A, B])
def test_attention_drops_the_same_weights_both_ways(soc):
    def attend(q, k, v, drop=lambda weights: F.dropout(weights, 0.25)):
        return drop((q @ k.transpose(-1, -2) / 4).float().softmax(-1).to(v.dtype)) @ v

    # With the identity for values, the output shows which weights were kept.
    inputs = [*draw((2, 3, 32, 16), (2, 3, 16, 16)), torch.eye(16).repeat(2, 3, 1, 1).requires_grad_()]
    results, ops = compiled_step(attend, inputs, torch.float16, soc)
    kept = results["output 0"] != 0
    assert 0.7 < kept.float().mean() < 0.8
    assert ("FlashAttentionScoreGrad" in ops) == (soc == B)
    assert_as_close_as_pytorch(results, lambda *qkv: attend(*qkv, lambda w: w * kept / 0.75), inputs, torch.float16)


def test_attention_with_a_learned_bias_gives_its_gradient():
    def attend(q, k, v, bias):
        return (q @ k.transpose(-1, -2) * 0.25 + bias).softmax(-1) @ v

    ops = check(attend, draw(*[(2, 2, 24, 16)] * 3, (2, 24, 24)), torch.float16, B)
    assert ops.count("SoftmaxV2") == 1


def test_a_mask_that_leaves_something_of_the_scores_is_added():
    attend = eager(lambda scores: scores + torch.where(PADDED, 0.0, -65504.0))
    assert "FlashAttentionScore" not in check(attention_layer(attend), ATTENTION_INPUTS, torch.float16, B)


TARGETS = [
    (A, torch.float16, "aclop"),
    (B, torch.float32, "aclop"),
    (B, torch.bfloat16, None),
    (C, torch.float32, None),
]


@pytest.mark.parametrize(("soc", "dtype", "interface"), TARGETS, ids=str)
def test_gelu_written_by_hand(soc, dtype, interface):
    def layer(x, weight):
        x = x @ weight / 4
        cube = torch.pow(at_least_float32(x), 3.0)
        return (0.5 * x * (1.0 + torch.tanh(math.sqrt(2.0 / math.pi) * (x + 0.044715 * cube)))) @ weight

    ops = check(layer, draw((2, 16, 32), (32, 32)), dtype, soc, interface)
    assert sum("Gelu" in op for op in ops) == 2
    assert not any("Tanh" in op for op in ops)


@pytest.mark.parametrize(("soc", "dtype", "interface"), TARGETS, ids=str)
def test_rms_norm_written_by_hand(soc, dtype, interface):
    def block(x, gain, weight):
        normed = x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-2)
        return x + (gain * normed) @ weight

    ops = check(block, draw((2, 9, 20), (20,), (20, 20)), dtype, soc, interface)
    ops = [op.removeprefix("aclnn") for op in ops]
    assert (ops.count("RmsNorm"), ops.count("RmsNormGrad"), ops.count("Rsqrt")) == (1, 1, 0)


@pytest.mark.parametrize(("soc", "dtype", "interface"), TARGETS, ids=str)
def test_rotary_embedding(soc, dtype, interface):
    # Unlike Llama's, these tables have unequal halves, which the gradient must swap.
    cos, sin = draw((1, 1, 5, 64), (1, 1, 5, 64))

    def embed(x, weight):
        x = (x @ weight).unflatten(-1, (2, 64)).transpose(1, 2)
        return x * cos + torch.cat((-x[..., 32:], x[..., :32]), -1) * sin

    ops = check(embed, draw((3, 5, 16), (16, 128)), dtype, soc, interface)
    assert ops.count("RotaryMul" if interface else "aclnnRotaryPositionEmbedding") == 2


@pytest.mark.parametrize(("soc", "interface"), [(A, "aclop"), (B, "aclop"), (B, None), (C, None)])
@pytest.mark.parametrize("kernels", [False, True])
def test_transformer_block_with_a_float32_stream(soc, interface, kernels):
    def block(x, gain, shift, up, bias, down):
        x = x + F.linear(F.gelu(F.linear(x, up / 6, bias)), down / 8)
        return x + F.linear(F.linear(F.layer_norm(x, (32,), gain, shift), up / 6), down / 8)

    inputs = draw((2, 16, 32), (32,), (32,), (64, 32), (64,), (32, 64))
    ops = check(block, inputs, torch.float16, soc, interface, generate_kernels=kernels)
    assert any("AddLayerNorm" in op for op in ops) == (soc != A and not kernels)
    assert "BiasAddGrad" in ops if interface else all(op.startswith("aclnn") for op in ops)
    assert not {"Transpose", "aclnnInplaceCopy"} & set(ops)


def check_in_dtype(function, inputs, dtype, soc, **options):
    """For a model that is converted to a dtype, with no autocast."""
    inputs = [x.detach().to(dtype).requires_grad_() if x.is_floating_point() else x for x in inputs]
    return re.findall(r"ascend\.aclnn(\w+)", oracle.check(function, *inputs, soc=soc, **options).programs[0].compiled)


ACLNN_TARGETS = [(B, torch.bfloat16), (C, torch.float32)]


@pytest.mark.parametrize(("soc", "dtype"), ACLNN_TARGETS, ids=str)
def test_rms_norm_makes_the_residual_sum(soc, dtype):
    def block(x, gain, weight):
        x = x + x @ weight / 4
        wide = at_least_float32(x)
        return x + gain * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-2)).to(x.dtype)

    ops = check_in_dtype(block, draw((2, 9, 20), (20,), (20, 20)), dtype, soc, generate_kernels=False)
    assert (ops.count("AddRmsNorm"), ops.count("RmsNorm"), ops.count("RmsNormGrad")) == (1, 0, 1)


@pytest.mark.parametrize(("soc", "dtype"), ACLNN_TARGETS, ids=str)
@pytest.mark.parametrize("width", [64, 48])
def test_swiglu_on_one_projection(width, soc, dtype):
    def layer(x, weight):
        gate, up = (x @ weight / 4).chunk(2, -1)
        return up * F.silu(gate)

    ops = check_in_dtype(layer, draw((2, 5, 16), (16, width)), dtype, soc)
    assert {op for op in ops if "Glu" in op or "Silu" in op} == (
        {"SwiGlu", "SwiGluGrad"} if width == 64 else {"Silu", "SiluBackward"}
    )


@pytest.mark.parametrize(("soc", "dtype"), ACLNN_TARGETS, ids=str)
@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
@pytest.mark.parametrize("labels", [[3, -100, 0, 6], [-100] * 4], ids=["some ignored", "all ignored"])
def test_cross_entropy_goes_back_in_one_kernel(labels, reduction, soc, dtype):
    def loss(logits, labels):
        return F.cross_entropy(logits, labels, torch.arange(1, 8).to(logits.dtype), reduction=reduction)

    ops = check_in_dtype(loss, [*draw((4, 7)), torch.tensor(labels)], dtype, soc)
    assert [op for op in ops if "Grad" in op or "Backward" in op] == ["CrossEntropyLossGrad"]


@pytest.mark.parametrize("soc", [B, C])
def test_grid_sampling_reads_float16_and_still_places_points_within_a_pixel(soc):
    x, grid = draw((2, 3, 5, 300), (2, 4, 6, 2))
    ops = check_in_dtype(partial(F.grid_sample, align_corners=False), [x, grid / 3], torch.float16, soc)
    assert ops == ["GridSampler2D", "GridSampler2DBackward"]


@pytest.mark.parametrize("soc", [A, B])
def test_convnext_block(soc):
    keep = torch.tensor([0.0, 1.25, 1.25]).view(3, 1, 1, 1)

    def block(x, filters, gain, shift, up, down, scale):
        y = F.conv2d(x, filters / 3, padding=1, groups=16).permute(0, 2, 3, 1)
        y = F.linear(F.gelu(F.linear(F.layer_norm(at_least_float32(y), (16,), gain, shift), up / 4)), down / 6)
        return x + scale * y.permute(0, 3, 1, 2) * keep

    inputs = draw((3, 16, 4, 8), (16, 1, 3, 3), (16,), (16,), (32, 16), (16, 32), (16, 1, 1))
    check(block, inputs, torch.float16, soc)


@pytest.mark.parametrize(("activation", "op"), [(F.relu, "ReluGrad"), (F.relu6, "Relu6Grad")])
def test_activations_save_less(activation, op):
    def layers(x, first, second):
        return F.conv2d(activation(F.conv2d(x, first)), second)

    # Small whole numbers are exact in float16, so no rounding moves a value across a kink.
    inputs = [(2 * x).round() for x in draw((2, 5, 6, 7), (20, 5, 1, 1), (3, 20, 3, 3))]
    assert op in check(layers, inputs, torch.float16, A)


@pytest.mark.parametrize("kernels", [False, True])
def test_relu_runs_after_the_pool_unless_a_kernel_takes_it(kernels):
    inputs = [(4 * x).round() for x in draw((2, 5, 9, 9))]
    ops = check(lambda x: F.max_pool2d(F.relu(x - 3), 3, 2, 1), inputs, torch.float32, B, generate_kernels=kernels)
    assert (ops.index("Relu") < ops.index("MaxPoolWithArgmaxV1")) == kernels


def test_sums_and_slices_are_merged():
    def mix(x, y):
        first, second, third = x[:, :4], x[:, 4:8], x[:, 8:]
        return (first.sin() + second.cos() + third.tanh()).exp() + 0.3 * y

    ops = check(mix, draw((5, 12), (5, 4)), torch.float32, B, generate_kernels=False)
    assert {"AddN", "Axpy", "ConcatD"} <= set(ops)


def test_a_rounding_that_the_user_wrote_stays():
    def error_of_rounding(x):
        return x - x.half().float()

    (x,) = draw((64,))
    results, _ = compiled_step(error_of_rounding, [x], torch.float32, B)
    assert torch.equal(results["output 0"], error_of_rounding(x))
