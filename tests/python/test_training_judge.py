"""The judge of a training step finds the faults that it is there to find, and lets rounding be."""

from functools import cache

import pytest
import torch
import training
from rounding import SAMPLES, Noise
from torch import nn

BIASES = [
    ("seednet", "gradient of model.depthwise.1.bias"),
    ("seednet", "gradient of model.stem.1.bias"),
    ("seednet", "gradient of model.expand.bias"),
    ("seednet", "gradient of model.locate.bias"),
    ("gpt2", "gradient of model.model.transformer.h.0.mlp.c_fc.bias"),
]
FAULTS = {
    "zeroed": torch.zeros_like,
    "a tenth too large": lambda x: 1.1 * x,
    "shifted by a channel": lambda x: x.roll(1),
    "without its largest channel": lambda x: x.index_fill(0, x.abs().argmax(), 0),
    "NaN in a channel": lambda x: x.index_fill(0, torch.tensor(0), torch.nan),
}


@cache
def right_step(name, dtype):
    """PyTorch's own step stands for a right one."""
    results, decisions = training.workload(name).eager(autocast=dtype)
    return results, lambda: decisions.operands


@pytest.mark.parametrize("dtype", [None, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize(("name", "bias"), BIASES)
def test_one_wrong_bias_gradient_is_found(name, bias, dtype):
    problem, (results, operands) = training.workload(name), right_step(name, dtype)
    assert problem.misses(results, operands, dtype) == {}
    for fault, spoil in FAULTS.items():
        assert list(problem.misses(results | {bias: spoil(results[bias])}, operands, dtype)) == [bias], fault


def test_a_bias_gradient_that_leaves_out_one_row_is_found():
    problem = training.Problem(nn.Linear(24, 10), (torch.randn(100, 24),))
    results, _ = problem.eager(autocast=torch.bfloat16)
    short = training.Problem(problem.model, (problem.inputs[0][:-1],)).eager(autocast=torch.bfloat16)[0]
    spoiled = results | {"gradient of bias": short["gradient of bias"]}
    assert list(problem.misses(spoiled, None, torch.bfloat16)) == ["gradient of bias"]


@pytest.mark.parametrize(("operand", "misses"), [(1e-9, []), (1e-4, ["decision 0"])])
def test_a_relu_may_go_the_other_way_only_within_rounding(operand, misses):
    model, x = nn.Sequential(nn.Linear(8, 8), nn.ReLU()), torch.randn(4, 8)
    with torch.no_grad():
        model[0].bias[0] = 0
        x[0] *= operand / model[0](x)[0, 0]
    problem = training.Problem(model, (x,))
    (operands,) = problem.eager()[1].operands
    operands[0, 0] = -operand
    flipped, _ = problem.eager([operands])
    assert list(problem.misses(flipped, lambda: [operands])) == misses
    # Without the flip to show for them, the same gradients are wrong.
    assert "gradient of 0.bias" in problem.misses(flipped, lambda: problem.exact[1].operands)


@pytest.mark.parametrize(("size", "independent"), [(1, 1), (3, 3), (10, 10), (200, 1), (200, 5), (200, 200)])
def test_luck_seldom_fails_an_error_like_pytorchs_own(size, independent):
    errors = torch.randn(1000, SAMPLES + 1, independent) @ torch.randn(independent, size)
    assert sum(not Noise.of(list(own)).explains(ours) for ours, *own in errors) <= 5
