"""Each way that a layer is lowered, forward and backward, against float64.

A case runs in float32 on the 910B and in float16 on the 910A, and in the settings that it names besides.
The other settings are marked exhaustive.
"""

from functools import partial

import pytest
import torch
import torch.nn.functional as F
from one_op import check_one_op
from oracle import check, compiled
from settings import SETTINGS, case, check_in, options_of

import jumar

MAP, VOLUME = (2, 18, 9, 11), (2, 5, 4, 6, 7)
A32, B16, BF16 = "910A-float32", "910B-float16", "910B-bfloat16"
generator = torch.Generator().manual_seed(0)


def classes(count, *shape):
    return torch.randint(count, shape, generator=generator)


def attention(**options):
    return partial(F.scaled_dot_product_attention, **options)


def resize(mode, **options):
    return partial(F.interpolate, mode=mode, **options)


def tracked_batch_norm(x, weight, bias, training=True):
    mean, var = torch.full_like(bias, 0.5).detach(), torch.full_like(bias, 2).detach()
    return F.batch_norm(x, mean, var, weight, bias, training, momentum=0.3), mean, var


WITH_AN_EMPTY_ROW = (classes(2, 2, 1, 5, 7) > 0).index_fill(2, torch.tensor([3]), False)
HEADS = [(2, 4, 5, 8), (2, 4, 7, 8), (2, 4, 7, 8)]

