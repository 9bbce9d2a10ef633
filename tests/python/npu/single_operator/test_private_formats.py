"""The backend on tensors in torch_npu's private formats."""

import oracle
import pytest
import torch
import torch_npu
import training
from behaviour import TestCalls, close, eager_scales, same_as_eager, scales  # noqa: F401
from torch import nn
from torch_npu.npu.amp import GradScaler
from training import workloads

import jumar


@pytest.fixture
def device():
    return "npu"


@pytest.mark.parametrize("name", workloads("seednet"))
def test_float32(name):
    training.check_float32(name, "npu")


@pytest.mark.parametrize("name", workloads("seednet"))
def test_float16(name):
    training.check_autocast(name, torch.float16, "npu")


def test_parameters_and_their_gradients_stay_in_private_formats():
    model = nn.Sequential(nn.Conv2d(3, 20, 3, bias=False), nn.BatchNorm2d(20)).npu()
    oracle.compiled(model)(torch.randn(2, 3, 8, 8).npu()).square().sum().backward()
    formats = [torch_npu.get_npu_format(parameter).name for parameter in model.parameters()]
    assert formats == ["FRACTAL_Z", "NC1HWC0", "NC1HWC0"]
    assert [torch_npu.get_npu_format(parameter.grad).name for parameter in model.parameters()] == formats
    assert "f32[20,3,3,3]@FRACTAL_Z" in jumar.reports()[-1].programs[0].source


def test_an_input_or_a_tangent_in_any_format():
    function, x = oracle.compiled(torch.tanh), torch.randn(2, 20, 4, 6)
    blocked = torch_npu.npu_format_cast(x.npu(), torch_npu.Format.NC1HWC0)
    views = [blocked.view(2, 20, 24).view(2, 20, 4, 6), blocked.view(4, 10, 4, 6).detach()]
    for given in [x.npu(), blocked, torch_npu.npu_format_cast(x.npu(), torch_npu.Format.FRACTAL_NZ), *views]:
        given = given.detach().requires_grad_()
        y = function(given)
        y.backward(blocked.view(y.shape))
        close((y.flatten(), given.grad.flatten()), (x.tanh().flatten(), (x / x.cosh() ** 2).flatten()))


def test_a_gradient_scaler_skips_exactly_the_steps_that_overflow():
    """With its defaults on a 910B torch_npu's scaler needs aclnn, which the emulator lacks."""
    assert scales("npu", lambda _, **settings: GradScaler(**settings)) == eager_scales()
