"""Comparisons, logic, bits and selection."""

import math

import torch
from harness import cases_test


def edges(t):
    return t.floats(torch.tensor([0.0, -0.0, 1.0, -1.0, math.inf, -math.inf, math.nan]))


def comparison(name):
    def case(t):
        big = t.ints(0, 3, 9) + 2**40
        pairs = [(edges(t)[:, None].repeat(1, 7), edges(t)), (edges(t), 1), (big, 2**40 + 1), (t.ints(0, 3, 9), 1.5)]
        return [getattr(x.clone(), method)(y) for x, y in pairs for method in (name, name + "_")]

    return case


def bitwise(name):
    def case(t):
        pairs = [(t.ints(-99, 99, 3, 4), t.ints(-99, 99, 4)), (t.ints(0, 99, 4).byte(), 5), (t.mask(9), t.mask(9))]
        return [getattr(x.clone(), method)(y) for x, y in pairs for method in (name, name + "_")]

    return case


def four_forms(name):
    return f"{name}Tensor {name}Scalar Inplace{name}Tensor Inplace{name}Scalar"


CASES = {
    **{four_forms(name): comparison(name.lower()) for name in ("Eq", "Ne", "Lt", "Le", "Gt", "Ge")},
    **{four_forms(f"Bitwise{name}"): bitwise(f"bitwise_{name.lower()}") for name in ("And", "Xor")},
    "BitwiseOrTensor BitwiseOrScalar": bitwise("bitwise_or"),
    "BitwiseNot": lambda t: [~t.mask(5), ~t.ints(-9, 9, 5), ~t.ints(0, 255, 5).byte()],
    "LeftShift LeftShifts RightShift": lambda t: [t.of(1, -3) << t.of(40, 2), t.of(5) << 3, t.of(-99, 99) >> t.of(2)],
    "Equal": lambda t: t.of(*(torch.equal(t.of(1, 2), t.of(*other)) for other in [(1, 2), (1, 3), (1,)])),
    "IsClose": lambda t: [edges(t).isclose(edges(t), equal_nan=True), t.fixed(9).isclose(t.fixed(9), 0.125, 0.25)],
    "IsInTensorScalar IsInScalarTensor": lambda t: [
        torch.isin(t.of(1, 2, 3), 2),
        torch.isin(2, t.of(1, 2, 3)),
        torch.isin(2, t.of(1, 2, 3), invert=True),
    ],
    "IsFinite IsPosInf IsNegInf Signbit": lambda t: [
        *(f(edges(t)) for f in (torch.isfinite, torch.isinf, torch.isnan, torch.isposinf, torch.isneginf)),
        edges(t)[:-1].signbit(),
    ],
    "LogicalNot InplaceLogicalNot": lambda t: [edges(t).logical_not(), edges(t).logical_not_()],
    "LogicalAnd LogicalOr LogicalXor": lambda t: [
        f(edges(t), t.mask(3, 7)) for f in (torch.logical_and, torch.logical_or, torch.logical_xor)
    ],
    "InplaceLogicalAnd InplaceLogicalOr": lambda t: [
        t.mask(9).logical_and_(t.mask(9)),
        edges(t).logical_or_(t.mask(7)),
    ],
    "SWhere": lambda t: [
        torch.where(t.mask(3, 4), t(4), t(3, 1)),
        torch.where(t.mask(4), t(4), 0.5),
        torch.where(t.mask(4), t.ints(0, 2**40, 4), -100),
    ],
    "InplaceMaskedFillScalar InplaceMaskedFillTensor": lambda t: [
        t(3, 4).masked_fill(t.mask(4), -math.inf),
        t.fixed(3, 4).t().masked_fill_(t.mask(3), t.fixed()),
        t.ints(0, 9, 4).masked_fill(t.mask(4), 2**40 + 1),
    ],
}
UNREACHED = {
    "InplaceBitwiseOrTensor InplaceBitwiseOrScalar": "torch_npu passes the tensor twice to the other form",
    "IsInf": "torch_npu compares the absolute value with infinity",
}

test_values = cases_test(CASES)
