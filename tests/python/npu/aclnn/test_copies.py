"""Copies and casts, and the kernels that strides cost."""

import pytest
import torch
import torch_npu
from harness import cases_test, issuing, kernels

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


def test_a_change_of_format():
    x = torch.randn(2, 20, 35).half()
    torch_npu.npu.config.allow_internal_format = True
    try:
        with issuing("NpuFormatCast") as launches:
            blocked = torch_npu.npu_format_cast(x.npu(), torch_npu.Format.FRACTAL_NZ)
            plain = torch_npu.npu_format_cast(blocked, torch_npu.Format.ND)
    finally:
        torch_npu.npu.config.allow_internal_format = False
    assert blocked.untyped_storage().nbytes() == 2 * 32 * 48 * x.itemsize
    assert kernels(launches, "NpuFormatCast") == [["TransData"]] * 2
    assert torch.equal(plain.cpu(), x)


@pytest.mark.parametrize(
    ("view", "expected"),
    [
        (lambda x: x[1:].view(-1), ["Exp"]),
        (lambda x: x.permute(2, 0, 1), ["Transpose", "Exp"]),
        (lambda x: x[:, 1:3], ["Slice", "Exp"]),
        (lambda x: x[:, 1:3].transpose(1, 2), ["Slice", "Transpose", "Exp"]),
        (lambda x: x[:1].expand(5, -1, -1), ["BroadcastTo", "Exp"]),
    ],
)
def test_each_kind_of_stride_costs_a_kernel(view, expected):
    x = torch.rand(3, 4, 5)
    with issuing("Exp") as launches:
        result = view(x.npu()).exp()
    assert kernels(launches, "Exp") == [expected]
    torch.testing.assert_close(result.cpu(), view(x).exp())
