"""Programs that nearly are a band mask, grouped heads, SwiGLU, an added norm or a cross entropy keep their meaning."""

import random

import oracle
import pytest
import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

pytestmark = pytest.mark.filterwarnings("ignore::jumar.PerformanceWarning")
sdpa = F.scaled_dot_product_attention


def draw(*shapes):
    return [torch.randn(shape, requires_grad=True) for shape in shapes]


def some(names, every_run):
    return [
        pytest.param(name, marks=[] if at < every_run else [pytest.mark.exhaustive]) for at, name in enumerate(names)
    ]


def mask_source(dice, depth):
    """A random expression for a bool mask, over the positions `r` and `c` and the matrix `ones`."""
    shift = dice.randint(-4, 4)
    if depth == 0:
        relation = dice.choice(["<", "<=", ">", ">=", "==", "!="])
        left = dice.choice(["r", "r", "r + 2", "2 * r", "r.flip(0)", "r.int()", "r - c", "c - r", "r + c", "r % 5"])
        right = dice.choice(
            ["c", "c", f"c + {shift}", f"{shift} - c", f"torch.sub(c, 1, alpha={shift})", f"c * 0 + {shift}"]
        )
        triangle = f"ones.{dice.choice(['tril', 'triu'])}({shift})"
        return dice.choice(
            [
                *[f"({left} {relation} {right})"] * 3,
                f"({left} {relation} {right} + 0.5)",
                f"{triangle}.bool()",
                f"({triangle} {relation} 0)",
                f"(-{triangle} > 0)",
                f"({triangle} * 1e-30).half().bool()",
                f"ones.T.tril({shift}).T.bool()",
                f"ones[:1].tril({shift}).bool().expand_as(ones)",
                f"{triangle}.T.reshape(ones.shape).bool()",
            ]
        )
    a, b = mask_source(dice, depth - 1), mask_source(dice, dice.randrange(depth))
    forms = [f"({a} & {b})", f"({a} & {b})", f"({a} | {b})", f"({a} ^ {b})", f"~{a}", f"torch.where({a}, {b}, False)"]
    return dice.choice([*forms, f"torch.where({a}, True, {b})", f"{a}.tril({shift})", f"{a}.roll(1, -1)"])


@pytest.mark.parametrize("seed", some(range(60), every_run=4))
def test_random_masks_hide_what_they_say(seed):
    dice = random.Random(seed)
    rows, columns = dice.choice([(18, 18), (18, 18), (17, 21), (21, 17), (1, 18)])
    masks = [mask_source(dice, dice.randrange(3)) for _ in range(4)]
    calls = [f"sdpa(q, k, v, {mask})" for mask in masks[:2]]
    calls += [f"sdpa(q, k, v, torch.where({masks[2]}, 0.0, torch.finfo().min))"]
    calls += [f"(q @ k.mT).masked_fill({masks[3]}, -1e9).softmax(-1) @ v"]
    positions = f"torch.arange({rows})[:, None], torch.arange({columns}), torch.ones({rows}, {columns})"
    source = f"def attend(q, k, v):\n    r, c, ones = {positions}\n    return {', '.join(calls)}"
    print(source)
    exec(source, names := {"torch": torch, "sdpa": sdpa})
    inputs = draw((2, 2, rows, 8), *[(2, 2, columns, 8)] * 2)
    # In float64 the lowest float32 and -1e9 would not swallow a score.
    with sdpa_kernel(SDPBackend.MATH):
        expected, actual = (oracle.step(names["attend"], inputs, wrap=wrap) for wrap in (None, oracle.compiled))
    assert {name: error for name, error in oracle.errors(actual, expected).items() if not error < 1e-4} == {}


def interleaved(x):
    return x[:, :, None].expand(-1, -1, 2, -1, -1).flatten(1, 2)


def tiled(x):
    return x[:, None].expand(-1, 2, -1, -1, -1).flatten(1, 2)


HEADS = {
    "tiled": lambda q, k, v: sdpa(q, tiled(k), tiled(v)),
    "one of each": lambda q, k, v: sdpa(q, interleaved(k), tiled(v)),
    "rows repeated": lambda q, k, v: sdpa(
        q, *(x[:, :, :, None].expand(-1, -1, -1, 2, -1).reshape(q.shape) for x in (k, v))
    ),
    "batches repeated": lambda q, k, v: sdpa(q, *(x[None].expand(2, -1, -1, -1, -1).reshape(q.shape) for x in (k, v))),
    "scaled after": lambda q, k, v: sdpa(q, interleaved(k) * torch.arange(4.0).view(4, 1, 1), interleaved(v)),
    "one tensor": lambda q, k, v: sdpa(q, *[interleaved(k + v)] * 2),
    "returned": lambda q, k, v: (sdpa(q, (keys := interleaved(k)), interleaved(v)), keys),
    "also the query": lambda q, k, v: sdpa((keys := interleaved(k)), keys, interleaved(v)) + q,
    "frozen keys": lambda q, k, v: sdpa(q, interleaved(k.detach()), interleaved(v)) + k.sum(),
}


