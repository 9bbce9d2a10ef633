"""Blocked values stay right around awkward neighbours.

A chain is a convolution whose channels 16 does not divide, ops that may dirty or misread its padding lanes, and
another op that sums over the channels.
"""

import random

import pytest
import torch
import torch.nn.functional as F
from oracle import check
from settings import case, check_in

# All are smooth or have their kinks where no rounding moves a value across, so that gradients compare tightly.
NEIGHBOURS = {
    "exp": lambda x: (x / 4).exp(),
    "sigmoid": torch.sigmoid,
    "cos": torch.cos,
    "add a number": lambda x: x + 1.5,
    "subtract from a number": lambda x: 2 - x,
    "log": lambda x: (x * x + 1).log(),
    "rsqrt": lambda x: (x * x + 1).rsqrt(),
    "reciprocal": lambda x: 1 / (x * x + 1),
    "divide": lambda x: x / (x.cos() + 2),
    "power": lambda x: (x.tanh() + 2) ** -1.5,
    "softplus": F.softplus,
    "gelu": F.gelu,
    "silu": F.silu,
    "clamp above zero": lambda x: (x.sigmoid() + 1).clamp(0.5, 3),
    "where": lambda x: torch.where(torch.arange(x.shape[3]) % 2 == 0, x, 1.0),
    "through float32": lambda x: (x.to(torch.promote_types(x.dtype, torch.float32)) + 1).to(x.dtype),
    "mean of channels": lambda x: x + x.mean(1, keepdim=True),
    "sum of a plane": lambda x: x * (x.sum((2, 3), keepdim=True) / 64).sigmoid(),
    "mean of the batch": lambda x: x + x.mean(0),
    "mean of all": lambda x: x + x.mean(),
    "logsumexp": lambda x: x + x.logsumexp(1, keepdim=True) / 4,
    "softmax": lambda x: x.softmax(1) * 8,
    "softmax of rows": lambda x: x.softmax(3) * 4,
    "slice channels": lambda x: x[:, 1:],
    "keep a block": lambda x: x[:, :16],
    "slice rows": lambda x: x[:, :, 1:],
    "every other channel": lambda x: x[:, ::2],
    "join channels": lambda x: torch.cat([x, x.sigmoid()], 1),
    "join after a block": lambda x: torch.cat([x[:, :16].cos(), x], 1),
    "join rows": lambda x: torch.cat([x + 1, x], 2),
    "chunks": lambda x: torch.cat(x.chunk(2, 1)[::-1], 1),
    "fold the batch": lambda x: x.reshape(1, -1, *x.shape[2:]),
    "flatten the plane": lambda x: x.flatten(2).unsqueeze(3),
    "swap channels and rows": lambda x: x.transpose(1, 2),
    "channels last": lambda x: x.permute(0, 2, 3, 1),
    "pad with ones": lambda x: F.pad(x, (1, 0, 0, 1, 1, 2), value=1.0),
    "pool": lambda x: F.avg_pool2d(x, 3, 1, 1),
    "instance norm": lambda x: F.instance_norm(x) + x,
}
ENDINGS = {
    "convolution": (lambda x, w: F.conv2d(x, w, padding=1), lambda shape: (7, shape[1], 3, 3)),
    "transposed": (lambda x, w: F.conv_transpose2d(x, w, stride=2), lambda shape: (shape[1], 5, 2, 2)),
    "linear on channels": (lambda x, w: F.linear(x.permute(0, 2, 3, 1), w), lambda shape: (9, shape[1])),
    "linear on all": (lambda x, w: F.linear(x.flatten(1), w), lambda shape: (9, shape[1:].numel())),
    "matmul on rows": (torch.matmul, lambda shape: (shape[3], 9)),
}


def weight(shape):
    return torch.randn(shape) * (shape[0] / torch.Size(shape).numel()) ** 0.5


