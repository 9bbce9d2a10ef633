"""The ops of ordinary networks."""

import torch
import torch.nn.functional as F
import torch_npu

from .forms import each, fused, reductions


def batch_norm(t, *shape, training=True):
    mean, variance = t.fixed(shape[1]), t.fixed(shape[1])
    return F.batch_norm(t(*shape), mean, variance, t(shape[1]), t(shape[1]), training), mean, variance


def step(t, optimizer, **options):
    weight = t(5, 7)
    optimizer = optimizer([weight], lr=0.1, **options)
    for _ in range(3):
        weight.grad = t.fixed(5, 7)
        optimizer.step()
    weight.grad = None
    return weight.detach()


def fused_adamw(t):
    if t.device == "cpu":
        return step(t, torch.optim.AdamW, weight_decay=0.2, maximize=True)
    state = t(5, 7).detach(), *(torch.zeros(5, 7, device="npu") for _ in "mv")
    for done in range(3):
        settings = 0.9**done, 0.999**done, 0.1, 0.2, 0.9, 0.999, 1e-8
        torch_npu.npu_apply_adam_w(*settings, t.fixed(5, 7), None, False, True, out=state)
    return state[0]


def depthwise(t):
    """`convolution` goes to the grouped ops, so no model reaches these."""
    x, weight, seed = (t.fixed(*shape).half() for shape in ([2, 20, 8, 8], [20, 1, 3, 3], [2, 20, 4, 4]))
    if t.device == "cpu":
        operands = x.double().requires_grad_(), weight.double().requires_grad_()
        y = F.conv2d(*operands, stride=2, padding=1, groups=20)
        return [result.detach().half() for result in (y, *torch.autograd.grad(y, operands, seed.double()))]
    geometry = [2, 2], [1, 1], [1, 1]
    y = torch.ops.aten._conv_depthwise2d(x, weight, [3, 3], None, *geometry)
    return y, *torch.ops.npu._conv_depthwise2d_backward(seed, x, weight, [3, 3], *geometry, [True, True])


def put(x, index, values):
    x = x.clone()
    x[index] = values
    return x


def rms_norm(x, gamma):
    return F.rms_norm(x, gamma.shape, gamma, 1e-6), None


def add_layer_norm(a, b, gamma, beta):
    return F.layer_norm(a + b, gamma.shape, gamma, beta), None


def rotary(x, cos, sin):
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat([-second, first], -1) * sin


def masked_softmax(x, mask, scale):
    return (x * scale).masked_fill(mask, -10000).softmax(-1)


def soft_cross_entropy(x, labels):
    return F.cross_entropy(x, labels, reduction="none")


