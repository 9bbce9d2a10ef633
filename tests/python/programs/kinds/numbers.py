"""Programs about single numbers: changing scalars, large integers, special values and masked divisions by zero."""

import math

import torch

from programs.draft import Draft
from programs.kinds.steps import apply, filling
from programs.program import Tensor

SCALINGS = [
    *("{x} * {s}", "{x} * {s}", "{s} * {x}", "{x} / (1 / {s})", "{x} * ({s} * 0.5)", "{x}.mul_({s})"),
    *("({x} * {s}).tanh()", "{x} * {s} + 1"),
]
FLOAT_SCALINGS = ["torch.add({x}, {x}, alpha={s})", "{x}.addcmul({x}, {x}.sign(), value={s})"]


def scalars(d: Draft):
    """A changing Python float or 0-d tensor, which the data's dtype may not hold though it holds the result."""
    d.dtype, d.is_wild, d.calls = d.pick(torch.float16, d.dtype), False, 3
    d.backward = d.chance(0.15)
    size = d.pick(1, 1e5, 1e5, 1e-8, 1e-8) if not d.backward else d.pick(1, 100)
    x = (d.tensor if d.backward else d.writable)((d.pick(3, 8), 5), scale={1e5: 0.01, 1e-8: 2000}.get(size, 1))
    numbers = [size * d.random.uniform(0.7, 2) for _ in range(d.calls)]
    source = d.pick("float", "float", "tensor", "tensor", "sum", "integer")
    if source == "float":
        s = d.argument(numbers)
    elif source == "sum":
        s = d.let(f"{d.tensor((4,), torch.float32, 'positive', size / 4, grad=False)}.sum()")
    elif source == "integer" and size >= 1:
        s = d.argument([Tensor((), torch.int64, "constant", math.ceil(number)) for number in numbers])
    else:
        on_host = d.chance(0.5)
        dtype = d.pick(torch.float32, torch.float64) if on_host else torch.float32
        s = d.argument([Tensor((), dtype, "constant", n, offset=d.pick(0, 3), on_host=on_host) for n in numbers])
    if size > 1 and not d.backward and d.chance(0.3):
        d.output(d.let(f"({x} * 1e5) / {s}"))
    else:
        forms = SCALINGS + (FLOAT_SCALINGS if source == "float" and size == 1 else [])
        d.do(f"y = {d.pick(*forms).format(x=x, s=s)}")
        d.output("y")


def integers(d: Draft):
    d.backward = False
    dtype, rows, columns = d.pick(torch.int32, torch.int64, torch.int64), d.pick(3, 5), d.pick(4, 7)
    x = d.tensor((rows, columns), *filling(d, dtype))
    like = {
        "y": lambda: d.tensor((rows, columns), *filling(d, dtype)),
        "row": lambda: d.tensor((columns,), *filling(d, dtype)),
        "small": lambda: d.tensor((columns, columns), dtype, "whole", 3),
        "rows": lambda: d.tensor((rows,), torch.int64, "index", rows),
        "places": lambda: d.tensor((rows, columns), torch.int64, "index", rows),
        "mask": lambda: d.tensor(d.pick((rows, 1), (columns,), (rows, columns)), torch.bool, "chance", 0.5),
        "end": lambda: d.random.randrange(2**24, 2**30),
        "steps": lambda: d.pick(7, 100, 1500, 3000),
    }
    forms = [
        *("{x}.index_add(0, {rows}, {y})", "{x}.index_put(({rows},), {y}, accumulate=True)", "{x} @ {small}"),
        *("{x}.scatter_add(0, {places}, {y})", "{x}.scatter_reduce(0, {places}, {y}, 'amax')", "{x} @ {small}[0]"),
        *("{x}.sum(0)", "{x}.cumsum(1)", "({x} % 50 + 70).prod(1)", "({x} % 50 + 70).cumprod(1)", "{x}.amax(1)"),
        *("torch.where({mask}, {x}, {row})", "{x}.masked_fill({mask}, {end})", "{x} // 7", "{x} % 1001", "{x}.abs()"),
        *("{x}.clamp(-{end}, {end})", "{x} == {x} + 1", "({x} + 1 > {x}).sum()", "torch.minimum({x}, {row})"),
        *("{x}.gather(0, {places})", "F.pad({x}, (1, 2), value={end})", "{x}.flip(0).tril()", "{x}.argmax(1)"),
        *("{x}.sort(1).values", "{x}.add({y}, alpha=3)", "({x} % 40000) ** 2", "{x}.to(torch.int64) * 5 - {end}"),
        "torch.linspace(0, {end}, {steps}, dtype={x}.dtype, device={x}.device) + {x}[0, 0]",
        "torch.arange({end}, 2**31 - 1, 2**27 + 1, device={x}.device) + {x}[0, 0]",
    ]
    for form in d.random.sample(forms, 4):
        d.output(d.let(form.format(x=x, **{name: make() for name, make in like.items() if f"{{{name}}}" in form})))


