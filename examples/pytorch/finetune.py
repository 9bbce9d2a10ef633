"""Fine-tunes a pretrained ResNet-18 to tell the direction of stripes, with Jumar and with eager PyTorch.

    python examples/pytorch/finetune.py [--device npu]

It needs timm, which downloads the weights (timm/resnet18.a1_in1k, Apache 2.0). It fails if the losses part by over 1%.
"""

from __future__ import annotations

import argparse
import copy
import math
from collections.abc import Callable, Iterator

import timm
import torch
import torch.nn.functional as F
from torch import Tensor, nn

DIRECTIONS, BATCH, SIDE = 4, 16, 64


def batches(count: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Noisy stripes of any width and phase, the same ones in every run."""
    generator = torch.Generator().manual_seed(0)
    axis = torch.arange(SIDE)
    for _ in range(count):
        labels = torch.randint(DIRECTIONS, (BATCH,), generator=generator)
        angle = (labels * math.pi / DIRECTIONS).view(-1, 1, 1, 1)
        frequency, phase = torch.rand(2, BATCH, 1, 1, 1, generator=generator)
        stripes = torch.sin((0.3 + frequency) * (angle.cos() * axis + angle.sin() * axis[:, None]) + math.tau * phase)
        yield stripes + 0.5 * torch.randn(BATCH, 3, SIDE, SIDE, generator=generator), labels


def train(model: nn.Module, forward: Callable[[Tensor], Tensor], steps: int, device: str) -> Iterator[float]:
    # The new head learns fast, and the pretrained layers slowly.
    head = [parameter for name, parameter in model.named_parameters() if name.startswith("fc.")]
    body = [parameter for name, parameter in model.named_parameters() if not name.startswith("fc.")]
    optimizer = torch.optim.SGD(body, lr=2e-4, momentum=0.9, foreach=False)
    optimizer.add_param_group({"params": head, "lr": 1e-2})
    for images, labels in batches(steps):
        loss = F.cross_entropy(forward(images.to(device)), labels.to(device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        yield loss.item()


def main() -> None:
    parser = argparse.ArgumentParser(description="Fine-tunes a pretrained ResNet-18 with Jumar and with eager PyTorch.")
    parser.add_argument("--device", default="cpu", choices=["cpu", "npu"], help="where Jumar's copy keeps its tensors")
    parser.add_argument("--steps", type=int, default=20)
    args = parser.parse_args()

    torch.manual_seed(0)
    reference = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True, num_classes=DIRECTIONS)
    model = copy.deepcopy(reference).to(args.device)
    compiled = torch.compile(model, backend="jumar", options={"strict": True})

    print("step    eager    jumar  difference")
    losses = train(reference, reference, args.steps, "cpu"), train(model, compiled, args.steps, args.device)
    for step, (eager, ours) in enumerate(zip(*losses, strict=True), start=1):
        print(f"{step:4} {eager:8.5f} {ours:8.5f} {abs(ours / eager - 1):11.4%}")
        if not abs(ours / eager - 1) <= 0.01:
            raise SystemExit("the losses have parted")


if __name__ == "__main__":
    main()
