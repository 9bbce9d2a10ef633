"""Every workload trains a step on CPU tensors, with no fallback."""

import pytest
import torch
import training
from training import workloads
from workloads import WORKLOADS


@pytest.mark.parametrize("name", WORKLOADS)
def test_float32(name):
    training.check_float32(name)


@pytest.mark.parametrize("name", workloads("seednet", "resnet18"))
def test_float32_with_the_passes_off(name):
    training.check_float32(name, optimize=False)


@pytest.mark.parametrize("name", workloads("seednet", "resnet18", "bert"))
def test_float16_on_the_910a(name):
    training.check_autocast(name, torch.float16, soc="Ascend910A")


@pytest.mark.parametrize("name", workloads("seednet", "llama"))
def test_float16_on_the_910b(name):
    training.check_autocast(name, torch.float16)


@pytest.mark.parametrize("name", workloads("seednet", "gpt2"))
def test_bfloat16(name):
    training.check_autocast(name, torch.bfloat16)
