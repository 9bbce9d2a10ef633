"""Normalisations and softmaxes."""

import torch
import torch.nn.functional as F
import torch_npu
from harness import ON_950, cases_test, issuing, vendor_or


def batch_norm(*shape, training=True):
    def case(t):
        mean, variance = t.fixed(shape[1]), t.fixed(shape[1]) + 0.5
        return (
            F.batch_norm(
                t.leaf(torch.randn(shape, generator=t.generator) + 3),
                mean,
                variance,
                t(shape[1]),
                t(shape[1]),
                training,
                0.3,
            ),
            mean,
            variance,
        )

    return case


def synchronised(t):
    """The steps of SyncBatchNorm, as two devices that have half of a batch each take them."""
    x, grad, weight, bias, mean, variance = (t.fixed(*shape) for shape in [(4, 3, 5)] * 2 + [(3,)] * 4)
    if t.device == "cpu":
        y = F.batch_norm(x.requires_grad_(), mean, variance, weight.requires_grad_(), bias.requires_grad_(), True, 0.3)
        return y.detach(), mean, variance, *torch.autograd.grad(y, (x, weight, bias), grad)
    local = map(torch.stack, zip(*(torch.batch_norm_stats(half, 1e-5) for half in x.chunk(2)), strict=True))
    counts = t.of(10.0, 10.0)
    joint = torch.batch_norm_gather_stats_with_counts(x, *local, mean, variance, 0.3, 1e-5, counts)
    *sums, dweight, dbias = torch.batch_norm_backward_reduce(grad, x, *joint, weight, True, True, True)
    dx = torch.batch_norm_backward_elemt(grad, x, *joint, weight, *sums, counts.int())
    return torch.batch_norm_elemt(x, weight, bias, *joint, 1e-5), mean, variance, dx, dweight, dbias


def added(norm):
    return lambda x, residual, *parameters: (norm(x + residual, [8], *parameters, eps=1e-5), x + residual)


CASES = {
    "BatchNorm BatchNormBackward": batch_norm(4, 3, 5, 6),
    "BatchNorm: many channels": batch_norm(4, 64, 3),
    "BatchNorm: vectors": batch_norm(9, 3),
    "BatchNorm: volumes": batch_norm(2, 3, 2, 3, 4),
    "BatchNorm: in evaluation": batch_norm(4, 3, 5, 6, training=False),
    "BatchNorm: for instances": lambda t: F.instance_norm(t(2, 3, 4, 5)),
    "LayerNorm LayerNormBackward": lambda t: [
        F.layer_norm(t(2, 3, 8), [3, 8], t(3, 8), t(3, 8), 0.1),
        F.layer_norm(t(8, 3).t(), [8]),
    ],
    "GroupNorm GroupNormBackward": lambda t: [F.group_norm(t(2, 6, 4, 3), 3, t(6), t(6)), F.group_norm(t(2, 6, 5), 1)],
    "Softmax SoftmaxBackward": lambda t: [t(3, 4, 5).softmax(1), t(4, 5).t().softmax(-1), t().softmax(0)],
    "LogSoftmax LogSoftmaxBackward": lambda t: [t(3, 4, 5).log_softmax(1), t(4, 5).log_softmax(-1, torch.float32)],
    "RmsNorm RmsNormGrad": vendor_or(
        lambda x, weight: torch_npu.npu_rms_norm(x, weight, 0.1)[0],
        lambda x, weight: F.rms_norm(x, [8], weight, 0.1),
        lambda t: (t(2, 3, 8), t(8)),
    ),
    "AddRmsNorm": vendor_or(
        lambda *inputs: torch_npu.npu_add_rms_norm(*inputs, 1e-5)[::2],
        added(F.rms_norm),
        lambda t: (t.fixed(3, 8), t.fixed(3, 8), t.fixed(8)),
    ),
    "AddLayerNorm AddLayerNormGrad": vendor_or(
        lambda *inputs: torch_npu.npu_add_layer_norm(*inputs, 1e-5, True)[::3],
        added(F.layer_norm),
        lambda t: (t(3, 8), t(3, 8), t(8), t(8)),
    ),
    "GroupNormSwish GroupNormSwishGrad": vendor_or(
        lambda x, weight, bias: torch_npu.npu_group_norm_swish(x, 3, weight, bias)[0],
        lambda x, weight, bias: F.silu(F.group_norm(x, 3, weight, bias)),
        lambda t: (t(2, 6, 4, 3), t(6), t(6)),
    ),
}
STEPS = "BatchNormStats BatchNormGatherStatsWithCounts BatchNormElemt BatchNormReduceBackward BatchNormElemtBackward"
SINGLE_PRECISION_CASES = {STEPS: synchronised}

test_values = cases_test(CASES)
test_values_in_float32 = cases_test(SINGLE_PRECISION_CASES, [torch.float32])


def test_a_910b_saves_the_variance_as_the_inverse_deviation():
    x = torch.randn(8, 3, 5) * 3
    with issuing("BatchNorm"):
        saved = torch.native_batch_norm(x.npu(), None, None, None, None, True, 0.1, 1e-5)[2]
    variance = x.var((0, 2), correction=0)
    torch.testing.assert_close(saved.cpu(), (variance + 1e-5).rsqrt() if ON_950 else variance)
