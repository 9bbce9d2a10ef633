"""Generated kernels give PyTorch's numbers: in whole steps, and on the values at which a formula could go wrong."""

import oracle
import pytest
import torch
import torch.nn.functional as F
import training
from training import workloads

import jumar

B, NEWEST = "Ascend910B2", "Ascend950PR_9599"
DTYPES = [torch.float32, torch.float16, torch.bfloat16]

pytestmark = pytest.mark.filterwarnings("error:.*groups run as separate commands")


def groups():
    stages = [stage for program in jumar.reports()[-1].programs for stage in program.figures["stages"]]
    return [command["listing"] for stage in stages for command in stage["commands"] if command["op"] == "group"]


@pytest.mark.parametrize("name", workloads("mobilenet_v2"))
def test_float16(name):
    training.check_autocast(name, torch.float16)
    assert groups()


@pytest.mark.parametrize("name", workloads("seednet", "llama"))
def test_bfloat16_on_the_950(name):
    training.check_autocast(name, torch.bfloat16, soc=NEWEST)
    assert groups()


ACTIVATIONS = {
    "relu": F.relu,
    "relu6": F.relu6,
    "leaky_relu": F.leaky_relu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "silu": F.silu,
    "gelu": F.gelu,
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
}


@pytest.mark.parametrize("dtype", DTYPES)
def test_activations_element_by_element(dtype):
    """From the tiniest numbers to those at which an exponential overflows, and NaN."""
    magnitudes = torch.cat([torch.logspace(-4, 4, 200), torch.tensor([0, 6, torch.nan])])
    x = torch.cat([magnitudes, -magnitudes]).to(dtype)

    def results(x, wrap=lambda function: function):
        leaves = [x.clone().requires_grad_() for _ in ACTIVATIONS]
        ys = wrap(lambda *xs: [-f(-x) for f, x in zip(ACTIVATIONS.values(), xs, strict=True)])(*leaves)
        torch.autograd.backward(ys, [torch.ones_like(y) for y in ys])
        return [(y.detach().double(), leaf.grad.double()) for y, leaf in zip(ys, leaves, strict=True)]

    actual = results(x, lambda function: oracle.compiled(function, without=["batch-kernels"]))
    assert len(groups()) == 2 * len(ACTIVATIONS)
    eps = torch.finfo(dtype).eps
    for name, (y, dx), (exact_y, exact_dx) in zip(ACTIVATIONS, actual, results(x.double()), strict=True):
        torch.testing.assert_close(y, exact_y, rtol=4 * eps, atol=5e-7, equal_nan=True, msg=lambda m, n=name: n + m)
        torch.testing.assert_close(dx[~x.isnan()], exact_dx[~x.isnan()], rtol=4 * eps, atol=8 * eps, msg=name)


@pytest.mark.parametrize("width", [3, 1003, 9001])
def test_a_layer_norm_keeps_its_digits_beside_an_offset(width):
    def normed(x, weight):
        return F.layer_norm(x.to(weight.dtype) * 2, [width], weight, weight) * 3

    inputs = [(torch.randn(47, width) + 500).half(), torch.randn(width)]
    oracle.check(normed, *(x.requires_grad_() for x in inputs))
    assert any("LayerNorm" in listing for listing in groups())


@pytest.mark.parametrize("soc", [B, NEWEST])
@pytest.mark.parametrize("channels", [5, 32])
def test_a_batch_norm_keeps_its_digits_beside_an_offset(soc, channels):
    model = torch.nn.Sequential(torch.nn.BatchNorm2d(channels), torch.nn.SiLU())
    oracle.check(model, (torch.randn(6, channels, 9, 7) + 100).requires_grad_(), soc=soc)
    assert groups()


