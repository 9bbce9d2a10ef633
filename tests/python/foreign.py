"""Ops that PyTorch runs between a program's commands. The suites for CPU and for npu tensors both run these."""

from functools import partial

import oracle
import pytest
import torch
import torch.nn.functional as F
from behaviour import close, doubled
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts

import jumar

__all__ = ["TestForeignOps"]


@torch.library.custom_op("jumar_test::noisy", mutates_args=())
def noisy(x: torch.Tensor) -> torch.Tensor:
    """Draws random numbers without declaring it."""
    return x * torch.rand_like(x)


noisy.register_fake(torch.empty_like)
noisy.register_autograd(
    lambda ctx, gradient: gradient * ctx.saved_tensors[1] / ctx.saved_tensors[0],
    setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs, output),
)


@torch.library.custom_op("jumar_test::add_one_", mutates_args=["x"])
def add_one_(x: torch.Tensor) -> None:
    x += 1


@torch.library.custom_op("jumar_test::several", mutates_args=())
def several(xs: list[torch.Tensor]) -> list[torch.Tensor]:
    return [x + 1 for x in xs]


several.register_fake(lambda xs: list(map(torch.empty_like, xs)))
several.register_autograd(lambda _, gradients: list(gradients))


def layers(middle, wrap=lambda layer, x, w: layer(x, w)):
    def layer(x, w):
        normed = x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6)
        return x + torch.tanh(middle(F.silu(normed @ w))) @ w.t()

    def function(x, w):
        for _ in range(3):
            x = wrap(layer, x, w)
        return x

    return function


def checkpointed(layer, x, w):
    return checkpoint(layer, x, w, use_reentrant=False)


def inputs():
    return torch.randn(128, 32, requires_grad=True), (torch.randn(32, 128) / 6).requires_grad_()


# fmt: off
NEIGHBOURS = {
    "transposed": lambda x, w: doubled((x @ w).t()).tanh(),
    "with gaps": lambda x, w: doubled((x @ w)[::2, 3:9]) + 1,
    "expanded": lambda x, w: doubled(x.sum(0).expand(5, -1)) @ w,
    "view of a weight": lambda x, w: x @ doubled(w.t()).t(),
    "views between two": lambda x, w: doubled(doubled(x + 1).view(-1)[4:].unsqueeze(0)).sin(),
    "split": lambda x, w: [doubled(part) * 3 for part in (x @ w).split(50, 1)],
    "empty": lambda x, w: torch.cat([doubled((x + 1)[:0]), x]) @ w,
    "constant": lambda x, w: x * doubled(torch.arange(32.0, device=x.device, dtype=x.dtype)),
    "returned and read": lambda x, w: ((y := doubled(x @ w)), y[1], y.exp()),
    "operand returned": lambda x, w: ((y := x @ w), doubled(y) * y),
    "side by side": lambda x, w: doubled(x.sin()).sum() * doubled(w.cos()) + x.mean(),
}
# fmt: on


@pytest.mark.filterwarnings("ignore::jumar.FallbackWarning")
class TestForeignOps:
    @pytest.mark.parametrize("optimize", [True, False])
    @pytest.mark.parametrize("name", NEIGHBOURS)
    def test_any_neighbour_gives_pytorchs_results(self, name, optimize, device):
        report = oracle.check(NEIGHBOURS[name], *inputs(), strict=False, device=device, optimize=optimize)
        assert {op.op for op in report.fallbacks} == {"jumar_test.doubled.default"}

    @pytest.mark.parametrize("wrap", [lambda layer, x, w: layer(x, w), checkpointed], ids=["saved", "checkpointed"])
    def test_the_program_saves_no_more_than_with_a_product_in_its_place(self, wrap, device):
        def product(x):
            return x @ torch.eye(128, device=x.device, dtype=x.dtype) * 2

        own, foreign = (
            oracle.check(layers(middle, wrap), *inputs(), strict=False, device=device).programs[0].figures
            for middle in (product, doubled)
        )
        assert foreign["saved_bytes"] <= own["saved_bytes"]
        assert foreign["step"]["launches"] <= own["step"]["launches"] + 3

    def test_a_checkpoint_repeats_what_it_drew(self, device):
        gradients, given = [], [x.detach().to(device).requires_grad_() for x in inputs()]
        for function in (layers(noisy), layers(noisy, checkpointed)):
            torch.manual_seed(2)
            output = oracle.compiled(function, strict=False)(*given)
            gradients.append([*torch.autograd.grad(output.sum(), given), torch.rand(3, device=device)])
        close(*gradients)

    def test_inputs_that_change_are_read_before_and_after(self, device):
        def function(x, total, count):
            before = doubled(total)
            total += x.sum(0).detach()
            add_one_(count)
            return x * before + doubled(total) * count

        oracle.check(function, inputs()[0], torch.randn(32), torch.ones(32), strict=False, device=device)

    def test_a_checkpoint_repeats_what_it_drew_on_the_host(self, device):
        def function(x):
            return (x * noisy(torch.ones(32)).to(x.device)).sin()

        results = []
        for each in (function, lambda x: checkpoint(function, x, use_reentrant=False)):
            torch.manual_seed(2)
            wrap = partial(oracle.compiled, strict=False)
            results.append(oracle.step(each, inputs()[:1], wrap=wrap, device=device))
        torch.testing.assert_close(*results)

    def test_a_selective_checkpoint_saves_a_list_of_results(self, device):
        def layer(x, w):
            return torch.cat(several([x @ w, (x @ w)[:0], w.sin()])).sin()

        def function(x, w):
            saving = partial(create_selective_checkpoint_contexts, [torch.ops.jumar_test.several.default])
            return checkpoint(layer, x, w, use_reentrant=False, context_fn=saving)

        oracle.check(function, *inputs(), strict=False, device=device)

    def test_a_graph_may_be_kept_for_a_second_backward(self, device):
        given = [x.detach().to(device).requires_grad_() for x in inputs()]
        output = oracle.compiled(layers(noisy, checkpointed), strict=False)(*given).sum()
        close(torch.autograd.grad(output, given, retain_graph=True), torch.autograd.grad(output, given))
        with pytest.raises(RuntimeError, match="a second time"):
            output.backward()

    def test_its_error_reaches_the_caller_and_the_next_call_works(self, device):
        function = oracle.compiled(lambda x: checked(x * 2) + 1, strict=False)
        with pytest.raises(ValueError, match="negative"):
            function(-torch.ones(3, device=device))
        close(function(torch.ones(3, device=device)), torch.full([3], 3.0))
        assert "Left to PyTorch" in str(jumar.reports()[-1])


@torch.library.custom_op("jumar_test::checked", mutates_args=())
def checked(x: torch.Tensor) -> torch.Tensor:
    if x.min().item() < 0:
        raise ValueError("negative")
    return x.clone()


checked.register_fake(torch.empty_like)
