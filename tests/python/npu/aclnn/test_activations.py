"""Activations and their gradients."""

import pytest
import torch
import torch.nn.functional as F
import torch_npu
from harness import ON_950, cases_test, issuing


def forms(function, *arguments):
    """A case of the function with its gradient, and of its form in place."""
    return lambda t: [function(t(4, 5).t() * 4, *arguments), function(t(9) * 4, *arguments, inplace=True)]


CASES = {
    "Relu InplaceRelu ThresholdBackward": forms(F.relu),
    "Relu: of integers": lambda t: t.ints(-9, 9, 9).relu(),
    "Threshold InplaceThreshold": forms(F.threshold, 0.5, -2),
    "LeakyRelu InplaceLeakyRelu LeakyReluBackward": forms(F.leaky_relu, 0.2),
    "Prelu PreluBackward": lambda t: [F.prelu(t(2, 3, 4), t(3)), F.prelu(t(5), t(1))],
    "Sigmoid InplaceSigmoid SigmoidBackward": lambda t: [t(9).sigmoid(), t(9).clone().sigmoid_()],
    "TanhBackward": lambda t: t(9).tanh(),
    "LogSigmoidForward LogSigmoidBackward": lambda t: F.logsigmoid(t(9) * 4),
    "Softplus SoftplusBackward": lambda t: F.softplus(t(20), 2, 1),
    "Gelu@910B GeluBackward@910B GeluV2@950 GeluBackwardV2@950": lambda t: F.gelu(t(4, 5).t(), approximate="tanh"),
    "Silu SiluBackward": forms(F.silu),
    "Mish InplaceMish MishBackward": forms(F.mish),
    "Elu InplaceElu EluBackward": forms(F.elu, 0.5),
    "Elu: as SELU": forms(F.selu),
    "Celu InplaceCelu": forms(F.celu, 2),
    "Hardtanh InplaceHardtanh HardtanhBackward": forms(F.hardtanh, -1, 2),
    "Hardsigmoid InplaceHardsigmoid HardsigmoidBackward": forms(F.hardsigmoid),
    "Hardswish InplaceHardswish HardswishBackwardV2": forms(F.hardswish),
    "HardswishBackwardV2: at the corners": lambda t: F.hardswish(t.leaf(torch.tensor([-3.0, 3.0]))),
    "Hardshrink HardshrinkBackward": lambda t: F.hardshrink(t(9)),
    "Softshrink SoftshrinkBackward": lambda t: F.softshrink(t(9)),
    "Glu GluBackward": lambda t: [F.glu(t(3, 8)), F.glu(t(4, 3), 0)],
}
UNREACHED = {
    "LogSigmoid": "torch_npu only asks whether it exists",
    "HardswishBackward": "torch_npu takes the second version where there is one",
}

test_values = cases_test(CASES)


def value_and_gradient(function, device):
    x = torch.linspace(-3, 3, 25).to(device).requires_grad_()
    y = function(x)
    return y.cpu(), torch.autograd.grad(y, x, torch.ones_like(y))[0].cpu()


def test_exact_gelu_is_the_tanh_form_on_a_910b():
    form, other = ("none", "tanh") if ON_950 else ("tanh", "none")
    ours = value_and_gradient(F.gelu, "npu")
    torch.testing.assert_close(ours, value_and_gradient(lambda x: F.gelu(x, approximate=form), "cpu"))
    with pytest.raises(AssertionError):
        torch.testing.assert_close(ours, value_and_gradient(lambda x: F.gelu(x, approximate=other), "cpu"))


def test_the_vendors_fast_gelu():
    with issuing("FastGelu FastGeluBackward"):
        ours = value_and_gradient(torch_npu.npu_fast_gelu, "npu")
    torch.testing.assert_close(ours, value_and_gradient(lambda x: x * torch.sigmoid(1.702 * x), "cpu"))
