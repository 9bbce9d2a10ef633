"""Runs the workloads in torch_npu's eager mode, with no Jumar compiler involved, and measures their error."""

import copy
import os
import re
from contextlib import nullcontext

import torch
import torch_npu

_SOC = os.environ.get("JUMAR_EMULATOR_SOC", "").strip()
# A bare 910B is of the first generation. The second has a digit after the B.
FIRST_GENERATION = bool(re.fullmatch(r"(ascend)?910(pro|premium)?[ab]", _SOC, re.IGNORECASE))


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
