"""One call of an ATen op for each way through a gradient rule. PyTorch and Jumar both run it as it is written here."""

import torch

generator = torch.Generator().manual_seed(0)


def floats(*shape, low=-2.0, high=2.0):
    return torch.rand(shape, generator=generator) * (high - low) + low


def positive(*shape):
    return floats(*shape, low=0.3)


def whole(*shape):
    """Floats with ties and zeros among them."""
    return torch.randint(-2, 3, shape, generator=generator).float()


def indices(bound, *shape):
    return torch.randint(bound, shape, generator=generator)


def fixed(tensor):
    """An operand for which PyTorch has no gradient."""
    tensor.is_fixed = True
    return tensor


def call(op, *args, **kwargs):
    return op, args, kwargs


ANYWHERE = (
    "neg abs sign floor ceil round trunc exp expm1 sin cos atan sinh cosh asinh erf erfc relu sigmoid tanh silu mish "
    "hardswish hardsigmoid gelu hardtanh softplus leaky_relu elu log_sigmoid_forward"
)
ELEMENTWISE = [
    *(call(op, floats(3, 5) * 2) for op in ANYWHERE.split()),
    *(call(op, positive(3, 5)) for op in ["sqrt", "rsqrt", "reciprocal", "log", "log1p", "log2", "log10", "lgamma"]),
    *(call(op, floats(3, 5, low=-0.9, high=0.9)) for op in ["tan", "asin", "acos", "atanh", "erfinv"]),
    *(call(op, whole(4, 5)) for op in ("abs", "relu")),
    call("acosh", positive(3, 5) + 1),
    call("digamma", torch.tensor([-2.3, -0.6, 0.2, 0.5, 1.0, 3.7, 40.0])),
    call("gelu", floats(3, 5), approximate="tanh"),
    call("hardtanh", floats(3, 5) * 4, 0.0, 6.0),
    call("softplus", floats(3, 5), 2.0, 1.0),
    call("leaky_relu", floats(3, 5), 0.3),
    call("elu", floats(3, 5), 1.5, 0.7, 2.0),
    *(call(op, floats(2, 1, 5), positive(3, 1)) for op in ["add", "sub", "mul", "div", "remainder", "fmod", "atan2"]),
    *(call(op, floats(3, 5), 0.7) for op in ["add", "sub", "rsub", "mul", "div", "remainder", "fmod"]),
    *(call(op, floats(3, 5), floats(5), alpha=-2.5) for op in ("add", "sub")),
    call("div.Tensor_mode", floats(3, 5), positive(5), rounding_mode="floor"),
    *(call(op, whole(4, 5), whole(5)) for op in ("maximum", "minimum", "atan2")),
    *(call("pow", positive(3, 5), exponent) for exponent in (0, 1, 2, 3, -0.5)),
    call("pow", positive(3, 5), floats(5)),
    call("pow", torch.tensor([0.0, 0.0, 2.0]), torch.tensor([0.0, 2.0, 0.0])),
    call("pow", 2.0, floats(5)),
    *(call("clamp", whole(4, 5), *bounds) for bounds in ((-1, 1), (-1, None), (None, 1))),
    call("clamp", whole(6, 5), whole(6, 5), whole(6, 5)),
    call("clamp", whole(6, 5), whole(5), None),
    call("clamp", whole(6, 5), None, whole(5)),
    call("where", floats(3, 5) > 0, floats(5), floats(3, 1)),
    call("masked_fill", floats(3, 5), floats(5) > 0, 4.0),
]

