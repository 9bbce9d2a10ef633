"""Holds whole steps of fine-tuning on npu tensors to those of PyTorch on the CPU."""

import copy
from functools import cache

import torch
from finetuning import WORKLOADS, training_step
from rounding import FACTOR, Noise, twins
from tuning import tune
from workloads import without_dropout


def by_name(model, of):
    """A tensor for each trained parameter, with merged projections apart again."""
    tensors = {name: of(x).detach().cpu().clone() for name, x in model.named_parameters() if x.requires_grad}
    for name in [name for name in tensors if name.endswith("gate_up_proj.weight")]:
        tensors[name.replace("_up", "")], tensors[name.replace("gate_", "")] = tensors.pop(name).chunk(2)
    return tensors


def trained(model, batch, steps, device="cpu", tuned=False, wide=False, backend=None):
    """The losses, each parameter's clipped gradients at every step, and the parameters at the end."""
    model = copy.deepcopy(model).to(device, torch.float32 if wide else None)
    if tuned:
        tune(model)
    step = training_step(
        model, {name: x.to(device) for name, x in batch.items()}, backend, not wide, fused=tuned or None
    )
    losses, grads = zip(*((step().float().cpu(), by_name(model, lambda x: x.grad)) for _ in range(steps)), strict=True)
    grads = {name: torch.stack([each[name] for each in grads]) for name in grads[0]}
    return torch.stack(losses), grads, by_name(model, lambda x: x)


@cache
def pytorchs(name, steps, device):
    """The workload, its losses and gradients in float32, and how far eager bfloat16 on `device` strays from those."""
    model, batch = WORKLOADS[name]("small")
    copies = twins(without_dropout(model), batch, torch.bfloat16)
    runs = [(trained(*it, steps, wide=True), trained(*it, steps, device)) for it in copies]
    errors = [{name: narrow[1][name] - wide[1][name] for name in wide[1]} for wide, narrow in runs]
    drift = max(float((narrow[0] / wide[0] - 1).abs().max()) for wide, narrow in runs)
    return (model, batch), *runs[0][0][:2], drift, Noise.of_each(errors)


def updated(start, grads, fused):
    """What PyTorch's AdamW makes of the same gradients. It would magnify any flip in the sign of a tiny one."""
    parameter = torch.nn.Parameter(start.clone())
    optimizer = torch.optim.AdamW([parameter], fused=fused)
    for parameter.grad in grads:
        optimizer.step()
    return parameter.detach()


def check_steps(name, steps, tuned=False, backend=None):
    """The losses, each gradient and each parameter follow PyTorch's in float32.

    Eager torch_npu may stray as PyTorch does on the CPU, and a backend as eager torch_npu does. Its autocast leaves a
    cross entropy in bfloat16, whose rounding adds up over the steps.
    """
    (model, batch), expected_losses, expected_grads, drift, noise = pytorchs(name, steps, "npu" if backend else "cpu")
    losses, grads, parameters = trained(model, batch, steps, "npu", tuned, backend=backend)
    torch.testing.assert_close(losses, expected_losses, rtol=FACTOR * drift if backend else 2**-7, atol=0)
    errors = {name: grads[name] - expected for name, expected in expected_grads.items()}
    assert not {name: noise[name].ratio(error) for name, error in errors.items() if not noise[name].explains(error)}
    for name, start in by_name(model, lambda x: x).items():
        expected = updated(start, grads[name], tuned)
        share = 1e-3 if start.dtype == torch.float32 else 5e-2
        assert torch.dist(parameters[name], expected) <= share * torch.dist(start, expected), name
