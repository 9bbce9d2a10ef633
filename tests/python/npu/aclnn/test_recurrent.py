"""The LSTM and its cell."""

import torch
from harness import cases_test, only_910b, vendor_or


def lstm(batch_first=False, lengths=None, layers=1, directions=1):
    """torch_npu calls aclnn when there are four parameters, so a deeper network has no biases."""

    def case(t):
        x, sweeps = t(3, 3, 4) if lengths is None else t.fixed(3, 3, 4), layers * directions
        state, parameters = [t(sweeps, 3, 4), t(sweeps, 3, 4)], [t(16, 4), t(16, 4)]
        parameters += [t(16), t(16)] if sweeps == 1 else [t(16, 4), t(16, 4)]
        settings = sweeps == 1, layers, 0.0, True, directions == 2
        if lengths is None:
            return torch.lstm(x, state, parameters, *settings, batch_first)
        packed = torch.nn.utils.rnn.pack_padded_sequence(x, lengths)
        y, *state = torch.lstm(packed.data, packed.batch_sizes, state, parameters, *settings)
        # torch_npu's packed data keeps its padding.
        return torch.nn.utils.rnn.pad_packed_sequence(packed._replace(data=y))[0], *state

    return case


def cell(driven, recurrent, c, input_bias, hidden_bias):
    i, f, g, o = (driven + recurrent + input_bias + hidden_bias).chunk(4, 1)
    c = f.sigmoid() * c + i.sigmoid() * g.tanh()
    return o.sigmoid() * c.tanh(), c


CASES = {
    "LSTM LstmBackward": lstm(),
    "LSTM: batch first": lstm(True),
    "LSTM: packed": lstm(lengths=[3, 2, 1]),
    "LSTM LstmBackward: two layers": lstm(layers=2),
    "LSTM LstmBackward: both ways": lstm(True, directions=2),
    "LSTM LstmBackward: packed, both ways": lstm(lengths=[3, 2, 1], directions=2),
}
CELL_CASES = {
    "ThnnFusedLstmCell ThnnFusedLstmCellBackward": vendor_or(
        lambda *inputs: torch.ops.aten._thnn_fused_lstm_cell(*inputs)[:2],
        cell,
        lambda t: (t(3, 16), t(3, 16), t(3, 4), t(16), t(16)),
    )
}

test_values = cases_test(CASES, [torch.float32])
test_cell = only_910b(cases_test(CELL_CASES, [torch.float32, torch.float16]))
