"""The fused operators of mixtures of experts."""

import torch
import torch_npu
from harness import cases_test, vendor_or

SIZES = [3, 0, 4]


def grouped(xs, weights, groups=None, **options):
    groups = None if groups is None else torch.tensor(groups).npu()
    return torch_npu.npu_grouped_matmul(xs, weights, group_list=groups, **options)


def routed(tokens, experts, weights, scales):
    sorted_tokens, places = torch_npu.npu_moe_token_permute(tokens, experts.int())
    return sorted_tokens, torch_npu.npu_moe_token_unpermute(sorted_tokens * scales, places, weights)


def routed_by_hand(tokens, experts, weights, scales):
    order = experts.flatten().argsort(stable=True)
    sorted_tokens = tokens[order // 2]
    return sorted_tokens, ((sorted_tokens * scales)[order.argsort()].view(5, 2, 8) * weights[..., None]).sum(1)


CASES = {
    "GroupedMatmulV5: rows, by their ends": vendor_or(
        lambda x, weights, bias: grouped([x], [weights.mT], [3, 3, 7], bias=[bias.float()], split_item=3, group_type=0),
        lambda x, weights, bias: torch.cat(
            [x @ w.T + b for x, w, b in zip(x.split(SIZES), weights, bias, strict=True)]
        ),
        lambda t: (t.fixed(7, 8), t.fixed(3, 4, 8), t.fixed(3, 4)),
    ),
    "GroupedMatmulV5: the summed axis, by sizes": vendor_or(
        lambda x, y: grouped([x.T], [y], SIZES, split_item=3, group_type=2, group_list_type=1),
        lambda x, y: torch.stack([x.T @ y for x, y in zip(x.split(SIZES), y.split(SIZES), strict=True)]),
        lambda t: (t.fixed(7, 8), t.fixed(7, 4)),
    ),
    "MoeTokenPermute MoeTokenPermuteGrad MoeTokenUnpermute MoeTokenUnpermuteGrad": vendor_or(
        routed, routed_by_hand, lambda t: (t(5, 8), t.ints(0, 4, 5, 2), t(5, 2), t.fixed(10, 1))
    ),
}
UNREACHED = {"GroupedMatmulV4": "torch_npu takes the fifth version where there is one"}

test_values = cases_test(CASES)
