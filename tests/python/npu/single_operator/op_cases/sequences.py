"""Recurrent layers and CTC."""

import torch
import torch.nn.functional as F


def weights(t, gates, directions=1):
    """For 6 features of the input and 5 hidden ones."""
    return [t(*shape) / 2 for shape in [(gates * 5, 6), (gates * 5, 5), (gates * 5,), (gates * 5,)] * directions]


def both_ways(layer, x, state, parameters):
    return layer(x, state, parameters, True, 1, 0.0, True, True, False)


def gru(t):
    """The kernel takes only float16."""
    x, state, *parameters = (it.half() for it in (t(4, 3, 6), t(2, 3, 5), *weights(t, 3, 2)))
    if t.device == "npu":
        return both_ways(torch.gru, x, state, parameters)
    return [y.half() for y in both_ways(torch.gru, x.float(), state.float(), [it.float() for it in parameters])]


def ctc(t, targets, lengths):
    log_probs = t(8, 3, 5).log_softmax(2)
    return F.ctc_loss(log_probs, targets, [8, 6, 3], lengths, blank=4, reduction="none", zero_infinity=True)


CASES = {
    "lstm": lambda t: both_ways(torch.lstm, t(4, 3, 6), [t(2, 3, 5), t(2, 3, 5)], weights(t, 4, 2)),
    "lstm_cell": lambda t: torch.lstm_cell(t(3, 6), [t(3, 5), t(3, 5)], *weights(t, 4)),
    # The last target cannot be spelt in three steps.
    "ctc": lambda t: ctc(t, t.of([0, 1, 1, 2], [3, 2, 0, 0], [1, 1, 2, 0]), [4, 2, 3]),
    "ctc_joined_targets": lambda t: ctc(t, t.of(0, 1, 1, 2, 3), [4, 0, 1]),
}
