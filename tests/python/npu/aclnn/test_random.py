"""Random numbers follow their distributions and their seed, and are fresh in each replay of a graph."""

import pytest
import torch
import torch.nn.functional as F
import torch_npu
from harness import ON_950, issuing

COUNT = 20_000


def empty(dtype=torch.float32):
    return torch.empty(COUNT, dtype=dtype, device="npu")


def full(value):
    return torch.full((COUNT,), value, device="npu")


def classes():
    return torch.tensor([1.0, 0.0, 3.0]).npu()


# A draw, its mean and its standard deviation.
CASES = {
    "InplaceUniform": (lambda: empty().uniform_(-1, 3), 1, 4 / 12**0.5),
    "InplaceUniform: bfloat16": (lambda: empty(torch.bfloat16).uniform_(), 0.5, 12**-0.5),
    "InplaceNormal": (lambda: empty().normal_(1, 2), 1, 2),
    "NormalFloatFloat": (lambda: torch.normal(1, 2, (COUNT,), device="npu"), 1, 2),
    "NormalFloatTensor": (lambda: torch.normal(1, full(2.0)), 1, 2),
    "NormalTensorFloat": (lambda: torch.normal(full(1.0), 2), 1, 2),
    "NormalTensorTensor": (lambda: torch.normal(full(1.0), full(2.0)), 1, 2),
    "InplaceRandom": (lambda: empty(torch.int64).random_(-1, 2), 0, (2 / 3) ** 0.5),
    "InplaceBernoulli": (lambda: empty().bernoulli_(0.2), 0.2, 0.4),
    "InplaceBernoulliTensor": (lambda: torch.bernoulli(full(0.2)), 0.2, 0.4),
    "SimThreadExponential": (lambda: torch_npu.npu_sim_exponential_(empty(), 2), 0.5, 0.5),
    "RReluWithNoise": (lambda: F.rrelu(full(-1.0), 0.2, 0.6, True), -0.4, 0.4 / 12**0.5),
    "Randperm": (lambda: torch.randperm(COUNT, device="npu"), COUNT / 2, COUNT / 12**0.5),
    "Multinomial": (lambda: torch.multinomial(classes(), COUNT, True), 1.5, 0.75**0.5),
    "DropoutGenMaskV2@910B DropoutDoMask@910B DropoutV3@950": (lambda: F.dropout(full(1.0), 0.2), 1, 0.5),
}
CAPTURED_CASES = {
    "InplaceUniformTensor": lambda x: torch.rand_like(x),
    "InplaceNormalTensor": lambda x: torch.randn_like(x),
    "InplaceRandomTensor": lambda x: torch.randint_like(x, 100),
    "MultinomialTensor": lambda x: torch.multinomial(x, 50, True),
    "DropoutGenMaskV2Tensor@910B": lambda x: F.dropout(x),
}
UNREACHED = {"DropoutGenMask": "torch_npu takes the second version"}


@pytest.mark.parametrize("title", CASES)
def test_draws_have_their_distribution_and_follow_the_seed(title):
    draw, mean, deviation = CASES[title]
    with issuing(title):
        first, second = draw().cpu(), draw().cpu()
    torch.manual_seed(0)
    assert torch.equal(draw().cpu(), first)
    assert not torch.equal(first, second)
    assert first.double().mean() == pytest.approx(mean, abs=4 * deviation / COUNT**0.5)
    assert first.double().std() == pytest.approx(deviation, rel=0.04)


@pytest.mark.parametrize("title", CAPTURED_CASES)
def test_each_replay_draws_anew(title):
    if ON_950 and "Dropout" in title:
        pytest.skip("a 950 needs aclnnDropoutV3Tensor, which CANN 9.1 lacks")
    x, graph, draws = torch.ones(100).npu(), torch.npu.NPUGraph(), []
    with issuing(title):
        with torch.npu.graph(graph):
            y = CAPTURED_CASES[title](x)
        for _ in range(2):
            graph.replay()
            draws.append(y.cpu())
    assert not torch.equal(*draws)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_the_backward_of_dropout_drops_the_same_elements(dtype):
    x = torch.ones(7, 33, dtype=dtype).npu().requires_grad_()
    with issuing("DropoutDoMask@910B DropoutV3Grad@950"):
        y = F.dropout(x.t(), 0.5)
        y.sum().backward()
    assert set(y.cpu().flatten().tolist()) == {0, 2}
    assert torch.equal(x.grad.cpu().t(), y.cpu())
