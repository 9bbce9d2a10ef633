"""The local rules of `simplify`, `fuse-epilogues`, `fold-transposes` and `sink-reshapes`, and their near misses."""

import torch

from programs.draft import EXTREMES, Draft
from programs.kinds.steps import apply


def casts(d: Draft):
    d.backward = d.chance(0.2)
    shape = (d.pick(3, 4), d.pick(5, 16))
    if d.chance(0.3):
        # The difference shows a rounding that was dropped, or one that was added.
        d.dtype, d.backward = torch.float32, False
        x = d.tensor(shape, None, "whole", 9999)
        route = "".join(f".to({d.pick(*d.halves)})" for _ in range(d.pick(1, 2)))
        moved = d.pick("", ".mT", ".flatten()", "[1:]")
        d.output(d.let(f"{x}{moved} - {x}{route}{moved}.to(float32)"))
        d.output(d.let(f"torch.full_like({x}, {d.pick(0.1, 2049.0, 1e-6)}){route}.to(float32) * {x}"))
        return
    d.dtype = d.pick(*d.halves)
    d.near_miss("wide operand", "wide read", "stays wide")
    x, y = d.tensor(shape), d.tensor(shape, d.vary("wide operand", d.dtype, torch.float32))
    forms = [
        *("{x} + {y}", "{x} - {y}", "{x} * {y}", "{x} / {y}", "-{x}", "{x}.relu()", "F.gelu({x})", "{x}.softmax(-1)"),
        *("F.gelu({x}, approximate='tanh')", "{x}.sum(0)", "{x}.mean(-1)", "{x} * 0.1", "{x} * 1e5", "{x} + 1e-3"),
        *("{x}.add({y}, alpha=4)", "{x}.mT", "{x}[1:]", "torch.cat([{x}, {y}])", "{x}.expand(2, -1, -1)"),
        *("{x} * {y} * 1e-3", "({x} * 1024).mean(0)", "({x} * {x}).sum(-1).sqrt()"),
    ]
    for form in d.random.sample(forms, 2):
        wide = d.let(form.format(x=f"{x}.to(float32)", y=f"{y}.to(float32)"))
        d.output(d.let(f"{wide}.to({d.vary('stays wide', 'dtype', 'float32')})"), *d.vary("wide read", [], [wide]))


def factors(d: Draft):
    """Products whose other grouping overflows or underflows, and operands that look neutral."""
    d.dtype, d.backward = d.pick(torch.float32, d.dtype), d.chance(0.2)
    too_large_to_square = 4 * round(torch.finfo(d.dtype).max ** 0.5, -2)
    large = 30.0 if d.saturates else d.pick(too_large_to_square, too_large_to_square, *EXTREMES[d.dtype][1:3])
    magnitudes = [
        *((1 / large, large, large), (0, large, large), (large, 1 / large, 1 / large)),
        *((1, 0.5, 3.0), (1, large, 1 / large), (large, 1 / large, large), (1, 0.0, large)),
    ]
    shape = (d.pick(3, 4), 16)
    for size, a, b in d.random.sample(magnitudes, 2):
        x = d.tensor(shape, scale=size)
        d.output(d.let(d.pick(f"{x} * {a} * {b}", f"{b} * ({a} * {x})", f"{x} * {a} / {1 / b}", f"-({x} * {a}) * {b}")))
        small = d.pick((shape[0], 1), (shape[0], 1), (), (16,))
        left, right = (d.tensor(small, None, "positive", scale, wild=False) for scale in (a, b))
        d.output(d.let(d.pick(f"{x} * {left} * {right}", f"{right} * ({left} * {x})", f"{x} * {left} * {left}")))
    neutral = [
        *("{x} * 1", "{x} + 0", "{x} * 0", "0 - {x}", "{x} / 1", "{x} ** 1", "{x} ** 0", "{x} * 1.001"),
        *("{x} + torch.zeros_like({x})", "{x} * torch.zeros_like({x})", "torch.ones_like({x}) / {x}"),
        *("torch.full_like({x}, 2) - {x}", "{x}.add({y}, alpha=0)", "torch.ones_like({x}).add({x}, alpha=3)"),
        *("{x}[:1].expand_as({x}) * 2", "{x}[:, :1].expand_as({x}) + {y}", "{x}.div(1, rounding_mode='floor')"),
    ]
    d.output(apply(d, d.pick(*neutral), x))


