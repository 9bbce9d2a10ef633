"""The backend on torch_npu's tensors, over the emulator."""

import eager
import oracle
import pytest
import torch
import torch_npu
import training
from behaviour import *  # noqa: F403
from behaviour import close, eager_scales, scales
from torch import nn
from training import workloads

import jumar


@pytest.fixture
def device():
    return "npu"


@pytest.mark.parametrize("name", workloads("seednet", "bert"))
def test_float32(name):
    training.check_float32(name, "npu")


@pytest.mark.parametrize("name", workloads("seednet", "llama"))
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


def test_commands_keep_their_order_with_torch_npus_queue_on_any_stream():
    function, x = oracle.compiled(lambda x: x * 2), torch.zeros(64).npu()
    side = torch.npu.Stream()
    side.wait_stream(torch.npu.current_stream())
    with torch.npu.stream(side):
        for _ in range(10):
            x = function(x + 1)
    torch.npu.current_stream().wait_stream(side)
    close(x, torch.full((64,), 2046.0))


def test_saved_values_may_be_offloaded():
    model, x = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Tanh()).npu(), torch.randn(2, 3, 6, 6).npu().requires_grad_()
    compiled = oracle.compiled(model)
    expected = torch.autograd.grad(compiled(x).sum(), [x, *model.parameters()])
    with torch.autograd.graph.save_on_cpu():
        loss = compiled(x).sum()
    close(torch.autograd.grad(loss, [x, *model.parameters()]), expected)


def test_a_gradient_scaler_skips_exactly_the_steps_that_overflow():
    assert scales("npu", lambda _, **settings: torch_npu.npu.amp.GradScaler(**settings)) == eager_scales()


@pytest.mark.parametrize("heads", [4, 2])
def test_attention_is_fused_as_on_cpu_tensors(heads):
    def attend(q, k, v, mask):
        return nn.functional.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True)

    q, k, v = (torch.randn(2, count, 8, 16).half().requires_grad_() for count in (4, heads, heads))
    reports = [oracle.check(attend, q, k, v, torch.ones(8, 8).tril().bool(), device=on) for on in ("npu", "cpu")]
    assert [report.programs[0].compiled.count("ascend.FlashAttentionScore") for report in reports] == [2, 2]


def test_hf32_is_reported():
    torch_npu.npu.conv.allow_hf32 = True
    try:
        with pytest.warns(jumar.PrecisionWarning, match="ACL_ALLOW_HF32 is 10.*Conv2D"):
            oracle.compiled(nn.Conv2d(3, 4, 1).npu())(torch.ones(1, 3, 2, 2).npu())
    finally:
        torch_npu.npu.conv.allow_hf32 = False


def test_another_chip_than_the_devices_is_refused():
    other = "Ascend910B2" if eager.FIRST_GENERATION else "Ascend910A"
    with pytest.raises(jumar.Error, match=f"the program is for the {other}, but the device is"):
        oracle.compiled(torch.tanh, soc=other)(torch.ones(2).npu())
