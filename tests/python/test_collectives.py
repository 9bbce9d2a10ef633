"""Collectives inside a graph, on a process group that has one rank and no transport."""

import pytest
import torch
import torch.distributed as dist
from torch.distributed._functional_collectives import all_reduce
from torch.testing._internal.distributed.fake_pg import FakeStore

import jumar

pytestmark = pytest.mark.filterwarnings("ignore::jumar.FallbackWarning")


@pytest.fixture
def group():
    dist.init_process_group("fake", store=FakeStore(), rank=0, world_size=1)
    yield dist.group.WORLD
    dist.destroy_process_group()


def test_independent_products_run_between_a_start_and_its_wait(group):
    def function(x, v, w):
        before = x.t() @ x
        first, second = all_reduce(x @ v, "sum", group), all_reduce(x @ w, "max", group)
        return before, w @ w, first.tanh() + second

    inputs = [torch.randn(32, 32) for _ in range(3)]
    torch.testing.assert_close(
        torch.compile(function, backend="jumar")(*inputs), function(*inputs), rtol=1e-4, atol=1e-4
    )
    [stage] = jumar.reports()[-1].programs[0].figures["stages"]
    words = {"all_reduce": "start", "wait_tensor": "wait", "aclnnMatmul": "product", "aclnnMm": "product"}
    order = [name for command in stage["commands"] for word, name in words.items() if word in command["listing"]]
    assert order == ["product", "start", "product", "start", "product", "product", "wait", "wait"]
