"""Reductions and scans."""

from harness import cases_test

CASES = {
    "ReduceSum": lambda t: [t(3, 4, 5).sum((0, -1)), t(3, 4).t().sum(0, keepdim=True), t(3).sum(), t.mask(9).sum()],
}

test_values = cases_test(CASES)
