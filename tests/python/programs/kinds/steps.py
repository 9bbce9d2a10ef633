"""Random views, computations and updates of a tensor, for any recipe to use."""

import torch

from programs.draft import Draft


def small_shape(d: Draft):
    """Now and then with a size that changes between calls, which makes PyTorch trace symbolic sizes."""
    shape = [d.pick(2, 3, 4, 5, 8, 9) for _ in range(d.pick(1, 2, 2, 3))]
    if d.calls > 1 and d.chance(0.15):
        shape[d.random.randrange(len(shape))] = d.sizes(4, 5, 6, 7, 10)
    return tuple(shape)


def any_dtype(d: Draft):
    return d.dtype if d.backward or d.chance(0.7) else d.pick(torch.int32, torch.int64, torch.bool)


def filling(d: Draft, dtype):
    """The dtype, values and scale of a tensor. Integers are past what float32, or float64, holds exactly."""
    if dtype.is_floating_point:
        return dtype, "normal", 1
    if dtype == torch.bool:
        return dtype, "chance", 0.5
    return dtype, "whole", 2**26 if dtype == torch.int32 else d.pick(2**26, 2**40, 2**55)


def partner(d: Draft, x):
    """A new argument that broadcasts to `x`."""
    shape = d.shape(x)
    if d.chance(0.3):
        shape = tuple(d.pick(1, size) for size in shape[d.pick(0, 1) :])
    return d.tensor(shape, *filling(d, d.value(x).dtype))


def view(d: Draft, x, *, writable=False):
    value = d.value(x)
    if not value.dim():
        return d.let(f"{x}[None]")
    axis = d.random.randrange(value.dim())
    before, size = ":, " * axis, d.shape(x)[axis]
    size = min(size) if isinstance(size, list) else size
    forms = [f"[{before}::{d.pick(2, 3)}]", f".unsqueeze({axis})", f"[{before}:{(size + 1) // 2}]"]
    if size > 1:
        forms += [f"[{before}1:]", f"[{before}1::2]", f"[{before}:-1]", f".chunk(2, {axis})[1]"]
    if value.dim() > 1:
        forms += [".mT", f".movedim({axis}, -1)", f".select({axis}, {d.pick(0, -1)})", ".diagonal(0, -2, -1)"]
        forms += [".view(-1)"] if value.is_contiguous() else []
    if not writable:
        forms += [f".expand(2, *{x}.shape)", ".flatten()", *([f".unfold({axis}, 2, 1)"] if size > 2 else [])]
    return d.let(x + d.pick(*forms))


def computation(d: Draft, x):
    """Floats get no op with a kink, at which a rounding could flip the gradient."""
    value = d.value(x)
    if value.dtype == torch.bool:
        forms = ["~{x}", "{x} & {y}", "{x} | {y}", "{x} ^ {y}", "{x}.clone()"]
    elif value.is_floating_point():
        forms = ["{x} * {y}", "{x} + {y}", "{y} - {x}", "{x}.tanh()", "{x}.sigmoid()", "{x} * 1.5", "{x} * 1"]
        forms += ["{x} * {x}", "{x}.clone()", "{x}.sum(-1)", "{x}.softmax(-1)", "torch.stack([{x}, -{x}])"]
    else:
        forms = ["{x} + {y}", "{x} - {y}", "{x} * 3", "{x} + 1", "torch.maximum({x}, {y})", "{x}.sum(-1)"]
        forms += ["torch.where({x} > {y}, {x}, {y})", "{x}.clone()"]
    return apply(d, d.pick(*forms), x)


def update(d: Draft, x):
    value = d.value(x)
    if value.dtype == torch.bool:
        forms = ["{x}.logical_not_()", "{x}.copy_({y})", "{x}.fill_(True)", "{x}.bitwise_xor_({y})"]
    else:
        forms = ["{x}.mul_(2)", "{x}.add_({y})", "{x}.sub_({y}, alpha=2)", "{x}.copy_({y})", "{x}.neg_()"]
        forms += ["{x}.zero_()", "{x}.fill_(3)", "{x}.masked_fill_({y} > 0, 5)", "{x}[...] = {y}"]
        forms += ["{x}.mul_({y})", "{x}.tanh_()", "{x}.lerp_({y}, 0.25)"] if value.is_floating_point() else []
    d.do(_filled_in(d, d.pick(*forms), x))


def apply(d: Draft, form, x):
    """Adds `form`, in which `{y}` is a new argument that broadcasts to `{x}`."""
    return d.let(_filled_in(d, form, x))


def chain(d: Draft, x, steps):
    for _ in range(steps):
        x = d.pick(view, computation)(d, x)
    return x


def _filled_in(d: Draft, form, x):
    return form.format(x=x, y=partner(d, x) if "{y}" in form else None)
