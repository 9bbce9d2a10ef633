"""Every gradient rule, through `jumar grad` and `jumar run`, against PyTorch's autograd in float64."""

import json
import operator
import re
import subprocess

import pytest
import torch
from gradient_cases import CASES, FOUNDING, OWN_KERNELS, floats
from safetensors.torch import load_file, save_file
from torch.utils._pytree import tree_map_only

from jumar import _native

DTYPES = {torch.float32: "f32", torch.float16: "f16", torch.int64: "i64", torch.bool: "bool"}


def declare(name, tensor):
    return f"%{name} = input : {DTYPES[tensor.dtype]}{list(tensor.shape)}"


def spell(arg, inputs):
    """An argument as .jir text. A tensor becomes one more of the inputs."""
    if isinstance(arg, torch.Tensor):
        inputs[f"x{len(inputs)}"] = arg
        return f"%x{len(inputs) - 1}"
    if isinstance(arg, list):
        return f"[{', '.join(spell(element, inputs) for element in arg)}]"
    return "none" if arg is None else DTYPES.get(arg) or json.dumps(arg)


def differentiate(folder, inputs, body, outputs):
    """Writes the graph and its gradient, and returns the latter's text."""
    lines = ["jir 1", *(declare(*item) for item in inputs.items()), body, *(f"output %{name}" for name in outputs)]
    (folder / "forward.jir").write_text("\n".join(lines))
    assert _native.main(["jumar", "grad", str(folder / "forward.jir"), "-o", str(folder / "both.jir")]) == 0
    return (folder / "both.jir").read_text()


def compiled(folder):
    files = [str(folder / "both.jir"), "-o", str(folder / "compiled.jir")]
    assert _native.main(["jumar", "opt", "--interface", "aclop", *files]) == 0
    return (folder / "compiled.jir").read_text()


def run(folder, tensors, target=()):
    save_file({name: tensor.clone() for name, tensor in tensors.items()}, folder / "in.safetensors")
    files = ["-i", str(folder / "in.safetensors"), "-o", str(folder / "out.safetensors")]
    assert _native.main(["jumar", "run", str(folder / "both.jir"), "--emulate", *target, *files]) == 0
    return load_file(folder / "out.safetensors")


def check(folder, inputs, body, reference, is_random=False, target=()):
    """`body` gives %y0, %y1 and so on, as `reference` does from the inputs."""
    leaves = {name: x.double() if x.is_floating_point() else x for name, x in inputs.items()}
    is_wanted = {name: x.is_floating_point() and not hasattr(x, "is_fixed") for name, x in inputs.items()}
    wanted = {name: x.requires_grad_() for name, x in leaves.items() if is_wanted[name]}
    results = reference(*leaves.values())
    seeds = [floats(*y.shape).to(torch.float32 if y.dtype == torch.float64 else y.dtype) for y in results]
    expected = torch.autograd.grad(
        results, list(wanted.values()), [seed.to(y.dtype) for seed, y in zip(seeds, results, strict=True)]
    )

    differentiate(folder, inputs, body, [f"y{position}" for position in range(len(results))])
    found = run(folder, inputs | {f"grad_y{position}": seed for position, seed in enumerate(seeds)}, target)
    exact = {f"grad_{name}": gradient for name, gradient in zip(wanted, expected, strict=True)}
    if not is_random:
        exact |= {f"y{position}": y.detach().double() for position, y in enumerate(results)}
    for name, tensor in exact.items():
        scale = max([1.0, *tensor[tensor.isfinite()].abs().tolist()])
        torch.testing.assert_close(
            found[name].double(), tensor, rtol=0, atol=2e-5 * scale, msg=lambda fault, name=name: f"{name}: {fault}"
        )


def as_graph(op, args, kwargs):
    """The inputs, the line of .jir and the same in PyTorch."""
    inputs = {}
    spelled = [*(spell(arg, inputs) for arg in args), *(f"{name}={spell(arg, inputs)}" for name, arg in kwargs.items())]
    function = operator.attrgetter(op)(torch.ops.aten)

    def reference(*leaves):
        remaining = iter(leaves)
        results = function(*tree_map_only(torch.Tensor, lambda _: next(remaining), args), **kwargs)
        # What an op gives beside its first result is positions, or is only for its backward.
        return [results] if isinstance(results, torch.Tensor) else results if isinstance(results, list) else results[:1]

    sample = function(*args, **kwargs)
    names = ", ".join(f"%y{position}" for position in range(1 if isinstance(sample, torch.Tensor) else len(sample)))
    return inputs, f"{names} = aten.{op}({', '.join(spelled)})", reference


