"""What PyTorch's operator tests leave out: mixed dtypes, ranks past the device's, large sizes and distributions."""

import math

import oracle
import pytest
import torch
import torch.nn.functional as F

import jumar

aten = torch.ops.aten


def floats(*shape, dtype=torch.float32):
    return torch.randn(shape, dtype=dtype, requires_grad=True)


def ints(*shape, low=-9, high=9, dtype=torch.int64):
    return torch.randint(low, high, shape, dtype=dtype)


def bools(*shape):
    return torch.rand(shape) > 0.5


def assign(x, index, values):
    x = x.clone()
    x[index] = values
    return x


def rotary_table(x):
    """It passes through float64 and complex numbers, and depends only on a size."""
    angles = torch.outer(torch.arange(len(x), dtype=torch.float64), 1e4 ** -torch.tensor([0, 0.5], dtype=torch.float64))
    return torch.view_as_real(torch.polar(torch.ones_like(angles), angles)).flatten(1).to(x.dtype)


RANK_10 = (2, 1, 2, 3, 1, 2, 2, 1, 2, 3)
SHUFFLED = (9, 4, 7, 0, 2, 8, 5, 1, 6, 3)

# Each case is a function and a maker of its inputs. It runs forward and backward, against eager float64.
CASES = {
    "integer_division": (
        lambda a, b: (a // b, a % b, a.fmod(b), a.div(b, rounding_mode="trunc"), a / b, a // -4, 7 - a),
        lambda: (ints(40), ints(40, low=1) * (2 * bools(40) - 1)),
    ),
    "large_integers": (lambda a: (a * 16777217 + 16777219, a.add(a, alpha=16777217)), lambda: (ints(9),)),
    "exact_quotients": (lambda a: (a.float() / 49).long(), lambda: (torch.arange(99) * 49,)),
    "bool_arithmetic": (
        lambda a, b: (a + b, a * b, a ^ b, ~a, a < b, a.sum(1), a.cumsum(1), torch.where(a, b, ~b), a + 2, a.all(0)),
        lambda: (bools(3, 7), bools(7)),
    ),
    "bits": (lambda a, b: (a & b, a | 5, ~a, ~b, a << 2, a >> 1), lambda: (ints(9), ints(9, low=0, dtype=torch.uint8))),
    "promotion": (
        lambda x, i, number: (x + i, x * number, i * 0.5, i > 0.5, i.sqrt().nan_to_num(), torch.cat([x, i])),
        lambda: (floats(5, dtype=torch.float16), ints(5, dtype=torch.int32), floats()),
    ),
    "numbers_past_float16": (lambda x: x / 1e5 * 1e5, lambda: (floats(9, dtype=torch.float16).detach() * 99,)),
    "rank_10": (
        lambda x, y: ((x * y).sum((0, 3, 9)), torch.cat([x, x.relu()], 3)[..., 1:], y.expand(RANK_10) + 1),
        lambda: (floats(*RANK_10), floats(2, 1, 1, 3)),
    ),
    "strides_of_rank_10": (
        lambda x, y, z: (x.sin(), x.contiguous() + 1, y.contiguous() * 2, z.cos()),
        lambda: (
            torch.randn([2] * 10).permute(SHUFFLED).requires_grad_(),
            torch.randn([2, 1] * 5).expand([2] * 10),
            torch.randn([3] * 9)[(slice(2),) * 9],
        ),
    ),
    "constants_in_dtypes_that_the_device_lacks": (
        lambda x: (x * rotary_table(x), x / torch.tensor(3.0, dtype=torch.float64).sqrt(), rotary_table(x)),
        lambda: (floats(5, 4),),
    ),
    "free_and_copied_parts": (
        lambda x: [part * 2 for part in (x[1:], x[2], *x.split([1, 3]), *x.split(8, 1), *x.split([3, 13], 1))],
        lambda: (floats(4, 16),),
    ),
    "long_sequences": (
        lambda x: (x + torch.linspace(-1, 1, 2000), x * torch.arange(0.5, 500.5, 0.25), torch.arange(5, 6000, 3)),
        lambda: (floats(2000),),
    ),
    "separated_negative_indices": (
        lambda x, i, j: (x[i, :, j], x[:, i, j]),
        lambda: (floats(4, 5, 6), ints(3, 1, low=-4, high=4), ints(7, low=-4, high=4)),
    ),
    "assignment_under_a_mask": (
        lambda x, mask, row: (assign(x, mask, row), assign(x, (slice(None), mask[0]), 2.0)),
        lambda: (floats(3, 4, 5), bools(3, 4), floats(5).detach()),
    ),
    "updates_leave_their_operand": (
        lambda x, i: (x.index_add(0, i, x), x.new_ones(30, 2).index_add(0, i, x), x + 1),
        lambda: (floats(30, 2), ints(30, low=0)),
    ),
    "nothing_to_compute": (
        lambda x, number: (F.interpolate(x, scale_factor=2), torch.cdist(x, x, math.inf), number.topk(0)),
        lambda: (floats(0, 3, 4, 4), floats().detach()),
    ),
    "overloads_that_opinfo_never_calls": (
        lambda x, i: (
            *(op.Scalar(i, 5) for op in (aten.bitwise_and, aten.bitwise_or, aten.bitwise_xor, aten.fmod)),
            aten.div.Scalar_mode(i, 4, rounding_mode="floor"),
            aten.var.dim(x, [1]),
            torch.atan2(x.detach(), x.detach() + 1, out=torch.empty_like(x)),
        ),
        lambda: (floats(3, 4), ints(9)),
    ),
    "exact_gelu": (lambda x: F.gelu(x - 3), lambda: (floats(99),)),
    "renorm": (lambda x: x.renorm(2, -1, 2.0), lambda: (floats(4, 9),)),
}


@pytest.mark.parametrize("soc", ["Ascend910A", "Ascend910B2"])
@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name, soc):
    function, make_inputs = CASES[name]
    oracle.check(function, *make_inputs(), soc=soc)


