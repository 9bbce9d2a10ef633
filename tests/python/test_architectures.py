"""One training step of architectures that the workloads do not cover, with `strict`, against float64.

By default two cheap ones run. The others are marked exhaustive, and four of them need diffusers and monai.
"""

from unittest import mock

import pytest
import torch
from architectures import ARCHITECTURES
from oracle import errors, step
from settings import case

import jumar

CHEAP = ["timm-poolformer", "torchvision-deeplab"]


class ByKeyword(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, inputs):
        return self.model(**inputs)


def strictly_compiled(model):
    return torch.compile(model, backend="jumar", options={"strict": True})


@pytest.mark.parametrize("name", [case(name, exhaustive=name not in CHEAP) for name in ARCHITECTURES])
def test_a_training_step_matches_float64(name):
    model, inputs = ARCHITECTURES[name]()
    if isinstance(inputs, dict):
        model, inputs = ByKeyword(model), (inputs,)
    for module in model.train().modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0
    # Some models call `float()` on what they compute.
    with mock.patch.object(torch.Tensor, "float", torch.Tensor.double):
        exact = step(model, inputs, dtype=torch.float64)
    ours, eager = errors(step(model, inputs, wrap=strictly_compiled), exact), errors(step(model, inputs), exact)
    assert jumar.reports()
    # Before a norm, some gradients and means cancel to almost nothing, and no float32 comes within 1e-3 of them.
    beyond = {tensor: (error, eager[tensor]) for tensor, error in ours.items() if not error < 1e-3}
    print(f"largest error {max(ours.values()):.1e}; beyond 1e-3, beside eager float32: {beyond}")
    assert all(error < 5 * own for error, own in beyond.values())