def epilogues(d: Draft):
    d.near_miss("bias", "alpha", "inner read", "broadcast")
    side, form = d.pick(5, 16, 20), d.pick("bias", "bias", "widened", "row sum", "scaled", "sum")
    x, y = d.tensor((side, side)), d.tensor(d.vary("broadcast", (side, side), (1, side)))
    alpha = d.vary("alpha", 1, 2, -1, 0)
    if form == "bias":
        inner, bias = d.let(f"{y} @ {x}"), d.tensor(d.vary("bias", (side,), (side, 1), (1,), (side, side)))
        result = d.pick(f"{inner}.add({bias}, alpha={alpha})", f"{bias}.add({inner}, alpha={alpha})")
        result = d.pick(result, result, f"torch.addmm({bias}, {x}, {x}, beta={alpha}, alpha={d.pick(1, 0.5)})")
    elif form in ("widened", "row sum"):
        inner = d.let(f"{y} @ {x}" if form == "widened" else f"{x}.sum({d.vary('bias', 0, 1, (0, 1))})")
        result = f"{inner}{d.pick('', '.flatten()')}.to(float32)"
    elif form == "scaled":
        inner = d.let(f"{y} * {d.pick(0.3, -2, 0.0, 1e-8, 1e5 if not d.saturates else 100)}")
        result = d.pick(f"{x}.add({inner}, alpha={alpha})", f"{inner}.add({x}, alpha={alpha})", f"{x} - {inner}")
    else:
        inner = d.let(f"{x}.add({y}, alpha={alpha})")
        result = " + ".join([inner, *(d.tensor((side, side)) for _ in range(d.pick(1, 2, 3)))])
    d.output(d.let(result), *d.vary("inner read", [], [inner]))


def moves(d: Draft):
    """Transposes, reshapes, slices and joins around other ops, on axes of one size so that a wrong axis still fits."""
    d.is_wild = d.chance(0.2)
    side = d.pick(3, 4, 4, 16)
    cube, corner = (side,) * 3, f"-{side}:, -{side}:, :{side}"
    x = d.tensor(cube)
    for _ in range(d.pick(2, 3, 4)):
        axis, order, cut = d.random.randrange(3), tuple(d.random.sample(range(3), 3)), d.random.randrange(1, side)
        low, high = f"{x}.narrow({axis}, 0, {cut})", f"{x}.narrow({axis}, {cut}, {side - cut})"
        overlapping = f"{x}.narrow({axis}, {cut - 1}, {side - cut})"
        forms = [
            *(f"{x}.permute{order}", f"{x}.permute{order}", f"({x}.permute{order} * {{y}}).permute{order}"),
            *(f"{x}.permute{order} + {x}", f"{x}.mT.softmax({axis})", f"{x}.mT.cumsum({axis}) / {side}"),
            *(f"{x} - {x}.permute{order}.mean({axis}, keepdim={d.chance(0.5)})", f"{x}.mT.flip({axis})"),
            *(f"({x}.permute{order} @ {x}.mT).mT / {side}", f"{x}.mT.reshape({side}, -1).T.reshape{cube}"),
            f"({x}.flatten(0, 1) @ {x}[0].T / {side}).view{cube}.{d.pick('tanh()', f'softmax({axis})')} + {{y}}",
            f"torch.cat([{d.pick(high, overlapping)} * 2, {low}.tanh()], {axis})",
            f"torch.cat([torch.cat([{x}, -{x}], {axis}), torch.cat([{x}, {x}], {axis})], 1)[{corner}]",
        ]
        x = apply(d, d.pick(*forms), x)
    d.output(x)
