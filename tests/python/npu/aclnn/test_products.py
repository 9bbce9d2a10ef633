"""Matrix products."""

from harness import cases_test

CASES = {
    "Mm": lambda t: t(3, 4).mm(t(5, 4).t()),
}

test_values = cases_test(CASES)
