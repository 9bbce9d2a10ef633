"""Functions whose backward passes meet an infinity in float16, for the tests of the 910A's overflow flag."""

import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

FUTURE = torch.ones(4, 4).triu(1).bool()


def rows():
    """A row of zeros, a constant row, and zeros and negative numbers elsewhere."""
    return torch.tensor([[1, 2, 0, 4], [0, 0, 0, 0], [3, 3, 3, 3], [-1, 2, -3, 1]]).half().requires_grad_()


def masked_by_hand(x):
    mask = torch.zeros_like(x).masked_fill(FUTURE.to(x.device), torch.finfo(torch.float16).min)
    return (x @ x.mT / 8 - 64 + mask).softmax(-1) @ x


def masked_attention(x):
    heads = x.view(1, 1, 4, 4) / 2
    return F.scaled_dot_product_attention(heads, heads, heads, ~FUTURE.to(x.device))


# PyTorch's gradients are finite.
HARMLESS = {
    "std": lambda x: x.std(1),
    "2-norm": lambda x: x.norm(dim=1),
    "3-norm": lambda x: x.norm(p=3, dim=1),
    "root of relu": lambda x: x.relu().sqrt(),
    "power of relu": lambda x: x.relu() ** 0.7,
    "root of a transposed slice": lambda x: x.relu().t()[1:].sqrt(),
    "root of a sum": lambda x: x.relu().sum(1).sqrt(),
    "root of a concat": lambda x: torch.cat([x.relu(), F.relu6(x)]).sqrt(),
    "root of a clamp": lambda x: (x - 0.5).clamp(min=0).sqrt(),
    "checkpointed mask": lambda x: checkpoint(masked_by_hand, x, use_reentrant=False),
    "checkpointed attention": lambda x: checkpoint(masked_attention, x, use_reentrant=False),
}

# They are not.
INFINITE = {
    "root": lambda x: x.abs().sqrt(),
    "power": lambda x: x.abs() ** 0.5,
    "masked too early": lambda x: torch.where(x > 0, x.abs().sqrt(), 0),
    "one reader unmasked": lambda x: (x.relu() + x.abs()).sqrt(),
}
