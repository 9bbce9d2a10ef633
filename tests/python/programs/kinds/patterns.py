"""The other expressions of `fuse-patterns`, and those of `save-less`: each exactly, or with one part changed."""

import math

import torch

from programs.draft import Draft


def gelu(d: Draft):
    d.near_miss("half", "one", "cubic", "root", "power", "sign", "other x", "broadcast", "tanh read", "order")
    d.backward = d.chance(0.3)
    shape = (d.pick(3, 4), d.pick(5, 16))
    x = d.tensor(shape, scale=2)
    inner = d.tensor(shape, scale=2) if d.vary("other x", False, True) else x
    outer = d.vary("broadcast", x, f"{x}[:1]", f"{x}[:, :1]")
    base = d.pick(inner, inner, f"{inner}.to(float32)")
    cube = d.vary("power", f"torch.pow({base}, 3.0)", f"{base}.pow(2)", f"{base} * {base} * {base}")
    polynomial = d.let(
        f"{inner} {d.vary('sign', '+', '-')} {d.vary('cubic', 0.044715, 0.0447, 0.05, 0.44715)} * {cube}"
    )
    tanh = d.let(f"torch.tanh({d.vary('root', math.sqrt(2 / math.pi), 0.7978, 0.8, 1.0)} * {polynomial})")
    half, gate = d.vary("half", 0.5, 0.5001, 0.55, -0.5), f"({d.vary('one', 1.0, 1.001, 0.0, 2.0)} + {tanh})"
    y = d.let(
        d.vary("order", f"{half} * {outer} * {gate}", f"{outer} * ({half} * {gate})", f"{outer} * {gate} * {half}")
    )
    d.output(y, *d.vary("tanh read", [], [tanh]))


def rms_norm(d: Draft):
    d.near_miss("axis", "power", "sum", "keepdim", "epsilon", "weight", "other x", "normed read", "root read", "root")
    d.backward = d.chance(0.3)
    width = d.pick(5, 16, 20)
    # The last two axes are alike, so that taking one for the other is no error of shapes.
    shape = d.pick((width, width), (2, width, width))
    x = d.tensor(shape, scale=d.pick(1, 1, 0.01, 30))
    wide = d.let(f"{x}.to(float32)") if d.chance(0.6) else x
    squared = d.tensor(shape) if d.vary("other x", False, True) else wide
    axis, keepdim = d.vary("axis", -1, -2, (-2, -1)), d.vary("keepdim", True, False)
    mean = d.let(f"{squared}.pow({d.vary('power', 2, 4)}).{d.vary('sum', 'mean', 'sum')}({axis}, keepdim={keepdim})")
    epsilon = d.vary("epsilon", d.pick(1e-6, 1e-2), 0.0, 1e-30, 1.0, -1e-6)
    root = d.let(
        d.vary("root", "torch.rsqrt({})", "torch.sqrt({})", "1 / torch.sqrt({})").format(f"{mean} + {epsilon}")
    )
    normed = d.let(f"{wide} * {root}")
    weight = d.tensor(d.vary("weight", (width,), (width, 1), (1,), shape), d.pick(d.dtype, torch.float32))
    y = d.let(f"{weight} * {normed}.to(dtype)")
    d.output(d.let(f"{y} + {x}") if d.chance(0.3) else y)
    d.output(*d.vary("normed read", [], [normed]), *d.vary("root read", [], [root]))


def rotary(d: Draft):
    d.near_miss("features", "split", "sign", "order", "axis", "other x", "table", "minus", "rank", "learned")
    d.backward = d.chance(0.3)
    features, rows = d.vary("features", 64, 16, 6, 128), d.pick(2, 3)
    shape = d.vary("rank", (d.pick(1, 2), rows, rows, features), (rows, rows, features))
    x = d.tensor(shape)
    table = d.pick((rows, features), (1, 1, rows, features), (1, rows, 1, features))[-len(shape) :]
    tables = (table, d.vary("table", table, (features,), (rows, 1), (rows, 1, features)))
    dtype, learned = d.pick(d.dtype, d.dtype, torch.float32), d.backward and d.vary("learned", False, True)
    cos, sin = (d.tensor(each, dtype, grad=learned) for each in tables)
    source = d.tensor(shape) if d.vary("other x", False, True) else x
    split = d.vary("split", features // 2, features // 2 - 1, features // 4)
    first, second, axis = d.vary(
        "axis", (f"{source}[..., :{split}]", f"{source}[..., {split}:]", -1),
        (f"{source}[..., :1, :]", f"{source}[..., 1:, :]", -2),
        (f"{source}[..., ::2]", f"{source}[..., 1::2]", -1),
    )  # fmt: skip
    first, second = d.vary("order", (first, second), (second, first))
    halves = d.vary("sign", f"-{second}, {first}", f"{second}, -{first}", f"{second}, {first}")
    turned = d.let(f"torch.cat(({halves}), {axis})")
    d.output(d.let(f"{x} * {cos} {d.vary('minus', '+', '-')} {turned} * {sin}"))


def pooling(d: Draft):
    """Small whole numbers are exact in every dtype, so no rounding moves a value across a kink or breaks a tie."""
    d.near_miss("activation", "activation", "pool", "indices", "activation read", "negated")
    d.backward = d.chance(0.6)
    channels = d.pick(3, 16, 20)
    if d.saturates or d.chance(0.3):
        # A convolution spreads a NaN over whole windows, and the kernel chooses which of several gets the gradient.
        d.dtype, d.is_wild = d.pick(*d.halves), d.is_wild and not d.backward
        image, filters = (d.tensor(shape, None, "whole", 2) for shape in [(2, 3, 5, d.pick(6, 8)), (channels, 3, 1, 1)])
        x = d.let(f"F.conv2d({image}, {filters})")
    else:
        x = d.tensor((d.pick(1, 2), channels, 5, d.pick(6, 8)), None, "whole", 7)
    others = ["F.relu6({})", "F.hardtanh({}, -1, 2)", "F.hardtanh({}, 0.1, 2.3)", "F.leaky_relu({}, -0.5)", "{}.abs()"]
    activated = d.let(d.vary("activation", "F.relu({})", *others, "F.threshold({}, 1, 3)").format(x))
    window = d.pick("2", "3, 2, 1", "2, 1", "(2, 3), 2, ceil_mode=True")
    pooled = d.vary("negated", activated, f"-{activated}")
    if d.vary("indices", False, True):
        both = d.let(f"F.max_pool2d({pooled}, {window}, return_indices=True)")
        d.output(d.let(f"{both}[0]"), d.let(f"{both}[1]"))
    else:
        d.output(d.let(f"F.{d.vary('pool', 'max', 'avg')}_pool2d({pooled}, {window})"))
    d.output(*d.vary("activation read", [], [activated]))
