"""Losses, the fused ones among them."""

import pytest
import torch
import torch.nn.functional as F
import torch_npu
from harness import cases_test, issuing, only_910b, vendor_or

REDUCTIONS = ["none", "mean", "sum"]


def reduced(loss, inputs, **options):
    return lambda t: [loss(*inputs(t), reduction=reduction, **options) for reduction in REDUCTIONS]


def pairs(t):
    return t(3, 5), t(5, 3).t()


def fused_cross_entropy(reduction, smoothing):
    options = {"reduction": reduction, "ignore_index": 2, "label_smoothing": smoothing}
    return vendor_or(
        lambda *inputs: torch_npu.npu_cross_entropy_loss(*inputs, **options)[0].flatten(),
        lambda *inputs: F.cross_entropy(*inputs, **options).flatten(),
        lambda t: (t(9, 5), t.ints(0, 5, 9), t.fixed(5).float()),
    )


CASES = {
    "MseLoss MseLossBackward": reduced(F.mse_loss, pairs),
    "L1Loss L1LossBackward": reduced(F.l1_loss, pairs),
    "SmoothL1Loss SmoothL1LossBackward": reduced(F.smooth_l1_loss, pairs, beta=0.7),
    "SoftMarginLoss SoftMarginLossBackward": reduced(F.soft_margin_loss, lambda t: (t(3, 5), t.fixed(3, 5))),
    "BinaryCrossEntropy BinaryCrossEntropyBackward": reduced(
        F.binary_cross_entropy, lambda t: (t.unit(3, 5), t.fixed(3, 5), t.fixed(5))
    ),
    "BinaryCrossEntropyWithLogits BinaryCrossEntropyWithLogitsBackward": lambda t: [
        F.binary_cross_entropy_with_logits(
            t(3, 5), t.fixed(3, 5), t.fixed(5), pos_weight=t.fixed(5), reduction=reduction
        )
        for reduction in REDUCTIONS
    ],
    "KlDiv KlDivBackward": lambda t: [
        F.kl_div(t(3, 5), t.fixed(3, 5), reduction=reduction, log_target=is_log)
        for reduction, is_log in [("none", False), ("batchmean", True), ("sum", False)]
    ],
    "KlDivTargetBackward": lambda t: [
        F.kl_div(t(3, 5), t.unit(3, 5), reduction="sum", log_target=it) for it in (False, True)
    ],
    "NLLLoss NLLLossBackward": reduced(F.nll_loss, lambda t: (t(9, 5), t.ints(0, 5, 9), t.fixed(5)), ignore_index=2),
    "NLLLoss: one sample": reduced(F.nll_loss, lambda t: (t(5), t.ints(0, 5))),
    "NLLLoss2d NLLLoss2dBackward": reduced(F.nll_loss, lambda t: (t(2, 5, 3, 4), t.ints(0, 5, 2, 3, 4))),
    "MultilabelMarginLoss": reduced(
        F.multilabel_margin_loss, lambda t: (t.fixed(2, 4), t.of([3, 0, -1, 1], [1, -1, 0, 0]))
    ),
    "CrossEntropyLoss CrossEntropyLossGrad": fused_cross_entropy("mean", 0.0),
    "CrossEntropyLoss: smoothed": fused_cross_entropy("mean", 0.2),
    "CrossEntropyLoss: not reduced": fused_cross_entropy("none", 0.1),
}
SINGLE_PRECISION_CASES = {
    "CtcLoss CtcLossBackward": lambda t: F.ctc_loss(t(9, 2, 5).log_softmax(2), t.ints(1, 5, 2, 4), (9, 7), (4, 2)),
}

test_values = cases_test(CASES)
test_values_in_float32 = cases_test(SINGLE_PRECISION_CASES, [torch.float32])


@only_910b
@pytest.mark.parametrize("keeps_logits", [False, True])
def test_the_last_projection_with_its_loss(keeps_logits):
    x, weight, target, grad = (
        torch.randn(11, 16).half(),
        torch.randn(24, 16).half() / 4,
        torch.randint(24, (11,)),
        torch.rand(11),
    )
    with issuing("FusedLinearOnlineMaxSum FusedCrossEntropyLossWithMaxSum FusedLinearCrossEntropyLossGrad"):
        operands = x.npu(), weight.npu()
        peak, total, predicted, elsewhere, local, logits = torch_npu.npu_fused_linear_online_max_sum(
            *operands, target.npu(), 0, 23, keeps_logits
        )
        loss, softmax = torch_npu.npu_fused_cross_entropy_loss_with_max_sum(
            peak, total, predicted, vocab_parallel_logits=logits if keeps_logits else None
        )
        saved = (None, None, softmax) if keeps_logits else (peak, total, None)
        grads = torch_npu.npu_fused_linear_cross_entropy_loss_with_max_sum_backward(
            grad.npu(), *operands, elsewhere, local, 0.0, *saved
        )
    leaves = [x.float().requires_grad_(), weight.float().requires_grad_()]
    expected = F.cross_entropy(F.linear(*leaves), target, reduction="none")
    for actual, wanted in zip([loss, *grads], [expected, *torch.autograd.grad(expected, leaves, grad)], strict=True):
        torch.testing.assert_close(actual.cpu().float(), wanted, rtol=3e-3, atol=3e-3)
