"""Mathematical functions of one tensor."""

import math

import torch
from harness import cases_test


def both_forms(names, make):
    """For each name, a case of the function and of its form in place, which gets a strided view."""

    def case(method):
        return lambda t: [getattr(make(t).t(), method)(), x := make(t), getattr(x[:, 1::2], method + "_")()]

    return {f"{name} Inplace{name}": case(name.lower()) for name in names.split()}


def edges(t):
    return t.floats(torch.tensor([0.0, -0.0, 0.5, -0.5, 1.5, 2.5, -2.5, math.inf, -math.inf, math.nan]))


CASES = {
    **both_forms("Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Atanh Sinc", lambda t: t.fixed(3, 4) - 0.5),
    **both_forms("Exp Exp2 Expm1 Erf Erfc Erfinv", lambda t: t.fixed(3, 4) - 0.5),
    **both_forms("Log Log2 Log10 Log1p Sqrt Rsqrt Reciprocal", lambda t: t.fixed(3, 4)),
    **both_forms("Acosh", lambda t: t.floats(torch.arange(1.0, 13).view(3, 4))),
    **both_forms("Floor Frac", lambda t: t(3, 4).detach() * 4),
    "Abs Neg Sign": lambda t: [t(5).abs(), -t(5), t(5).sign(), t.ints(-9, 9, 5).abs(), -t.ints(-(2**40), 0, 5)],
    "Ceil Trunc Round": lambda t: [edges(t).ceil(), edges(t).trunc(), edges(t).round(), edges(t).ceil_()],
    "RoundDecimals InplaceRoundDecimals": lambda t: [t.fixed(5).round(decimals=1), t.fixed(5).round_(decimals=2)],
    "Logit LogitGrad": lambda t: [t.unit(5).logit(), t.unit(9).logit(0.25)],
    "NanToNum InplaceNanToNum": lambda t: [edges(t).nan_to_num(1, 2, 3), edges(t).nan_to_num_(4, 5, 6)],
    "Sqrt Sin Log Exp: of integers": lambda t: [
        f(t.ints(1, 9, 5)) for f in (torch.sqrt, torch.sin, torch.log, torch.exp)
    ],
    "Sqrt Log Exp: at the edges": lambda t: [edges(t).sqrt(), edges(t).log(), edges(t).exp()],
    "Exp Tanh: of a number and of nothing": lambda t: [t().exp(), t(0, 3).tanh()],
}
UNREACHED = {
    "InplaceNeg InplaceCeil InplaceTrunc InplaceRound": "torch_npu passes the tensor twice to the other form",
    "Lgamma Digamma": "torch_npu computes them on the CPU",
}

test_values = cases_test(CASES)
