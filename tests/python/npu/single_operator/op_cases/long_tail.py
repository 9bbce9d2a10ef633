"""The ops that few networks use."""

import torch
import torch.nn.functional as F
import torch_npu

from .forms import fused, reductions


def embedding_bag(t, mode, **options):
    return F.embedding_bag(t.of(1, 2, 4, 5, 4, 3, 2), t.fixed(6, 3), t.of(0, 2, 2, 7), mode=mode, **options)


def svd(x, full):
    """The signs of the vectors are free."""
    u, values, v = torch.linalg.svd(x, full)
    return u.abs(), values, v.abs(), u * values.unsqueeze(-2) @ v[..., : values.shape[-1], :]


def sync_batch_norm(t):
    """Two devices' shares of one batch, against a batch norm of the whole."""
    x, dy, weight, running = t.fixed(6, 3, 4), t.fixed(6, 3, 4), t.fixed(3), [t.fixed(3), t.fixed(3)]
    if t.device == "cpu":
        x, weight = x.requires_grad_(), weight.requires_grad_()
        y, mean, inverse = torch.native_batch_norm(x, weight, None, *running, True, 0.1, 1e-3)
        return [part.detach() for part in (mean, inverse, *running) * 2 + torch.autograd.grad(y, (x, weight), dy)]
    shares, counts, others = (x[:2], x[2:]), t.of(8.0, 16.0), [part.clone() for part in running]
    means, inverses = map(torch.stack, zip(*(torch.batch_norm_stats(share, 1e-3) for share in shares), strict=True))
    moments = torch.batch_norm_gather_stats_with_counts(x, means, inverses, *running, 0.1, 1e-3, counts)
    sums, squares = (torch.stack([(share**power).sum((0, 2)) for share in shares]) for power in (1, 2))
    again = torch_npu.batch_norm_gather_stats_update(x, sums, squares, *others, 0.1, 1e-3, counts)
    *totals, weight_grad, _ = torch.batch_norm_backward_reduce(dy, x, *moments, weight, True, True, True)
    dx = torch.batch_norm_backward_elemt(dy, x, *moments, weight, *totals, counts.int())
    return *moments, *running, *again, *others, dx, weight_grad


def bert_adam(t):
    var, m, v, grad = (t.fixed(5, 7) for _ in range(4))
    if t.device == "npu":
        return torch_npu.npu_bert_apply_adam(0.1, 0.9, 0.99, 1e-6, grad, 1.0, 2.0, 0.3, out=(var, m, v))
    m, v = m.lerp(grad / 2, 0.1), v.lerp((grad / 2) ** 2, 0.01)
    return var - 0.1 * (m / (v.sqrt() + 1e-6) + 0.3 * var), m, v


def add_softmax(t):
    a, b = t(2, 16, 16).half(), t.fixed(2, 16, 16).half()
    if t.device == "cpu":
        return (b.float() + 0.5 * a.float()).softmax(-1).half()
    return torch_npu.npu_dropout_with_add_softmax(a, b, 0.5, 0.0, -1)[2]


def fill_ranges(x, starts, ends, values, _axis):
    positions = torch.arange(x.shape[-1])
    return torch.where((positions >= starts.T) & (positions < ends.T), values, x)


def sign_bits(t):
    x = t.fixed(32) - 0.5
    if t.device == "cpu":
        return ((x >= 0).view(2, 2, 8) << torch.arange(8)).sum(-1), x.sign().view(2, 16)
    packed = torch_npu.npu_sign_bits_pack(x, 2)
    return packed, torch_npu.npu_sign_bits_unpack(packed.flatten(), 2, torch.float32)


def quantize(x, scales, zeros, _dtype, axis):
    return torch.quantize_per_channel(x, scales, zeros, axis, torch.qint8).int_repr()


def nearest_in_float64(t):
    """Only the AI CPU resizes this dtype."""
    x = t(2, 3, 4)
    if t.device == "cpu":
        return F.interpolate(x, size=7)
    return torch_npu.npu_dtype_cast(F.interpolate(torch_npu.npu_dtype_cast(x, torch.float64), size=7), torch.float32)


def updated_slice(t):
    y = F.conv2d(t.fixed(2, 3, 4, 4), t.fixed(5, 3, 1, 1))
    y[:, :2] *= 2
    return y


def updated_transpose(t, *shape):
    x = t.fixed(*shape)
    x = torch_npu.npu_format_cast(x, torch_npu.Format.FRACTAL_NZ) if x.is_npu else x
    x.t().mul_(t.fixed(*shape[::-1]))
    return x


def blocked_bytes(t):
    x = t.ints(-9, 9, 2, 20, 3, 40)
    formats = torch_npu.Format.FRACTAL_NZ, torch_npu.Format.NC1HWC0
    blocked = [torch_npu.npu_format_cast(x.half(), format) if x.is_npu else x for format in formats]
    return [part for x in blocked for part in (x > 0, torch.where(x > 0, x, -x), x.to(torch.int8) + 1)]


FILLED = [((7, 3), True), ((7, 3), False), ((2, 5), False), ((3, 3, 3), False)]

