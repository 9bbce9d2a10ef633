"""Draws each graph's inputs, and has PyTorch say in float64 what the graphs and the resumed trainers must give."""

import ast
import math
import re
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import nn

RELEASE = Path(__file__).parents[1]
DTYPES = {"f16": torch.float16, "f32": torch.float32, "i64": torch.int64}
WORDS = {"none": None, "true": True, "false": False, "inf": math.inf, "bool": torch.bool}
WORDS |= {"f16": torch.float64, "f32": torch.float64, "aten": torch.ops.aten}


def draw_inputs(text):
    inputs = {}
    for name, dtype, sizes in re.findall(r"%(\w+) = (?:input|parameter) : (\w+)(\[.*\])", text):
        shape = ast.literal_eval(sizes)
        if dtype == "i64":
            inputs[name] = torch.randint(5, shape)
        else:
            inputs[name] = (torch.rand(shape) * 2 + (1 if name.startswith("positive") else -1)).to(DTYPES[dtype])
    return inputs


def widened(tensor):
    return tensor.double() if tensor.is_floating_point() else tensor


def evaluate(forward, inputs):
    """The statements of a forward graph are Python once they lose their sigils."""
    values = WORDS | {name: widened(tensor) for name, tensor in inputs.items()}
    differentiated = re.findall(r"^output (?:%)?grad_(\w+)", (forward.parent / "source.jir").read_text(), re.M)
    for name in differentiated:
        values[name].requires_grad_()
    text = forward.read_text()
    for statement in re.findall(r'^(.* = aten\..*?)(?: at ".*")?$', text, re.M):
        exec(statement.replace("%", ""), values)
    outputs = {name: values[name] for name in re.findall(r"^output %(\w+)", text, re.M)}
    sum((y * values[f"grad_{name}"]).sum() for name, y in outputs.items() if f"grad_{name}" in inputs).backward()
    return outputs | {f"grad_{name}": values[name].grad for name in differentiated}


def resume(checkpoint):
    """The weights after six steps of what `training.rs` describes, with no stop at the third."""
    model = nn.ModuleDict({"conv": nn.Conv2d(3, 6, 3, bias=False), "bn": nn.BatchNorm2d(6), "fc": nn.Linear(24, 3)})
    start = load_file(RELEASE / "checkpoints/start.safetensors")
    model.load_state_dict(start)
    if checkpoint == "adamw":
        optimizer = torch.optim.AdamW(model.parameters(), 0.05, weight_decay=0.1)
    else:
        optimizer = torch.optim.SGD(model.parameters(), 0.05, momentum=0.9, weight_decay=0.01)
    at = torch.arange(192)
    for step in range(6):
        x = ((at * at + 31 * at * step + step) % 67 / 32 - 1).view(4, 3, 4, 4)
        optimizer.zero_grad()
        logits = model.fc(model.bn(model.conv(x)).tanh().flatten(1))
        nn.functional.cross_entropy(logits, (at[:4] + step) % 3).backward()
        optimizer.step()
    return {name: model.state_dict()[name] for name in start}


def save(tensors, path):
    narrowed = {name: it.float() if it.dtype == torch.float64 else it for name, it in tensors.items()}
    save_file({name: it.detach().contiguous() for name, it in narrowed.items()}, path)


torch.set_default_dtype(torch.float64)
for folder in sorted((RELEASE / "graphs").iterdir()):
    torch.manual_seed(0)
    inputs = draw_inputs((folder / "source.jir").read_text())
    save(inputs, folder / "inputs.safetensors")
    save(evaluate(folder / "forward.jir", inputs), folder / "expected.safetensors")
for checkpoint in ("sgd", "adamw"):
    save(resume(checkpoint), RELEASE / f"checkpoints/{checkpoint}-expected.safetensors")
