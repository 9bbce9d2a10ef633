"""Trains the same models in Rust (fit.rs) and in PyTorch, from the same weights and batches."""

import copy
import subprocess

import pytest
import torch
from rounding import Noise, twins
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional

STEPS = 20
LOSS_SCALE = 256
AUTOCAST = {"float16": torch.float16, "bfloat16": torch.bfloat16}


class Convolutional(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(3, 12, 3, padding=1, bias=False)
        self.bn = nn.BatchNorm2d(12)
        self.grouped = nn.Conv2d(12, 12, 3, padding=2, dilation=2, groups=3)
        self.conv2 = nn.Conv2d(12, 20, 3, stride=2, padding=1)
        self.fc = nn.Linear(20, 5)

    def forward(self, x):
        x = functional.max_pool2d(functional.silu(self.bn(self.conv1(x))), 2)
        x = x + self.grouped(x).tanh()
        return self.fc(functional.avg_pool2d(functional.gelu(self.conv2(x)), 2).flatten(1))

    @staticmethod
    def sample(labels):
        return torch.randn(len(labels), 3, 8, 8) + labels.view(-1, 1, 1, 1) / 2


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.unused = nn.Parameter(torch.randn(3))
        self.embedding = nn.Embedding(11, 16)
        self.positions = nn.Parameter(torch.randn(6, 16))
        self.norm = nn.LayerNorm(16)
        self.qkv = nn.Linear(16, 48, bias=False)
        self.fc = nn.Linear(32, 5)

    def forward(self, tokens):
        x = self.embedding(tokens) + self.positions
        x = x + functional.scaled_dot_product_attention(*self.qkv(self.norm(x)).chunk(3, -1))
        return self.fc(torch.cat([x, x * (1 - x.detach().sigmoid())], -1).mean(1))

    @staticmethod
    def sample(labels):
        return torch.randint(7, (len(labels), 6)) + labels.view(-1, 1)


def train(start, batches, recipe, autocast=None):
    """The losses, and the change of each weight and statistic, by the recipe of that name in fit.rs.

    Without `autocast` it trains in float64.
    """
    dtype = torch.float32 if autocast else torch.float64
    model = copy.deepcopy(start).to(dtype)
    clips = recipe in ("nesterov", "adamw-clipped", "adamw-float16")
    exempt = {name for name, _ in model.named_parameters() if clips and name.endswith("bias")}
    groups = [
        {"params": [p for name, p in model.named_parameters() if name not in exempt]},
        {"params": [p for name, p in model.named_parameters() if name in exempt], "weight_decay": 0.0},
    ]
    if recipe.startswith("adamw"):
        optimizer = torch.optim.AdamW(groups, 0.02, weight_decay=0.1)
    else:
        optimizer = torch.optim.SGD(groups, 0.02, momentum=0.9, weight_decay=0.01, nesterov=recipe == "nesterov")
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.95)
    losses = []
    for x, labels in batches:
        optimizer.zero_grad()
        with torch.autocast("cpu", autocast, enabled=autocast is not None):
            loss = functional.cross_entropy(model(x.to(dtype) if x.is_floating_point() else x), labels)
        (LOSS_SCALE * loss).backward()
        torch._foreach_div_([p.grad for p in model.parameters() if p.grad is not None], LOSS_SCALE)
        if clips:
            nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
    return losses, updates(start, model.state_dict())


def updates(start, weights):
    return {name: weights[name].double() - old for name, old in start.state_dict().items() if old.is_floating_point()}


def noise_of_updates(start, batches, recipe, autocast):
    """Adam's first step takes each gradient's sign. Where rounding tips one, PyTorch too is off by some percent."""
    errors = []
    for twin in twins(start, batches, autocast):
        (_, exact), (_, rounded) = (train(*twin, recipe, dtype) for dtype in (None, autocast))
        errors.append({name: rounded[name] - exact[name] for name in exact})
    return Noise.of_each(errors)


@pytest.mark.parametrize("architecture", [Convolutional, Attention])
@pytest.mark.parametrize(
    ("recipe", "chip", "tolerance"),
    [
        ("sgd", "910B2", 1e-4),
        ("nesterov", "910B2", 1e-4),
        ("adamw", "910B2", 1e-4),
        ("adamw-clipped", "910B2", 1e-4),
        ("nesterov", "950PR_9599", 1e-4),
        ("adamw-clipped", "950PR_9599", 1e-4),
        ("nesterov-vendor", "910B2", 1e-4),
        ("adamw-clipped-vendor", "910B2", 1e-4),
        ("adamw-clipped-vendor", "950PR_9599", 1e-4),
        ("sgd-float16", "910A", 5e-3),
        ("adamw-float16", "910A", 2e-2),
        ("adamw-float16", "910B2", 2e-2),
        ("sgd-bfloat16", "910B2", 2e-2),
    ],
)
def test_twenty_steps_follow_pytorch(fit, tmp_path, architecture, recipe, chip, tolerance):
    torch.manual_seed(0)
    model = architecture()
    batches = [(model.sample(labels), labels) for labels in torch.randint(5, (STEPS, 16))]
    save_file(model.state_dict(), tmp_path / "start.safetensors")
    for step, (x, labels) in enumerate(batches):
        save_file({"x": x, "labels": labels}, tmp_path / f"batch-{step}.safetensors")

    command = [fit, tmp_path, architecture.__name__.lower(), recipe, chip]
    losses = [float(line) for line in subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split()]
    expected, exact = train(model, batches, recipe.removesuffix("-vendor"))
    print(f"losses differ by at most {max(abs(a - b) for a, b in zip(losses, expected, strict=True)):.1e}")
    assert losses == pytest.approx(expected, abs=tolerance)
    assert expected[-1] < expected[0]

    trained = architecture()
    trained.load_state_dict(load_file(tmp_path / "end.safetensors"), strict=True)
    autocast = AUTOCAST.get(recipe.split("-")[-1])
    noise = autocast and noise_of_updates(model, batches, recipe, autocast)
    for name, update in updates(model, trained.state_dict()).items():
        error = update - exact[name]
        is_exact = error.norm() <= 1e-4 * exact[name].norm()
        assert is_exact or (autocast and noise[name].explains(error)), (
            f"{name}: {error.norm() / exact[name].norm():.1e}"
        )