CASES = {
    "unique": lambda t: torch.unique(t.ints(0, 6, 4, 5), return_inverse=True, return_counts=True),
    "unique_floats": lambda t: torch.unique(t.of(1.5, -0.5, 1.5, 0.0, -2.0)),
    "unique_rows": lambda t: torch.unique(t.ints(0, 2, 2, 9), dim=1, return_inverse=True, return_counts=True),
    "unique_consecutive": lambda t: torch.unique_consecutive(t.ints(0, 2, 3, 5), True, True),
    "unique_consecutive_rows": lambda t: torch.unique_consecutive(t.ints(0, 2, 9, 2), True, True, 0),
    "bincount": lambda t: (torch.bincount(t.ints(0, 6, 20)), torch.bincount(t.ints(0, 6, 20), t.fixed(20), 9)),
    "histc": lambda t: (torch.histc(t.fixed(50), 7), torch.histc(t.fixed(50), 4, 0.2, 0.7)),
    "inverse": lambda t: torch.inverse(t(2, 4, 4)),
    "slogdet": lambda t: torch.slogdet(t.fixed(6, 4, 4)),
    "qr": lambda t: [*torch.linalg.qr(t.fixed(2, 5, 3)), *torch.linalg.qr(t.fixed(5, 3), "complete")],
    "svd": lambda t: [*svd(t.fixed(2, 5, 3), False), *svd(t.fixed(3, 4), True), torch.linalg.svdvals(t.fixed(4, 4))],
    "triangular_solve": lambda t: [
        torch.triangular_solve(t.fixed(2, 4, 3), t.fixed(2, 4, 4) + 1, upper, transpose)[0]
        for upper, transpose in ((True, False), (False, False), (True, True))
    ],
    "repeat_interleave": lambda t: (
        t.fixed(2, 3).repeat_interleave(t.of(2, 0, 3), 1),
        t.fixed(2, 3).repeat_interleave(2),
    ),
    "cross": lambda t: torch.linalg.cross(t(2, 3, 4), t(2, 3, 4), dim=1),
    "trace": lambda t: (t(3, 5).trace(), t.ints(0, 9, 4, 2).trace()),
    "diag": lambda t: (t.fixed(4).diag(), t.fixed(4, 4).diag()),
    "fill_diagonal": lambda t: [t.fixed(*shape).fill_diagonal_(2, wrap) for shape, wrap in FILLED],
    **{f"cdist_{p}": lambda t, p=p: torch.cdist(t(2, 3, 5), t(2, 4, 5), p) for p in (0.5, 1, 2, 3, float("inf"))},
    "pdist": lambda t: (F.pdist(t.fixed(5, 3)), F.pdist(t.fixed(4, 3), float("inf"))),
    "renorm": lambda t: (t.fixed(4, 3, 2).renorm(2, 1, 1.5), t.fixed(4, 3).renorm(3, 0, 0.9)),
    "embedding_max_norm": lambda t: F.embedding(t.of(1, 3, 4), t.fixed(5, 3), max_norm=0.9),
    "embedding_bag_sum": lambda t: embedding_bag(t, "sum", per_sample_weights=t.fixed(7)),
    "embedding_bag_mean": lambda t: embedding_bag(t, "mean", padding_idx=4),
    "embedding_bag_max": lambda t: embedding_bag(t, "max", include_last_offset=True),
    **reductions("kl_div", lambda t, how: F.kl_div(t(3, 5), t.fixed(3, 5), reduction=how)),
    **reductions(
        "multilabel_margin",
        lambda t, how: F.multilabel_margin_loss(t.fixed(2, 4), t.of([3, 0, -1, 1], [1, 1, 2, 0]), reduction=how),
    ),
    "channel_shuffle": lambda t: F.channel_shuffle(t.fixed(2, 6, 2, 3), 2),
    "logspace": lambda t: torch.logspace(-1, 2, 7, 3, device=t.device),
    "range": lambda t: torch.range(1, 4, 0.5, device=t.device),
    "searchsorted": lambda t: torch.searchsorted(t.of(1.0, 3, 5), t.of(2.0, 3, 6), right=True),
    "sort_without_indices": lambda t: fused("npu_sort_v2", lambda x: x.sort()[0], t.fixed(3, 9)),
    "put_at_positions": lambda t: fused(
        "npu_scatter",
        lambda x, index, values, dim: x.scatter(dim, index[None].long(), values[None]),
        *(t.fixed(3, 4), t.ints(0, 3, 4).int(), t.fixed(4), 0),
    ),
    "fill_ranges": lambda t: fused(
        "npu_masked_fill_range", fill_ranges, t.fixed(2, 6), t.of([0, 2]).int(), t.of([3, 6]).int(), t.of(9.0), 1
    ),
    "quantize": lambda t: fused(
        "npu_quantize", quantize, t.fixed(3, 4), t.fixed(4) / 99, t.ints(-9, 9, 4).int(), torch.qint8, 1
    ),
    "sign_bits": sign_bits,
    "sync_batch_norm": sync_batch_norm,
    "bert_adam": bert_adam,
    "add_softmax": add_softmax,
    "nearest_in_float64": nearest_in_float64,
    "bools_joined": lambda t: (torch.cat([t.mask(2, 3), t.mask(2, 1)], 1), torch.stack([t.mask(3), t.mask(3)])),
    "unbatched_max_pool": lambda t: F.max_pool2d(t.fixed(3, 4, 6).half(), 2),
    "avg_pool_in_float32": lambda t: F.avg_pool2d(t(2, 3, 4, 6), 2),
    "unbatched_avg_pool": lambda t: F.avg_pool2d(t(3, 4, 6).half(), 2),
    "unbatched_adaptive_pool": lambda t: F.adaptive_avg_pool2d(t(3, 4, 6), 2),
    "unbatched_max_pool3d": lambda t: F.max_pool3d(t(3, 4, 4, 6).half(), 2),
    "unbatched_avg_pool3d": lambda t: F.avg_pool3d(t(3, 4, 4, 6).half().float(), 2).half(),
    "updated_slice": updated_slice,
    "updated_transpose": lambda t: [updated_transpose(t, *shape) for shape in ([3, 5], [16, 16], [20, 40])],
    "blocked_bytes": blocked_bytes,
}
