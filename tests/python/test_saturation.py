"""On CPU tensors a 910A's gradients are Inf if one of them overflows. Otherwise they and its masks are PyTorch's."""

from concurrent.futures import ThreadPoolExecutor

import oracle
import pytest
import saturating
import torch
from behaviour import doubled

CHIP = {"soc": "Ascend910A"}


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("name", saturating.HARMLESS)
def test_an_infinity_that_reaches_no_gradient_is_no_overflow(name, optimize):
    oracle.check(saturating.HARMLESS[name], saturating.rows(), optimize=optimize, **CHIP)


@pytest.mark.parametrize("name", saturating.INFINITE)
def test_one_that_does_is(name):
    function, gradients = saturating.INFINITE[name], []
    for run in (function, oracle.compiled(function, **CHIP)):
        x = saturating.rows()
        y = run(x)
        y.backward(torch.full_like(y, 0.01))
        gradients.append(x.grad)
    assert [bool(gradient.isfinite().all()) for gradient in gradients] == [False, False]


def overflows(function, gradient):
    x = torch.zeros(64, 64).half().requires_grad_()
    function(x, torch.ones(64, 64).half()).backward(torch.full_like(x, gradient))
    return not x.grad.isfinite().all()


@pytest.mark.filterwarnings("ignore::jumar.FallbackWarning")
def test_a_graph_in_parts_shows_an_overflow():
    function = oracle.compiled(lambda x, w: doubled(x @ w @ w / 1024), strict=False, **CHIP)
    assert [overflows(function, gradient) for gradient in (1.0, 3e4, 1.0)] == [False, True, False]


def test_compiled_autograd_shows_an_overflow():
    with torch._dynamo.compiled_autograd._enable(torch.compile(backend="jumar", options=CHIP)):
        assert [overflows(torch.mm, gradient) for gradient in (1.0, 6e4, 1.0)] == [False, True, False]


def test_each_thread_sees_its_own_overflows():
    function = oracle.compiled(lambda x, w: (x + 6e4) * 2 @ w, **CHIP)
    overflows(function, 1.0)
    with ThreadPoolExecutor(2) as threads:
        seen = threads.map(lambda gradient: {overflows(function, gradient) for _ in range(300)}, [1.0, 6e4])
    assert list(seen) == [{False}, {True}]


LOWEST = torch.finfo(torch.float16).min
PADDING = torch.tensor([True, True, False, False])
FLOAT16_MASKS = {
    "two levels": lambda x, future: (x.masked_fill(future, -torch.inf) + PADDING.half() * LOWEST).softmax(-1),
    "two that overflow": lambda x, future: (x + (future.half() * LOWEST + PADDING.half() * LOWEST)).softmax(-1),
    "an empty row": lambda x, future: x.masked_fill(future | PADDING, -torch.inf).softmax(-1).nan_to_num(),
    "scaled afterwards": lambda x, future: (x.masked_fill(future | PADDING, -torch.inf) / 1e4).log_softmax(0).isnan(),
    "by hand": lambda x, future: (x.masked_fill(future, -torch.inf) / 6e4).exp(),
    "safe softmax": lambda x, future: torch.ops.aten._safe_softmax(x.masked_fill(future | PADDING, -torch.inf), -1),
}


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("name", FLOAT16_MASKS)
def test_a_float16_mask_keeps_its_infinity(name, optimize):
    function, arguments = FLOAT16_MASKS[name], (saturating.rows().detach(), saturating.FUTURE)
    actual = oracle.compiled(function, optimize=optimize, **CHIP)(*arguments)
    torch.testing.assert_close(actual, function(*arguments), rtol=2e-3, atol=0)
