"""Sums, differences, products and quotients."""

from harness import cases_test

CASES = {
    "Add": lambda t: [t.fixed(3, 4) + t.fixed(4, 3).t(), t.fixed(3, 4).add(t.ints(0, 9, 4), alpha=3)],
    "InplaceAdd": lambda t: [x := t.fixed(3, 4), x[:, 1:].add_(t.fixed(3))],
    "Adds InplaceAdds": lambda t: [t.fixed(3) + 2, t.ints(0, 9, 3) + 0.5, t.ints(0, 9, 3).add_(2**40)],
}

test_values = cases_test(CASES)
