"""The inputs of a test case, which is a function of `t`: `t(2, 3)` is a normal draw that needs a gradient."""

import torch


class Inputs:
    """Makes the same tensors on any device, and remembers those that need a gradient.

    Floats are rounded to `dtype`, and then held in `held_as`, so that a reference can compute more exactly.
    """

    def __init__(self, device, dtype=torch.float32, held_as=None):
        self.device, self.rounded_to, self.dtype, self.leaves = device, dtype, held_as or dtype, []
        self.generator = torch.Generator().manual_seed(0)

    def floats(self, values):
        return values.to(self.rounded_to).to(self.dtype).to(self.device)

    def leaf(self, values):
        self.leaves.append(self.floats(values).requires_grad_())
        return self.leaves[-1]

    def __call__(self, *shape):
        return self.leaf(torch.randn(shape, generator=self.generator))

    def unit(self, *shape):
        return self.leaf(torch.rand(shape, generator=self.generator) * 0.9 + 0.05)

    def fixed(self, *shape):
        """Between 0 and 1, with no gradient."""
        return self.floats((torch.rand(shape, generator=self.generator) + 0.01) / 1.02)

    def ints(self, low, high, *shape):
        return torch.randint(low, high, shape, generator=self.generator).to(self.device)

    def mask(self, *shape):
        return torch.randint(0, 2, shape, generator=self.generator).bool().to(self.device)

    def of(self, *values):
        return torch.tensor(values).to(self.device)