STRUCTURE = [
    call("view", floats(3, 4), [2, 6]),
    call("permute", floats(2, 3, 4), [2, 0, 1]),
    call("expand", floats(3, 1), [2, 3, 4]),
    call("_to_copy", floats(3, 4), dtype=torch.float16),
    call("flip", floats(2, 3, 4), [0, 2]),
    call("tril", floats(2, 4, 4), -1),
    call("triu", floats(4, 5), 1),
    call("slice", floats(3, 9), 1, 1, -1, 3),
    call("slice_backward", floats(3, 2), [3, 9], 1, 1, 5, 2),
    call("slice_scatter", floats(3, 9), floats(3, 3), 1, 2, 8, 2),
    call("select", floats(3, 4), 1, -1),
    call("split_with_sizes", floats(3, 9), [2, 3, 4], 1),
    call("cat", [floats(3, 2), floats(3, 4), floats(3, 1)], 1),
    call("repeat", floats(2, 1, 3), [2, 3, 2, 1]),
    call("roll", floats(3, 4), [1], [1]),
    call("as_strided", floats(4, 5), [3, 3], [2, 1], 4),
    *(call(op, floats(2, 3, 4), [0, 2], keep) for op in ("sum.dim_IntList", "mean.dim") for keep in (False, True)),
    call("mean", floats(3, 4)),
    call("var.correction", floats(3, 6), [1]),
    *(call(op, whole(3, 4, 5), [0, 2]) for op in ("amax", "amin")),
    *(call("prod.dim_int", x, 1) for x in (floats(3, 4), whole(12, 4))),
    *(call(op, floats(3, 6), 1) for op in ("max.dim", "min.dim", "sort", "cummax", "cummin", "cumsum", "cumprod")),
    call("cumprod", whole(8, 5), 1),
    call("topk", floats(6, 3), 2, 0),
    call("index_select", floats(3, 4), 1, indices(4, 7)),
    call("gather", floats(3, 4), 1, indices(4, 2, 6)),
    call("index", floats(3, 4, 2), [indices(3, 5), indices(4, 5)]),
    call("index_add", floats(4, 3), 0, indices(4, 6), floats(6, 3), alpha=2),
    call("index_copy", floats(3, 4), 1, torch.tensor([3, 1]), floats(3, 2)),
    call("scatter", floats(2, 4), 1, torch.tensor([[3, 0], [1, 2]]), floats(2, 2)),
    call("scatter_add", floats(3, 4), 1, indices(4, 3, 6), floats(3, 6)),
    *(
        call("scatter_reduce.two", start, 1, indices(4, 6, 5), whole(6, 5), how, include_self=include_self)
        for how in ("sum", "mean", "prod", "amax", "amin")
        for include_self, start in ((True, whole(6, 4)), (False, floats(6, 4)))
    ),
]


def convolution(x, weight, bias, stride=1, padding=0, dilation=1, transposed=False, extra=0, groups=1):
    axes = x.dim() - 2
    lists = [[stride] * axes, [padding] * axes, [dilation] * axes]
    return call("convolution", x, weight, bias, *lists, transposed, [extra] * axes, groups)


def statistics(channels):
    return fixed(floats(channels)), fixed(positive(channels))