# Each is a draw of `x`'s size, with its mean and its standard deviation.
DISTRIBUTIONS = {
    "rand": (torch.rand_like, 0.5, math.sqrt(1 / 12)),
    "normal": (lambda x: x.clone().normal_(2, 3), 2, 3),
    "uniform": (lambda x: x.clone().uniform_(-1, 5), 2, math.sqrt(3)),
    "bernoulli": (lambda x: x.clone().bernoulli_(0.2), 0.2, 0.4),
    "bernoulli_of_a_tensor": (lambda x: torch.bernoulli(x * 0.8), 0.8, 0.4),
    "exponential": (lambda x: x.clone().exponential_(2), 0.5, 0.5),
    "randint": (lambda x: torch.randint(-2, 3, x.shape), 0, math.sqrt(2)),
    "randperm": (lambda x: torch.randperm(len(x)) / len(x), 0.5, math.sqrt(1 / 12)),
    "multinomial": (lambda x: torch.multinomial(x[:3] * torch.tensor([1, 0, 3]), len(x), True), 1.5, math.sqrt(0.75)),
    "multinomial_once": (lambda x: torch.multinomial(x[:, None] * torch.tensor([1, 4]), 1)[:, 0], 0.8, 0.4),
}


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_draws_are_independent_and_follow_their_distribution(name):
    draw, mean, deviation = DISTRIBUTIONS[name]
    twice, x = oracle.compiled(lambda x: torch.stack([draw(x), draw(x)])), torch.ones(10_000)
    draws = torch.cat([twice(x), twice(x)]).double()
    assert draws.mean() == pytest.approx(mean, abs=0.03 * deviation)
    assert draws.std() == pytest.approx(deviation, rel=0.03)
    assert (draws.corrcoef() - torch.eye(4)).abs().max() < 0.05


def test_a_rank_that_cannot_be_merged_is_refused_with_the_limit():
    with pytest.raises(jumar.UnsupportedError, match="the device's limit is 8"):
        oracle.compiled(lambda x: x.flip(1, 3, 5, 7))(torch.ones([2] * 9))


@pytest.mark.parametrize("column", [5, -6, -11])
def test_an_index_out_of_range_never_reaches_a_neighbouring_row(column):
    for function in (lambda x, i, j: x[i, j], lambda x, i, j: assign(x, (i, j), 1.0)):
        with pytest.raises(jumar.Error, match="out of range"):
            oracle.compiled(function)(torch.randn(4, 5), torch.tensor([0, 2]), torch.tensor([1, column]))


def test_a_float64_table_follows_changing_sizes():
    compiled = oracle.compiled(lambda x: x * rotary_table(x))
    for x in map(torch.randn, [(2, 4), (3, 4), (5, 4)]):
        torch.testing.assert_close(compiled(x), x * rotary_table(x))
