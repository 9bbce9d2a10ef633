"""Matrix products, solvers and distances."""

import pytest
import torch
import torch_npu
from harness import ON_950, cases_test, check, issuing, kernels

CASES = {
    "Mm": lambda t: t(3, 4).mm(t(5, 4).t()),
    "Mm: no terms": lambda t: t(3, 0).mm(t(0, 2)),
    "BatchMatMul": lambda t: t(2, 4, 3).mT.bmm(t(2, 4, 10)[..., ::2]),
    "Matmul": lambda t: [t(2, 1, 3, 4) @ t(3, 4, 5), t(4) @ t(2, 4, 3), t(2, 3, 4) @ t(4), t(4) @ t(4)],
    "Mv Dot": lambda t: [t(3, 4).mv(t(4)), t(5).dot(t(5))],
    "Addmm": lambda t: [t(5).addmm(t(3, 4), t(4, 5)), t(3, 1).addmm(t(3, 4), t(4, 5), beta=0.5, alpha=2)],
    "Addmm: a beta of 0 hides NaN": lambda t: (t.fixed(3, 5) * torch.nan).addmm(t(3, 4), t(4, 5), beta=0),
    "InplaceAddmm": lambda t: t(3, 5).clone().addmm_(t(3, 4), t(4, 5), alpha=-1),
    "Baddbmm Addbmm": lambda t: [f(t(3, 5), t(2, 3, 4), t(2, 4, 5), beta=2) for f in (torch.baddbmm, torch.addbmm)],
    "Addmv": lambda t: t(3).addmv(t(3, 4), t(4), beta=0.5, alpha=2),
    "Addr InplaceAddr": lambda t: [t(3, 4).addr(t(3), t(4), beta=2, alpha=0.5), t(3, 4).clone().addr_(t(3), t(4))],
    "LinalgCross": lambda t: torch.linalg.cross(t(4, 3), t(1, 3)),
}
SINGLE_PRECISION_CASES = {
    "Inverse": lambda t: torch.inverse(t(2, 3, 3) + 3 * torch.eye(3, device=t.device)),
    "Slogdet": lambda t: torch.slogdet(t.fixed(2, 3, 3)),
    "TriangularSolve": lambda t: [
        *torch.triangular_solve(t.fixed(2, 3, 2), t.fixed(3, 3) + 1),
        torch.triangular_solve(t.fixed(3, 2), t.fixed(3, 3), upper=False, transpose=True, unitriangular=True)[0],
    ],
    "LinalgQr": lambda t: [torch.matmul(*torch.linalg.qr(t.fixed(2, 4, 3), mode)) for mode in ("reduced", "complete")],
    "Svd": lambda t: [
        torch.linalg.svdvals(t.fixed(3, 5)),
        *(x.abs() for x in torch.linalg.svd(t.fixed(2, 4, 3), False)),
    ],
    "Pdist": lambda t: torch.pdist(t.fixed(4, 3), 3),
    "Cdist CdistBackward": lambda t: [torch.cdist(t(2, 4, 3), t(2, 5, 3), p) for p in (1, 2, 3)],
}

test_values = cases_test(CASES)
test_values_in_float32 = cases_test(SINGLE_PRECISION_CASES, [torch.float32])


def test_only_a_swap_of_the_last_two_axes_is_free():
    x = torch.randn(4, 4, 4).npu()
    with issuing("BatchMatMul") as launches:
        x.mT.bmm(x)
        x.transpose(0, 1).bmm(x)
    assert kernels(launches, "BatchMatMul") == [["BatchMatMul"], ["Transpose", "BatchMatMul"]]


def test_a_weight_in_fractal_nz():
    x, weight = torch.randn(5, 20).half(), torch.randn(20, 35).half()
    torch_npu.npu.config.allow_internal_format = True
    try:
        with issuing("MatmulWeightNz"):
            y = x.npu() @ torch_npu.npu_format_cast(weight.npu(), torch_npu.Format.FRACTAL_NZ)
    finally:
        torch_npu.npu.config.allow_internal_format = False
    torch.testing.assert_close(y.cpu(), (x.float() @ weight.float()).half())


def test_hf32_drops_the_low_bits():
    x, y = torch.full((1, 1), 1 + 2**-14).npu(), torch.ones(1, 1).npu()
    assert x.mm(y).item() == 1 + 2**-14
    torch_npu.npu.matmul.allow_hf32 = True
    try:
        assert x.mm(y).item() == 1
    finally:
        torch_npu.npu.matmul.allow_hf32 = False


@pytest.mark.skipif(not ON_950, reason="only the 950 has it")
@pytest.mark.parametrize("then", ["add", "mul", "relu", "gelu_erf"])
def test_a_product_with_an_epilogue(then):
    def case(t):
        x, y, bias = t.fixed(3, 4) - 0.5, t.fixed(4, 5), None if then == "gelu_erf" else t.fixed(5)
        other = t.fixed(3, 5) if then in ("add", "mul") else None
        if t.device == "npu":
            return torch_npu.npu_fused_matmul(x, y, bias=bias, x3=other, fused_op_type=then)
        if then == "gelu_erf":
            return torch.nn.functional.gelu(x @ y)
        return getattr(x @ y + bias, then)(*[other] * (other is not None))

    with issuing("FusedMatmul"):
        check("", case, torch.bfloat16)
