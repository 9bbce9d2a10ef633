"""The vendor's own client gets PyTorch's numbers from the emulator: in float32 on a 910B, under autocast on a 910A."""

import eager
import oracle
import pytest
import torch
from training import FLOAT32_BOUND, Problem, ScaledLoss
from workloads import WORKLOADS, with_eager_attention, without_dropout

AUTOCAST = torch.float16 if eager.FIRST_GENERATION else None


def build(name):
    model, inputs, loss_fn = WORKLOADS[name]("small")
    return Problem(ScaledLoss(without_dropout(with_eager_attention(model)), loss_fn), inputs)


def misses_of(problem):
    results, decisions = problem.eager(device="npu", autocast=AUTOCAST)
    return problem.misses(results, lambda: decisions.operands, AUTOCAST)


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_step_matches_float64(name):
    problem = build(name)
    if name in ("gpt2", "convnext_tiny"):
        # The vendor's gradient of layer norm drops epsilon, which the next test shows on GPT-2 as it is.
        for module in problem.model.modules():
            if isinstance(module, torch.nn.LayerNorm):
                module.eps = 1e-12
    misses = misses_of(problem)
    assert not misses, misses


def test_the_vendors_layer_norm_spoils_the_gradients_of_gpt2():
    problem = build("gpt2")
    assert {name.split()[0] for name in misses_of(problem)} == {"gradient"}
    errors = oracle.errors(problem.eager(device="npu", autocast=AUTOCAST)[0], problem.exact[0])
    assert max(errors.values()) < 20 * FLOAT32_BOUND
