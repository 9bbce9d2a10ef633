"""Fills, and tensors made from a few numbers."""

import torch
import torch.nn.functional as F
from harness import cases_test


def like(t):
    return {"device": t.device, "dtype": t.dtype}


CASES = {
    "InplaceFillScalar": lambda t: [x := t.fixed(4, 6), x[:, 1::2].fill_(2.5), t.ints(0, 9, 3).fill_(2**40 + 1)],
    "InplaceFillTensor": lambda t: t.fixed(2, 3).fill_(t.ints(1, 9)),
    "InplaceZero InplaceOne": lambda t: [x := t.fixed(4, 6), x[1:3, ::2].zero_(), torch.ones(3, device=t.device)],
    "InplaceFillDiagonal": lambda t: [
        t.fixed(8, 3).fill_diagonal_(2, wrap=True),
        t.fixed(5, 3).t().fill_diagonal_(2),
        t.ints(0, 9, 3, 3, 3).fill_diagonal_(-1),
    ],
    "Arange": lambda t: [
        torch.arange(2**40, 2**40 + 7, 2, device=t.device),
        torch.arange(5, -3, -3, device=t.device, dtype=torch.int32),
        torch.arange(0, 1, 0.1, **like(t)),
        torch.arange(0, device=t.device),
    ],
    "Range": lambda t: torch.range(1, 4, 0.5, **like(t)),
    "Linspace": lambda t: [torch.linspace(-1, 2, steps, **like(t)) for steps in (0, 1, 7)],
    "LogSpace": lambda t: torch.logspace(-1, 2, 5, base=3, **like(t)),
    "Eye": lambda t: [torch.eye(3, 5, **like(t)), torch.eye(2, device=t.device, dtype=torch.bool)],
    "OneHot": lambda t: [F.one_hot(t.ints(0, 5, 2, 3), 5), F.one_hot(t.of(1, 3))],
}

test_values = cases_test(CASES)
