"""The emulator's kernels, as the vendor's own client uses them, against PyTorch on the CPU."""

import json
import re
from pathlib import Path

import eager
import pytest
import torch
import torch.nn.functional as F
import torch_npu
from inputs import Inputs
from op_cases import CASES
from op_cases.sequences import gru

ROOT = Path(__file__).parents[4]


def run(case, device):
    """The case's outputs, then the gradients of a random weighting of them."""
    t = Inputs(device)
    outputs = case(t)
    outputs = [outputs] if isinstance(outputs, torch.Tensor) else list(outputs)
    if roots := [output for output in outputs if output.requires_grad]:
        torch.autograd.backward(roots, [t.fixed(*root.shape) for root in roots])
    return [x.detach().cpu() for x in outputs + [leaf.grad for leaf in t.leaves if leaf.grad is not None]]


ON_910B = pytest.mark.skipif(
    eager.FIRST_GENERATION, reason="the arithmetic is the same, but a 910A runs many of these in float16"
)


@pytest.mark.parametrize("name", [pytest.param(name, marks=() if name == "group_norm" else ON_910B) for name in CASES])
def test_values_and_gradients_match_the_cpu(name, capfd):
    ours, expected = run(CASES[name], "npu"), run(CASES[name], "cpu")
    assert "fall back" not in capfd.readouterr().err
    tolerance = 2e-3 if expected[0].dtype == torch.float16 else 1e-4
    torch.testing.assert_close(ours, expected, rtol=tolerance, atol=tolerance / 10, check_dtype=False)


def test_a_gru_loses_no_more_than_two_steps_of_float16():
    for ours, expected in zip(run(gru, "npu"), run(gru, "cpu"), strict=True):
        assert eager.relative_error(ours, expected) < 2 * torch.finfo(torch.float16).eps


DRAWS = {
    "uniform": (lambda x: x.uniform_(), 1 / 2, 1 / 12),
    "normal": (lambda x: x.normal_(), 0, 1),
    "bernoulli": (lambda x: x.bernoulli_(0.3), 0.3, 0.21),
    "dropout": (lambda x: F.dropout(x.fill_(1), 0.2), 1, 1 / 4),
    "multinomial": (lambda x: torch.multinomial(torch.tensor([1.0, 0, 3]).npu(), len(x), True).float(), 1.5, 0.75),
    "race": (
        lambda x: torch.multinomial(torch.tensor([1.0, 0, 3]).npu().repeat(len(x), 1), 2)[:, 0].float(),
        1.5,
        0.75,
    ),
    "randperm": (lambda x: torch.randperm(len(x), device=x.device) / len(x), 1 / 2, 1 / 12),
}


@pytest.mark.parametrize("name", DRAWS)
def test_draws_have_their_moments_and_follow_the_seed(name):
    draw, mean, variance = DRAWS[name]

    def two_draws(seed):
        torch.manual_seed(seed)
        return [draw(torch.empty(20_000, device="npu")).cpu() for _ in range(2)]

    first, second = two_draws(1)
    assert first.mean().item() == pytest.approx(mean, abs=0.03)
    assert first.var().item() == pytest.approx(variance, rel=0.05)
    assert abs(torch.corrcoef(torch.stack([first, second]))[0, 1]) < 0.03
    assert torch.equal(two_draws(1)[0], first)
    assert not torch.equal(two_draws(2)[0], first)


def test_dropout_with_a_mask_of_bytes():
    x = (torch.rand(128, 100) + 1).npu().requires_grad_()
    y = torch_npu.dropout_with_byte_mask(x, 0.25, True)
    y.sum().backward()
    kept = y.detach().cpu() != 0
    assert abs(kept.float().mean() - 0.75) < 0.02
    torch.testing.assert_close((y.detach().cpu(), x.grad.cpu()), (x.detach().cpu() * kept / 0.75, kept / 0.75))


@ON_910B
def test_dropout_of_bfloat16():
    assert F.dropout(torch.ones(256).bfloat16().npu(), 0.5).cpu().unique().tolist() == [0, 2]


def test_a_random_choice_is_of_set_elements():
    x = torch.rand(6, 7) < 0.5
    for count in (5, 42):
        points, is_valid = (part.cpu() for part in torch_npu.npu_random_choice_with_mask(x.npu(), count, 1, 0))
        chosen = points[is_valid].long()
        assert len(chosen.unique(dim=0)) == min(count, x.sum()) and x[tuple(chosen.T)].all()


def test_a_new_float_status_is_zeros():
    assert torch_npu.npu_alloc_float_status(torch.ones(8).npu()).tolist() == [0] * 8


def issue_all():
    for case in [*CASES.values(), gru]:
        run(case, "npu")
    for draw, *_ in DRAWS.values():
        draw(torch.empty(8, device="npu")).cpu()
    test_dropout_with_a_mask_of_bytes()
    test_a_random_choice_is_of_set_elements()
    test_a_new_float_status_is_zeros()


@ON_910B
def test_a_kernel_that_no_case_reaches_is_the_compilers_alone(in_new_process, tmp_path):
    trace = tmp_path / "trace.jsonl"
    in_new_process(
        "import sys; sys.path.append('single_operator'); from test_vendor_ops import issue_all; issue_all()",
        JUMAR_EMULATOR_TRACE=str(trace),
    )
    issued = {json.loads(line).get("launch", {}).get("op") for line in trace.read_text().splitlines()}
    kernels = re.findall(r"\n\n(\w+)\n", (ROOT / "crates/emulator/src/catalog/ops.txt").read_text())
    unreached = set(kernels) - issued - {"ReluV2", "ReluGradV2"}  # Only stored graphs hold these.
    unreached -= {"GroupNorm"}  # Its case reaches it on a 910A.

    clients = re.findall(r"^\w+", (ROOT / "src/cli/ops/evidence.txt").read_text(), re.MULTILINE)
    assert sorted(unreached & set(clients)) == [], "torch_npu issues these, so each needs a case"
    compilers = re.findall(r"^ascend\.(\w+)", (ROOT / "crates/ir/src/ascend/operators.txt").read_text(), re.MULTILINE)
    assert sorted(unreached - set(compilers)) == []
