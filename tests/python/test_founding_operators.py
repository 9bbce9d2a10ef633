"""The five founding operators, under their own names in `.jir`, against float64 over seeded random arguments."""

import json
import random
from dataclasses import dataclass

import pytest
import torch
import torch.nn.functional as F
from one_op import check_one_op, write_graph
from settings import SETTINGS, options_of

from jumar import _native

DRAWS = 12
CHANNELS = [1, 3, 16, 20, 33]


@dataclass
class Case:
    shapes: dict[str, list[int]]
    call: str
    """The op and its arguments, which refer to the inputs by name."""
    reference: object
    """Takes the inputs in float64 and gives the results."""
    results: str = "%y"


def gradients(function, grad, *inputs):
    leaves = [x.clone().requires_grad_() for x in inputs]
    return torch.autograd.grad(function(*leaves), leaves, grad)


def zeros(shape):
    return torch.zeros(shape, dtype=torch.float64)


def pair(draw, least, most):
    return [draw.randint(least, most) for _ in range(2)]


def depthwise_backward(draw):
    channels, multiplier = draw.choice(CHANNELS), draw.choice([1, 1, 2])
    kernel, stride, padding, dilation = pair(draw, 1, 4), pair(draw, 1, 3), pair(draw, 0, 3), pair(draw, 1, 2)
    x, w = [draw.randint(1, 3), channels, *pair(draw, 7, 12)], [channels * multiplier, 1, *kernel]

    def forward(x, w):
        return F.conv2d(x, w, None, stride, padding, dilation, channels)

    call = draw.choice(
        [
            f"_conv_depthwise2d_backward(%g, %x, %w, {kernel}, {stride}, {padding}, {dilation}, [true, true])",
            f"convolution_backward(%g, %x, %w, none, {stride}, {padding}, {dilation}, false, [0], {channels},"
            " [true, true, false])",
        ]
    )
    shapes = {"g": list(forward(zeros(x), zeros(w)).shape), "x": x, "w": w}
    results = "%dx, %dw" if call.startswith("_") else "%dx, %dw, _"
    return Case(shapes, call, lambda g, x, w: gradients(forward, g, x, w), results)


def replication_pad_backward(draw):
    x = [*draw.choice([[], [2]]), draw.choice(CHANNELS), *pair(draw, 5, 9)]
    padding = pair(draw, -2, 6) + pair(draw, -2, 6)

    def forward(x):
        return F.pad(x, padding, "replicate")

    shapes = {"g": list(forward(zeros(x)).shape), "x": x}
    return Case(shapes, f"replication_pad2d_backward(%g, %x, {padding})", lambda g, x: gradients(forward, g, x))


def transposed_convolution(draw):
    kernel, stride, padding, dilation = pair(draw, 1, 4), pair(draw, 1, 3), pair(draw, 0, 2), pair(draw, 1, 3)
    extra = [draw.randrange(max(both)) for both in zip(stride, dilation, strict=True)]
    channels, out = draw.choice(CHANNELS), draw.choice(CHANNELS)
    shapes = {"x": [*draw.choice([[], [2]]), channels, *pair(draw, 5, 8)], "w": [channels, out, *kernel]}
    shapes |= draw.choice([{}, {"b": [out]}])
    bias = "%b" if "b" in shapes else "none"
    call = f"slow_conv_transpose2d(%x, %w, {kernel}, {bias}, {stride}, {padding}, {extra}, {dilation})"
    return Case(shapes, call, lambda x, w, b=None: [F.conv_transpose2d(x, w, b, stride, padding, extra, 1, dilation)])


def trilinear_backward(draw):
    x = [draw.randint(1, 2), draw.choice(CHANNELS), draw.randint(2, 4), *pair(draw, 2, 10)]
    scales, corners = [draw.choice([0.6, 1.0, 1.1, 1.9, 2.0, 2.2]) for _ in range(3)], draw.random() < 0.3
    size = [int(edge * scale) for edge, scale in zip(x[2:], scales, strict=True)]
    given = draw.choice([scales, scales, [], scales[:1]])
    call = f"upsample_trilinear3d_backward(%g, {size}, {x}, {', '.join(map(json.dumps, [corners, *given]))})"
    backward = torch.ops.aten.upsample_trilinear3d_backward
    return Case({"g": x[:2] + size}, call, lambda g: [backward(g, size, x, corners, *given)])


def affine_grid_backward(draw):
    axes, corners = draw.randint(2, 3), draw.random() < 0.5
    size = [draw.randint(1, 3), 3, *(draw.choice([1, 2, 7, 18]) for _ in range(axes))]

    def reference(g):
        theta = zeros([size[0], axes, axes + 1])
        return gradients(lambda theta: torch.affine_grid_generator(theta, size, corners), g, theta)

    call = f"affine_grid_generator_backward(%g, {size}, {json.dumps(corners)})"
    return Case({"g": [size[0], *size[2:], axes]}, call, reference)