@pytest.mark.parametrize("name", some(HEADS, every_run=3))
def test_heads_that_are_repeated_otherwise(name):
    oracle.check(HEADS[name], *draw((2, 4, 18, 8), *[(2, 2, 18, 8)] * 2))


def gated(gate, up):
    return F.silu(gate) * up


GATES = {
    "swapped": lambda x: gated(*x.chunk(2, -1)[::-1]),
    "same half": lambda x: gated(x[:, :64], x[:, :64]),
    "neighbours": lambda x: gated(x[:, ::2], x[:, 1::2]),
    "rows": lambda x: gated(*x.chunk(2, 0)),
    "overlapping": lambda x: gated(x[:, :64], x[:, 32:96]),
    "first of four": lambda x: gated(*x.chunk(4, -1)[:2]),
    "gate returned": lambda x: ((active := F.silu(x[:, :64])) * x[:, 64:], active),
    "half read again": lambda x: gated(*(halves := x.chunk(2, -1))) + halves[1],
    "broadcast after": lambda x: gated(*x.chunk(2, -1)).sum(0),
    "two tensors": lambda x: gated(x[:, :64], (x + 1)[:, 64:]),
}


@pytest.mark.parametrize("name", some(GATES, every_run=3))
def test_gates_that_are_not_swiglu(name):
    oracle.check(GATES[name], *draw((128, 128)))


NORMS = {
    "scaled addend": lambda x, y, w: F.rms_norm(torch.add(x, y, alpha=2), [64], w),
    "difference": lambda x, y, w: F.rms_norm(x - y, [64], w),
    "broadcast addend": lambda x, y, w: F.rms_norm(x + y[0], [64], w),
    "weight from the sum": lambda x, y, w: F.rms_norm((total := x + y), [64], w * total[0]),
    "two norms": lambda x, y, w: F.rms_norm((total := x + y), [64], w) * F.rms_norm(total, [64], w, 0.5),
    "both kinds": lambda x, y, w: F.rms_norm((total := x + y), [64], w) + F.layer_norm(total, [64], w, w),
    "doubled": lambda x, y, w: F.rms_norm(x + x, [64], w) + y,
}


@pytest.mark.parametrize("name", some(NORMS, every_run=2))
def test_sums_beside_an_rms_norm(name):
    oracle.check(NORMS[name], *draw((5, 64), (5, 64), (64,)))


WEIGHTS = torch.tensor([0.0, 2, 1, 0.5, 1, 3])
LOSSES = {
    "weights": lambda x, y: F.cross_entropy(x, y, WEIGHTS),
    "ignored class": lambda x, y: F.cross_entropy(x, y, WEIGHTS, ignore_index=1, reduction="none"),
    "all ignored": lambda x, y: F.cross_entropy(x, y * 0, ignore_index=0, reduction="sum"),
    "smoothed": lambda x, y: F.cross_entropy(x, y, label_smoothing=0.1),
    "other axis": lambda x, y: F.nll_loss(x.log_softmax(0), y),
    "logs read again": lambda x, y: F.nll_loss((logs := x.log_softmax(1)), y) + logs.sin().sum(),
    "two targets": lambda x, y: F.nll_loss((logs := x.log_softmax(1)), y) + F.nll_loss(logs, 5 - y),
    "hidden classes": lambda x, y: F.cross_entropy(x.masked_fill(torch.arange(6) == 4, -torch.inf), y),
    "negative logs": lambda x, y: F.nll_loss(-x.log_softmax(1), y),
}


@pytest.mark.parametrize("name", some(LOSSES, every_run=3))
def test_losses_beside_a_cross_entropy(name):
    inputs = (*draw((6, 6)), torch.tensor([1, 0, 5, 1, 3, 2]))
    expected, actual = (oracle.step(LOSSES[name], inputs, wrap=wrap) for wrap in (None, oracle.compiled))
    assert {name: error for name, error in oracle.errors(actual, expected).items() if not error < 1e-4} == {}
