"""Compiled steps of PyTorch's optimisers, against eager ones on the CPU. CPU and npu tensors both run these."""

from functools import partial

import pytest
import torch
from settings import case
from torch import optim

import jumar

__all__ = ["TestOptimizers"]

SHAPES = [(5, 7), (33,), ()]
STEPS = 5
ADAMW = partial(optim.AdamW, lr=0.01, weight_decay=0.1)
OPTIMIZERS = {
    "adamw": ADAMW,
    "adamw-foreach": partial(ADAMW, foreach=True),
    "adamw-fused": partial(ADAMW, fused=True),
    "sgd-foreach": partial(optim.SGD, lr=0.01, momentum=0.9, weight_decay=0.1, nesterov=True, foreach=True),
    "adamw-single": partial(ADAMW, foreach=False),
    "adam-amsgrad": partial(optim.Adam, lr=0.01, weight_decay=0.1, amsgrad=True, maximize=True, foreach=True),
    "adam-fused": partial(optim.Adam, lr=0.01, weight_decay=0.1, amsgrad=True, maximize=True, fused=True),
    "sgd": partial(optim.SGD, lr=0.01, momentum=0.9, dampening=0.1),
    **{
        name.lower(): partial(getattr(optim, name), lr=0.01, foreach=True)
        for name in ["Adadelta", "Adagrad", "Adamax", "NAdam", "RAdam", "RMSprop"]
    },
}
EVERY_RUN = list(OPTIMIZERS)[:4]


def train(make, device, wrap, dtype=torch.float32):
    """Each parameter's change, its last gradient and its state, with clipping and a scheduled rate."""
    draw = partial(torch.randn, generator=torch.Generator().manual_seed(0))
    first = [draw(shape).to(dtype) for shape in SHAPES]
    parameters = [x.to(device, copy=True).requires_grad_() for x in first]
    optimizer = make(parameters)
    schedule = optim.lr_scheduler.ExponentialLR(optimizer, 0.7)

    @wrap
    def update():
        torch.nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()

    graphs = []
    for _ in range(STEPS):
        for parameter in parameters:
            parameter.grad = draw(parameter.shape).to(dtype).to(device)
        update()
        schedule.step()
        graphs.append(len(jumar.reports()))
    changes = [parameter.detach().cpu() - x for parameter, x in zip(parameters, first, strict=True)]
    return (changes, [parameter.grad for parameter in parameters], optimizer.state_dict()["state"]), graphs


strictly = partial(torch.compile, backend="jumar", options={"strict": True})


class TestOptimizers:
    @pytest.mark.parametrize("name", [case(name, exhaustive=name not in EVERY_RUN) for name in OPTIMIZERS])
    def test_steps_are_pytorchs_and_a_schedule_compiles_nothing(self, name, device):
        actual, graphs = train(OPTIMIZERS[name], device, strictly)
        expected, _ = train(OPTIMIZERS[name], "cpu", lambda update: update)
        torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-6, check_device=False)
        assert graphs[-1]
        # An older Dynamo ties some graphs to the rate. SGD's first step makes its momentum, and so is another graph.
        if torch.__version__ >= "2.13":
            assert graphs[name.startswith("sgd")] == graphs[-1], graphs

    def test_a_rate_may_be_a_tensor(self, device):
        def make(parameters):
            return ADAMW(parameters, lr=torch.tensor(0.01))

        actual, graphs = train(make, device, strictly)
        expected, _ = train(make, "cpu", lambda update: update)
        torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-6, check_device=False)
        assert graphs[0] == graphs[-1]
