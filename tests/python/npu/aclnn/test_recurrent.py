"""The LSTM."""

import torch
from harness import cases_test


def lstm(batch_first=False, lengths=None):
    def case(t):
        x = t(3, 3, 5) if lengths is None else t.fixed(3, 3, 5)
        state, parameters = [t(1, 3, 4), t(1, 3, 4)], [t(16, 5), t(16, 4), t(16), t(16)]
        if lengths is None:
            return torch.lstm(x, state, parameters, True, 1, 0.0, True, False, batch_first)
        packed = torch.nn.utils.rnn.pack_padded_sequence(x, lengths)
        y, *state = torch.lstm(packed.data, packed.batch_sizes, state, parameters, True, 1, 0.0, True, False)
        # torch_npu's packed data keeps its padding.
        return torch.nn.utils.rnn.pad_packed_sequence(packed._replace(data=y))[0], *state

    return case


CASES = {"LSTM LstmBackward": lstm(), "LSTM: batch first": lstm(True), "LSTM: packed": lstm(lengths=[3, 2, 1])}

test_values = cases_test(CASES, [torch.float32])
