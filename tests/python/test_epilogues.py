"""Near misses of `fuse-epilogues`, where a merged op would overflow, vanish or cost more."""

import oracle
import pytest
import torch

import jumar

B = "Ascend910B2"


def assert_same_as_eager(function, *inputs):
    results = oracle.compiled(function, soc=B)(*inputs)
    for position, (got, want) in enumerate(zip(results, function(*inputs), strict=True)):
        torch.testing.assert_close(got, want, equal_nan=True, msg=lambda text, at=position: f"result {at}: {text}")


def test_factors_keep_their_order():
    def scaled_twice(x):
        factor = 1 / (x.abs().sum(-1, keepdim=True) + 1e-20)
        return [x * factor * factor]

    assert_same_as_eager(scaled_twice, torch.zeros(2, 8))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_an_addend_is_scaled_by_any_factor(dtype):
    def blends(x, y):
        return [x + y * factor for factor in (0.0, 0.5, 1e5, 1e-9, torch.inf, -torch.inf, torch.nan)]

    y = torch.tensor([0, 2**-10, -0.25, 2**15, torch.inf, torch.nan], dtype=dtype)
    assert_same_as_eager(blends, torch.zeros_like(y), y)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_sums_near_the_largest_number_stay_finite(dtype):
    top = torch.finfo(dtype).max
    addends = torch.tensor([[-top, -10, -10, 0], [-top, 0, top, top], [top, -top, top, -top]], dtype=dtype)
    assert_same_as_eager(lambda a, b, c, d: [a + b + c + d], *addends.T.contiguous().unbind())


def test_bfloat16_products_stay_in_bfloat16():
    def layer(x, weight, offsets):
        with torch.autocast("cpu", torch.bfloat16):
            hidden = x @ weight
            return torch.baddbmm(offsets, hidden, hidden.mT, beta=0.5, alpha=0.3)

    generator = torch.Generator().manual_seed(0)
    shapes = [(2, 24, 32), (32, 16), (2, 1, 24)]
    inputs = [torch.randn(shape, generator=generator, requires_grad=True) for shape in shapes]
    results = oracle.step(layer, inputs, wrap=lambda function: oracle.compiled(function, soc=B, interface="aclop"))
    stages = jumar.reports()[-1].programs[0].figures["stages"]
    products = [command["listing"] for stage in stages for command in stage["commands"] if command["flops"]]
    assert len(products) == 6
    assert [listing for listing in products if "f32" in listing] == []

    exact = oracle.step(layer, inputs, dtype=torch.float64)
    own = oracle.errors(oracle.step(layer, inputs), exact)
    for name, error in oracle.errors(results, exact).items():
        assert error <= 2 * own[name], name
