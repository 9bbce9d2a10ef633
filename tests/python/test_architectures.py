"""One training step of architectures that the workloads do not cover, with `strict`, against float64.

By default two cheap ones run. The others are marked exhaustive, and some need diffusers and monai.
"""

from functools import partial
from unittest import mock

import pytest
import torch
from architectures import ARCHITECTURES
from oracle import errors, step
from settings import case
from training import DRAWS, pooled_errors

import jumar

CHEAP = ["timm-poolformer", "torchvision-deeplab"]


class ByKeyword(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, inputs):
        return self.model(**inputs)


def problem(name):
    """The model, its inputs, and the results in float64."""
    model, inputs = ARCHITECTURES[name]()
    if isinstance(inputs, dict):
        model, inputs = ByKeyword(model), (inputs,)
    for module in model.train().modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0
    # Some models call `float()` on what they compute.
    with mock.patch.object(torch.Tensor, "float", torch.Tensor.double):
        return model, inputs, step(model, inputs, dtype=torch.float64)


def compiled_step(model, inputs, soc, autocast=None):
    """Dynamo may break the graph, as it does around an LSTM, but Jumar must take all that it is given."""
    wrap = partial(torch.compile, backend="jumar", options={"strict": True, "soc": soc})
    results = step(model, inputs, wrap=wrap, autocast=autocast)
    assert jumar.reports()
    return results


@pytest.mark.parametrize("name", [case(name, exhaustive=name not in CHEAP) for name in ARCHITECTURES])
def test_a_float32_step_matches_float64(name):
    model, inputs, exact = problem(name)
    ours, eager = errors(compiled_step(model, inputs, "Ascend910B2"), exact), errors(step(model, inputs), exact)
    # Before a norm, some gradients and means cancel to almost nothing, and no float32 comes within 1e-3 of them.
    beyond = {tensor: (error, eager[tensor]) for tensor, error in ours.items() if not error < 1e-3}
    print(f"largest error {max(ours.values()):.1e}; beyond 1e-3, beside eager float32: {beyond}")
    assert all(error < 5 * own for error, own in beyond.values())


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_a_float16_step_on_the_910a_has_at_most_twice_pytorchs_error(name):
    """One rounding error can flip a ReLU and move all gradients. Another draw escapes that, but not a wrong program."""
    for _ in range(DRAWS):
        model, inputs, exact = problem(name)
        ours = pooled_errors(compiled_step(model, inputs, "Ascend910A", torch.float16), exact)
        eager = pooled_errors(step(model, inputs, autocast=torch.float16), exact)
        beyond = {kind: (error, eager[kind]) for kind, error in ours.items() if not error <= 2 * eager[kind] + 1e-6}
        assert beyond.keys() <= {"gradients"}, beyond
        if not beyond:
            break
    assert not beyond
