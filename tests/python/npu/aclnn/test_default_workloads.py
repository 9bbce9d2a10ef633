"""Eager torch_npu with its defaults gets PyTorch's numbers from the emulator, with each model's own attention."""

import pytest
import torch
import torch.nn.functional as F
from architectures import ARCHITECTURES
from harness import ON_950
from test_architectures import check_near_float64, problem_of
from training import workload, workloads

EVERY_RUN = ["resnet18", "bert", "gpt2", "llama"]


def misses_of(problem, autocast=None):
    results, decisions = problem.eager(device="npu", autocast=autocast)
    return problem.misses(results, lambda: decisions.operands, autocast)


@pytest.mark.parametrize("name", workloads(*EVERY_RUN))
def test_a_float32_step_matches_float64(name):
    assert not misses_of(workload(name))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("name", workloads("llama"))
def test_a_step_under_autocast_is_as_near_float64_as_pytorchs(name, dtype):
    assert not misses_of(workload(name), dtype)


# Beside torch_npu, diffusers calls its operators even on the CPU, which leaves no reference.
@pytest.mark.exhaustive
@pytest.mark.parametrize("name", [name for name in ARCHITECTURES if not name.startswith("diffusers")])
def test_another_architecture_matches_float64(name, monkeypatch):
    if not ON_950:
        # There torch_npu's GELU is always the tanh form.
        monkeypatch.setattr(F, "gelu", lambda x, approximate=None, gelu=F.gelu: gelu(x, approximate="tanh"))
    problem = problem_of(name)
    check_near_float64(problem, problem.eager(device="npu")[0])