def special_values(d: Draft):
    """Single ops, on rows that hold several special values."""
    d.backward, d.is_wild = False, True
    planted = tuple(((d.random.randrange(4), d.random.randrange(6)), d.special()) for _ in range(6))
    if not d.saturates:
        planted += tuple(((0, column), math.nan) for column in d.random.sample(range(3), 2))
    x = d.tensor((4, 6), values="whole", scale=3, planted=planted, layouts=["contiguous", "transposed", "sliced"])
    forms = [
        *("{x}.sign()", "{x}.relu()", "{x}.abs()", "{x}.clamp(-1, 2)", "F.hardtanh({x})", "F.leaky_relu({x})"),
        *("{x}.nan_to_num(1, 2, -2)", "{x}.isnan()", "{x}.isinf()", "{x} >= 0", "{x} != {x}", "{x}.bool()"),
        *("torch.maximum({x}, {x}.flip(0))", "torch.fmin({x}, {x}.flip(0))", "{x}.amax(1)", "{x}.amin(0)"),
        *("{x}.argmax(1)", "{x}.min(1).indices", "{x}.sigmoid()", "{x}.tanh()", "{x}.floor()", "{x} * 0", "{x} - {x}"),
        *("{x}.softmax(1)", "{x}.log_softmax(1)", "{x}.logsumexp(1)", "F.silu({x})", "F.softplus({x})", "{x}.tril()"),
        *("F.max_pool2d({x}[None], (2, 3), return_indices=True)[1]", "F.max_pool2d({x}[None], 2)", "{x}.exp()"),
        *("{x}.masked_fill({x} != 1, 0)", "torch.where({x} > 0, 1.0, {x})", "F.threshold({x}, 1, 2)"),
    ]
    for form in d.random.sample(forms, 10):
        d.output(apply(d, form, x))


def masked_divisions(d: Draft):
    """Gradients in which PyTorch divides by zero, or meets an infinity, and then masks the result."""
    d.backward, d.is_wild, d.calls = True, False, 1
    d.dtype = d.pick(torch.float16, d.dtype)
    planted = (((d.random.randrange(3), None), 0.0), ((d.random.randrange(3), 1), 0.0))
    x = d.tensor((3, d.pick(4, 7)), values="whole", scale=4, planted=planted, layouts=["contiguous", "transposed"])
    forms = [
        *("{x}.std(1)", "{x}.relu().sqrt()", "{x}.norm(dim=1)", "{x}.norm(p=3, dim=1)", "{x}.norm(p=1.5, dim=1)"),
        *("{x}.clamp(min=0.5).log()", "{x}.abs().pow(1.5)", "{x}.relu().pow(0.5)", "{x}.prod(1)", "{x}.amax(1)"),
        *("F.normalize({x}, eps=0.01)", "{x}.masked_fill({x} == 0, 1).reciprocal()", "{x}.renorm(2, 0, 1.3)"),
        *("torch.xlogy({x}.abs(), {x}.abs() + 1)", "{x}.abs().pow({x}.detach().abs() / 4 + 1)"),
        "F.pad({x}.masked_fill({x} < 0, -inf), (0, 1)).softmax(1)",
        "F.pad({x}.masked_fill({x} < 0, -inf), (0, 1)).logsumexp(1)",
    ]
    d.output(apply(d, d.pick(*forms), x))
