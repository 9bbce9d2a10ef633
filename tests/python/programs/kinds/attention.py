"""Attention, written by hand or with `scaled_dot_product_attention`, and its near misses."""

import math

import torch

from programs.draft import Draft

MASKS = ("future", "made", "first", "last", "any")


def written_attention(d: Draft):
    d.near_miss("scale", "order", "axis", "weights read", "scores read", "float32", "shown", "values")
    q, k, v, rows, columns = _operands(d)
    masks = [_hidden(d, q, rows, columns, d.pick(*MASKS)) for _ in range(d.pick(0, 1, 1, 1, 2))]
    _attend(d, q, k, v, [(hidden, d.pick("add", "add", "fill", "fill", "where")) for hidden in masks])


def twice_masked_attention(d: Draft):
    """A decoder's masks: padding, which is added, and the future, which is filled in."""
    d.near_miss("ways", "ways", "swapped", "padding", "shown")
    q, k, v, rows, columns = _operands(d)
    forms = [d.vary("padding", "first", "last", "any"), d.pick("future", "made")]
    masks = [_hidden(d, q, rows, columns, form) for form in d.vary("swapped", forms, forms[::-1])]
    ways = d.vary("ways", ("add", "fill"), ("add", "add"), ("fill", "add"), ("fill", "fill"), ("add", "where"))
    _attend(d, q, k, v, zip(masks, ways, strict=True))


def _attend(d: Draft, q, k, v, masks):
    scale = d.vary("scale", d.pick("* 0.25", "/ 4", "* 0.3"), "* 2", "* -0.25", "* 0", "* 1", "/ 0.5")
    scales_first = d.vary("order", True, False)
    scores = product = d.let(f"{q} @ {k}.mT" + (f" {scale}" if scales_first else ""))
    is_wide = d.chance(0.2)
    scores = d.let(f"{scores}.to(float32)") if is_wide else scores
    for hidden, way in masks:
        scores = _masked(d, scores, hidden, way, "float32" if is_wide else "dtype")
    scores = scores if scales_first else d.let(f"{scores} {scale}")
    softmax = d.pick("softmax({})", "softmax({}, dtype=float32)").format(d.vary("axis", -1, -2))
    weights = d.let(f"{scores}.{softmax}.to(dtype)")
    cleaned = d.pick(None, None, None, "weights", "output")
    weights = d.let(f"{weights}.nan_to_num()") if cleaned == "weights" else weights
    y = d.let(f"{weights} @ {v}")
    d.output(d.let(f"{y}.nan_to_num()") if cleaned == "output" else y)
    d.output(*d.vary("weights read", [], [weights]), *d.vary("scores read", [], [product]))


def sdpa(d: Draft):
    d.near_miss("scale", "float32", "shown", "values", "groups")
    q, k, v, rows, columns = _operands(d)
    arguments = [q, k, v]
    form = d.pick("none", "causal", "bool", "bool", "two bools", "added", "two added", "learned")
    drawn = [d.pick("future", "made"), d.pick("first", "first", "last", "any")] if "two" in form else [d.pick(*MASKS)]
    masks = [_hidden(d, q, rows, columns, each) for each in drawn if "bool" in form or "added" in form]
    if "bool" in form:
        arguments.append(d.let(f"~({' | '.join(masks)})"))
    elif "added" in form:
        arguments.append(d.let(" + ".join(_bias(d, hidden, _level(d, "add", "dtype"), "dtype") for hidden in masks)))
    elif form == "learned":
        arguments.append(d.tensor((rows, columns)))
    if len(arguments) > 3:
        arguments[3] = d.let(f"{arguments[3]}.expand(*{q}.shape[:2], {rows}, {columns})")
    settings = f"is_causal={form == 'causal'}, scale={d.vary('scale', None, 2.0, 1.0, 0.01)}, enable_gqa=True"
    y = d.let(f"F.scaled_dot_product_attention({', '.join(arguments)}, {settings})")
    d.output(d.let(f"{y}.nan_to_num()") if d.chance(0.15) else y)


def _operands(d: Draft):
    d.dtype = d.vary("float32", d.pick(*d.halves), torch.float32)
    d.backward, d.is_wild, d.calls = d.chance(0.6 if d.saturates else 0.3), d.chance(0.2), 1
    if d.backward and d.chance(0.6 if d.saturates else 0.2):
        d.settings = {"checkpoint": "inside"}
    batch, heads, rows = d.pick(1, 2), d.pick(1, 2), d.pick(5, 8, 16)
    columns, features = d.pick(rows, rows, rows + 3), d.pick(16, 16, 16, 8, 20)

    def operand(heads, length, features, **fields):
        if d.chance(0.2):
            return d.let(f"{d.tensor((batch, length, heads, features), wild=False)}.transpose(1, 2)")
        return d.tensor((batch, heads, length, features), wild=d.chance(0.3), **fields)

    # The first and the last key are those that masks most often hide.
    key = (None, None, d.pick(0, columns - 1), d.pick(None, 3))
    spoilt = not d.saturates and d.chance(0.3)
    hidden_key = {"planted": ((key, d.pick(math.nan, math.nan, math.inf)),)} if spoilt else {}
    q, k = operand(heads * d.vary("groups", 1, 2), rows, features), operand(heads, columns, features, **hidden_key)
    return q, k, operand(heads, columns, d.vary("values", features, 32, 5)), rows, columns


def _hidden(d: Draft, q, rows, columns, form):
    """A mask of the future or of padding. Padding on the left leaves the first rows of a causal mask nothing to see."""
    batch, plain = d.value(q).shape[0], {"layouts": ["contiguous", "sliced"]}
    if form == "made":
        return d.let(f"torch.ones({rows}, {columns}, dtype=torch.bool, device={q}.device).triu({d.pick(1, 1, 0)})")
    if form == "future":
        return d.tensor((rows, columns), torch.bool, "future", 1, **plain)
    if form == "any":
        empty_row = (((None, None, d.random.randrange(rows)), True),) if d.chance(0.5) else ()
        return d.tensor((batch, 1, rows, columns), torch.bool, "chance", 0.3, planted=empty_row, **plain)
    return d.tensor(d.pick((columns,), (batch, 1, 1, columns)), torch.bool, form, d.pick(2, 3), **plain)


def _level(d: Draft, way, dtype):
    lowest = torch.finfo(torch.float32 if dtype == "float32" else d.dtype).min
    usual = lowest if way == "add" else -math.inf
    return usual if d.chance(0.6) else d.pick(-math.inf, lowest, -1e4, -6e4, max(lowest, -1e9))


def _bias(d: Draft, hidden, level, dtype):
    shown = d.vary("shown", 0.0, 1.0, -2.0)
    filled = f"torch.full({hidden}.shape, {shown}, dtype={dtype}, device={hidden}.device)"
    chosen = f"torch.where({hidden}, {level}, {shown}).to({dtype})"
    return d.let(d.pick(f"{filled}.masked_fill({hidden}, {level})", chosen))


def _masked(d: Draft, scores, hidden, way, dtype):
    level = _level(d, way, dtype)
    if way == "add":
        return d.let(f"{scores} + {_bias(d, hidden, level, dtype)}")
    if way == "fill":
        return d.let(f"{scores}.masked_fill({hidden}, {level})")
    return d.let(f"torch.where(~{hidden}, {scores}, {level})")