CONVOLUTIONS = {
    "conv1d": (partial(F.conv1d, stride=2, padding=3, dilation=2), [(2, 5, 19), (7, 5, 3), (7,)]),
    "conv2d": (partial(F.conv2d, stride=(2, 1), padding=(0, 2)), [MAP, (20, 18, 2, 3), (20,)], BF16),
    "conv2d grouped": (partial(F.conv2d, groups=3), [MAP, (21, 6, 3, 3)]),
    "conv3d": (partial(F.conv3d, stride=(1, 2, 1), padding=1), [VOLUME, (18, 5, 3, 2, 3), (18,)], BF16),
    "transposed 1d": (partial(F.conv_transpose1d, stride=3, output_padding=2, groups=2), [(2, 6, 9), (6, 5, 4), (10,)]),
    "transposed past a stride": (partial(F.conv_transpose2d, dilation=3, output_padding=(2, 1)), [MAP, (18, 3, 2, 2)]),
    "transposed 3d": (partial(F.conv_transpose3d, stride=2, padding=1), [VOLUME, (5, 3, 3, 3, 3), (3,)]),
    "conv1d with a long kernel": (partial(F.conv1d, stride=160, padding=40), [(2, 2, 1000), (3, 2, 400), (3,)]),
    "transposed with a long stride": (partial(F.conv_transpose1d, stride=128), [(2, 3, 5), (3, 2, 300)]),
    "conv1d on a long signal": (partial(F.conv1d, stride=5, padding=2), [(2, 2, 9001), (3, 2, 10), (3,)]),
    "transposed to a long signal": (partial(F.conv_transpose1d, stride=8), [(1, 3, 600), (3, 2, 16), (2,)]),
    "conv2d with wide padding": (partial(F.conv2d, padding=(0, 260)), [(1, 2, 3, 4), (3, 2, 2, 2)]),
}
CASES = CONVOLUTIONS | {
    "linear": (F.linear, [(2, 5, 7), (19, 7), (19,)], BF16, A32),
    "addmm scaled": (partial(torch.addmm, beta=0.5, alpha=-2), [(5, 1), (5, 7), (7, 3)]),
    "addmm of nothing": (torch.addmm, [(3,), (5, 0), (0, 3)]),
    "baddbmm": (torch.baddbmm, [(3,), (2, 5, 7), (2, 7, 3)]),
    "max pool": (lambda x: F.max_pool2d(x, 3, 2, 1), [MAP], A32, BF16),
    "max pool after a norm": (lambda x: F.max_pool2d(F.batch_norm(x, None, None, training=True), 2), [MAP]),
    "max pool ceil": (lambda x: F.max_pool2d(x, 2, ceil_mode=True), [MAP[1:]]),
    "max pool indices": (lambda x: F.max_pool2d(x, 3, 2, 1, dilation=2, return_indices=True), [MAP]),
    "max pool ties": (lambda x: F.max_pool3d(x.relu(), 2), [VOLUME], A32, B16),
    "adaptive max pool": (lambda x: F.adaptive_max_pool2d(x, (4, 5)), [MAP]),
    "average pool": (lambda x: F.avg_pool2d(x, 3, 2, 1), [MAP], A32),
    "average pool inside": (lambda x: F.avg_pool2d(x, 3, 1, 1, count_include_pad=False), [MAP]),
    "average pool ceil": (lambda x: F.avg_pool2d(x, 4, 3, 1, ceil_mode=True), [MAP]),
    "average pool 3d": (lambda x: F.avg_pool3d(x, 2, divisor_override=3), [VOLUME]),
    "adaptive average pool": (lambda x: F.adaptive_avg_pool2d(x, (4, 13)), [MAP]),
    "batch norm": (tracked_batch_norm, [MAP, (18,), (18,)], BF16),
    "batch norm 1d": (tracked_batch_norm, [(9, 5), (5,), (5,)]),
    "batch norm 3d": (tracked_batch_norm, [VOLUME, (5,), (5,)]),
    "batch norm eval": (partial(tracked_batch_norm, training=False), [VOLUME, (5,), (5,)]),
    "instance norm": (lambda x, w: F.instance_norm(x, weight=w), [(2, 32, 5, 6), (32,)]),
    "instance norm 3d": (F.instance_norm, [VOLUME]),
    "layer norm": (lambda x, w, b: F.layer_norm(x, (9, 11), w, b), [MAP, (9, 11), (9, 11)], B16, BF16, A32),
    "group norm": (lambda x, w, b: F.group_norm(x, 3, w, b), [MAP, (18,), (18,)]),
    "rms norm": (lambda x, w: F.rms_norm(x, (11,), w, 1e-5), [MAP, (11,)]),
    "weight norm": (lambda v, g: torch._weight_norm(v, g, 0), [MAP, (2, 1, 1, 1)]),
    "constant pad": (lambda x: F.pad(x, (2, -1, 0, 3, 1, 0), value=1.5), [MAP]),
    "reflection pad": (lambda x: F.pad(x, (9, -4, 1, 2), "reflect"), [MAP]),
    "reflection pad 3d": (lambda x: F.pad(x, (1, 2, 0, 1, 3, 1), "reflect"), [VOLUME]),
    "replication pad 1d": (lambda x: F.pad(x, (3, 1), "replicate"), [(2, 3, 5)]),
    "circular pad": (lambda x: F.pad(x, (3, 1, 2, 0), "circular"), [MAP]),
    "nearest": (resize("nearest", scale_factor=2), [MAP], BF16),
    "nearest by a fraction": (resize("nearest", scale_factor=1.7), [MAP]),
    "nearest to a size": (resize("nearest", size=7), [(2, 3, 5)]),
    "nearest 3d": (resize("nearest", scale_factor=2), [VOLUME]),
    "nearest exact": (resize("nearest-exact", size=(5, 14)), [MAP]),
    "linear 1d": (resize("linear", size=12, align_corners=True), [(2, 3, 5)]),
    "bilinear": (resize("bilinear", size=(14, 7)), [MAP]),
    "bilinear by a fraction": (resize("bilinear", scale_factor=1.9), [MAP]),
    "trilinear by a fraction": (resize("trilinear", scale_factor=1.9), [VOLUME]),
    "bicubic": (resize("bicubic", size=(14, 7)), [MAP]),
    "antialiased": (resize("bicubic", size=(4, 15), antialias=True), [MAP]),
    "affine grid": (lambda theta: F.affine_grid(theta, (1, 3, 1, 5), align_corners=False), [(1, 2, 3)]),
    "grid sample": (partial(F.grid_sample, padding_mode="border", align_corners=False), [MAP, (2, 4, 5, 2)]),
    "grid sample 3d": (partial(F.grid_sample, align_corners=True), [VOLUME, (2, 3, 4, 5, 3)]),
    "softmax": (lambda x: (x.softmax(1), x.log_softmax(-1)), [MAP], BF16),
    "cross entropy": (partial(F.cross_entropy, ignore_index=2), [(9, 5), classes(5, 9)], BF16),
    "cross entropy 2d": (partial(F.cross_entropy, reduction="none"), [MAP, classes(18, 2, 9, 11)]),
    "mean squared error": (F.mse_loss, [MAP, MAP]),
    "smooth l1": (partial(F.smooth_l1_loss, beta=0.5, reduction="none"), [MAP, MAP]),
    "logistic loss": (F.binary_cross_entropy_with_logits, [(6, 5), torch.rand(6, 5, generator=generator)]),
    "embedding": (partial(F.embedding, padding_idx=1, scale_grad_by_freq=True), [classes(6, 3, 7), (6, 5)]),
    "causal attention": (attention(is_causal=True), HEADS, B16, BF16),
    "masked attention": (attention(scale=0.2), [*HEADS, WITH_AN_EMPTY_ROW], B16),
    "grouped-query attention": (attention(enable_gqa=True), [HEADS[0], (2, 2, 7, 8), (2, 2, 7, 8)]),
    "attention of one head": (attention(), [(2, 5, 8), (2, 7, 8), (2, 7, 3), WITH_AN_EMPTY_ROW[:, 0]]),
}


