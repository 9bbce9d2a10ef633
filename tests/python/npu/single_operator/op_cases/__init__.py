"""Each case is a function of `t`, which makes its inputs: `t(2, 3)` is a normal draw that needs a gradient."""

from . import detection, long_tail, sequences, training

CASES = training.CASES | long_tail.CASES | sequences.CASES | detection.CASES
