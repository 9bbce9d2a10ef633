"""The backend on torch_npu's tensors, over the emulator, with no setting of torch_npu's changed."""

from functools import partial

import eager
import oracle
import pytest
import saturating
import torch
import torch_npu
import training
from architectures import ARCHITECTURES
from behaviour import *  # noqa: F403
from behaviour import close
from foreign import *  # noqa: F403
from freezing import *  # noqa: F403
from optimizers import *  # noqa: F403
from settings import needs_torch
from test_architectures import check_step
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch_npu.npu.amp import GradScaler
from training import workloads

import jumar


@pytest.fixture
def device():
    return "npu"


@pytest.mark.parametrize("name", workloads("bert"))
def test_float32(name):
    training.check_float32(name, "npu")


@pytest.mark.parametrize("name", workloads("seednet", "llama"))
def test_float16(name):
    training.check_autocast(name, torch.float16, "npu")


@pytest.mark.parametrize("name", workloads("seednet", "gpt2"))
def test_bfloat16(name):
    training.check_autocast(name, torch.bfloat16, "npu")


@pytest.mark.exhaustive
@pytest.mark.parametrize("autocast", [None, torch.float16, torch.bfloat16], ids=["fp32", "fp16", "bf16"])
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_an_architecture(name, autocast):
    if (name, autocast) == ("transformers-encodec", torch.bfloat16):
        pytest.skip("its LSTM runs outside the graph, where torch_npu has no bfloat16 kernel")
    if name == "monai-voxelmorph" and autocast:
        pytest.skip("torch_npu's autocast samples a grid in 16 bits, and the CPU's, which is the yardstick, in float32")
    check_step(name, autocast, "npu")


def test_loading_leaves_torch_npus_jit_setting_as_it_was():
    was_off = torch_npu.npu.is_jit_compile_false()
    assert was_off != eager.FIRST_GENERATION
    close(oracle.compiled(torch.tanh)(torch.ones(2).npu()), torch.ones(2).tanh())
    assert torch_npu.npu.is_jit_compile_false() == was_off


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


def is_skipped(function, gradient, calls=1):
    """Whether torch_npu's gradient scaler would skip a step of some accumulated calls."""
    x = saturating.rows().detach().npu().requires_grad_()
    if eager.FIRST_GENERATION:
        GradScaler.clear_npu_overflow_flag()
    gradients = []
    for call in range(calls):
        y = function(x)
        gradients += torch.autograd.grad(y, x, torch.full(y.shape, gradient if call == 0 else 0.01).half().npu())
    if eager.FIRST_GENERATION:
        return GradScaler.get_npu_overflow_flag()
    return not all(gradient.cpu().isfinite().all() for gradient in gradients)


@pytest.mark.parametrize("name", saturating.HARMLESS)
def test_a_scaler_skips_no_step_for_an_infinity_that_reaches_no_gradient(name):
    assert not is_skipped(oracle.compiled(saturating.HARMLESS[name]), 0.01)


@pytest.mark.parametrize("around", [False, True], ids=["accumulated", "checkpointed"])
def test_a_scaler_sees_past_a_forward_call_that_saturates(around):
    function = oracle.compiled(saturating.masked_by_hand)
    function = partial(checkpoint, function, use_reentrant=False) if around else function
    assert [is_skipped(function, gradient, calls=2) for gradient in (0.01, 6e4, 0.01)] == [False, True, False]


@pytest.mark.parametrize("heads", [4, 2])
def test_attention_is_fused_as_on_cpu_tensors(heads):
    def attend(q, k, v, mask):
        return nn.functional.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True)

    q, k, v = (torch.randn(2, count, 8, 16).half().requires_grad_() for count in (4, heads, heads))
    reports = [oracle.check(attend, q, k, v, torch.ones(8, 8).tril().bool(), device=on) for on in ("npu", "cpu")]
    assert [report.programs[0].compiled.count("ascend.aclnnFlashAttentionScore") for report in reports] == [2, 2]


@pytest.mark.skipif("950" in torch_npu.npu.get_device_name(), reason="aclnn's calls choose their own precision")
def test_hf32_is_reported():
    with pytest.warns(jumar.PrecisionWarning, match=r"HF32.*Conv2D.*torch\.npu\.conv\.allow_hf32 = False"):
        oracle.compiled(nn.Conv2d(3, 4, 1).npu())(torch.ones(1, 3, 2, 2).npu())


def test_another_chip_than_the_devices_is_refused():
    other = "Ascend910B2" if eager.FIRST_GENERATION else "Ascend910A"
    with pytest.raises(jumar.Error, match=f"the program is for the {other}, but the device is"):
        oracle.compiled(torch.tanh, soc=other)(torch.ones(2).npu())


@needs_torch("2.13", "a cache for graphs")
def test_a_graph_with_constants_is_stored_in_silence(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr("jumar._trace_cache._LEAST_NODES_CACHED", 0)
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    counters = torch._dynamo.utils.counters["aot_autograd"]
    counters.clear()
    for _ in range(2):
        x = torch.randn(3, requires_grad=True)
        oracle.check(lambda x: x * torch.tensor([1.0, 2, 3], device=x.device), x, device="npu")
    assert counters["autograd_cache_hit"] == 1 and "Warning" not in capsys.readouterr().out
