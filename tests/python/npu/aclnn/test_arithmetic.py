"""Sums, differences, products, quotients, powers and bounds."""

import math

import pytest
import torch
from harness import ON_950, cases_test, issuing, kernels


def quarters(t, *shape):
    """Multiples of a quarter from -5 to 5. Every dtype holds them, so no rounding moves a quotient."""
    return t.floats((torch.arange(math.prod(shape)).view(shape) * 7 % 40 - 20) / 4)


def divisions(t, call):
    floats, ints = quarters(t, 3, 4), t.ints(-50, 50, 3, 4)
    by_floats, by_ints = t.floats(torch.tensor([2.0, -4.0, 0.5, -1.0])), t.of(3, -7, 2, -2)
    pairs = [(floats, by_floats), (floats, -2.0), (ints, by_ints), (ints, -3), (ints.int(), by_ints.int())]
    return [call(x.clone(), y) for x, y in pairs]


CASES = {
    "Add": lambda t: [t(3, 4) + t(4, 3).t(), t(3, 4).add(t.ints(0, 9, 4), alpha=3), t.mask(5) + t.mask(5)],
    "InplaceAdd": lambda t: [x := t.fixed(3, 4), x[:, 1:].add_(t.fixed(3)), t.fixed(3).add_(t.fixed(3), alpha=-0.1)],
    "Adds InplaceAdds": lambda t: [t(3) + 0.3, t.ints(0, 9, 3) + 0.5, t.ints(0, 9, 3).add_(2**40)],
    "AddV3": lambda t: torch.tensor(2.0).add(t(3), alpha=3),
    "AddRelu InplaceAddRelu": lambda t: [
        torch._add_relu(t.fixed(9), -t.fixed(9)),
        torch._add_relu_(t.fixed(9), t.fixed(9), alpha=-2),
    ],
    "Sub Subs": lambda t: [t(3, 4) - t(4), t(3).sub(t(3), alpha=0.5), t(3) - 1, t.ints(0, 9, 4).sub(2, alpha=2**35)],
    "InplaceSub InplaceSubs": lambda t: [t.fixed(3, 4).t().sub_(t.fixed(3)), t.fixed(3).sub_(2)],
    "Rsub Rsubs": lambda t: [torch.rsub(t(3), t(3), alpha=2), 1 - t(3), 1 - t.ints(0, 9, 3)],
    "Mul Muls": lambda t: [t(3, 1) * t(4), t(3) * t.mask(3), t(3) * 0.3, t.ints(0, 9, 3) * 0.5, t.mask(3) * 2**40],
    "InplaceMul InplaceMuls": lambda t: [t.fixed(3, 4).t().mul_(t.fixed(3)), t.fixed(3).mul_(0.3)],
    "Add Mul Div: a float32 beside another float": lambda t: [
        f(t(3, 4), t.unit(4).float()) for f in (torch.add, torch.mul, torch.div)
    ],
    "Div Divs": lambda t: [t(3, 4) / t.unit(4), t(3) / 0.3, t.ints(0, 9, 3) / t.ints(1, 9, 3), t.ints(0, 9, 3) / 2],
    "InplaceDiv InplaceDivs": lambda t: [t.fixed(3).div_(t.fixed(3)), t.fixed(3).div_(7)],
    "DivMod DivMods: truncated": lambda t: divisions(t, lambda x, y: x.div(y, rounding_mode="trunc")),
    "InplaceDivMod InplaceDivMods: floored": lambda t: divisions(t, lambda x, y: x.div_(y, rounding_mode="floor")),
    "FloorDivide FloorDivides": lambda t: divisions(t, torch.floor_divide),
    "InplaceFloorDivide InplaceFloorDivides": lambda t: divisions(t, torch.Tensor.floor_divide_),
    "FmodTensor FmodScalar": lambda t: divisions(t, torch.fmod),
    "InplaceFmodTensor InplaceFmodScalar": lambda t: divisions(t, torch.Tensor.fmod_),
    "RemainderTensorTensor RemainderTensorScalar": lambda t: divisions(t, torch.remainder),
    "InplaceRemainderTensorTensor InplaceRemainderTensorScalar": lambda t: divisions(t, torch.Tensor.remainder_),
    "RemainderScalarTensor": lambda t: torch.remainder(7, t.of(3, -4, 5)),
    "PowTensorScalar": lambda t: [
        t(5) ** 2,
        t(5) ** 3,
        t.unit(5) ** -0.3,
        t.ints(-9, 9, 5) ** 3,
        t.ints(0, 9, 5) ** 0.5,
    ],
    "PowTensorTensor PowScalarTensor": lambda t: [t.unit(3, 4) ** t(4), 1e4 ** t.unit(5), 2 ** t.ints(0, 50, 5)],
    "InplacePowTensorTensor InplacePowTensorScalar": lambda t: [t.fixed(3).pow_(t.fixed(3)), t.fixed(3).pow_(2)],
    "Addcmul Addcdiv": lambda t: [t(3, 4).addcmul(t(4), t(3, 1), value=0.3), t(4).addcdiv(t(4), t.unit(4), value=-2)],
    "InplaceAddcmul InplaceAddcdiv": lambda t: [
        t.fixed(4).addcmul_(t.fixed(4), t.fixed(4), value=1e-3),
        t.fixed(4).addcdiv_(t.fixed(4), t.fixed(4)),
    ],
    "Lerp Lerps": lambda t: [t(3, 4).lerp(t(4), t.unit(3, 1)), t(4).lerp(t(4), 0.1)],
    "InplaceLerp InplaceLerps": lambda t: [t.fixed(4).lerp_(t.fixed(4), t.fixed(4)), t.fixed(4).lerp_(t.fixed(4), 0.9)],
    "Maximum Minimum": lambda t: [t(3, 4).maximum(t(4)), t(4).minimum(t.ints(0, 2, 4)), t.mask(5).maximum(t.mask(5))],
    "Clamp ClampMin ClampMax": lambda t: [
        t(9).clamp(-0.5, 0.5),
        t(9).clamp(max=0),
        t(9).clamp_min(0),
        t(9).clamp_max(0),
        t.ints(0, 2**40, 9).clamp(min=2**39 + 1),
        t.ints(0, 9, 9).clamp(2.5, 6),
    ],
    "ClampTensor ClampMinTensor ClampMaxTensor": lambda t: [
        t(3, 4).clamp(-t.unit(4), t.unit(3, 1)),
        t(4).clamp_min(t(4)),
        t(4).clamp_max(t(4)),
    ],
    "InplaceClampMax InplaceClampMinTensor InplaceClampMaxTensor": lambda t: [
        t.fixed(9).clamp_max_(0.5),
        t.fixed(9).clamp_min_(t.fixed(9)),
        t.fixed(9).clamp_max_(t.fixed(9)),
    ],
    "Atan2 InplaceAtan2": lambda t: [t(3, 4).atan2(t(4)), t.fixed(4).atan2_(-t.fixed(4))],
    "LogAddExp LogAddExp2": lambda t: [t(3, 4).logaddexp(t(4)), t(4).logaddexp2(t(4))],
    "XLogYTensor XLogYScalarOther XLogYScalarSelf": lambda t: [
        t(4).xlogy(t.unit(4)),
        t(4).xlogy(3),
        torch.xlogy(2, t.unit(4)),
    ],
    "InplaceXLogYScalarOther": lambda t: [t.fixed(4).xlogy_(t.fixed(4)), t.fixed(4).xlogy_(3)],
    "Gcd": lambda t: t.ints(-50, 50, 9).gcd(t.ints(-50, 50, 9)),
}
UNREACHED = {"InplaceXLogYTensor": "torch_npu passes the tensor twice to the other form"}

test_values = cases_test(CASES)


def test_only_a_910b_rounds_a_factor_to_float16():
    product = (torch.tensor([0.25]).half().npu() * 1e5).item()
    assert product == (pytest.approx(25000, rel=1e-3) if ON_950 else math.inf)


def test_only_a_950_adds_through_strides_and_neither_casts_a_half_beside_a_float():
    x, y = torch.ones(4, 6).npu(), torch.ones(6, 4).half().npu()
    with issuing("Add") as launches:
        x + y.t()
    assert kernels(launches, "Add") == [["Add"] if ON_950 else ["Transpose", "Add"]]
