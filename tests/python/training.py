"""Judges one training step of a small workload, loss included, on either kind of tensor."""

from functools import cache, partial

import oracle
import pytest
import torch
from workloads import WORKLOADS, without_dropout

DRAWS = 4


def workloads(*every_run):
    """All of them as test parameters, of which only those named are in every run."""
    return [pytest.param(name, marks=() if name in every_run else pytest.mark.exhaustive) for name in WORKLOADS]


class ScaledLoss(torch.nn.Module):
    """As a gradient scaler would, keeps small float16 gradients from vanishing."""

    def __init__(self, model, loss_fn):
        super().__init__()
        self.model, self.loss_fn = model, loss_fn

    def forward(self, *inputs):
        output = self.model(*inputs)
        return output.detach(), 256 * self.loss_fn(output)


@cache
def problem(name, draw):
    """The model, its inputs, and the results in float64."""
    model, inputs, loss_fn = WORKLOADS[name]("small")
    model = ScaledLoss(without_dropout(model), loss_fn)
    if draw:
        generator = torch.Generator().manual_seed(draw)
        inputs = [torch.randn(x.shape, generator=generator) if x.is_floating_point() else x for x in inputs]
    return model, inputs, oracle.step(model, inputs, dtype=torch.float64)


def check_float32(name, device="cpu", **options):
    """The output, the loss, every gradient and every buffer are within 1e-3 of float64."""

    def shares(draw, actual):
        _, _, exact = problem(name, draw)
        return {key: error / 1e-3 for key, error in oracle.errors(actual, exact).items()}

    _check(name, shares, device, None, options)


def check_autocast(name, dtype, device="cpu", **options):
    """The output, the gradients and the buffers, each as one vector, have at most twice PyTorch's own error."""

    def shares(draw, actual):
        model, inputs, exact = problem(name, draw)
        own = pooled_errors(oracle.step(model, inputs, autocast=dtype), exact)
        return {kind: error / (2 * own[kind] + 1e-6) for kind, error in pooled_errors(actual, exact).items()}

    _check(name, shares, device, dtype, options)


def _check(name, shares, device, autocast, options):
    """One rounding error can flip a ReLU and move all gradients. Another draw escapes that, but not a wrong program."""
    for draw in range(DRAWS):
        model, inputs, _ = problem(name, draw)
        actual = oracle.step(model, inputs, wrap=partial(oracle.compiled, **options), autocast=autocast, device=device)
        allowed = shares(draw, actual)
        print(f"{name}, draw {draw}: the largest error is {max(allowed.values()):.2f} of what is allowed")
        excess = {key: round(share, 2) for key, share in allowed.items() if not share <= 1}
        assert all(key.startswith("gradient") for key in excess), excess
        if not excess:
            return
    raise AssertionError(f"the gradients are off in all {DRAWS} draws: {excess}")


def pooled_errors(actual, exact):
    """The loss is left out: the error of a single number may be near zero by luck."""
    kinds = {"output 0": "output 0", "gradients": "gradient", "buffers": "buffer"}
    pools = {kind: [key for key in exact if key.startswith(prefix)] for kind, prefix in kinds.items()}

    def pooled(results):
        return {kind: torch.cat([results[k].double().flatten() for k in keys]) for kind, keys in pools.items() if keys}

    return oracle.errors(pooled(actual), pooled(exact))
