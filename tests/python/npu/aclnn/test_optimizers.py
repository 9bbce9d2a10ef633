"""Operations over lists, fused optimisers and loss scaling."""

import copy

import pytest
import torch
import torch_npu
from harness import ON_950, cases_test, issuing


def tensors(t):
    return [t.fixed(3, 4) + 0.1, t.fixed(5) + 0.1]


def foreach(name, lists=1, *arguments, **options):
    """A case of the function and of its form in place."""

    def case(t):
        inputs = [tensors(t) for _ in range(lists)]
        results = getattr(torch, f"_foreach_{name}")(*inputs, *arguments, **options)
        getattr(torch, f"_foreach_{name}_")(*inputs, *arguments, **options)
        return [*results, *inputs[0]]

    return case


def in_place(function, *lists):
    function(*lists)
    return lists[0]


UNARY = "abs atan cos cosh erf erfc exp expm1 log log10 log1p log2 neg reciprocal sigmoid sign sin sinh sqrt tan tanh"
BINARY = ["add", "sub", "mul", "div", "pow", "maximum", "minimum"]
CASES = {
    **{f"Foreach{name.title().replace('1P', '1p')}": foreach(name) for name in UNARY.split()},
    **{f"Foreach{name.title()}ScalarV2": foreach(name, 1, 0.7) for name in BINARY[:-1]},
    "ForeachMinimumScalarV2@910B": foreach("minimum", 1, 0.7),
    **{f"Foreach{name.title()}ScalarList": foreach(name, 1, [0.7, 1.5]) for name in BINARY},
    **{f"Foreach{name.title()}List": foreach(name, 2) for name in BINARY[2:]},
    "ForeachAcos ForeachAsin": lambda t: [*torch._foreach_acos([t.fixed(5)]), *torch._foreach_asin([t.fixed(5)])],
    "ForeachAddListV2": foreach("add", 2, alpha=0.3),
    "ForeachSubListV2": foreach("sub", 2, alpha=0.3),
    "ForeachPowScalarAndTensor": lambda t: torch._foreach_pow(0.9, tensors(t)),
    "ForeachLerpScalar": foreach("lerp", 2, 0.1),
    "ForeachLerpList": foreach("lerp", 3),
    "ForeachAddcmulScalarV2": foreach("addcmul", 3, 0.3),
    "ForeachAddcdivScalarV2": foreach("addcdiv", 3, 0.3),
    "ForeachAddcmulScalarList": foreach("addcmul", 3, torch.tensor([0.5, 2.0])),
    "ForeachAddcdivScalarList": foreach("addcdiv", 3, torch.tensor([0.5, 2.0])),
    "ForeachRoundOffNumberV2": lambda t: [
        getattr(torch, f"_foreach_{name}")([(t.fixed(9) - 0.5) * 8])[0] for name in ("floor", "ceil", "round", "trunc")
    ],
    "ForeachNorm": lambda t: [*torch._foreach_norm(tensors(t)), *torch._foreach_norm(tensors(t), 1)],
    "ForeachCopy": lambda t: in_place(torch._foreach_copy_, tensors(t), tensors(t)),
    "ForeachZeroInplace": lambda t: in_place(torch._foreach_zero_, tensors(t)),
}
UNREACHED = {"FusedAdamw": "torch_npu updates one parameter at a time"}

test_values = cases_test(CASES)

OPTIMIZERS_CASES = {
    "ForeachLerpScalar: AdamW": lambda parameters: torch.optim.AdamW(parameters, 0.1),
    "ApplyAdamWV2": lambda parameters: torch.optim.AdamW(parameters, 0.1, fused=True),
    "ApplyAdamWV2: AMSGrad": lambda it: torch.optim.AdamW(it, 0.1, amsgrad=True, maximize=True, fused=True),
    "FusedSgd": lambda it: torch.optim.SGD(it, 0.1, 0.9, weight_decay=0.1, nesterov=True, fused=True),
}


@pytest.mark.parametrize("title", OPTIMIZERS_CASES)
def test_an_optimizer_follows_pytorch(title):
    reference, batches = torch.nn.Linear(4, 3), torch.randn(4, 5, 4)
    model = copy.deepcopy(reference).npu()
    with issuing(title):
        for it in reference, model:
            optimizer = OPTIMIZERS_CASES[title](it.parameters())
            for batch in batches:
                optimizer.zero_grad()
                it(batch.to(it.bias.device)).square().mean().backward()
                optimizer.step()
    torch.testing.assert_close([it.cpu() for it in model.parameters()], list(reference.parameters()))


@pytest.mark.skipif(not ON_950, reason="only the 950 has it")
def test_adam_w_with_its_settings_on_the_device():
    weight, grad = torch.nn.Parameter(torch.randn(5)), torch.randn(5)
    state = [x.npu() for x in (weight.detach(), torch.zeros(5), torch.zeros(5))]
    with issuing("ApplyAdamW"):
        torch_npu.npu_apply_adam_w(1.0, 1.0, 0.1, 0.01, 0.9, 0.999, 1e-8, grad.npu(), None, False, False, out=state)
    weight.grad = grad
    torch.optim.AdamW([weight], 0.1).step()
    torch.testing.assert_close(state[0].cpu(), weight)


def test_a_gradient_scaler_skips_overflows_and_grows_again():
    def run(device):
        weight = torch.nn.Parameter(torch.ones(3, device=device))
        optimizer, scales = torch.optim.SGD([weight], 0.1), []
        scaler = torch.amp.GradScaler(device, init_scale=8.0, growth_interval=2)
        for factor in 1, torch.inf, 1, 2, torch.nan, 3:
            optimizer.zero_grad()
            scaler.scale((weight * factor).sum()).backward()
            scaler.step(optimizer)
            scaler.update()
            scales.append(scaler.get_scale())
        return weight.cpu(), scales

    with issuing("ForeachNonFiniteCheckAndUnscale AmpUpdateScale"):
        torch.testing.assert_close(run("npu"), run("cpu"))
