"""Runs the workloads in torch_npu's eager mode, with no Jumar compiler involved, and measures their error."""

import copy
import os
from contextlib import nullcontext

import torch
import torch_npu

FIRST_GENERATION = os.environ.get("JUMAR_EMULATOR_SOC", "").strip().lower() == "ascend910a"


def configure():
    """Single-operator mode with private formats, in true float32."""
    torch_npu.npu.set_compile_mode(jit_compile=True)
    torch_npu.npu.config.allow_internal_format = True
    torch_npu.npu.conv.allow_hf32 = False
    torch_npu.npu.matmul.allow_hf32 = False


def like(tensor, device, dtype):
    return tensor.to(device, dtype if tensor.is_floating_point() else tensor.dtype)


def step(model, inputs, loss_fn, device, dtype=torch.float32, autocast=False):
    """The output, the gradients and the batch-norm statistics of one step on a copy of `model`, as flat vectors."""
    model = copy.deepcopy(model).to(dtype)
    model = model.npu() if device == "npu" else model
    with torch.autocast(device, torch.float16) if autocast else nullcontext():
        output = model(*(like(x, device, dtype) for x in inputs))
    loss = loss_fn(output.to(dtype))
    # As a gradient scaler would, keep small float16 gradients from vanishing.
    (loss * 256).backward()
    results = {
        "output": [output],
        "gradients": [parameter.grad for parameter in model.parameters()],
        "statistics": [buffer for name, buffer in model.named_buffers() if "running_" in name],
    }
    return {name: flat(tensors) for name, tensors in results.items() if tensors}


def flat(tensors):
    return torch.cat([tensor.detach().cpu().double().flatten() for tensor in tensors])


def relative_error(actual, expected):
    expected = flat([expected])
    return ((flat([actual]) - expected).norm() / expected.norm()).item()


def errors(actual, expected):
    return {name: relative_error(actual[name], expected[name]) for name in expected}
