"""Convolutions, pools and resampling."""

import pytest
import torch
import torch.nn.functional as F
from harness import ON_950, cases_test, issuing, kernels


def resized(mode, shape, **options):
    """Up and down, by a size and by a factor that does not divide the size."""
    sizes = [{"size": [7, 3, 4][: len(shape)]}, {"scale_factor": 1.7}]
    return lambda t: [F.interpolate(t(2, 3, *shape), mode=mode, **size, **options) for size in sizes]


def sampled(*space):
    modes = [("bilinear", "zeros", False), ("bilinear", "border", True), ("nearest", "reflection", False)]
    return lambda t: [F.grid_sample(t(2, 3, *space), t(2, *space, len(space)), *mode) for mode in modes]


def unpooled(pool, unpool, *space):
    def case(t):
        x = t.fixed(2, 3, *space)
        return unpool(
            t(2, 3, *(size // 2 for size in space)), pool(x.cpu().float(), 2, return_indices=True)[1].to(t.device), 2
        )

    return case


CASES = {
    "Convolution ConvolutionBackward": lambda t: F.conv2d(
        t(2, 6, 9, 8), t(4, 3, 3, 2), t(4), (2, 1), (1, 0), (1, 2), 2
    ),
    "Convolution: one axis": lambda t: F.conv1d(t(2, 3, 9), t(4, 3, 3), t(4), 2, 1),
    "Convolution: three axes": lambda t: F.conv3d(t(2, 3, 4, 5, 6), t(4, 3, 2, 3, 3), None, (1, 2, 1), 1),
    "Convolution: depthwise, channels last": lambda t: F.conv2d(
        t(2, 5, 5, 4).permute(0, 3, 1, 2), t(8, 1, 3, 3), groups=4
    ),
    "Convolution: a product": lambda t: F.conv2d(t(2, 3, 4, 4), t(5, 3, 4, 4), t(5)),
    "Convolution: transposed": lambda t: [
        F.conv_transpose1d(t(2, 4, 5), t(4, 3, 3), t(3), 2, 1, 1),
        F.conv_transpose2d(t(2, 4, 5, 4), t(4, 3, 3, 2), t(6), (2, 3), (1, 0), (1, 2), 2, (1, 2)),
        F.conv_transpose2d(t(1, 2, 4, 4), t(2, 3, 3, 3), None, (1, 2), (0, 1), (2, 3), 1, 4),
        F.conv_transpose3d(t(1, 2, 3, 3, 3), t(2, 3, 2, 2, 2), None, 2),
    ],
    "ConvDepthwise2d": lambda t: (
        torch._C._nn._conv_depthwise2d(t.fixed(2, 3, 5, 5), t.fixed(3, 1, 3, 3), (3, 3), None, (1, 1), (1, 1), (1, 1))
        if t.device == "npu"
        else F.conv2d(t.fixed(2, 3, 5, 5), t.fixed(3, 1, 3, 3), padding=1, groups=3)
    ),
    "MaxPool2dWithMask@910B MaxPool2dWithMaskBackward@910B MaxPool2dWithIndices@950 MaxPool2dWithIndicesBackward@950": (
        lambda t: [
            F.max_pool2d(t(2, 3, 7, 8), 3, 2, 1, ceil_mode=True),
            F.max_pool2d(t(3, 9, 9), 1),
            F.max_pool1d(t(2, 3, 8), 2),
        ]
    ),
    "MaxPool3dWithArgmax MaxPool3dWithArgmaxBackward": lambda t: [
        F.max_pool3d(t(2, 3, 4, 5, 6), 2),
        F.max_pool3d(t(3, 5, 5, 5), 2, 1, 1, 2),
    ],
    "AdaptiveMaxPool2d AdaptiveMaxPool2dBackward": lambda t: F.adaptive_max_pool2d(t(2, 3, 7, 8), (3, 5), True),
    "AdaptiveMaxPool3d AdaptiveMaxPool3dBackward": lambda t: F.adaptive_max_pool3d(t(2, 3, 4, 5, 6), (3, 2, 4)),
    "MaxUnpool2d": unpooled(F.max_pool2d, F.max_unpool2d, 4, 6),
    "MaxUnpool3d": unpooled(F.max_pool3d, F.max_unpool3d, 2, 4, 6),
    "AvgPool2d AvgPool2dBackward": lambda t: [
        F.avg_pool2d(t(2, 3, 7, 8), 3, 2, 1, True, False),
        F.avg_pool2d(t(3, 6, 6), (2, 3), divisor_override=5),
    ],
    "AvgPool3d AvgPool3dBackward": lambda t: F.avg_pool3d(t(2, 3, 4, 5, 6), 3, 2, 1),
    "AdaptiveAvgPool2d AdaptiveAvgPool2dBackward": lambda t: F.adaptive_avg_pool2d(t(2, 3, 7, 8), (3, 5)),
    "AdaptiveAvgPool3d AdaptiveAvgPool3dBackward": lambda t: F.adaptive_avg_pool3d(t(3, 4, 5, 6), (3, 2, 4)),
    "UpsampleNearest1dV2 UpsampleNearest1dBackward": resized("nearest", [5]),
    "UpsampleNearest2dV2 UpsampleNearest2dBackward": resized("nearest", [5, 6]),
    "UpsampleNearest3d UpsampleNearest3dBackward": resized("nearest", [3, 5, 4]),
    "UpsampleNearestExact1d UpsampleNearestExact1dBackward": resized("nearest-exact", [5]),
    "UpsampleNearestExact2d UpsampleNearestExact2dBackward": resized("nearest-exact", [5, 6]),
    "UpsampleNearestExact3d UpsampleNearestExact3dBackward": resized("nearest-exact", [3, 5, 4]),
    "UpsampleLinear1d UpsampleLinear1dBackward": resized("linear", [5]),
    "UpsampleBilinear2d UpsampleBilinear2dBackwardV2": resized("bilinear", [5, 6]),
    "UpsampleBilinear2d: aligned": resized("bilinear", [5, 6], align_corners=True),
    "UpsampleTrilinear3d UpsampleTrilinear3dBackward": resized("trilinear", [3, 5, 4]),
    "UpsampleBicubic2d UpsampleBicubic2dBackward": resized("bicubic", [5, 6]),
    "UpsampleBilinear2dAA UpsampleBilinear2dAABackward": resized("bilinear", [5, 9], antialias=True),
    "UpsampleBicubic2dAA UpsampleBicubic2dAAGrad": resized("bicubic", [5, 9], antialias=True),
    "GridSampler2D GridSampler2DBackward": sampled(4, 5),
    "GridSampler3D GridSampler3DBackward": sampled(3, 4, 5),
    "AffineGrid": lambda t: F.affine_grid(t.fixed(2, 2, 3), (2, 1, 4, 5), align_corners=False),
}

test_values = cases_test(CASES)


def test_a_910b_converts_every_operand_and_result_of_a_convolution():
    x, weight = torch.randn(2, 3, 8, 8).half().npu(), torch.randn(4, 3, 3, 3).half().npu().requires_grad_()
    with issuing("Convolution ConvolutionBackward") as launches:
        F.conv2d(x, weight).backward(torch.ones(2, 4, 6, 6).half().npu())
    convert = [] if ON_950 else ["TransData"]
    assert kernels(launches, "Convolution") == [[*convert * 2, "Conv2D", *convert]]
    assert kernels(launches, "ConvolutionBackward") == [[*convert * 3, "Conv2DBackpropFilter", *convert, "Cast"]]


@pytest.mark.skipif(ON_950, reason="a 950 gives positions")
def test_the_mask_of_a_max_pool_begins_with_its_positions():
    x = torch.randn(1, 2, 6, 6)
    mask, positions = (F.max_pool2d(it, 2, return_indices=True)[1].cpu().flatten() for it in (x.npu(), x))
    assert mask.view(torch.int32)[: len(positions)].tolist() == positions.tolist()