CONVOLUTIONS = [depthwise_backward, transposed_convolution]
OTHERS = [replication_pad_backward, trilinear_backward, affine_grid_backward]
RUNS = [(operator, setting) for operator in CONVOLUTIONS for setting in SETTINGS if setting != "910A-float32"]
RUNS += [(operator, setting) for operator in OTHERS for setting in SETTINGS]


@pytest.mark.parametrize(("operator", "setting"), RUNS)
def test_an_operator_matches_float64(operator, setting, tmp_path):
    _, dtype = SETTINGS[setting]
    for seed in range(DRAWS):
        case = operator(random.Random(f"{setting} {seed}"))
        inputs = {name: torch.randn(shape).to(dtype) for name, shape in case.shapes.items()}
        expected = case.reference(*(x.double() for x in inputs.values()))
        check_one_op(tmp_path, inputs, case.call, case.results, expected, **options_of(setting))


MAP, FILTER = [2, 20, 8, 8], [20, 1, 3, 3]
DEPTHWISE, PAD = {"g": MAP, "x": MAP, "w": FILTER}, {"g": [2, 20, 15, 11], "x": MAP}
TRANSPOSED, VOLUME, GRID = {"x": MAP, "w": [20, 6, 3, 3], "b": [6]}, {"g": [1, 2, 3, 5, 7]}, {"g": [2, 4, 5, 2]}

COMMANDS = {
    "depthwise forward": (DEPTHWISE, "_conv_depthwise2d(%x, %w, 3, none, 1, 1)", "%y", ["DepthwiseConv2D"]),
    "depthwise": (
        DEPTHWISE,
        "_conv_depthwise2d_backward(%g, %x, %w, 3, 1, 1)",
        "%dx, %dw",
        ["DepthwiseConv2DBackpropInput", "DepthwiseConv2DBackpropFilter", "Cast"],
    ),
    "depthwise masked": (
        DEPTHWISE,
        "convolution_backward(%g, %x, %w, none, 1, 1, 1, false, 0, 20, [true, false, false])",
        "%dx, _, _",
        ["DepthwiseConv2DBackpropInput"],
    ),
    "depthwise with a multiplier": (
        {"g": [2, 40, 8, 8], "x": MAP, "w": [40, 1, 3, 3]},
        "_conv_depthwise2d_backward(%g, %x, %w, 3, 1, 1)",
        "%dx, %dw",
        ["Conv2DBackpropInput", "Conv2DBackpropFilter", "Cast"],
    ),
    "pad": (PAD, "replication_pad2d_backward(%g, %x, [1, 2, 3, 4])", "%y", ["PadV3Grad"]),
    "transposed": (TRANSPOSED, "slow_conv_transpose2d(%x, %w, 3, %b, [2, 3], 1, [1, 2])", "%y", ["Conv2DTranspose"]),
    "trilinear": (
        VOLUME,
        "upsample_trilinear3d_backward(%g, [3, 5, 7], [1, 2, 2, 3, 4], false, 1.9, 1.9, 1.9)",
        "%y",
        ["UpsampleTrilinear3dGrad"],
    ),
    "affine grid": (GRID, "affine_grid_generator_backward(%g, [2, 3, 4, 5], false)", "%y", ["BatchMatMul"]),
}


def halves(shapes):
    return {name: torch.empty(shape, dtype=torch.float16) for name, shape in shapes.items()}


def step_commands(graph, soc, capfd):
    assert _native.main(["jumar", "compile", graph, "--soc", soc, "--interface", "aclop", "--json"]) == 0
    stages = json.loads(capfd.readouterr().out)["stages"]
    return [command for stage in stages if stage["stage"] != "load" for command in stage["commands"]]


@pytest.mark.parametrize("soc", ["Ascend910A", "Ascend910B2"])
@pytest.mark.parametrize("name", COMMANDS)
def test_an_operator_issues_its_own_commands_and_only_conversions_besides(name, soc, tmp_path, capfd):
    shapes, call, results, expected = COMMANDS[name]
    commands = step_commands(write_graph(tmp_path, halves(shapes), call, results), soc, capfd)
    assert sorted(command["op"] for command in commands if not command["is_conversion"]) == sorted(expected)
    if "Conv2D" in expected[0]:
        assert "@NC1HWC0" in next(c["listing"] for c in commands if c["op"] == expected[0]).split("->")[-1]
    elif expected == ["BatchMatMul"] and soc == "Ascend910A":
        assert len(commands) == 3, "the 910A multiplies only in FRACTAL_NZ, so one conversion in and one out"
    else:
        assert len(commands) == 1


@pytest.mark.parametrize("soc", ["Ascend910B2", "Ascend950PR_9599"])
@pytest.mark.parametrize("name", COMMANDS)
def test_no_operator_needs_the_ai_cpu_where_there_is_aclnn(name, soc, tmp_path, capfd):
    shapes, call, results, _ = COMMANDS[name]
    graph = write_graph(tmp_path, halves(shapes), call, results)
    assert _native.main(["jumar", "compile", graph, "--soc", soc, "--json"]) == 0
    assert json.loads(capfd.readouterr().out)["step"]["ai_cpu_commands"] == 0


