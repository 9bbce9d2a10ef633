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