@pytest.mark.parametrize("reduction", ["mean", "none"])
@pytest.mark.parametrize("classes", [10, 30_011])
def test_cross_entropy_with_weights_and_ignored_targets(classes, reduction):
    def loss(logits, target, weight):
        return F.cross_entropy(logits.float(), target, weight.float(), reduction=reduction)

    target = torch.tensor([0, classes - 1, -100, classes // 2] * 16)
    logits = (5 * torch.randn(len(target), classes)).bfloat16().requires_grad_()
    oracle.check(loss, logits, target, torch.rand(classes), tolerance=5e-3)
    assert any("CrossEntropy" in listing for listing in groups())


def test_a_softmax_over_a_ragged_row_of_hidden_scores():
    scores = torch.randn(7, 100).masked_fill(torch.rand(7, 100) < 0.5, -torch.inf) - 200
    oracle.check(lambda x: (x * 2).softmax(-1).half(), scores.requires_grad_())
    assert any("Softmax" in listing for listing in groups())


def test_dropout_drops_the_same_elements_in_both_stages():
    x = (torch.rand(37, 1003) + 1).requires_grad_()
    y = oracle.compiled(lambda x: F.dropout(x * 2, 0.25) * 3)(x)
    y.sum().backward()
    assert sum("Dropout" in listing for listing in groups()) == 2
    kept = y != 0
    assert 0.74 < kept.float().mean() < 0.76
    torch.testing.assert_close([y, x.grad], [8 * x * kept, 8.0 * kept])


def test_a_class_that_does_not_exist_makes_the_loss_nan():
    loss = oracle.compiled(lambda logits, target: F.cross_entropy(logits.float(), target, reduction="none"))
    logits, target = torch.randn(4, 10).bfloat16(), torch.tensor([3, 10, -100, -1])
    assert loss(logits, target).isnan().tolist() == [False, True, False, True]
    assert any("NLLLoss" in listing for listing in groups())


@pytest.mark.parametrize("mode", ["replicate", "reflect"])
def test_a_pad_between_convolutions_stays_blocked(mode):
    def step(x, first, second):
        return F.conv2d(F.pad(F.silu(F.conv2d(x, first)), [2, 1, 0, 3], mode), second)

    inputs = [torch.randn(shape).half().requires_grad_() for shape in [(2, 16, 9, 11), (32, 16, 1, 1), (16, 32, 3, 3)]]
    oracle.check(step, *inputs, tolerance=5e-3)
    assert sum("Pad" in listing for listing in groups()) == 2


@pytest.mark.parametrize("soc", [B, NEWEST])
def test_a_concat_joins_what_makes_its_parts(soc):
    inputs = [torch.randn(5, rows, 100).requires_grad_() for rows in (1, 37)]
    oracle.check(lambda x, y: torch.cat([x.tanh(), y * 2], 1).softmax(-1), *inputs, soc=soc)
    assert any("Cat" in listing for listing in groups())


@pytest.mark.parametrize("soc", [B, NEWEST])
def test_the_gradient_of_a_bias_before_an_overlapping_pool(soc):
    def step(x, weight, bias):
        return F.max_pool2d(F.conv2d(x, weight, bias), 3, 2, 1, ceil_mode=True)

    inputs = [torch.randn(shape).requires_grad_() for shape in [(2, 3, 12, 9), (20, 3, 3, 3), (20,)]]
    oracle.check(step, *inputs, soc=soc)


def holds(op):
    return any(op in listing for listing in groups())


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("shape", [(2, 3, 1, 1, 1), (1, 2, 3, 37, 50), (1, 1, 2, 9, 224)])
def test_trilinear_upsampling_by_two(shape, dtype):
    x = torch.randn(shape).to(dtype).requires_grad_()
    oracle.check(lambda x: F.interpolate(x, scale_factor=2, mode="trilinear"), x)
    assert sum("Trilinear" in listing for listing in groups()) == 2


@pytest.mark.parametrize(
    "arguments",
    [
        {"scale_factor": 2, "align_corners": True},
        {"scale_factor": (1, 2, 2)},
        {"scale_factor": 2.1},
        {"size": (6, 8, 11)},
    ],
)
def test_other_trilinear_upsampling_stays_with_the_vendor(arguments):
    x = torch.randn(2, 3, 3, 4, 5).half().requires_grad_()
    oracle.check(lambda x: F.interpolate(x, mode="trilinear", **arguments), x)
    assert not holds("Trilinear")


def test_an_infinity_is_upsampled_only_into_its_neighbours():
    x = torch.ones(1, 2, 6, 20, 20, dtype=torch.float16)
    x[0, 0, 3, 8, 15] = torch.inf
    x[0, 1] = torch.finfo(x.dtype).max

    def upsample(x):
        return F.interpolate(x, scale_factor=2, mode="trilinear")

    torch.testing.assert_close(oracle.compiled(upsample)(x), upsample(x.float()).half())
    assert holds("Trilinear")


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize(
    ("shape", "window", "is_generated"),
    [
        ((3, 5, 38, 26), {"kernel_size": 2}, True),
        ((2, 3, 4, 6, 34), {"kernel_size": 2}, True),
        ((3, 5, 39, 26), {"kernel_size": 2}, False),
        ((3, 5, 38, 26), {"kernel_size": 3, "stride": 2, "padding": 1}, False),
        ((3, 5, 38, 26), {"kernel_size": 1, "stride": 2}, False),
    ],
)
def test_a_max_pools_gradient_keeps_every_bit(shape, window, is_generated, dtype):
    pool = F.max_pool2d if len(shape) == 4 else F.max_pool3d
    x = torch.randn(shape).to(dtype)
    # Overlapping windows sum their gradients, which is exact for small integers.
    dy = torch.randint_like(pool(x, **window), -9, 9)
    if is_generated:
        limits = torch.finfo(dtype)
        special = torch.tensor([torch.inf, -torch.inf, torch.nan, limits.max, limits.min, -limits.tiny])
        dy = torch.randn_like(dy)
        dy.view(-1)[:60] = special.repeat(10)

    def gradient(wrap):
        leaf = x.clone().requires_grad_()
        return torch.autograd.grad(wrap(lambda x: -pool(x, **window))(leaf), leaf, dy)

    actual = gradient(lambda function: oracle.compiled(function, soc=NEWEST))
    torch.testing.assert_close(actual, gradient(lambda function: function), rtol=0, atol=0, equal_nan=True)
    assert holds("MaxPool") == is_generated


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_comparison_sees_the_rounded_value(dtype):
    """Each float32 next to a number that rounds to a bound, or halfway between two that do not."""
    bounds = torch.tensor([0.0, 6.0, -1.0], dtype=dtype)
    halfway = [(bounds.float() + bounds.nextafter(bounds + side).float()) / 2 for side in (-1, 1)]
    x = torch.cat([bounds.float(), *halfway])
    x = torch.cat([x, x.nextafter(x + 1), x.nextafter(x - 1), torch.tensor([torch.nan, torch.inf, -torch.inf, 1e30])])

    def compared(x):
        y = x.to(dtype)
        clamps = [y, y.relu(), y.clamp(0, 6), y.clamp(-1, 0)]
        tests = [torch.lt, torch.le, torch.gt, torch.ge]
        return [sum(test(z, c) * 2.0**at for at, test in enumerate(tests)) for z in clamps for c in (0, 6, -1)]

    torch.testing.assert_close(oracle.compiled(compared)(x), compared(x), rtol=0, atol=0)
    assert holds("Cast")


@pytest.mark.parametrize("exponent", [0.5, -0.5, -1])
def test_a_root_or_a_reciprocal_as_a_power(exponent):
    x = torch.tensor([0, 1e-30, 0.3, 7, 1e30, -2, torch.inf, -torch.inf, torch.nan])
    actual = oracle.compiled(lambda x: (x * 2).pow(exponent) * 3)(x)
    torch.testing.assert_close(actual, (x * 2).pow(exponent) * 3, equal_nan=True)
    assert len(groups()) == 1


def test_counters_stay_exact_in_one_launch():
    def counted(*counters):
        return [counter + step for counter, step in zip(counters, [1, -7, 1, 2**40], strict=True)]

    counters = [torch.tensor(start) for start in (2**53 + 1, -(2**40), 2**32 - 1, 1)]
    assert oracle.compiled(counted)(*counters) == counted(*counters)
    assert holds("Add")


@pytest.mark.parametrize("width", [2560, 4099])
def test_the_gradient_of_a_wide_rms_norm_is_taken_in_steps(width):
    inputs = [torch.randn(shape).requires_grad_() for shape in [(70, width), (width,)]]
    oracle.check(lambda x, weight: (F.rms_norm(x, [width], weight, 1e-6) + x).bfloat16(), *inputs)
    assert holds("Mean") == (width > 2560)


def test_a_large_channel_is_read_once_and_keeps_its_digits():
    x = torch.randn(4, 3, 64, 80) + 100 + torch.arange(4).view(4, 1, 1, 1)
    oracle.check(torch.nn.BatchNorm2d(3), x.requires_grad_(), soc=NEWEST)
    assert holds("Mean")


@pytest.mark.parametrize(("groups_of_channels", "parts"), [(1, 2), (2, 1)])
def test_the_gradient_of_a_concat_is_convolved_in_parts(groups_of_channels, parts):
    def step(x, y, weight):
        return F.conv2d(torch.cat([x, y], 1), weight, padding=1, groups=groups_of_channels)

    shapes = [(2, 64, 80, 84), (2, 96, 80, 84), (2, 160 // groups_of_channels, 3, 3)]
    oracle.check(step, *(torch.randn(shape).requires_grad_() for shape in shapes), soc=NEWEST)
    backward = jumar.reports()[-1].programs[-1].figures["stages"][-1]["commands"]
    assert sum(command["op"] == "aclnnConvolution" for command in backward) == parts
