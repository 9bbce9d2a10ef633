"""Five whole steps of fine-tuning in eager torch_npu, as it is and patched with its fused operators."""

import copy
from functools import cache

import pytest
import torch
from finetuning import WORKLOADS, training_step
from rounding import Noise, twins
from tuning import tune
from workloads import without_dropout

STEPS = 5


def by_name(model, of):
    """A tensor for each trained parameter, with merged projections apart again."""
    tensors = {name: of(x).detach().cpu().clone() for name, x in model.named_parameters() if x.requires_grad}
    for name in [name for name in tensors if name.endswith("gate_up_proj.weight")]:
        tensors[name.replace("_up", "")], tensors[name.replace("gate_", "")] = tensors.pop(name).chunk(2)
    return tensors


def trained(model, batch, device="cpu", tuned=False, wide=False):
    """The losses, each parameter's clipped gradients at every step, and the parameters at the end."""
    model = copy.deepcopy(model).to(device, torch.float32 if wide else None)
    if tuned:
        tune(model)
    step = training_step(model, {name: x.to(device) for name, x in batch.items()}, None, not wide, fused=tuned or None)
    losses, grads = zip(*((step().float().cpu(), by_name(model, lambda x: x.grad)) for _ in range(STEPS)), strict=True)
    grads = {name: torch.stack([each[name] for each in grads]) for name in grads[0]}
    return torch.stack(losses), grads, by_name(model, lambda x: x)


@cache
def pytorchs(name):
    """The workload, its losses and gradients in float32, and what bfloat16 does to each gradient on the CPU."""
    model, batch = WORKLOADS[name]("small")
    runs = [(trained(*it, wide=True), trained(*it)) for it in twins(without_dropout(model), batch, torch.bfloat16)]
    errors = [{name: narrow[1][name] - wide[1][name] for name in wide[1]} for wide, narrow in runs]
    return (model, batch), *runs[0][0][:2], Noise.of_each(errors)


def updated(start, grads, fused):
    """What PyTorch's AdamW makes of the same gradients. It would magnify any flip in the sign of a tiny one."""
    parameter = torch.nn.Parameter(start.clone())
    optimizer = torch.optim.AdamW([parameter], fused=fused)
    for parameter.grad in grads:
        optimizer.step()
    return parameter.detach()


@pytest.mark.parametrize("tuned", [False, True], ids=["default", "tuned"])
@pytest.mark.parametrize("name", WORKLOADS)
def test_the_losses_and_each_gradient_and_parameter_follow_pytorch(name, tuned):
    (model, batch), expected_losses, expected_grads, noise = pytorchs(name)
    losses, grads, parameters = trained(model, batch, "npu", tuned)
    # Under autocast an NPU leaves a cross entropy in bfloat16.
    torch.testing.assert_close(losses, expected_losses, rtol=2**-7, atol=0)
    errors = {name: grads[name] - expected for name, expected in expected_grads.items()}
    assert not {name: noise[name].ratio(error) for name, error in errors.items() if not noise[name].explains(error)}
    for name, start in by_name(model, lambda x: x).items():
        expected = updated(start, grads[name], tuned)
        share = 1e-3 if start.dtype == torch.float32 else 5e-2
        assert torch.dist(parameters[name], expected) <= share * torch.dist(start, expected), name