@pytest.mark.parametrize("target", ["--soc=910B2", "--interface=aclop", "--interface=aclnn", "--soc=950PR_9599"])
@pytest.mark.parametrize("case", CASES, ids=operator.itemgetter(0))
def test_rule_matches_autograd(tmp_path, case, target):
    check(tmp_path, *as_graph(*case), target=[target])


@pytest.mark.parametrize(("case", "vendor_op"), FOUNDING, ids=[case[0] for case, _ in FOUNDING])
def test_founding_op_goes_back_through_the_vendors_kernel(tmp_path, case, vendor_op):
    inputs, body, _ = as_graph(*case)
    differentiate(tmp_path, {name: x.half() for name, x in inputs.items()}, body, ["y0"])
    assert f"ascend.{vendor_op}" in compiled(tmp_path).partition("backward:")[2]


@pytest.mark.parametrize("vendor_op", OWN_KERNELS)
def test_a_checked_case_runs_on_a_kernel_that_torch_npu_never_issues(tmp_path, vendor_op):
    inputs, body, _ = as_graph(*OWN_KERNELS[vendor_op])
    differentiate(tmp_path, inputs, body, ["y0"])
    assert f"ascend.{vendor_op}(" in compiled(tmp_path)


@pytest.mark.parametrize("left", [False, True])
@pytest.mark.parametrize("right", [False, True])
def test_product_of_transposed_operands(tmp_path, left, right):
    inputs = {"a": floats(4, 3) if left else floats(3, 4), "b": floats(5, 4) if right else floats(4, 5), "c": floats(5)}
    body = f"%y0 = prim.matmul(%a, %b, %c, {json.dumps(left)}, {json.dumps(right)})"
    check(tmp_path, inputs, body, lambda a, b, c: [(a.T if left else a) @ (b.T if right else b) + c])


@pytest.mark.parametrize("transpose", [False, True])
def test_grouped_products(tmp_path, transpose):
    def reference(x, w, ends):
        parts = x.tensor_split(ends[:-1].tolist())
        products = [part @ (matrix.T if transpose else matrix) for part, matrix in zip(parts, w, strict=True)]
        return [torch.cat(products), torch.stack([part.T @ y for part, y in zip(parts, products, strict=True)])]

    inputs = {
        "x": floats(7, 4),
        "w": floats(3, 5, 4) if transpose else floats(3, 4, 5),
        "ends": torch.tensor([2, 2, 7]),
    }
    body = (
        f"%y0 = prim.grouped_matmul(%x, %w, %ends, {json.dumps(transpose)})\n%y1 = prim.grouped_outer(%x, %y0, %ends)"
    )
    check(tmp_path, inputs, body, reference)


def test_channel_sum(tmp_path):
    check(tmp_path, {"x": floats(2, 3, 4, 5)}, "%y0 = prim.channel_sum(%x)", lambda x: [x.sum((0, 2, 3))])


def test_a_value_with_several_readers_sums_their_gradients_but_for_a_detached_one(tmp_path):
    body = "%d = aten.detach(%x)\n%s = aten.mul(%x, %x)\n%y0 = aten.mul(%s, %d)\n%y1 = aten.add(%y0, %x)"
    check(tmp_path, {"x": floats(5)}, body, lambda x: [y := x * x * x.detach(), y + x])


def test_dropout_passes_the_gradient_of_what_it_kept(tmp_path):
    inputs, seed = {"x": floats(8, 40, low=1)}, floats(8, 40)
    differentiate(tmp_path, inputs, "%y, %mask = aten.native_dropout(%x, 0.25, true)", ["y"])
    found = run(tmp_path, inputs | {"grad_y": seed})
    kept = found["y"] != 0
    assert 0.6 < kept.float().mean() < 0.9
    torch.testing.assert_close(found["grad_x"], torch.ops.aten.native_dropout_backward(seed, kept, 1 / 0.75))


def test_a_draw_has_no_slope_in_its_chances(tmp_path):
    inputs = {"p": floats(9, low=0, high=1)}
    check(tmp_path, inputs, "%y0 = aten.bernoulli(%p)", lambda p: [torch.bernoulli(p)], is_random=True)


# The primitives that tests of their own check above.
CHECKED_APART = {
    "prim.apply_dropout",
    "prim.bernoulli",
    "prim.channel_sum",
    "prim.grouped_matmul",
    "prim.grouped_outer",
}


def test_every_rule_is_checked(tmp_path, fit):
    checked = set(CHECKED_APART)
    for case in CASES:
        inputs, body, _ = as_graph(*case)
        forward = differentiate(tmp_path, inputs, body, ["y0"]).partition("backward:")[0]
        checked.update(re.findall(r" = ([\w.]+)\(", forward))
    with_rule = set(subprocess.run([fit], check=True, stdout=subprocess.PIPE, text=True).stdout.split())
    assert len(with_rule) > 100
    assert with_rule - checked == set()
