"""Convolutions, products and norms at sizes that leave padding lanes in the blocked formats."""

import math

import torch

from programs.draft import Draft
from programs.kinds.steps import apply

UNALIGNED = (3, 5, 17, 20, 20, 16)

# None of these keeps a zero in a padding lane, or not for every operand.
LANEWISE = [
    *("{x}.sigmoid()", "{x}.tanh()", "{x} + 1.5", "({x} * 0.25).exp()", "{x} * {y}", "{x} + {y}", "F.silu({x})"),
    *("({x} * {x} + 1).rsqrt()", "1 / ({x} * {x} + 0.5)", "F.softplus({x})", "{x} * {x}"),
]


def padding_lanes(d: Draft):
    """Between two layers the elements pass through an extreme and come back finite, but a padding lane may not."""
    d.dtype, d.backward, d.is_wild = d.pick(torch.float16, *d.halves), d.chance(0.15), False
    layer = linear if d.chance(0.5 if d.saturates else 0.2) else convolution
    x = layer(d, d.tensor((2, d.pick(*UNALIGNED), 3, 4)), d.pick(3, 17, 20))
    number = d.special() if d.saturates or d.chance(0.25) else math.inf
    if d.chance(0.15):
        s = repr(number)
    else:
        s = d.tensor(d.pick((), (), (1,), (1, 1, 1, 1)), values="constant", scale=number, grad=False)
    others = [f"{x} * {x} + {s}"] if d.saturates else [f"{x} * {x} + {s}", f"({x} * {x}).log()", f"{x} / ({x} * 0)"]
    extreme = d.let(d.pick(f"{x} * {s}", f"{s} * {x}") if d.chance(0.7) else d.pick(*others))
    bounded = d.let(extreme + d.pick(".tanh()", ".tanh()", ".clamp(-1, 1)", ".sigmoid()"))
    d.output(layer(d, bounded, d.pick(*UNALIGNED)))


def _weight(d: Draft, shape, **fields):
    return d.tensor(shape, scale=round(math.prod(shape[1:]) ** -0.5, 2), wild=d.chance(0.2), **fields)


def convolution(d: Draft, x, channels):
    rank, inputs = d.value(x).dim() - 2, d.value(x).shape[1]
    kernel, groups = d.pick(1, 1, 3), inputs if d.chance(0.1) else 1
    channels = inputs if groups > 1 else channels
    bias = d.tensor((channels,), wild=False) if d.chance(0.5) else None
    if rank == 2 and groups == 1 and d.chance(0.1):
        return d.let(f"F.conv_transpose2d({x}, {_weight(d, (inputs, channels, 2, 2))}, {bias}, 2)")
    weight = _weight(d, (channels, inputs // groups, *[kernel] * rank))
    return d.let(f"F.conv{rank}d({x}, {weight}, {bias}, {d.pick(1, 1, 2)}, {kernel // 2}, 1, {groups})")


def convolutions(d: Draft):
    d.dtype = torch.float16 if d.saturates else d.pick(d.dtype, *d.halves)
    d.backward = d.chance(0.3)
    extent = d.pick((4, 5), (4, 5), (3, 3), (6, 4), (7,), (2, 3, 3))
    x = convolution(d, d.tensor((d.pick(1, 2), d.pick(*UNALIGNED), *extent), wild=d.chance(0.3)), d.pick(*UNALIGNED))
    x = apply(d, d.pick(*LANEWISE), x)
    ending = d.pick("convolution", "convolution", "convolution", "mean", "softmax", "join")
    if ending == "join":
        x = d.let(d.pick(f"torch.cat([{x}, {x}], 1)", f"{x}[:, 1:]", f"F.pad({x}, (1, 1), value=0.5)"))
    if ending in ("convolution", "join"):
        d.output(convolution(d, x, d.pick(*UNALIGNED)))
    else:
        d.output(d.let(f"{x}.{ending}(1)"))


def linear(d: Draft, x, features):
    weight = _weight(d, (features, d.value(x).shape[-1]))
    return d.let(f"F.linear({x}, {weight}, {d.tensor((features,), wild=False) if d.chance(0.75) else None})")


def products(d: Draft):
    d.dtype, d.backward = d.pick(d.dtype, *d.halves), d.chance(0.6)
    x = d.tensor((*d.pick((5,), (20,), (33,), (2, 9), (2, 16)), d.pick(*UNALIGNED)), wild=d.chance(0.3))
    hidden = linear(d, x, d.pick(*UNALIGNED))
    hidden = apply(d, d.pick(*LANEWISE), hidden) if d.chance(0.8) else hidden
    y = linear(d, hidden, d.pick(d.value(x).shape[-1], *UNALIGNED))
    endings = ["{x}", "{x}.sum(-2)", "{x}.mT @ {x}", "{x}.softmax(-1)", "({x} - {y}).square().mean()", "{x} * {x}"]
    d.output(apply(d, d.pick(*endings), y))


def batch_norms(d: Draft):
    """Also of channels that are constant, and so have no variance but for rounding."""
    d.dtype, d.settings = d.pick(d.dtype, *d.halves), {"checkpoint": None}
    channels, side = d.pick((3, 24), (5, 20), (17, 5), (20, 3))
    levels = [d.pick(0, 5, 30, 30) * d.random.random() for _ in range(channels - 1)]
    constant = tuple(((None, channel), round(level, 1)) for channel, level in enumerate(levels[:4]))
    x = d.tensor((d.pick(2, 4), channels, side, side), **{"planted": constant} if d.chance(0.6) else {})
    affine = [d.tensor((channels,), wild=False) for _ in range(2)] if d.chance(0.6) else [None, None]
    if d.chance(0.2):
        d.output(d.let(f"F.group_norm({x}, {d.pick(1, channels)}, {affine[0]}, {affine[1]})"))
        return
    running = [d.writable((channels,), None, "positive", wild=False) for _ in "mv"] if d.chance(0.5) else [None, None]
    training = running[0] is None or d.chance(0.7)
    d.output(d.let(f"F.batch_norm({x}, {running[0]}, {running[1]}, {affine[0]}, {affine[1]}, {training})"))


def layer_norms(d: Draft):
    """Between a widening and a narrowing, and after a residual sum, which `fuse-norms` gives to its kernel."""
    d.near_miss("axes", "alpha", "broadcast", "sum read", "wide read", "one dtype")
    shape = (*d.pick((5,), (16,), (2, 9)), d.pick(20, 32, 7))
    x = d.tensor(shape)
    x = linear(d, x, shape[-1]) if d.chance(0.25) else x
    wide, cast = d.vary("one dtype", (torch.float32, ".to(float32)"), (d.dtype, ""))
    total = d.let(x + cast)
    if d.chance(0.6):
        residual = d.tensor(d.vary("broadcast", shape, shape[-1:], (*shape[:-1], 1)), wide)
        total = d.let(f"torch.add({residual}, {total}, alpha={d.vary('alpha', 1, 2, -1)})")
    axes = shape[-d.vary("axes", 1, 2) :]
    parameters = ", ".join(d.tensor(axes, wide, wild=d.chance(0.3)) for _ in range(d.pick(2, 2, 1)))
    norm = "rms_norm" if "," not in parameters and d.chance(0.7) else "layer_norm"
    normed = d.let(f"F.{norm}({total}, {axes}, {parameters}, eps={d.pick(1e-5, 1e-12, 0.1)})")
    d.output(d.let(f"{normed}.to(dtype)"), *d.vary("sum read", [], [total]), *d.vary("wide read", [], [normed]))
