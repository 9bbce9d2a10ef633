"""Whole steps of fine-tuning under the backend, with no setting of Dynamo's or torch_npu's changed."""

import warnings

import oracle
import pytest
import torch
import torch.nn.functional as F
from finetuning import WORKLOADS
from settings import case, needs_torch
from torch._dynamo.utils import counters
from whole_steps import check_steps

import jumar

EVERY_RUN = ["qwen3_lora", "qwen3_moe"]


@needs_torch("2.10", "grouped_mm, and the tracing of checkpoints in transformers")
@pytest.mark.parametrize("name", [case(name, exhaustive=name not in EVERY_RUN) for name in WORKLOADS])
def test_twenty_steps_follow_pytorch(name):
    with warnings.catch_warnings():
        warnings.simplefilter("error", jumar.FallbackWarning)
        check_steps(name, 20, backend="jumar")
    texts = [report.programs[0].compiled for report in jumar.reports()]
    assert "FlashAttentionScoreGrad" in texts[0]
    assert 1 <= sum("backward:" not in text for text in texts) <= 2, "the clipping and the optimiser are traced once"


def test_attention_is_traced_twice_for_any_number_of_lengths():
    def attend(q):
        return F.scaled_dot_product_attention(q, q, q, is_causal=True)

    counters.clear()
    compiled = oracle.compiled(attend)
    for length in range(9, 21):
        q = torch.randn(2, 2, length, 16)
        torch.testing.assert_close(compiled(q.npu().requires_grad_()).cpu(), attend(q), rtol=1e-4, atol=1e-5)
    assert counters["stats"]["unique_graphs"] == 2


def test_an_optimisers_states_are_not_cut_from_the_block_of_saved_values():
    weight, x = torch.nn.Parameter(torch.ones(2**20, device="npu")), torch.ones(20, 1, device="npu")
    optimizer, loss = torch.optim.AdamW([weight]), oracle.compiled(lambda: (x @ weight[None]).softmax(1).std())
    reserved = []
    for _ in range(3):
        loss().backward()
        optimizer.step()
        reserved.append(torch.npu.memory_reserved())
    assert jumar.reports()[0].programs[0].figures["saved_bytes"] > 2**26 > reserved[-1] - reserved[0]