RUNS = [
    case(name, setting, exhaustive=setting not in ["910B-float32", "910A-float16", "950-float32", *CASES[name][2:]])
    for name in CASES
    for setting in SETTINGS
    if setting != A32 or name not in CONVOLUTIONS
]


@pytest.mark.parametrize(("name", "setting"), RUNS)
def test_a_layer_matches_float64(name, setting):
    check_in(setting, *CASES[name][:2])


@pytest.mark.parametrize("setting", SETTINGS)
def test_norms_keep_their_digits_beside_a_large_mean(setting):
    def norms(x, weight, bias):
        layers = tracked_batch_norm(x, weight, bias), tracked_batch_norm(x[:, :, None], weight, bias)
        return layers, F.instance_norm(x), F.group_norm(x, 3), x.var((0, 2, 3))

    check_in(setting, norms, [torch.randn(MAP, generator=generator) + 1000, (18,), (18,)])


@pytest.mark.parametrize("setting", SETTINGS)
def test_norms_of_constant_channels_are_zero(setting):
    _, dtype = SETTINGS[setting]

    def norms(x, identity):
        # A convolution's result is not centred.
        maps = [x, x.flatten(2), x[:, :, None], *([F.conv2d(x, identity)] if dtype != torch.float32 else [])]
        variances = [torch.zeros(x.shape[1], dtype=dtype) for _ in maps]
        tracked = [F.batch_norm(y, var.clone(), var, training=True) for y, var in zip(maps, variances, strict=True)]
        return [*tracked, *(F.batch_norm(y, None, None, training=True) for y in maps), F.instance_norm(x)], variances

    x = (10.1 * 1.3 ** torch.arange(18)).to(dtype)[:, None, None].repeat(8, 1, 28, 28)
    normalised, variances = compiled(norms, **options_of(setting))(x, torch.eye(18, dtype=dtype)[..., None, None])
    assert all(y.abs().max() < 0.05 for y in normalised)
    assert all(var.min() >= 0 for var in variances)


