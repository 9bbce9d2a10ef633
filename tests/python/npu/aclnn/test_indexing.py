"""Gathers, scatters, embeddings and sorting."""

import torch
import torch.nn.functional as F
from harness import ON_950, cases_test


def assigned(index, value):
    def case(t):
        x = t(4, 5, 3).clone()
        x[index(t)] = value(t)
        return x

    return case


def distinct(t, *shape):
    """Without ties, so that positions are certain."""
    count = torch.Size(shape).numel()
    return t.leaf(torch.randperm(count, generator=t.generator).view(shape) / 4)


def order(t):
    return t.of([2, 0, 1], [0, 3, 4])


def scatter_reductions(t):
    kinds = [(kind, includes) for kind in ("sum", "prod", "amax", "amin", "mean") for includes in (False, True)]
    results = [
        t.fixed(2, 5).scatter_reduce(1, t.ints(0, 4, 2, 6), t.fixed(2, 6), kind, include_self=it) for kind, it in kinds
    ]
    return [*results, t.fixed(2, 5).scatter_reduce_(1, t.ints(0, 4, 2, 6), t.fixed(2, 6), "sum")]


def with_nans(t):
    return distinct(t, 3, 6).detach().masked_fill(t.of([False] * 6, [True, False] * 3, [False] * 5 + [True]), torch.nan)


CASES = {
    "IndexSelect IndexAdd": lambda t: [
        t(4, 5, 3).index_select(1, t.ints(0, 5, 7)),
        t(4, 3).index_select(0, t.ints(0, 4)),
    ],
    "IndexAdd: with a factor": lambda t: t(4, 5).index_add(1, t.ints(0, 5, 7), t(4, 7), alpha=2),
    "Gather ScatterAdd": lambda t: t(4, 5).gather(1, t.ints(0, 5, 3, 7)),
    "Take": lambda t: t.fixed(4, 5).take(t.ints(-20, 20, 2, 3)),
    "Index IndexPutImpl": lambda t: [
        t(4, 5, 3)[t.ints(-4, 4, 6)],
        t(4, 5, 3)[t.ints(0, 4, 2, 1), :, t.ints(0, 3, 3)],
        t(4, 5, 3)[:, t.mask(5, 3)],
    ],
    "IndexPutImpl: of a slice": assigned(lambda t: (slice(None), t.of(3, 0)), lambda t: t(2, 1)),
    "IndexPutImpl: by a mask": assigned(lambda t: t.mask(4, 5), lambda t: t(3)),
    "InplacePut": lambda t: [
        t.fixed(4, 5).put_(t.of(3, 19, -2), t.fixed(3)),
        t.fixed(4, 5).t().put_(t.of(3, 3), t.fixed(2), True),
    ],
    "InplaceIndexCopy IndexCopy": lambda t: [
        f(t(4, 5).clone(), 1, t.of(3, 0), t(4, 2)) for f in (torch.Tensor.index_copy_, torch.index_copy)
    ],
    "IndexFill@910B InplaceIndexFill IndexFillTensor@950": lambda t: [
        t(4, 5).index_fill(1, t.of(3, 0), 2),
        t(4, 5).clone().index_fill_(0, t.of(-1), 2),
    ],
    "Scatter InplaceScatter": lambda t: [
        t(3, 5).scatter(1, order(t), t(2, 3)),
        t.fixed(3, 5).scatter_(1, order(t), t.fixed(3, 4)),
    ],
    "ScatterValue InplaceScatterValue": lambda t: [
        t(3, 5).scatter(1, order(t), 2),
        t.fixed(3, 5).scatter_(1, order(t), 2),
    ],
    "MaskedSelect InplaceMaskedScatter": lambda t: t(4, 5).masked_select(t.mask(5)),
    "Nonzero": lambda t: [t.mask(4, 5).nonzero(), (t.ints(0, 9, 3) * 0).nonzero()],
    "NonzeroV2": lambda t: t(4, 5, 3)[t.mask(4, 5)],
    "Embedding EmbeddingDenseBackward": lambda t: [
        F.embedding(t.ints(0, 6, 2, 7), t(6, 3), 2),
        F.embedding(t.ints(0, 6, 9), t(6, 3), scale_grad_by_freq=True),
    ],
    "EmbeddingRenorm": lambda t: F.embedding(t.ints(0, 6, 7), t.fixed(6, 3), max_norm=0.8),
    "EmbeddingBag": lambda t: [
        F.embedding_bag(t.ints(0, 6, 7), t.fixed(6, 3), t.of(0, 2, 2, 5), mode=mode) for mode in ("sum", "mean", "max")
    ],
    "Sort": lambda t: [
        *distinct(t, 4, 5).sort(0),
        *distinct(t, 4, 5).sort(descending=True),
        *t.ints(0, 3, 9).sort(stable=True),
    ],
    "Topk": lambda t: [*distinct(t, 4, 5).topk(2, 0), *distinct(t, 4, 5).topk(3, largest=False)],
    "Kthvalue": lambda t: [*distinct(t, 4, 5).kthvalue(2, 0), *distinct(t, 4, 5).kthvalue(5, keepdim=True)],
    "Median MedianDim": lambda t: [distinct(t, 4, 5).median(), *distinct(t, 4, 5).median(0), with_nans(t).median(1)[0]],
    "NanMedian NanMedianDim": lambda t: [with_nans(t).nanmedian(), *with_nans(t).nanmedian(1)],
    "Unique2": lambda t: t.ints(0, 6, 3, 4).unique(return_inverse=True, return_counts=True),
    "Unique": lambda t: torch._unique(t.ints(0, 6, 3, 4), return_inverse=True),
    "UniqueDim": lambda t: t.ints(0, 2, 9, 2).unique(dim=0, return_inverse=True, return_counts=True),
    "UniqueConsecutive": lambda t: [
        *t.ints(0, 2, 9).unique_consecutive(True, True),
        t.ints(0, 2, 9, 1).unique_consecutive(dim=0),
    ],
    "SearchSorted": lambda t: torch.searchsorted(t.fixed(2, 6).sort()[0], t.fixed(2, 4), right=True),
    "Bucketize@950": lambda t: torch.bucketize(t.fixed(2, 4), t.fixed(6).sort()[0]),
    "Bincount": lambda t: t.ints(0, 6, 20).bincount(minlength=8),
}
SINGLE_PRECISION_CASES = {
    "ScatterReduce@910B InplaceScatterReduce@910B": scatter_reductions,
    "Histc": lambda t: [t.fixed(30).histc(4), t.fixed(30).histc(5, 0.2, 0.7)],
    "Bincount: with weights": lambda t: t.ints(0, 6, 20).bincount(t.fixed(20)),
    "SearchSorteds@910B": lambda t: torch.searchsorted(
        t.fixed(6).sort()[0], 0.5 if t.device == "cpu" or not ON_950 else t.of(0.5)[0]
    ),
}

test_values = cases_test(CASES)
test_values_in_float32 = cases_test(SINGLE_PRECISION_CASES, [torch.float32])