LAYERS = [
    call("mm", floats(3, 4), floats(4, 5)),
    call("addmm", floats(5), floats(3, 4), floats(4, 5)),
    call("bmm", floats(2, 3, 4), floats(2, 4, 5)),
    call("matmul", floats(2, 1, 3, 4), floats(3, 4, 5)),
    convolution(floats(2, 3, 6, 5), floats(4, 3, 3, 2), floats(4), stride=2, padding=1),
    convolution(floats(2, 4, 6, 6), floats(6, 2, 3, 3), None, padding=2, dilation=2, groups=2),
    convolution(floats(2, 3, 7), floats(4, 3, 3), floats(4)),
    convolution(floats(1, 2, 4, 4, 4), floats(3, 2, 2, 2, 2), floats(3)),
    convolution(floats(2, 3, 4, 4), floats(3, 2, 3, 3), floats(2), stride=2, transposed=True, extra=1),
    *(
        call(
            "_native_batch_norm_legit_functional", floats(*shape), floats(3), floats(3), *statistics(3), True, 0.1, 1e-5
        )
        for shape in ((6, 3), (2, 3, 4, 4), (2, 3, 2, 3, 2))
    ),
    call("_native_batch_norm_legit.no_stats", floats(2, 3, 4, 4), None, None, True, 0.1, 1e-5),
    call("_native_batch_norm_legit_no_training", floats(2, 3, 4, 4), floats(3), floats(3), *statistics(3), 0.1, 1e-5),
    call("native_layer_norm", floats(2, 3, 8), [3, 8], floats(3, 8), floats(3, 8), 1e-5),
    call("_fused_rms_norm", floats(3, 8), [8], floats(8), 1e-5),
    call("native_group_norm", floats(2, 6, 3, 3), floats(6), floats(6), 2, 6, 9, 3, 1e-5),
    call("max_pool2d_with_indices", floats(2, 3, 7, 7), [3, 3], [2, 2], [1, 1]),
    call("max_pool3d_with_indices", floats(1, 2, 4, 4, 4), [2, 2, 2]),
    call("avg_pool2d", floats(2, 3, 7, 7), [3, 3], [2, 2], [1, 1], False, False),
    call("avg_pool3d", floats(1, 2, 4, 4, 4), [2, 2, 2]),
    call("_adaptive_avg_pool2d", floats(2, 3, 7, 5), [3, 2]),
    call("adaptive_max_pool2d", floats(2, 3, 7, 5), [3, 2]),
    call("constant_pad_nd", floats(3, 4), [1, 2, -1, 3], 5.0),
    call("replication_pad3d", floats(1, 2, 3, 3, 3), [1, 2, 0, 1, 2, 1]),
    call("reflection_pad2d", floats(2, 3, 4, 4), [1, 2, 0, 3]),
    call("upsample_nearest2d", floats(2, 3, 3, 4), [6, 7]),
    *(call("upsample_bilinear2d", floats(2, 3, 3, 4), [6, 7], corners) for corners in (False, True)),
    call("upsample_trilinear3d", floats(1, 2, 2, 3, 2), [4, 5, 3], False),
    call("grid_sampler_2d", floats(2, 3, 4, 4), floats(2, 3, 5, 2) / 2, 0, 0, False),
    call("embedding", floats(5, 4), indices(5, 3, 6)),
    call("embedding", floats(5, 4), indices(5, 3, 6), 2, True),
    *(call(op, floats(3, 4, 5), 1, False) for op in ("_softmax", "_log_softmax")),
    call("_safe_softmax", floats(3, 4).index_fill(0, torch.tensor(1), -torch.inf), 1),
    call("_scaled_dot_product_flash_attention_for_cpu", *(floats(1, 2, 5, 8) for _ in range(3)), 0.0, True),
    *(
        case
        for reduction in range(3)
        for case in (
            call("nll_loss_forward", floats(6, 4), indices(4, 6), fixed(positive(4)), reduction, 2),
            call("mse_loss", floats(3, 4), floats(3, 4), reduction),
            call("smooth_l1_loss", floats(3, 4), floats(3, 4), reduction, 0.8),
            call("binary_cross_entropy_with_logits", floats(3, 4), floats(3, 4, low=0, high=1), None, None, reduction),
        )
    ),
    call(
        "binary_cross_entropy_with_logits",
        floats(3, 4),
        floats(3, 4, low=0, high=1),
        *(fixed(positive(4)) for _ in "wp"),
    ),
]

# Each with the vendor's op that its gradient must run on.
FOUNDING = [
    (convolution(floats(2, 5, 6, 6), floats(5, 1, 3, 3), None, padding=1, groups=5), "DepthwiseConv2DBackpropFilter"),
    (call("replication_pad2d", floats(2, 3, 4, 4), [1, 2, 0, 3]), "PadV3Grad"),
    (
        call("slow_conv_transpose2d", floats(2, 3, 4, 4), floats(3, 2, 3, 3), [3, 3], floats(2), [2, 2]),
        "Conv2DBackpropFilter",
    ),
    (call("upsample_trilinear3d", floats(1, 2, 2, 3, 2), [3, 5, 3], False, 1.9, 1.9, 1.9), "UpsampleTrilinear3dGrad"),
    (call("affine_grid_generator", floats(2, 2, 3), [2, 3, 4, 5], False), "BatchMatMul"),
]

# Kernels of the emulator that no model, fusion or optimiser in the other tests reaches.
OWN_KERNELS = {
    "BNTrainingUpdateV2": call("_native_batch_norm_legit.no_stats", floats(2, 18, 3, 3), None, None, True, 0.1, 1e-5),
    "BatchMatMulV2": call("baddbmm", floats(5), floats(2, 3, 4), floats(2, 4, 5)),
    "Digamma": call("digamma", floats(3, 5) * 4),
    "Lgamma": call("lgamma", floats(3, 5) * 4),
    "SplitD": call("cat", [floats(3, 2), floats(3, 2)], 1),
    "SplitVD": call("cat", [floats(3, 2), floats(3, 5)], 1),
    "StridedSliceGrad": call("slice", floats(2, 7), 1, 1, 7, 2),
    "UnsortedSegmentMax": call("scatter_reduce.two", floats(4), 0, indices(3, 9), floats(9), "amax"),
    "UnsortedSegmentMin": call("scatter_reduce.two", floats(4), 0, indices(3, 9), floats(9), "amin"),
}

CASES = ELEMENTWISE + STRUCTURE + LAYERS + [case for case, _ in FOUNDING] + list(OWN_KERNELS.values())
