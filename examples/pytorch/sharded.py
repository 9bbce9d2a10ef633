"""Trains a sharded model on `npu` devices over HCCL, and checks the weights against one process on the CPU.

torchrun --nproc-per-node 2 --master-addr 127.0.0.1 examples/pytorch/sharded.py [--tensor-parallel]
"""

from __future__ import annotations

import argparse
import copy
import os

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

STEPS, BATCH, WIDTH = 5, 8, 32


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        update: Tensor = self.down(F.gelu(self.up(F.layer_norm(x, [WIDTH]))))
        return x + update


def train(model: nn.Module, share: slice, device: str) -> None:
    """Every caller draws the same batches, and takes its share of each."""
    generator = torch.Generator().manual_seed(0)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    for _ in range(STEPS):
        inputs, targets = torch.randn(2, BATCH, WIDTH, generator=generator)[:, share].to(device)
        optimizer.zero_grad()
        F.mse_loss(model(inputs), targets).backward()
        optimizer.step()


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains with Jumar under FSDP2. Start it by torchrun.")
    parser.add_argument("--tensor-parallel", action="store_true", help="split each layer instead of the batch")
    args = parser.parse_args()
    torch.accelerator.set_device_index(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("hccl")
    rank, ranks = dist.get_rank(), dist.get_world_size()
    mesh = init_device_mesh("npu", (ranks,))

    torch.manual_seed(0)
    reference = nn.Sequential(Block(), Block())
    model = copy.deepcopy(reference).to("npu")
    for block in model:
        if args.tensor_parallel:
            parallelize_module(block, mesh, {"up": ColwiseParallel(), "down": RowwiseParallel()})
            block.compile(backend="jumar")
        else:
            # FSDP2 gathers a block's weights around its compiled forward.
            block.compile(backend="jumar", options={"strict": True})
            fully_shard(block, mesh=mesh)
    if not args.tensor_parallel:
        fully_shard(model, mesh=mesh)

    train(model, slice(None) if args.tensor_parallel else slice(rank, None, ranks), "npu")
    train(reference, slice(None), "cpu")
    weights = {name: x.full_tensor() if isinstance(x, DTensor) else x for name, x in model.state_dict().items()}
    torch.testing.assert_close(weights, reference.state_dict(), rtol=1e-3, atol=1e-5, check_device=False)
    print(f"rank {rank} has the weights of one eager process")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