CASES = {
    **each(
        "abs neg sign square ceil floor trunc round exp expm1 sin cos tan atan sinh cosh asinh erf erfc tanh sigmoid",
        torch,
        lambda t, f: f(t(3, 7) * 2),
    ),
    **each("sqrt rsqrt reciprocal log log2 log1p asin acos atanh erfinv", torch, lambda t, f: f(t.unit(3, 7))),
    "acosh": lambda t: torch.acosh(t.unit(9) + 1),
    **each(
        "add sub mul div maximum minimum atan2 logaddexp logaddexp2 eq ne lt le gt ge",
        torch,
        lambda t, f: f(t(2, 1, 5), t(3, 5)),
    ),
    **each("pow xlogy fmod remainder", torch, lambda t, f: f(t.unit(3, 5) * 4, t.unit(3, 5))),
    **each("floor_divide", torch, lambda t, f: f(t.fixed(3, 5) * 9 - 4, t.fixed(3, 5))),
    **{
        f"int_{name}": case
        for name, case in each(
            "add sub mul floor_divide remainder fmod maximum bitwise_and bitwise_or bitwise_xor eq lt",
            torch,
            lambda t, f: f(t.ints(-(2**40), 2**40, 4, 5), t.ints(1, 9, 5)),
        ).items()
    },
    **each("logical_and logical_or", torch, lambda t, f: f(t.mask(3, 5), t.mask(5))),
    "logical_not": lambda t: ~t.mask(3, 5),
    "bitwise_not": lambda t: ~t.ints(-99, 99, 6).int(),
    "shifts": lambda t: (t.ints(0, 99, 6).int() << 2, t.ints(0, 99, 6).int() >> 2),
    "add_alpha": lambda t: torch.add(t(3, 5), t(3, 5), alpha=0.3),
    **each("addcmul addcdiv", torch, lambda t, f: f(t(3, 5), t(3, 5), t.unit(3, 5), value=0.3)),
    "lerp": lambda t: torch.lerp(t(3, 5), t(3, 5), t.unit(3, 5)),
    "clamp": lambda t: t(3, 5).clamp(-0.5, 0.7),
    "isclose": lambda t: torch.isclose(t.fixed(30), t.fixed(30), atol=0.3),
    "isfinite": lambda t: torch.isfinite(t.of(1.0, float("inf"), float("nan"))),
    "nan_to_num": lambda t: torch.nan_to_num(t.of(1.0, float("inf"), float("-inf"), float("nan")), 2, 3, 4),
    "equal": lambda t: t.of(torch.equal(t.of(1.0, 2.0), t.of(1.0, 2.0)), torch.equal(t.of(1.0, 2.0), t.of(1.0, 3.0))),
    "where": lambda t: torch.where(t.mask(3, 1), t(3, 5), t(5)),
    "masked_fill": lambda t: t(3, 5).masked_fill(t.mask(5), -2),
    # Activations
    **each(
        "relu relu6 hardtanh leaky_relu silu mish logsigmoid softplus elu celu selu hardsigmoid "
        "hardshrink softshrink glu",
        F,
        lambda t, f: f(t(4, 10) * 3),
    ),
    "hardswish": lambda t: F.hardswish(t.fixed(4, 10) * 8 - 4),
    "hardswish_backward": lambda t: torch.ops.aten.hardswish_backward(t.fixed(4, 10), t.fixed(4, 10) * 8 - 4),
    "swish": lambda t: fused("npu_silu", F.silu, t(4, 10) * 3),
    "gelu": lambda t: F.gelu(t(4, 10) * 2, approximate="tanh"),
    "threshold": lambda t: F.threshold(t(4, 10), 0.3, 2),
    "prelu": lambda t: F.prelu(t(2, 3, 4, 5), t(3)),
    **each("softmax log_softmax", F, lambda t, f: (f(t(2, 5, 3), 1), f(t(4, 7), -1))),
    # Reductions
    **each("sum mean amax amin logsumexp std var", torch, lambda t, f: f(t(2, 3, 4, 5), (1, 3))),
    **each("prod max min argmax argmin cumsum cumprod cummax cummin sort", torch, lambda t, f: f(t(3, 6, 4), 1)),
    **each("all any", torch, lambda t, f: f(t.mask(9, 2), 1)),
    "topk": lambda t: (*t(3, 9).topk(4), *t(9, 3).topk(2, 0, largest=False)),
    "norm": lambda t: [torch.linalg.vector_norm(t(4, 6), p, 1) for p in (1, 2, 3, float("inf"))],
    # Making and moving
    "arange": lambda t: (torch.arange(2, 17, 4, device=t.device), torch.arange(0.5, 2, 0.2, device=t.device)),
    "linspace": lambda t: torch.linspace(-1, 3, 7, device=t.device),
    "eye": lambda t: torch.eye(3, 5, device=t.device),
    "full": lambda t: (torch.full((2, 3), 2.5, device=t.device), torch.ones_like(t(3)), torch.zeros_like(t(3))),
    "one_hot": lambda t: F.one_hot(t.ints(0, 5, 3, 2), 5),
    "one_hot_with_values": lambda t: fused(
        "npu_one_hot", lambda x, *_: F.one_hot(x, 5) * 3.0 - 1, t.ints(0, 5, 3, 2), -1, 5, 2, -1
    ),
    "permute": lambda t: t(2, 3, 4, 5).permute(2, 0, 3, 1).contiguous(),
    "slices": lambda t: (t(4, 9)[1:3, 2:].contiguous(), t(4, 9)[:, 1::3].contiguous(), t(4, 9, 2)[:, 3].contiguous()),
    "expand": lambda t: t(3, 1).expand(2, 3, 4).contiguous(),
    "repeat": lambda t: t(3, 2).repeat(2, 1, 3),
    **each("cat stack", torch, lambda t, f: f([t(2, 3, 4), t(2, 3, 4)], 1)),
    "flip": lambda t: t(2, 3, 4).flip(0, 2),
    "roll": lambda t: (t(3, 5).roll((1, -2), (0, 1)), t(3, 5).roll(4)),
    **each("tril triu", torch, lambda t, f: f(t(2, 4, 5), 1)),
    **{
        f"pad_{mode}": lambda t, mode=mode: F.pad(t(2, 3, 5, 6), (1, 2, 3, 0), mode)
        for mode in ("constant", "reflect", "replicate")
    },
    "pad_in_axis_order": lambda t: fused("npu_pad", lambda x, _: F.pad(x, (3, 0, 1, 2)), t.fixed(2, 3), (1, 2, 3, 0)),
    # Indexing
    "take": lambda t: t.fixed(3, 5).take(t.ints(0, 15, 4)),
    "put": lambda t: [t.fixed(3, 5).put_(t.of(7, 0, 14), t.fixed(3), accumulate) for accumulate in (False, True)],
    "nonzero": lambda t: t.mask(5, 7).nonzero(),
    "masked_select": lambda t: [t.fixed(5, 7).masked_select(mask) for mask in (t.mask(7), t.fixed(7) > 9)],
    "embedding": lambda t: F.embedding(t.ints(0, 6, 3, 4), t(6, 5), padding_idx=2, scale_grad_by_freq=True),
    "index_select": lambda t: t(3, 6, 2).index_select(1, t.ints(0, 6, 4)),
    "gather": lambda t: t(4, 6).gather(1, t.ints(0, 6, 4, 3)),
    "index": lambda t: (
        t(4, 5, 6)[:, t.ints(-5, 5, 3), t.ints(0, 6, 3)],
        t(4, 5, 6)[t.ints(0, 4, 2, 1), :, t.ints(0, 6, 3)],
    ),
    "index_put": lambda t: put(t(4, 5), t.of(3, 0), t(2, 5)),
    "index_add": lambda t: t(3, 5).index_add(1, t.ints(0, 5, 4), t(3, 4)),
    "index_fill": lambda t: t(3, 5).index_fill(1, t.of(0, 3), 2.0),
    "scatter": lambda t: t(3, 5).scatter(1, t.of([4, 0], [1, 2], [3, 1]), t(3, 2)),
    "scatter_add": lambda t: t(3, 5).scatter_add(1, t.ints(0, 5, 3, 4), t(3, 4)),
    "masked_scatter": lambda t: t.fixed(3, 5).masked_scatter(t.mask(3, 5), t.fixed(15)),
    "searchsorted": lambda t: torch.searchsorted(t.of(0.1, 0.4, 0.4, 0.8), t.fixed(2, 5)),
    # Layers
    "matmul": lambda t: (t(5, 7) @ t(7, 3), t(2, 3, 5, 7) @ t(2, 3, 7, 4), t(6) @ t(6)),
    "linear": lambda t: F.linear(t(2, 5, 7), t(3, 7), t(3)),
    "conv2d": lambda t: F.conv2d(t(2, 6, 9, 11), t(4, 3, 3, 2), t(4), (2, 1), (1, 2), (1, 2), 2),
    "conv2d_depthwise": lambda t: F.conv2d(t(2, 5, 8, 8), t(5, 1, 3, 3), None, 2, 1, 1, 5),
    "depthwise": depthwise,
    "conv3d": lambda t: F.conv3d(t(2, 3, 5, 6, 7), t(4, 3, 2, 3, 3), t(4), (1, 2, 1), (0, 1, 1)),
    "conv_transpose2d": lambda t: F.conv_transpose2d(t(2, 4, 5, 6), t(4, 3, 3, 3), t(3), (2, 3), 1, (1, 2)),
    "conv_transpose3d": lambda t: F.conv_transpose3d(t(2, 4, 3, 4, 5), t(4, 3, 2, 3, 3), None, 2),
    "unfold": lambda t: F.unfold(t(2, 3, 7, 8), (2, 3), (2, 1), (1, 2), (2, 1)),
    "max_pool2d": lambda t: (F.max_pool2d(t(2, 19, 9, 8), 3, 2, 1), F.max_pool2d(t(1, 3, 7, 7), 2, ceil_mode=True)),
    "max_pool3d": lambda t: F.max_pool3d(t(2, 3, 5, 6, 7), 3, 2, 1),
    "avg_pool2d": lambda t: [F.avg_pool2d(t(2, 3, 7, 8).half(), 3, 2, pad, count_include_pad=False) for pad in (0, 1)],
    "avg_pool3d": lambda t: F.avg_pool3d(t(2, 3, 5, 6, 7), (2, 3, 3), 2, 1),
    "adaptive_avg_pool2d": lambda t: F.adaptive_avg_pool2d(t(2, 3, 7, 8), (3, 5)),
    "batch_norm": lambda t: batch_norm(t, 3, 19, 4, 5),
    "batch_norm3d": lambda t: batch_norm(t, 3, 5, 2, 4, 5),
    "batch_norm_eval": lambda t: batch_norm(t, 3, 19, 4, 5, training=False),
    "layer_norm": lambda t: F.layer_norm(t(3, 4, 9), (9,), t(9), t(9), eps=1e-12),
    "group_norm": lambda t: F.group_norm(t(2, 6, 4, 5), 3, t(6), t(6)),
    **{
        f"resize_{mode}_{rank}d_{corners}": lambda t, mode=mode, rank=rank, corners=corners: F.interpolate(
            t(*(2, 3, 4, 5, 3)[: 2 + rank]), (7, 9, 2)[:rank], mode=mode, align_corners=corners
        )
        for mode, rank in [
            ("nearest", 2),
            ("nearest", 3),
            ("linear", 1),
            ("bilinear", 2),
            ("bicubic", 2),
            ("trilinear", 3),
        ]
        for corners in ([None] if mode == "nearest" else [False, True])
    },
    **{
        f"grid_sample_{mode}_{padding}": lambda t, mode=mode, padding=padding: [
            F.grid_sample(t(2, 3, 4, 5), t(2, 3, 6, 2), mode, padding, corners) for corners in (False, True)
        ]
        for mode in ("bilinear", "nearest", "bicubic")
        for padding in ("zeros", "border", "reflection")
    },
    "grid_sample3d": lambda t: F.grid_sample(t(2, 3, 4, 5, 3), t(2, 2, 3, 4, 3), align_corners=False),
    "affine_grid": lambda t: [F.affine_grid(t(2, 2, 3), (2, 1, 4, 5), corners) for corners in (False, True)],
    # Losses and optimisers
    **reductions("mse", lambda t, how: F.mse_loss(t(4, 5), t.fixed(4, 5), reduction=how)),
    **reductions("l1", lambda t, how: F.l1_loss(t(4, 5), t.fixed(4, 5), reduction=how)),
    **reductions("smooth_l1", lambda t, how: F.smooth_l1_loss(t(4, 5), t.fixed(4, 5), reduction=how, beta=0.6)),
    **reductions("soft_margin", lambda t, how: F.soft_margin_loss(t(4, 5), t.fixed(4, 5), reduction=how)),
    **reductions(
        "bce", lambda t, how: F.binary_cross_entropy(t.unit(4, 5), t.fixed(4, 5), t.fixed(4, 5), reduction=how)
    ),
    **reductions(
        "bce_logits",
        lambda t, how: F.binary_cross_entropy_with_logits(
            t(4, 5), t.fixed(4, 5), t.fixed(4, 5), reduction=how, pos_weight=t.fixed(5)
        ),
    ),
    **reductions(
        "cross_entropy",
        lambda t, how: F.cross_entropy(t(9, 4), t.ints(0, 4, 9), t.fixed(4), ignore_index=1, reduction=how),
    ),
    "rms_norm": lambda t: fused("npu_rms_norm", rms_norm, t(3, 4, 16), t(16))[0],
    "add_rms_norm": lambda t: fused(
        "npu_add_rms_norm", lambda a, b, gamma: rms_norm(a + b, gamma), t.fixed(3, 16), t.fixed(3, 16), t.fixed(16)
    )[0],
    "add_layer_norm": lambda t: fused("npu_add_layer_norm", add_layer_norm, t(3, 4, 16), t(3, 4, 16), t(16), t(16))[0],
    "rotary": lambda t: fused("npu_rotary_mul", rotary, t(2, 3, 5, 64), t(1, 1, 5, 64), t(1, 1, 5, 64)),
    "masked_softmax": lambda t: fused(
        "npu_scaled_masked_softmax", masked_softmax, t(2, 2, 32, 32), t.mask(2, 1, 32, 32), 0.5
    ),
    "soft_cross_entropy": lambda t: fused(
        "npu_softmax_cross_entropy_with_logits", soft_cross_entropy, t(4, 6), t.fixed(4, 6).softmax(1)
    ),
    "fast_gelu": lambda t: fused("npu_fast_gelu", lambda x: x * (1.702 * x).sigmoid(), t(4, 6)),
    "confusion_transpose": lambda t: fused(
        "npu_confusion_transpose",
        lambda x, perm, shape, _: x.reshape(shape).permute(perm),
        t(6, 4),
        (1, 2, 0),
        (2, 3, 4),
        False,
    ),
    "sgd": lambda t: step(t, torch.optim.SGD, momentum=0.9, weight_decay=0.1),
    "adamw": lambda t: step(t, torch.optim.AdamW),
    "fused_adamw": fused_adamw,
}
