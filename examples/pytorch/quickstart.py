"""Trains a small network for an Ascend 910A in mixed precision, and shows what Jumar made of it."""

import torch
from torch import nn

import jumar

model = nn.Sequential(nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Flatten(), nn.Linear(16 * 14 * 14, 10))
compiled = torch.compile(model, backend="jumar", options={"strict": True, "soc": "Ascend910A"})
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
images, labels = torch.randn(8, 3, 16, 16), torch.randint(10, (8,))

for step in range(5):
    with torch.autocast("cpu", torch.float16):
        loss = nn.functional.cross_entropy(compiled(images), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step}: loss {loss.item():.4f}")

print(jumar.reports()[-1])
