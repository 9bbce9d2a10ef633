"""Reductions, scans and statistics."""

import math

import torch
from harness import cases_test


def with_nan(t):
    return t.floats(torch.tensor([[1.0, math.nan, 3.0], [2.0, 5.0, -math.inf]]))


def flat(*results):
    return [tensor for result in results for tensor in result]


CASES = {
    "ReduceSum": lambda t: [t(3, 4, 5).sum((0, -1)), t(3, 4).t().sum(0, keepdim=True), t(3).sum(), t.mask(9).sum()],
    "ReduceSum: exact, wider, of a number and of nothing": lambda t: [
        t.ints(0, 2**40, 9).sum(),
        t(9).sum(dtype=torch.float32),
        t().sum(),
        t(0, 3).sum(0),
    ],
    "ReduceNansum": lambda t: [with_nan(t).nansum(0), t(3, 4).nansum()],
    "Mean": lambda t: [t(3, 4, 5).mean(-1, keepdim=True), t(3, 4).t().mean(), t.fixed(0, 3).mean(0), t().mean()],
    "Prod ProdDim": lambda t: [t.fixed(5).prod(), t.fixed(3, 4).prod(0, keepdim=True), t.ints(1, 9, 15).prod()],
    "Trace": lambda t: [t.fixed(3, 4).trace(), t.ints(0, 9, 4, 3).t().trace()],
    "All Any": lambda t: [
        *(f(t.mask(9, 2), 1) for f in (torch.all, torch.any)),
        *(f(x) for f in (torch.all, torch.any) for x in (with_nan(t), t.mask(0), t.mask())),
    ],
    "Max Min": lambda t: [t(3, 4).max(), t(3, 4).min(), with_nan(t).max(), t.ints(0, 2**40, 9).min()],
    "Amax Amin": lambda t: [t(3, 4, 5).amax((0, 2)), t(3, 4).amin(1, keepdim=True), t.mask(3, 2).amax(1)],
    "Aminmax": lambda t: flat(t.fixed(3, 4).aminmax(), t.fixed(3, 4).aminmax(dim=1, keepdim=True)),
    "AminmaxAll AminmaxDim": lambda t: flat(torch._aminmax(t.fixed(3, 4)), torch._aminmax(t.fixed(3, 4), 0)),
    "MaxDim MinDim": lambda t: flat(t(3, 4).max(1), t(3, 4).min(0, keepdim=True), with_nan(t).max(1), t().min(0)),
    "ArgMax ArgMin": lambda t: [t(3, 4).argmax(), t(3, 4).argmax(-1, keepdim=True), t.ints(0, 3, 3, 9).argmin(1)],
    "Cumsum": lambda t: [t(3, 4).cumsum(0), t.mask(2, 9).cumsum(-1), t.ints(0, 2**40, 5).cumsum(0), t().cumsum(0)],
    "Cumprod": lambda t: [t.fixed(3, 4).cumprod(1), t.fixed(4).cumprod_(0)],
    "Cummax Cummin": lambda t: flat(t.fixed(3, 4).cummax(1), t.ints(0, 3, 9, 2).cummin(0)),
    "LinalgVectorNorm": lambda t: [
        *(torch.linalg.vector_norm(t(3, 4), order, 1) for order in (2, 1, 0, 3, math.inf, -math.inf)),
        torch.linalg.vector_norm(t(3, 4), keepdim=True, dtype=torch.float32),
    ],
    "Norm": lambda t: [torch.ops.aten.norm(t(3, 4), 2), torch.ops.aten.norm(t(3, 4), 1, [0], True)],
    "Renorm InplaceRenorm": lambda t: [t.fixed(5, 3).renorm(2, 0, 1), t.fixed(3, 4).renorm_(1, 1, 1.5)],
    "VarCorrection Std": lambda t: [
        t(3, 9).var(1),
        t(3, 4).var(correction=0),
        t(9, 4).std(0, keepdim=True),
        t(9).std(),
    ],
    "VarMean StdMeanCorrection": lambda t: flat(torch.var_mean(t(3, 4, 5), (0, 2)), torch.std_mean(t(9), correction=2)),
    "LogSumExp": lambda t: [t(3, 4).logsumexp(1), t(3, 4).logsumexp((0, 1), True), with_nan(t)[1:].logsumexp(0)],
}
UNREACHED = {"InplaceCumprod": "torch_npu passes the tensor twice to the other form"}

test_values = cases_test(CASES)
