"""Foreign ops on CPU tensors, for the dtypes and sizes that only those have. The rest is in `foreign`."""

import oracle
import pytest
import torch
from freezing import with_statistics
from settings import needs_torch
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore::jumar.FallbackWarning")

# fmt: off
SIZES_FROM_DATA = {
    "of a gradient": lambda x, n: x.sin()[x[:, 0] > 0],
    "in a sum": lambda x, n: x.sin()[x > 0].cos().sum() * x,
    "as an offset": lambda x, n: x.sin().narrow(0, n.item(), 2).cos(),
}
# fmt: on


@needs_torch("2.10", "tracing sizes that depend on the data")
@pytest.mark.parametrize("name", SIZES_FROM_DATA)
def test_a_size_may_depend_on_data(name):
    with torch._dynamo.config.patch(capture_scalar_outputs=True, capture_dynamic_output_shape_ops=True):
        oracle.check(SIZES_FROM_DATA[name], torch.randn(8, 4, requires_grad=True), torch.tensor(1), strict=False)


def test_a_float64_gradient_may_pass_through_unchanged():
    x, y = (torch.randn(4, dtype=torch.float64, requires_grad=True) for _ in range(2))
    oracle.check(lambda x, y: x + y, x, y, strict=False, tolerance=1e-15)


def test_the_memory_around_an_updated_input_can_be_addressed():
    def function(x, table):
        y = table.as_strided((2, 2), (1, 2), 5).to(x.dtype, copy=True) * x
        table += 1
        return y

    table = torch.randn(20, dtype=torch.float64)[3:]
    oracle.check(function, torch.randn(2, 2, requires_grad=True), table, strict=False)


@pytest.mark.parametrize("view", [torch.view_as_complex, lambda y: y.view(torch.float64)], ids=["complex", "wider"])
def test_outputs_share_memory_as_in_pytorch(view):
    y, same = oracle.compiled(lambda x: ((y := x * 2), view(y)), strict=False)(torch.ones(4, 2))
    assert y.eq(2).all()
    same.zero_()
    assert not y.any()


def test_a_910a_reports_an_overflow_through_a_gradient_that_pytorch_finishes():
    function = oracle.compiled(lambda x, w: (x.double() / 1024).half() @ w, strict=False, soc="Ascend910A")
    x, w = torch.ones(8, 8).half().requires_grad_(), torch.full((8, 8), 100.0).half()
    for scale, is_finite in [(1000, False), (1, True)]:
        [gradient] = torch.autograd.grad(function(x, w), x, torch.full_like(x, scale))
        assert gradient.isfinite().all() == is_finite


def test_a_frozen_norm_folds_in_float64():
    model = with_statistics(nn.Conv2d(4, 6, 3), nn.BatchNorm2d(6)).double()
    oracle.check(model, torch.randn(2, 4, 5, 5).double(), strict=False, freeze=True, tolerance=1e-13)
