"""Joining, repeating, rearranging and padding."""

import torch
import torch.nn.functional as F
from harness import cases_test


def padded(mode, count):
    return lambda t: [
        F.pad(t(*batch, 2, *[4, 5, 3][:count]), [2, 1, 0, 2, 1, 1][: 2 * count], mode) for batch in ([], [2])
    ]


CASES = {
    "Cat": lambda t: [
        torch.cat([t(2, 3), t(4, 2).t(), t.fixed(0), t.ints(0, 9, 2, 1)], 1),
        torch.cat([t.mask(3), t.mask(2)]),
    ],
    "Stack": lambda t: [torch.stack([t(2, 3), t(3, 2).t()], -1), torch.stack([t(), t()])],
    "Repeat": lambda t: t(2, 3).repeat(2, 1, 3),
    "RepeatInterleaveInt RepeatInterleaveIntWithDim": lambda t: [
        t(2, 3).repeat_interleave(2),
        t(2, 3).repeat_interleave(3, 1),
    ],
    "RepeatInterleave RepeatInterleaveWithDim RepeatInterleaveGrad": lambda t: [
        t(2, 2).repeat_interleave(t.of(2, 0, 1, 3)),
        t(2, 3).repeat_interleave(t.of(2, 0, 3), 1),
    ],
    "RepeatInterleaveTensor": lambda t: torch.repeat_interleave(t.of(2, 0, 3)),
    "Flip": lambda t: t(2, 3, 4).flip(0, -1),
    "Roll": lambda t: [t(3, 4).roll((1, -5), (0, 1)), t(3, 4).roll(2)],
    "ChannelShuffle": lambda t: F.channel_shuffle(t.fixed(2, 6, 3), 2),
    "Tril Triu": lambda t: [t(2, 3, 4).tril(1), t(4, 3).t().triu(-1)],
    "InplaceTril InplaceTriu": lambda t: [t.fixed(3, 4).tril_(), t.mask(3, 4).triu_(1)],
    "Im2col Im2colBackward": lambda t: [F.unfold(t(2, 3, 5, 6), (2, 3), (2, 1), 1, (1, 2)), F.unfold(t(3, 5, 6), 2)],
    "UnfoldGrad": lambda t: [t(7, 3).unfold(0, 3, 2), t(2, 3, 8).unfold(2, 2, 3)],
    "ConstantPadNd": lambda t: [
        F.pad(t(3, 4), (1, -2, 0, 2), value=3),
        F.pad(t.ints(0, 9, 3), (1, 1)),
        F.pad(t(2), (-2, 3)),
    ],
    "ReflectionPad1d ReflectionPad1dBackward": padded("reflect", 1),
    "ReflectionPad2d ReflectionPad2dBackward": padded("reflect", 2),
    "ReflectionPad3d ReflectionPad3dBackward": padded("reflect", 3),
    "ReplicationPad1d ReplicationPad1dBackward": padded("replicate", 1),
    "ReplicationPad2d ReplicationPad2dBackward": padded("replicate", 2),
    "ReplicationPad3d ReplicationPad3dBackward": padded("replicate", 3),
}


test_values = cases_test(CASES)
