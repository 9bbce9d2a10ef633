"""Programs about what crosses the backend's boundary: views, updates, aliases, layouts and saved tensors."""

import math
from dataclasses import replace

import torch

from programs.draft import Draft
from programs.kinds.steps import any_dtype, apply, chain, computation, filling, small_shape, update, view
from programs.memory import LAYOUTS, WRITABLE_LAYOUTS, strides_of


def _is_negative(d: Draft, dtype):
    return d.has_negative_views and dtype != torch.bool and d.chance(0.12)


def views(d: Draft):
    dtype = any_dtype(d)
    x = d.tensor(small_shape(d), *filling(d, dtype), negative=_is_negative(d, dtype))
    seen = view(d, x)
    computed = computation(d, seen)
    d.output(chain(d, computed, d.pick(1, 2)))
    if d.chance(0.5):
        d.output(d.pick(seen, computed, view(d, computed)))


def updates(d: Draft):
    """Of an input or an intermediate, or of a view of one, with readers before and after."""
    d.backward = d.chance(0.2)
    d.settings = {"checkpoint": None, "saved": None}
    dtype = any_dtype(d)
    x = d.writable(small_shape(d), *filling(d, dtype), negative=_is_negative(d, dtype))
    if d.chance(0.4):
        d.output(computation(d, x))
    whole = apply(d, "{x} ^ {y}" if dtype == torch.bool else "{x} + {y}", x) if d.backward or d.chance(0.2) else x
    for _ in range(d.pick(1, 1, 2)):
        target = view(d, whole, writable=True) if d.chance(0.5) else whole
        update(d, target)
    if d.backward and d.chance(0.5):
        d.do(f"{x}.mul_(2)")
    d.output(computation(d, d.pick(whole, target)), *([d.pick(whole, target)] if d.chance(0.4) else []))


def aliases(d: Draft):
    """Two arguments in one storage: the same, overlapping, interleaved or side by side."""
    d.backward = False
    rows, columns = d.pick(2, 3, 4), d.pick(3, 4, 8, 16)
    size, start = rows * columns, d.pick(0, 64, 5)
    dense, spaced, turned = (strides_of((rows, columns), name) for name in ("contiguous", "stepped", "transposed"))
    halves = (2 * columns, 1)
    first, second, distance = d.pick(
        *((dense, dense, distance) for distance in (0, 1, columns, size, size)),
        *((spaced, spaced, 1), (halves, halves, columns), (dense, turned, 0)),
    )
    x = d.writable((rows, columns), *filling(d, any_dtype(d)), strides=first, offset=start, storage="both")
    y = d.argument([replace(each, strides=second, offset=start + distance) for each in d.described(x)])
    for target in d.pick([], [x], [x], [y], [x, y]):
        update(d, target)
    combined = d.let(f"{x} {'^' if d.value(x).dtype == torch.bool else '+'} {y}")
    twin = d.let(d.pick(f"{combined}.clone()", f"{combined}.mT", f"{combined}[1:]", f"{x}.clone()", f"{y}[0]"))
    d.output(combined, twin)


def restrided(d: Draft):
    """One function, called at other offsets, and then with `as_strided` or with other strides and sizes."""
    d.backward, d.calls = False, 3
    if d.chance(0.4):
        shape = (d.sizes(3, 4, 5, 6) if d.chance(0.5) else 4, d.pick(3, 8))
        drawn = d.described(d.writable(shape))
        layouts = [d.pick(*WRITABLE_LAYOUTS)] * 2 + [d.pick(*WRITABLE_LAYOUTS)]
        x = d.argument([replace(t, strides=strides_of(t.shape, at)) for t, at in zip(drawn, layouts, strict=True)])
        if d.chance(0.5):
            update(d, x)
        d.output(computation(d, x))
        return
    shape, base = d.pick((24,), (4, 6), (2, 16)), d.pick(0, 61)
    drawn = d.described(d.tensor(shape, *filling(d, any_dtype(d)), layouts=["contiguous"]))
    offsets = d.random.sample(range(base, base + 5), d.calls)
    x = d.argument([replace(each, offset=offset) for each, offset in zip(drawn, offsets, strict=True)])
    source, absolute = d.pick((x, base + 4), (x, base + 4), (d.let(f"{x}.clone()"), 0))
    window = d.pick("(5,), (1,)", "(4,), (3,)", "(2, 3), (6, 2)", "(3, 3), (1, 4)")
    offset = d.pick("", f", {absolute + d.pick(0, 2)}", f", {absolute + math.prod(shape) // 8}")
    seen = d.let(f"{source}.as_strided({window}{offset})")
    if d.chance(0.25):
        update(d, seen)
    d.output(computation(d, seen))


def host_tensors(d: Draft):
    """Strided CPU tensors in a graph of the device's tensors."""
    d.backward = d.chance(0.2)
    rows, columns = d.pick(3, 4, 7), d.pick(2, 5, 8)
    x = d.tensor((rows, columns))
    layouts = d.random.sample(LAYOUTS, len(LAYOUTS))
    host = {"on_host": True, "layouts": layouts, "grad": False}
    if d.chance(0.4):
        indices = d.tensor(d.pick((5,), (2, 3)), torch.int64, "index", rows, **host)
        y = d.let(d.pick(f"{x}[{indices}]", f"F.embedding({indices}.to({x}.device), {x})"))
    else:
        other = d.tensor((rows, columns), negative=d.chance(0.15), **host)
        other = d.let(other + d.pick("", "[:, :1]", "[0]")) if d.chance(0.3) else other
        y = d.let(f"{x} {d.pick('+', '*')} {other}.to({x}.device)")
    d.output(d.let(f"{y}.cpu()") if d.chance(0.2) else y)


def saved_tensors(d: Draft):
    """A backward pass that reads inputs which a hook or a checkpoint has handled, with strided tangents."""
    d.backward = True
    d.settings = {"tangents": d.pick(*LAYOUTS, *d.odd_layouts * 2)}
    if d.chance(0.75):
        d.settings["saved"] = d.pick(*WRITABLE_LAYOUTS, *d.odd_layouts)
    else:
        d.settings["checkpoint"] = d.pick("inside", "around")
    rows, inner = d.pick(1, 3, 4), d.pick(3, 4, 8)
    layouts = d.random.sample(LAYOUTS, len(LAYOUTS))
    x = d.tensor((rows, inner), layouts=layouts)
    if d.chance(0.5):
        y = d.let(f"{x} @ {d.tensor((inner, d.pick(4, 5)), layouts=layouts)}")
    else:
        y = apply(d, "{x} * {y}", x)
    d.output(chain(d, y, d.pick(0, 1)))


def fallback(d: Draft):
    """A foreign op cuts the graph into parts, between which views and updated inputs pass."""
    d.settings = {"checkpoint": None}
    shape = small_shape(d)
    before = chain(d, d.tensor(shape), d.pick(1, 2))
    after = d.let(f"foreign({before}) * {before}")
    if d.chance(0.4):
        update(d, d.writable(shape) if not d.backward else d.let(f"{after}[...]"))
    d.output(chain(d, after, d.pick(0, 1)))
