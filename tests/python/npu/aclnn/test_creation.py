"""Fills, and tensors made from a few numbers."""

from harness import cases_test

CASES = {
    "InplaceFillScalar": lambda t: [x := t.fixed(4, 6), x[:, 1::2].fill_(2.5), t.ints(0, 9, 3).fill_(2**40 + 1)],
}

test_values = cases_test(CASES)
