"""Says whether a tensor's error is more than rounding, by the errors that PyTorch itself makes in that tensor."""

import copy
from dataclasses import dataclass

import mpmath
import torch
from torch.utils import _pytree as pytree

FACTOR = 2
"""How many times PyTorch's error any tensor may have."""
SIGNIFICANCE = 1e-4
"""For each tensor, of which a model has some hundreds."""
SAMPLES = 4
"""How many of PyTorch's errors are taken."""
MOST_FREEDOM = 100
"""Luck reaches `FACTOR` only far below this."""


@dataclass(frozen=True)
class Noise:
    """What rounding does to one tensor."""

    size: float
    """The root mean square of the errors' norms."""
    freedom: float
    """How many independent numbers make up one error. Elements that err together count once."""

    @classmethod
    def of(cls, errors):
        """From `SAMPLES` independent errors of the tensor."""
        rows = torch.stack([error.flatten() for error in errors])
        products = (rows @ rows.T).double()
        energies = products.diagonal()
        # The squared cosine of two random directions among n has the mean 1/n.
        squared_cosines = products.square() / energies.outer(energies)
        freedom = float(1 / squared_cosines[~torch.eye(SAMPLES, dtype=torch.bool)].nan_to_num(1).mean())
        return cls(float(energies.mean().sqrt()), min(freedom, rows.shape[1], MOST_FREEDOM))

    @classmethod
    def of_each(cls, samples):
        """From samples that each have an error for every name."""
        return {name: cls.of([sample[name] for sample in samples]) for name in samples[0]}

    def ratio(self, error):
        return float(error.double().norm() / self.size)

    def explains(self, error):
        """The error of few numbers varies widely, so past `FACTOR` an F-test says whether luck can be the cause."""
        ratio = self.ratio(error)
        return ratio <= FACTOR or (ratio < float("inf") and self._chance_of(ratio) > SIGNIFICANCE)

    def _chance_of(self, ratio):
        """How often one more of PyTorch's own errors would be at least `ratio` times the size of those seen."""
        upper = SAMPLES / (SAMPLES + ratio**2)
        return mpmath.betainc(SAMPLES * self.freedom / 2, self.freedom / 2, 0, upper, regularized=True)


def difference(actual, expected):
    """Zero where both have the same Inf, or a NaN."""
    gap = actual - expected
    if gap.sum().isfinite():
        return gap
    return gap.masked_fill((actual == expected) | (actual.isnan() & expected.isnan()), 0)


def twins(model, inputs, dtype):
    """The model and its inputs, and then copies that round to `dtype` in other ways, `SAMPLES` in all."""
    generator = torch.Generator().manual_seed(0)

    def jittered(x):
        """Moved by about one step of `dtype`. What that holds exactly stays."""
        if not x.is_floating_point():
            return x
        steps = torch.empty(x.shape).uniform_(-1, 1, generator=generator)
        moved = torch.where(x == x.to(dtype), x, x.addcmul(x, steps, value=torch.finfo(dtype).eps))
        return moved.detach().requires_grad_(x.requires_grad)

    yield model, inputs
    for _ in range(SAMPLES - 1):
        twin = copy.deepcopy(model)
        for parameter in twin.parameters():
            parameter.data = jittered(parameter.data)
        yield twin, pytree.tree_map_only(torch.Tensor, jittered, inputs)
