"""Copies and casts, and the kernels that strides cost."""

import torch
import torch_npu
from harness import cases_test, issuing

CASES = {
    "InplaceCopy: permuted": lambda t: t.fixed(2, 3, 4).permute(2, 0, 1).contiguous(),
    "InplaceCopy: sliced and permuted": lambda t: t.fixed(4, 5, 6)[1:, ::2, 2:5].transpose(0, 2).contiguous(),
    "InplaceCopy: broadcast": lambda t: t.fixed(3, 4).copy_(t.fixed(3, 1)),
    "InplaceCopy: into a slice": lambda t: [x := t.fixed(4, 6), x[1:3, ::2].copy_(t.ints(0, 9, 3))],
    "InplaceCopy: into a permutation": lambda t: [x := t.fixed(4, 6), x.t().copy_(t.fixed(6, 4))],
    "InplaceCopy: casts": lambda t: [t.fixed(5).half(), t.ints(-300, 300, 9).to(torch.int8), t.ints(0, 2, 9).bool()],
}

test_values = cases_test(CASES)


def test_the_vendors_own_cast():
    x = torch.randn(3, 4) * 100
    with issuing("Cast"):
        cast = torch_npu.npu_dtype_cast(x.npu().t(), torch.int32)
    assert torch.equal(cast.cpu(), x.t().int())