@pytest.mark.parametrize(
    "norm", [torch.nn.GroupNorm(2, 4), torch.nn.LayerNorm(11), torch.nn.InstanceNorm2d(4)], ids=str
)
def test_a_float32_norm_takes_float16_under_autocast(norm):
    model = torch.nn.Sequential(torch.nn.Conv2d(18, 4, 1), norm)
    check(model, torch.randn(MAP), autocast=torch.float16, soc="Ascend910A")


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ([5], [5]),
        ([2, 3, 5], [5]),
        ([5], [2, 5, 3]),
        ([2, 3, 5], [5, 4]),
        ([2, 1, 3, 5], [4, 5, 2]),
        ([2, 1, 2, 1, 2, 3, 5], [2, 1, 1, 1, 5, 2]),
    ],
)
def test_matmul_broadcasts(left, right, tmp_path):
    x, y = (torch.randn(shape).half().double().requires_grad_() for shape in (left, right))
    grad = torch.randn_like(x @ y).half()
    inputs, expected = {"x": x.detach().half(), "y": y.detach().half()}, torch.autograd.grad(x @ y, [x, y], grad)
    check_one_op(tmp_path, inputs, "matmul(%x, %y)", "%z", [(x @ y).detach()], "Ascend910A")
    call = "matmul_backward(%g, %x, %y, [true, true])"
    check_one_op(tmp_path, inputs | {"g": grad}, call, "%dx, %dy", expected, "Ascend910A")


def test_backward_ops_need_no_forward_op_in_their_graph(tmp_path):
    aten, x, grad, weight = torch.ops.aten, torch.randn(MAP), torch.randn(MAP), torch.randn(18)
    _, mean, invstd = aten.native_batch_norm(x, weight, None, None, None, True, 0.1, 1e-5)
    inputs = {"g": grad, "x": x, "w": weight, "mean": mean, "invstd": invstd}
    expected = aten.native_batch_norm_backward(grad, x, weight, None, None, mean, invstd, True, 1e-5, [True] * 3)
    call = "native_batch_norm_backward(%g, %x, %w, none, none, %mean, %invstd, true, 1e-5, [true, true, true])"
    check_one_op(tmp_path, inputs, call, "%dx, %dw, %db", expected, "Ascend910A")

    indices = F.max_pool2d(x, 3, 1, 1, return_indices=True)[1]
    expected = aten.max_pool2d_with_indices_backward(grad, x, 3, 1, 1, 1, False, indices)
    call = "max_pool2d_with_indices_backward(%g, %x, 3, 1, 1, 1, false, %i)"
    check_one_op(tmp_path, {"g": grad, "x": x, "i": indices}, call, "%dx", [expected], "Ascend910A")

    call = "native_dropout_backward(%g, %mask, 2.0)"
    check_one_op(tmp_path, {"g": grad, "mask": x > 0}, call, "%dx", [grad * (x > 0) * 2], "Ascend910A")


def test_the_910a_refuses_a_float32_convolution():
    with pytest.raises(Exception, match="allow_float16"):
        compiled(lambda x, weight: F.conv2d(x, weight), soc="Ascend910A")(torch.randn(MAP), torch.randn(4, 18, 3, 3))


@pytest.mark.parametrize("soc", ["Ascend910A", "Ascend910B2"])
def test_dropout_shares_one_bit_mask_with_its_backward(soc):
    x = torch.ones(64, 160, requires_grad=True)
    first, second = compiled(lambda x: (F.dropout(x, 0.25), F.dropout(x, 0.25)), soc=soc)(x)
    (gradient,) = torch.autograd.grad([first, second], x, [torch.ones_like(x), torch.zeros_like(x)])
    torch.testing.assert_close(gradient, first)
    assert first.unique().tolist() == pytest.approx([0, 4 / 3])
    assert (first == 0).float().mean().item() == pytest.approx(0.25, abs=0.02)
    assert ((first == 0) & (second == 0)).float().mean().item() == pytest.approx(0.25**2, abs=0.02)
    assert "bool[" not in jumar.reports()[-1].programs[0].compiled
