"""Trains on several ranks with DistributedDataParallel, and checks the weights against one process on the joined batch.

torchrun --nproc-per-node 2 --master-addr 127.0.0.1 examples/pytorch/distributed.py [--device npu]
"""

from __future__ import annotations

import argparse
import copy
import os
from collections.abc import Callable

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn

STEPS, BATCH_PER_RANK = 5, 4


def train(model: nn.Module, forward: Callable[[Tensor], Tensor], share: slice, device: torch.device) -> None:
    """Every caller draws the same batches, and takes its share of each."""
    generator = torch.Generator().manual_seed(0)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9, foreach=False)
    batch = BATCH_PER_RANK * dist.get_world_size()
    for _ in range(STEPS):
        images = torch.randn(batch, 3, 16, 16, generator=generator)[share]
        labels = torch.randint(10, (batch,), generator=generator)[share]
        optimizer.zero_grad()
        F.cross_entropy(forward(images.to(device)), labels.to(device)).backward()
        optimizer.step()


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Trains with Jumar under DistributedDataParallel. Start it by torchrun."
    )
    parser.add_argument("--device", default="cpu", choices=["cpu", "npu"])
    parser.add_argument("--bucket-mb", type=float, default=25, help="Dynamo cuts the graph where a bucket ends")
    args = parser.parse_args()
    device = torch.device("cpu")
    if args.device == "npu":
        device = torch.device("npu", int(os.environ["LOCAL_RANK"]))
        torch.accelerator.set_device_index(device)
    dist.init_process_group("hccl" if args.device == "npu" else "gloo")

    torch.manual_seed(0)
    reference = nn.Sequential(
        nn.Conv2d(3, 24, 3, stride=2), nn.GroupNorm(4, 24), nn.GELU(),
        nn.Flatten(), nn.Linear(24 * 7 * 7, 256), nn.GELU(), nn.Linear(256, 1024), nn.GELU(), nn.Linear(1024, 10),
    )  # fmt: skip
    model = copy.deepcopy(reference).to(device)
    parallel = nn.parallel.DistributedDataParallel(model, bucket_cap_mb=args.bucket_mb)
    compiled = torch.compile(parallel, backend="jumar", options={"strict": True})

    first = dist.get_rank() * BATCH_PER_RANK
    train(model, compiled, slice(first, first + BATCH_PER_RANK), device)
    train(reference, reference, slice(None), torch.device("cpu"))
    torch.testing.assert_close(model.state_dict(), reference.state_dict(), rtol=1e-3, atol=1e-5, check_device=False)
    print(f"rank {dist.get_rank()} has the weights of one eager process on the joined batch")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
