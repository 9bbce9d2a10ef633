"""What eager PyTorch on the CPU says that each result is, and how sure it is of each element."""

from functools import partial

import torch
from torch._decomp import get_decompositions
from torch.utils._python_dispatch import TorchDispatchMode

from programs.run import Run

aten = torch.ops.aten

JITTERS = 6
OWN_ERRORS = 2
"""A result may be this many times as far from float64 as PyTorch's own is."""
SPREADS = 4
"""And further by this many times what PyTorch's result moves when the inputs move by one rounding."""


class _ByDefinition(TorchDispatchMode):
    """Runs PyTorch's decompositions of the ops whose CPU kernels have no one answer for a special value.

    A variance that overflows gives NaN or zeros by the order of summation. The gradient of `hardtanh` is stopped by a
    NaN in the vectorised loop, but not in its scalar tail.
    """

    CALLERS = ("layer_norm", "group_norm", "hardtanh", "relu6")
    _DEFINITIONS = get_decompositions([aten.native_layer_norm, aten.native_group_norm, aten.hardtanh_backward])

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        return self._DEFINITIONS.get(op, op)(*args, **kwargs or {})


class Reference:
    """A program's results at its own dtypes, with 16-bit floats widened, and in float64."""

    def __init__(self, program, computed_in=None):
        program, precision = program.without_hook(), torch.finfo(computed_in or program.dtype)
        # Sums are kept in float32, so there each addition rounds as much as the result does, in the device's own order.
        self._step = precision.eps * (4 if precision.bits == 32 else 1)
        self._subnormal_step = precision.smallest_normal * self._step
        jittered = partial(Run, program, step=self._step)
        self.own = Run(program).results()
        self._exact = Run(program, at_least=torch.float64).results()
        is_narrow = program.dtype != torch.float32
        self._wide = Run(program, at_least=torch.float32).results() if is_narrow else self.own
        self._jittered = [jittered(jitter=1 + n).results() for n in range(JITTERS)]
        # Where the program's own dtype overflows, only float64 shows how sensitive the result is.
        overflows = not all(x.isfinite().all() for x in self.own.values())
        jitters = range(JITTERS if overflows else 0)
        self._exact_jittered = [jittered(at_least=torch.float64, jitter=1 + n).results() for n in jitters]
        self._precisions = [self.own, self._wide, self._exact]
        if overflows and any(map(program.mentions, _ByDefinition.CALLERS)):
            with _ByDefinition():
                self._precisions.append(Run(program).results())

    def faults(self, results):
        """What is wrong with each result, by its name."""
        faults = dict.fromkeys(results.keys() ^ self.own.keys(), "is missing or unexpected")
        faults |= {name: self._fault(name, x) for name, x in results.items() if name in self.own}
        return {name: fault for name, fault in faults.items() if fault}

    def _fault(self, name, actual):
        own = self.own[name]
        if name.startswith("guards"):
            return f"changed at {actual.tolist()[:8]}" if actual.numel() else None
        if (actual.shape, actual.dtype) != (own.shape, own.dtype):
            return f"is {actual.dtype}{list(actual.shape)}, not {own.dtype}{list(own.shape)}"
        wrong = ~self._accepts(name, actual.double()) if own.is_floating_point() else actual != own
        if not wrong.any():
            return None
        at = tuple(wrong.nonzero()[0].tolist())
        return (
            f"differs in {int(wrong.sum())} of {wrong.numel()} elements: {list(at)} is {actual[at].item()}, "
            f"not {own[at].item()} ({self._exact[name][at].item()} in float64)"
        )

    def _accepts(self, name, actual):
        precisions = torch.stack([results[name].double() for results in self._precisions])
        own, _, exact = precisions[:3]
        stored = precisions.to(self.own[name].dtype).double()
        is_same = ((actual == stored) | (actual.isnan() & stored.isnan())).any(0)

        moves = [results[name] - own for results in self._jittered]
        moves += [results[name] - exact for results in self._exact_jittered]
        centre = exact.where(exact.isfinite(), own)
        spread = _largest_finite(torch.stack([*moves, self._step * centre]))
        # An element whose few jitters happened to cancel is no surer than the tensor's usual one.
        usual = spread[spread > 0].median().nan_to_num(0)
        spread = spread.clamp(min=max(usual, self._subnormal_step))
        bound = OWN_ERRORS * _largest_finite(precisions - centre) + SPREADS * spread
        return is_same | ((actual - centre).abs() <= bound)


def _largest_finite(stacked):
    return stacked.nan_to_num(0, 0, 0).abs().amax(0)