def test_no_padding_issues_nothing(tmp_path, capfd):
    graph = tmp_path / "graph.jir"
    graph.write_text(
        "jir 1\n%g = input : f16[2,3,4]\n%dx = aten.replication_pad2d_backward(%g, %g, [0, 0, 0, 0])\n"
        "%y = aten.relu(%dx)\noutput %y\n"
    )
    assert [command["op"] for command in step_commands(str(graph), "Ascend910A", capfd)] == ["Relu"]


INVALID = [
    (DEPTHWISE, "_conv_depthwise2d(%x, %w, 2, none)", "kernel_size"),
    (DEPTHWISE, "_conv_depthwise2d(%x, %w, 3, %w)", "bias"),
    (DEPTHWISE | {"w": [30, 1, 3, 3]}, "_conv_depthwise2d_backward(%g, %x, %w, 3, 1, 1)", "weight"),
    (DEPTHWISE | {"x": MAP[1:]}, "_conv_depthwise2d_backward(%g, %x, %w, 3, 1, 1)", "self"),
    (DEPTHWISE, "_conv_depthwise2d_backward(%g, %x, %w, 3, 1, 0)", "grad_output"),
    (DEPTHWISE, "_conv_depthwise2d_backward(%g, %x, %w, 3, 0, 1)", "stride"),
    (DEPTHWISE, "_conv_depthwise2d_backward(%g, %x, %w, 3, 1, 1, 1, [true])", "output_mask"),
    (DEPTHWISE, "convolution_backward(%g, %x, %w, none, 1, 1, 1, false, 0, 3, [true, true, true])", "groups"),
    (PAD, "replication_pad2d_backward(%g, %x, [1, 2])", "padding"),
    (PAD, "replication_pad2d_backward(%g, %x, [-4, -4, 0, 0])", "padding"),
    (PAD, f"replication_pad2d_backward(%g, %x, [{2**63 - 1}, 1, 0, 0])", "padding"),
    (PAD, "replication_pad2d_backward(%g, %x, [3, 4, 1, 2])", "grad_output"),
    (PAD | {"x": [8, 8]}, "replication_pad2d_backward(%g, %x, [1, 2, 3, 4])", "self"),
    (TRANSPOSED, "slow_conv_transpose2d(%x, %w, [3, 0], none)", "kernel_size"),
    (TRANSPOSED, "slow_conv_transpose2d(%x, %w, 3, none, [1, 2, 3])", "stride"),
    (TRANSPOSED, "slow_conv_transpose2d(%x, %w, 3, none, padding=-1)", "padding"),
    (TRANSPOSED, "slow_conv_transpose2d(%x, %w, 3, none, padding=5)", "padding"),
    (TRANSPOSED, "slow_conv_transpose2d(%x, %w, 3, none, dilation=0)", "dilation"),
    (TRANSPOSED, "slow_conv_transpose2d(%x, %w, 3, none, 2, output_padding=[1, 2])", "output_padding"),
    (TRANSPOSED | {"b": [20]}, "slow_conv_transpose2d(%x, %w, 3, %b)", "bias"),
    (TRANSPOSED | {"x": [8, 8]}, "slow_conv_transpose2d(%x, %w, 3, none)", "self"),
    (TRANSPOSED | {"x": [2, 6, 8, 8]}, "slow_conv_transpose2d(%x, %w, 3, none)", "self"),
    (TRANSPOSED | {"w": [20, 6, 3]}, "slow_conv_transpose2d(%x, %w, 3, none)", "weight"),
    (VOLUME, "upsample_trilinear3d_backward(%g, [5, 7], [1, 2, 2, 3, 4], false)", "output_size"),
    (VOLUME, "upsample_trilinear3d_backward(%g, [3, 5, 7], [2, 3, 4], false)", "input_size"),
    (VOLUME, "upsample_trilinear3d_backward(%g, [3, 5, 7], [1, 2, 0, 3, 4], false)", "input_size"),
    (VOLUME, "upsample_trilinear3d_backward(%g, [3, 5, 8], [1, 2, 2, 3, 4], false)", "grad_output"),
    (VOLUME, "upsample_trilinear3d_backward(%g, [3, 5, 7], [1, 2, 2, 3, 4], false, nan)", "scales"),
    (GRID, "affine_grid_generator_backward(%g, [2, 4, 5], false)", "size"),
    (GRID, "affine_grid_generator_backward(%g, [2, 3, 0, 5], false)", "size"),
    (GRID, "affine_grid_generator_backward(%g, [2, 3, 5, 4], false)", "grad"),
]


@pytest.mark.parametrize(("shapes", "call", "argument"), INVALID, ids=[case[1] for case in INVALID])
def test_an_invalid_argument_is_named(shapes, call, argument, tmp_path, capfd):
    assert _native.main(["jumar", "compile", write_graph(tmp_path, halves(shapes), call)]) == 1
    assert f"argument `{argument}`" in capfd.readouterr().err
