"""Values that a norm over tame inputs cannot judge: scalars beside 16-bit data, large integers, NaN and infinity.

Each element is held to eager PyTorch in the same dtype.
"""

import math

import oracle
import pytest
import torch
import torch.nn.functional as F
from settings import SETTINGS, case

import jumar

INF, NAN = math.inf, math.nan
CHIPS = ["Ascend910A", "Ascend910B2"]
HALVES = ["910A-float16", "910B-float16", "910B-bfloat16"]
# In units of the last digit: a float16 kernel rounds its factor, and a float32 one may add in another order.
DIGITS = {torch.float16: 2, torch.bfloat16: 2, torch.float32: 200}


def check_each(functions, *inputs, soc="Ascend910B2"):
    """Runs all functions in one graph, each on its own copy of the inputs, and compares results and gradients."""

    def together(copies):
        return [function(*copy) for function, copy in zip(functions.values(), copies, strict=True)]

    def results(run):
        copies = [[x.detach().clone().requires_grad_(x.requires_grad) for x in inputs] for _ in functions]
        outputs = run(copies)
        if differentiable := [y for y in outputs if y.requires_grad]:
            torch.autograd.backward(differentiable, [torch.full_like(y, 0.25) for y in differentiable])
        found = dict(zip(functions, outputs, strict=True))
        for name, copy in zip(functions, copies, strict=True):
            found |= {f"gradient {at} of {name}": x.grad for at, x in enumerate(copy) if x.grad is not None}
        return found

    torch.compiler.reset()
    actual, expected = results(oracle.compiled(together, soc=soc)), results(together)
    assert actual.keys() == expected.keys()
    for name, value in expected.items():
        rtol = DIGITS[value.dtype] * torch.finfo(value.dtype).eps if value.is_floating_point() else 0
        torch.testing.assert_close({name: actual[name]}, {name: value}, rtol=rtol, atol=0, equal_nan=True)


def halves(setting, *values):
    return torch.tensor(values, dtype=SETTINGS[setting][1], requires_grad=True)


@pytest.mark.parametrize("setting", HALVES)
def test_a_changing_float_gives_what_a_literal_does(setting):
    def function(x, s):
        return x * s, x / (1 / s), x > s

    compiled = oracle.compiled(function, soc=SETTINGS[setting][0])
    for values, number in [
        ((0.01, -0.5), 65536.0),
        ((0.3002, 1), 0.3002),
        ((0.01, -0.5), 65536.0),
        ((1e4, -6e4), 1e-8),
    ]:
        x = halves(setting, *values)
        actual, expected = (
            (ys, torch.autograd.grad(ys[0], x, x / 2)) for ys in (compiled(x, number), function(x, number))
        )
        torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@pytest.mark.parametrize("setting", HALVES)
def test_a_scalar_tensor_scales_in_float32(setting):
    functions = {
        "float32": lambda x, single, double, count: x * single,
        "float64": lambda x, single, double, count: x / double,
        "integer": lambda x, single, double, count: x * count,
        "integer with an axis": lambda x, single, double, count: x * count[None],
        "constant": lambda x, *_: x * torch.tensor(1e5),
        "floor": lambda x, single, double, count: x.detach() // double,
        "trunc": lambda x, single, double, count: x.detach().div(double, rounding_mode="trunc"),
        "fill": lambda x, single, double, count: x.masked_fill(x > double, double),
    }
    scalars = torch.tensor(1e5), torch.tensor(1e-5, dtype=torch.float64), torch.tensor(70001)
    check_each(functions, halves(setting, 0.01, -0.02, 0.5, 1e-3), *scalars, soc=SETTINGS[setting][0])


def test_a_mean_over_more_elements_than_float16_counts():
    x, mask = torch.full((70000,), 0.25).half(), torch.ones(70000).bool()
    check_each({"mean": lambda x, mask: (x * mask).sum() / mask.sum()}, x, mask)


