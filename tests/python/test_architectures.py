"""One training step of architectures that the workloads do not cover, with `strict`, against float64.

By default two cheap ones run. The others are marked exhaustive, and some need diffusers and monai.
"""

import pytest
import torch
from architectures import ARCHITECTURES
from oracle import errors
from settings import case
from training import FLOAT32_BOUND, Problem

CHEAP = ["timm-poolformer", "torchvision-deeplab"]


class ByKeyword(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, inputs):
        return self.model(**inputs)


def problem_of(name):
    model, inputs = ARCHITECTURES[name]()
    if isinstance(inputs, dict):
        model, inputs = ByKeyword(model), (inputs,)
    for module in model.train().modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0
    return Problem(model, inputs)


def compiled_step(problem, soc, autocast=None):
    """Dynamo may break the graph, as it does around an LSTM, but Jumar must take all that it is given."""
    return problem.compiled(autocast, fullgraph=False, soc=soc)


@pytest.mark.parametrize("soc", ["Ascend910B2", case("Ascend950PR_9599", exhaustive=True)])
@pytest.mark.parametrize("name", [case(name, exhaustive=name not in CHEAP) for name in ARCHITECTURES])
def test_a_float32_step_matches_float64(name, soc):
    problem = problem_of(name)
    check_near_float64(problem, compiled_step(problem, soc)[0])


def check_near_float64(problem, results):
    exact, decisions = problem.exact
    ours = errors(results, exact)
    eager = errors(problem.eager(decisions.operands)[0], exact)
    # Before a norm, some gradients and means cancel to almost nothing, and no float32 comes within 1e-3 of them.
    beyond = {tensor: (error, eager[tensor]) for tensor, error in ours.items() if not error < FLOAT32_BOUND}
    print(f"largest error {max(ours.values()):.1e}; beyond 1e-3, beside eager float32: {beyond}")
    assert all(error < 5 * own for error, own in beyond.values())


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_a_float16_step_on_the_910a_is_as_near_float64_as_pytorchs(name):
    problem = problem_of(name)
    misses = problem.misses(*compiled_step(problem, "Ascend910A", torch.float16), torch.float16)
    assert not misses, misses