@pytest.mark.parametrize("setting", ["910A-float16", "910B-float16"])
@pytest.mark.parametrize("seed", [case(seed, exhaustive=seed >= 8) for seed in range(80)])
def test_a_random_chain_matches_float64(seed, setting):
    draw = random.Random(seed)
    names, ending = draw.sample(list(NEIGHBOURS), draw.randint(1, 3)), draw.choice(list(ENDINGS))
    channels, (last, last_shape) = draw.choice([5, 17, 20, 35]), ENDINGS[ending]
    neighbours = [NEIGHBOURS[name] for name in names]
    print(channels, names, ending)

    def middle(x, first):
        x = F.conv2d(x, first, padding=1)
        for neighbour in neighbours:
            x = neighbour(x)
        return x

    x, first = torch.randn(2, 3, 6, 7), weight((channels, 3, 3, 3))
    second = weight(last_shape(middle(x, first).shape))
    check_in(setting, lambda x, first, second: last(middle(x, first), second), [x, first, second])


# Each gives finite real lanes from a positive `y`, and Inf or NaN from the zeros beside them.
EXTREMES = {
    "times a tensor of infinity": (lambda y, s: (y * s).tanh(), torch.inf),
    "infinity first": (lambda y, s: (s * y).tanh(), torch.inf),
    "times infinity for each channel": (lambda y, s: (y * s.expand(1, 20, 1, 1)).tanh(), torch.inf),
    "times a literal infinity": (lambda y, _: (y * torch.inf).tanh(), 1.0),
    "divided by a tensor of zero": (lambda y, s: (y / s).tanh(), 0.0),
    "divided by a literal zero": (lambda y, _: (y / 0.0).tanh(), 1.0),
    "plus infinity, as a gate": (lambda y, s: y * (y + s).sigmoid(), torch.inf),
    "finite until it is scaled": (lambda y, _: y * ((y - 20) * -4000).tanh(), 1.0),
    "finite until it is narrowed": (lambda y, _: y * ((y.float() - 20) * 1e5).to(y.dtype), 1.0),
    "a norm without epsilon": (
        lambda y, s: torch.native_batch_norm(y, None, None, s.expand(20) - 1, s.expand(20), False, 0.1, 0.0)[0],
        1.0,
    ),
}


@pytest.mark.parametrize("name", EXTREMES)
def test_extreme_values_in_the_padding_change_nothing(name):
    middle, scalar = EXTREMES[name]
    x, w = torch.ones(1, 20, 4, 4).half(), torch.ones(20, 20, 1, 1).half()
    check(lambda x, w, s: F.conv2d(middle(F.conv2d(x, w), s), w), x, w, torch.tensor(scalar).half())


def test_the_rows_that_a_bias_fills_stay_out_of_its_gradient():
    torch.manual_seed(0)

    class Autoencoder(torch.nn.Sequential):
        def forward(self, x):
            return (super().forward(x) - x).square().sum()

    model = Autoencoder(torch.nn.Linear(64, 32), torch.nn.Tanh(), torch.nn.Linear(32, 64))
    for layer in model[::2]:
        torch.nn.init.normal_(layer.bias)
    check(model.half(), torch.randn(100, 64).half() / 4, soc="Ascend910A")


def test_a_row_that_a_mask_hides_wholly_is_not_outweighed_by_padding():
    def attend(x, w, mask):
        return F.conv2d((F.conv2d(x, w) * mask).softmax(1), w)

    x, w = torch.ones(1, 20, 4, 4).half() / 16, torch.ones(20, 20, 1, 1).half()
    report = check(attend, x, w, torch.full((1, 20, 1, 1), -52000.0).half(), interface="aclop")
    (softmax,) = [line for line in report.programs[0].compiled.splitlines() if "SoftmaxV2" in line]
    assert "@" not in softmax


@pytest.mark.parametrize("soc", ["Ascend910A", "Ascend910B2"])
def test_lowerings_that_avoid_the_ai_cpu(soc):
    def function(x, tall, labels):
        return (
            x[:, 1::3],
            (x * labels.sign()).bool(),
            F.pad(labels, (0, 1, 2, 0), value=-100),
            F.pad(tall, (1, 0, 2, 1), mode="reflect"),
        )

    wide, picks = torch.randn(2, 400_000), torch.randint(2, (1, 400_000))
    check(lambda x, index: x.gather(0, index), wide, picks, soc=soc)
    x, tall = torch.randn(2, 8, requires_grad=True), torch.randn(1, 1, 970, 3, requires_grad=True)
    check(function, x, tall, torch.arange(16).view(2, 8) * (2**40 + 1), soc=soc)