@pytest.mark.parametrize("setting", HALVES)
def test_a_literal_is_rounded_where_pytorch_rounds_it(setting):
    functions = {
        "large factor": lambda x: x * 1e5,
        "small factor": lambda x: (x * 1e5).relu() * 1e-8,
        "large divisor": lambda x: (x * 1e5).relu() / 1e8,
        "slope": lambda x: F.leaky_relu(x, 1e5),
        "addend": lambda x: x - 0.3002,
        "threshold": lambda x: F.threshold(x, 0.3002, 0.0),
        "addcmul": lambda x: x.addcmul(x, x, value=1e5),
    }
    check_each(functions, halves(setting, 0.3002, -0.125, 0.5), soc=SETTINGS[setting][0])


def test_the_floor_of_a_quotient_is_not_that_of_its_rounding():
    x, y = torch.cartesian_prod(*[torch.tensor([0, 1, -1, 0.1, -0.1, 0.3, 6, 7.5, INF, -INF, NAN])] * 2).T
    check_each({"tensors": lambda x, y: x // y, "number": lambda x, y: x // -0.1}, x, y)


# Of two square matrices that hold all pairs of some large integers, and of positions with repeats.
ON_INTEGERS = {
    "floor_divide": lambda x, y, i: x // y,
    "trunc": lambda x, y, i: x.div(y, rounding_mode="trunc"),
    "remainder": lambda x, y, i: x % y,
    "fmod": lambda x, y, i: x.fmod(y),
    "fmod by a number": lambda x, y, i: x.fmod(-7),
    "pow": lambda x, y, i: x ** (y % 5),
    "pow of a number": lambda x, y, i: x**13,
    "comparisons": lambda x, y, i: torch.stack([x < y, x <= y, x > y, x >= y, x == y]),
    "where": lambda x, y, i: torch.where(i > 0, x, y[0]),
    "clamp": lambda x, y, i: x.clamp(min=y).abs() * x.sign(),
    "index_add": lambda x, y, i: x.index_add(1, i, y, alpha=3),
    "index_put": lambda x, y, i: x.index_put((i,), y, accumulate=True),
    "scatter_add": lambda x, y, i: x.scatter_add(0, i.expand(x.shape), y),
    "scatter_reduce": lambda x, y, i: x.scatter_reduce(0, i.expand(x.shape), y, "amax"),
    "mm": lambda x, y, i: x @ y,
    "addmm": lambda x, y, i: torch.addmm(y[0], x, y.T),
    "bmm": lambda x, y, i: torch.stack([x, y]).mT @ torch.stack([y, x]),
    "mv": lambda x, y, i: x @ y[0] + y[0] @ y[0],
    "reductions": lambda x, y, i: torch.stack([y.sum(1), y.prod(1), y.amax(1), y.argmin(1)]),
    "scans": lambda x, y, i: torch.stack([y.cumsum(1), y.cumprod(1), y.sort().values]),
    "where of one shape": lambda x, y, i: torch.where(x > y, x, y),
    "bytes": lambda x, y, i: x.to(torch.uint8),
    "truths": lambda x, y, i: x.bool(),
}
INTEGERS = {
    torch.uint8: [1, 3, 129, 254, 255],
    torch.int32: [1, 3, -7, 2**24, 2**24 + 1, 2**31 - 1, 1 - 2**31],
    torch.int64: [1, 3, -7, 2**24 + 1, 2**32, 2**53, 2**53 + 1, 2**63 - 1, 1 - 2**63],
}


@pytest.mark.parametrize("soc", CHIPS)
@pytest.mark.parametrize("dtype", [case(dtype, exhaustive=dtype == torch.uint8) for dtype in INTEGERS], ids=str)
def test_integers_are_exact(dtype, soc):
    values = torch.tensor(INTEGERS[dtype], dtype=dtype)
    x, y = torch.meshgrid(values, values, indexing="ij")
    check_each(ON_INTEGERS, x, y, torch.arange(len(values)) % 3, soc=soc)


@pytest.mark.exhaustive
def test_a_deep_integer_product_is_summed_in_pieces():
    check_each({"mm": torch.mm}, torch.randint(2**30, (300, 200)), torch.randint(2**30, (200, 300)))


def test_sequences_are_exact():
    functions = {
        "integer linspace": lambda x: x + torch.linspace(0, 10**9 + 1, 2000, dtype=torch.int64),
        "ends of a linspace": lambda x: (x + torch.linspace(1e6, 0.1, 3001))[::3000],
        "arange": lambda x: x + torch.arange(2**53, 2**53 + 3000),
    }
    check_each(functions, torch.tensor(0))


def test_integers_that_cannot_be_exact_are_refused():
    with pytest.raises(jumar.UnsupportedError, match="need float64"):
        oracle.compiled(lambda x: x + torch.linspace(0, 10**9, 2**22 + 1, dtype=torch.int64))(torch.tensor(0))
    with pytest.raises(jumar.UnsupportedError, match="no exact kernel for integer matrices"):
        oracle.compiled(lambda x: x @ x)(torch.ones(2048, 2048, dtype=torch.int32))


def test_elementwise_edges():
    functions = {
        "sign": torch.sign,
        "abs": torch.abs,
        "l1": lambda x: F.l1_loss(x, torch.zeros_like(x), reduction="none"),
        "hardswish": lambda x: F.hardswish(x.nan_to_num(0, 9, -9)),
    }
    check_each(functions, torch.tensor([0, -0.0, INF, -INF, NAN, 3, -3, 1e-38, -3e38], requires_grad=True))


def test_nan_and_infinity_in_windows_and_segments():
    rows = [[NAN, NAN, 1, 2], [1, NAN, 2, NAN], [NAN, 1, NAN, INF], [3, 3, 1, 3], [INF, 1, INF, 2], [-INF] * 4]
    first = torch.zeros(len(rows), 4, dtype=torch.int64)
    functions = {
        "indices": lambda x: F.max_pool2d(x.view(1, -1, 2, 2), 2, return_indices=True)[1],
        "dilated": lambda x: F.max_pool1d(x[None], 2, 1, dilation=2, return_indices=True)[0],
        "uneven windows": lambda x: F.adaptive_avg_pool1d(torch.cat([x, x[:, :1]], 1), 3),
        "overhanging windows": lambda x: F.avg_pool1d(x, 3, 2, 1, ceil_mode=True),
        "amax": lambda x: x.detach().scatter_reduce(1, first, x.detach(), "amax"),
        "amin": lambda x: x.detach().scatter_reduce(1, first, x.detach(), "amin", include_self=False),
    }
    check_each(functions, torch.tensor(rows, requires_grad=True))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_a_batch_whose_variance_overflows(dtype):
    def normalized(x):
        mean, variance = torch.zeros(3, dtype=dtype), torch.ones(3, dtype=dtype)
        y = F.batch_norm(x, mean, variance, bias=torch.full_like(mean, 0.5), training=True)
        return y[0, :, 0], mean

    x = torch.ones(4, 3, 8, dtype=dtype)
    x[1, 0, 2], x[2, 1, 3] = -INF, 2.0**100
    (y, mean), expected_mean = oracle.compiled(normalized)(x), normalized(x)[1]
    torch.testing.assert_close(mean, expected_mean)
    assert y.isfinite().tolist() == normalized(x)[0].isfinite().tolist()


def test_an_update_through_a_decomposition_keeps_its_strides():
    x, y = torch.randn(2, 4, 5).bfloat16()
    strided = torch.ops.prims.copy_strided.default
    check_each({"lerp_": lambda x, y: x.t().lerp_(y.t(), 0.25), "copy": lambda x, y: strided(x, (1, 4))}, x, y)


@pytest.mark.parametrize(("dtype", "tie"), [(torch.bfloat16, 1 + 2**-8), (torch.float16, 1 + 2**-11)])
@pytest.mark.parametrize("excess", [2**-23, 2**-40])
def test_a_number_just_above_a_tie_rounds_as_in_pytorch(dtype, tie, excess):
    def function(x):
        return torch.full_like(x, tie + excess), x.masked_fill(x > 0, tie + excess)

    x = torch.tensor([1, -1], dtype=dtype)
    torch.testing.assert_close(oracle.compiled(function)(x), function(x), rtol=0, atol=0)
