"""Every workload trains a step on CPU tensors, with no fallback."""

import re

import oracle
import pytest
import torch
import training
from training import workloads
from workloads import WORKLOADS

import jumar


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


@pytest.mark.parametrize("name", workloads("seednet", "stn", "dcgan", "llama"))
def test_float32_on_the_950(name):
    training.check_float32(name, soc="Ascend950PR_9599")


@pytest.mark.parametrize("name", workloads("vit"))
def test_float16_on_the_950(name):
    training.check_autocast(name, torch.float16, soc="Ascend950PR_9599")


@pytest.mark.parametrize("name", workloads("seednet", "bert"))
def test_bfloat16_on_the_950(name):
    training.check_autocast(name, torch.bfloat16, soc="Ascend950PR_9599")


@pytest.mark.parametrize("interface", ["aclop", "aclnn"])
@pytest.mark.parametrize("name", workloads("seednet"))
def test_float32_on_one_interface(name, interface):
    training.check_float32(name, interface=interface)
    ops = re.findall(r"ascend\.(\w+)", jumar.reports()[-1].programs[0].compiled)
    assert {op.startswith("aclnn") for op in ops} == {interface == "aclnn"}


@pytest.mark.parametrize("name", ["vit", "bert", "gpt2", "llama"])
def test_a_transformer_with_its_dropout_compiles_no_kernel_and_fuses_its_attention(name):
    model, inputs, _ = WORKLOADS[name]("small")
    with torch.autocast("cpu", torch.bfloat16):
        oracle.compiled(model, generate_kernels=False)(*inputs)
    [program] = jumar.reports()[-1].programs
    assert program.figures["prebuilt_commands"] == program.figures["distinct_commands"]
    assert "aclnnFlashAttentionScoreGrad" in program.compiled
    assert "aclnnSoftmax" not in program.compiled
