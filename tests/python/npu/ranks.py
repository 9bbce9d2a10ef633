"""A distributed job on the `hccl` backend, which checks itself against one process on the CPU.

Under `torchrun` each process is a rank. `python ranks.py FOLDER` forks the ranks of several jobs after one import.
"""

import copy
import ctypes
import multiprocessing
import os
import signal
import sys
import time
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import torch_npu  # noqa: F401
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close

REDUCTIONS = {
    dist.ReduceOp.SUM: torch.sum,
    dist.ReduceOp.PRODUCT: torch.prod,
    dist.ReduceOp.MAX: torch.amax,
    dist.ReduceOp.MIN: torch.amin,
}


def check(actual, expected):
    assert_close(actual.cpu(), expected, rtol=0, atol=0)


def reductions(rank, size):
    values = torch.randint(-3, 4, (size, size, 5))
    for dtype in (torch.int8, torch.int32, torch.int64, torch.float16, torch.bfloat16, torch.float32):
        for op, reduce in REDUCTIONS.items():
            if (op, dtype) != (dist.ReduceOp.PRODUCT, torch.bfloat16):
                x = values[rank].to(dtype).npu()
                dist.all_reduce(x, op)
                check(x, reduce(values, 0).to(dtype))
    values = values.float()
    x, part = values[rank].npu(), torch.empty(5, device="npu")
    dist.reduce_scatter_tensor(part, x.flatten(), dist.ReduceOp.AVG)
    check(part, values.mean(0)[rank])
    dist.reduce(x, dst=1)
    check(x, values.sum(0) if rank == 1 else values[rank])


def movements(rank, size):
    values = torch.randn(size, size, 3)
    x, y, row = values[rank].npu(), torch.empty(size, 3, device="npu"), torch.empty(3, device="npu")
    dist.all_gather_into_tensor(y, x[:1])
    check(y, values[:, 0])
    dist.all_to_all_single(y, x)
    check(y, values[:, rank])
    dist.scatter(row, list(x) if rank == 1 else None, src=1)
    check(row, values[1, rank])
    rows = [torch.empty_like(row) for _ in range(size)] if rank == 0 else None
    dist.gather(row, rows)
    if rank == 0:
        check(torch.stack([it.cpu() for it in rows]), values[1])
    dist.broadcast(x, src=size - 1)
    check(x, values[-1])

    # Each rank r is sent r + 1 elements.
    counts, uneven = list(range(1, size + 1)), torch.empty(size * (rank + 1), device="npu")
    parts = [values[sender].flatten()[: sum(counts)] for sender in range(size)]
    dist.all_to_all_single(uneven, parts[rank].npu(), [rank + 1] * size, counts)
    check(uneven, torch.cat([part.split(counts)[rank] for part in parts]))
    objects = [None] * size
    dist.all_gather_object(objects, "rank" * rank)
    assert objects == ["rank" * sender for sender in range(size)]


def transfers_and_groups(rank, size):
    x, y = torch.tensor([rank]).npu(), torch.tensor([-1]).npu()
    ring = [dist.P2POp(dist.isend, x, (rank + 1) % size), dist.P2POp(dist.irecv, y, (rank - 1) % size)]
    for work in dist.batch_isend_irecv(ring):
        work.wait()
    assert y.item() == (rank - 1) % size
    if rank % 2:
        dist.send(x, rank - 1)
    else:
        dist.recv(y, rank + 1)
        assert y.item() == rank + 1
    groups = [dist.new_group(range(parity, size, 2)) for parity in (0, 1)]
    dist.all_reduce(x, group=groups[rank % 2])
    assert x.item() == sum(range(rank % 2, size, 2))
    dist.barrier()


def training(rank, size, wrap):
    """Two steps, so that DDP has rebuilt its buckets. The layers' sizes do not divide among the ranks."""
    layers = [torch.nn.Linear(6, 9), torch.nn.LayerNorm(9), torch.nn.Tanh(), torch.nn.Linear(9, 3)]
    reference = torch.nn.Sequential(*layers)
    model = wrap(copy.deepcopy(reference).npu())
    optimisers = [torch.optim.SGD(it.parameters(), lr=0.1) for it in (reference, model)]
    for batch in torch.randn(2, size, 5, 6):
        reference(batch).square().mean().backward()
        model(batch[rank].npu()).square().mean().backward()
        for ours, expected in zip(model.parameters(), reference.parameters(), strict=True):
            gradient = ours.grad.full_tensor() if hasattr(ours.grad, "full_tensor") else ours.grad
            assert_close(gradient.cpu(), expected.grad, rtol=1e-4, atol=1e-6)
        for optimiser in optimisers:
            optimiser.step()
            optimiser.zero_grad()


def shard(model):
    fully_shard(model[0])
    return fully_shard(model)


def sound(rank, size):
    reductions(rank, size)
    movements(rank, size)
    transfers_and_groups(rank, size)
    training(rank, size, DistributedDataParallel)
    training(rank, size, shard)

    x, mark = torch.ones(1000).npu(), ctypes.CDLL("libascendcl.so").jumarEmulatorMark
    torch.npu.synchronize()
    mark(b"all-reduce")
    dist.all_reduce(x)
    torch.npu.synchronize()
    mark(b"")
    dist.destroy_process_group()


def assert_all_reduce_fails(count, message):
    x = torch.ones(count).npu()
    with pytest.raises(RuntimeError, match=message):
        dist.all_reduce(x)
        torch.npu.synchronize()


def disagreeing(rank, size):
    assert_all_reduce_fails(2 + rank, r"the ranks disagree: .*rank 1 issued HcclAllReduce\(3 FLOAT32, SUM\)")


def dying(rank, size):
    """A forked worker, as a data loader has, keeps the dead rank's sockets open."""
    dist.barrier()
    if rank == 1:
        if os.fork():
            os.kill(os.getpid(), signal.SIGKILL)
        while not Path("noticed").exists() and Path().resolve().exists():
            time.sleep(0.1)
        return
    try:
        assert_all_reduce_fails(1, "rank 1 has died")
    finally:
        Path("noticed").touch()


def run(job, rank, size, **rendezvous):
    torch.manual_seed(0)
    torch.npu.set_device(rank)
    dist.init_process_group("hccl", rank=rank, world_size=size, **rendezvous)
    job(rank, size)


def fork(job, size):
    """The exit code of each rank."""
    store = {"init_method": Path(job.__name__).resolve().as_uri()}
    context = multiprocessing.get_context("fork")
    ranks = [context.Process(target=run, args=(job, rank, size), kwargs=store) for rank in range(size)]
    for rank in ranks:
        rank.start()
    for rank in ranks:
        rank.join()
    return [rank.exitcode for rank in ranks]


if __name__ == "__main__":
    if "RANK" in os.environ:
        run(sound, int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]))
    else:
        os.chdir(sys.argv[1])
        assert fork(sound, 4) == [0] * 4
        # Otherwise torch_npu's watchdog may end the process before the error is raised.
        os.environ["TORCH_HCCL_ASYNC_ERROR_HANDLING"] = "0"
        assert fork(disagreeing, 2) == [0, 0]
        assert fork(dying, 2) == [0, -signal.SIGKILL]
