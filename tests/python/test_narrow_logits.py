"""A cross entropy of 16-bit logits saves those, and never writes its float32 log-probabilities."""

import oracle
import pytest
import torch
import torch.nn.functional as F


def wide(x):
    return x if x.dtype == torch.float64 else x.float()


def weights(x):
    return torch.linspace(0.5, 2, x.shape[1]).to(wide(x).dtype)


def reread(x, y):
    logs = wide(x).log_softmax(1)
    return F.nll_loss(logs, y) + logs[0].mean()


LOSSES = {
    "mean": lambda x, y: F.cross_entropy(wide(x), y),
    "ignored": lambda x, y: F.cross_entropy(wide(x), y.masked_fill(y % 3 == 0, -100)),
    "an ignored class": lambda x, y: F.cross_entropy(wide(x), y % 4, ignore_index=1, reduction="none"),
    "all ignored": lambda x, y: F.cross_entropy(wide(x), y * 0, ignore_index=0),
    "weighted": lambda x, y: F.cross_entropy(wide(x), y, weights(x), reduction="sum"),
    "masked classes": lambda x, y: F.cross_entropy(wide(x.masked_fill(x < -1, -torch.inf)), x.argmax(1)),
    "far apart": lambda x, y: F.cross_entropy(wide(x * 4096), y),
    "returned logits": lambda x, y: (F.cross_entropy(wide(z := x * 2), y), z),
}
NEAR_MISSES = {
    "read again": reread,
    "smoothed": lambda x, y: F.cross_entropy(wide(x), y, label_smoothing=0.1),
    "along the rows": lambda x, y: F.nll_loss(wide(x).log_softmax(0), y),
    "two losses": lambda x, y: F.nll_loss(z := wide(x).log_softmax(1), y) * F.nll_loss(z, y // 2),
}


@pytest.mark.parametrize(
    ("soc", "dtype", "classes"), [("Ascend910B2", torch.bfloat16, 60_001), ("Ascend950PR_9599", torch.float16, 1030)]
)
@pytest.mark.parametrize("name", LOSSES | NEAR_MISSES)
def test_a_loss(name, soc, dtype, classes):
    x, y = torch.randn(12, classes).to(dtype).requires_grad_(), torch.randint(classes, [12])
    oracle.check((LOSSES | NEAR_MISSES)[name], x, y, soc=soc)


@pytest.mark.parametrize("soc", ["Ascend910B2", "Ascend950PR_9599"])
@pytest.mark.parametrize("name", ["ignored", "weighted", "returned logits"])
def test_no_command_writes_all_logits_in_float32(name, soc):
    x, y = torch.randn(512, 4100).bfloat16().requires_grad_(), torch.randint(4100, [512])
    figures = oracle.check(LOSSES[name], x, y, soc=soc).programs[0].figures
    written = [command["listing"].partition("->")[2] for stage in figures["stages"] for command in stage["commands"]]
    assert not any("f32[512,4100]" in results for results in written), written
    assert figures["saved_bytes"] < 1.1 * x.nbytes


@pytest.mark.parametrize("target", [3, -100])
def test_inf_and_nan_stay_in_their_rows(target):
    x, y = torch.randn(6, 1024).half(), torch.full([6], target)
    x[0, 5], x[1, 5], x[2], x[3, 3], x[4] = torch.inf, torch.nan, -torch.inf, -torch.inf, -65504
    oracle.check(lambda x, y: F.cross_entropy(wide(x), y, reduction="none"), x.requires_grad_(), y)
