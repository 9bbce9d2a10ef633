"""The rest of a training loop in eager torch_npu: dropout, losses, optimisers, streams and threads."""

import copy
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import eager
import pytest
import torch
import torch.nn.functional as F
from eager import relative_error
from workloads import WORKLOADS, with_eager_attention


def test_dropout_keeps_its_share_and_backward_uses_the_same_mask():
    x = (torch.rand(100, 101) + 1).npu().requires_grad_()
    y = F.dropout(x, 0.25)
    y.sum().backward()
    kept = y.detach().cpu() != 0
    assert abs(kept.float().mean() - 0.75) < 0.02
    assert relative_error(y, x.cpu() * kept / 0.75) < 1e-6
    assert relative_error(x.grad, kept / 0.75) < 1e-6
    assert not torch.equal(F.dropout(x, 0.25).cpu(), y.cpu())


@pytest.mark.parametrize("name", ["mobilenet_v2", "convnext_tiny", "bert", "gpt2"])
def test_workloads_run_with_their_dropout(name):
    model, inputs, loss_fn = WORKLOADS[name]("small")
    results = eager.step(with_eager_attention(model), inputs, loss_fn, "npu", autocast=eager.FIRST_GENERATION)
    assert all(values.isfinite().all() and values.any() for values in results.values())


LOSSES = {
    "cross_entropy": lambda x, y: F.cross_entropy(x, y.argmax(1), ignore_index=1),
    "weighted": lambda x, y: F.cross_entropy(x, y.argmax(1), weight=y[0], reduction="sum"),
    "smoothed": lambda x, y: F.cross_entropy(x, y.argmax(1), label_smoothing=0.1),
    "mse": F.mse_loss,
    "l1": F.l1_loss,
    "smooth_l1": F.smooth_l1_loss,
    "binary": F.binary_cross_entropy_with_logits,
}


@pytest.mark.parametrize("name", LOSSES)
def test_losses_match_float64(name):
    def loss_and_gradient(x, y):
        loss = LOSSES[name](x.requires_grad_(), y)
        return loss, *torch.autograd.grad(loss, x)

    x, y = torch.randn(12, 5), torch.rand(12, 5)
    for ours, exact in zip(loss_and_gradient(x.npu(), y.npu()), loss_and_gradient(x.double(), y.double()), strict=True):
        assert relative_error(ours, exact) < 1e-5


OPTIMISERS = {
    "sgd": partial(torch.optim.SGD, lr=0.1, momentum=0.9, weight_decay=0.01, nesterov=True),
    "adamw": partial(torch.optim.AdamW, lr=0.01),
}


@pytest.mark.parametrize("name", OPTIMISERS)
def test_optimisers_match_float64_on_weights_in_private_formats(name):
    def updates(model, device, dtype):
        before = [eager.flat([parameter]) for parameter in model.parameters()]
        # On a 910B, torch_npu's foreach ops are aclnn calls, and refuse private formats.
        optimiser = OPTIMISERS[name](model.parameters(), foreach=False)
        for gradients in steps:
            for parameter, gradient in zip(model.parameters(), gradients, strict=True):
                parameter.grad = gradient.to(device, dtype)
            optimiser.step()
        return [eager.flat([parameter]) - old for parameter, old in zip(model.parameters(), before, strict=True)]

    model = torch.nn.Sequential(torch.nn.Conv2d(3, 20, 3), torch.nn.BatchNorm2d(20), torch.nn.Linear(7, 5))
    steps = [[torch.randn_like(parameter) for parameter in model.parameters()] for _ in range(3)]
    ours = updates(copy.deepcopy(model).npu(), "npu", torch.float32)
    for update, exact in zip(ours, updates(model.double(), "cpu", torch.float64), strict=True):
        assert relative_error(update, exact) < 1e-4


def test_a_gradient_scaler_sees_overflow_on_either_chip():
    """A 910A saturates, so there the scaler reads the overflow register."""

    def is_stepped(scale):
        weight = torch.ones(4, device="npu", requires_grad=True)
        scaler = torch.npu.amp.GradScaler(init_scale=scale)
        scaler.scale((weight.half() * 100).float().sum()).backward()
        scaler.step(torch.optim.SGD([weight], lr=1, foreach=False))
        scaler.update()
        return weight[0].item() != 1

    assert [is_stepped(scale) for scale in (1.0, 1024.0, 1.0)] == [True, False, True]


def test_streams_events_and_pinned_copies_keep_their_order():
    x, side = torch.randn(64), torch.npu.Stream()
    start, end = torch.npu.Event(enable_timing=True), torch.npu.Event(enable_timing=True)
    with torch.npu.stream(side):
        start.record()
        doubled = x.pin_memory().to("npu", non_blocking=True) * 2
        end.record()
    torch.npu.current_stream().wait_stream(side)
    assert torch.equal((doubled + 1).cpu(), x * 2 + 1)
    assert start.elapsed_time(end) > 0


def test_threads_share_the_device():
    def count(stride):
        total = torch.zeros(8, device="npu")
        for _ in range(50):
            total = total + stride
        return total.sum().item()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count, range(4))) == [0, 400, 800, 1200]
