"""Judges one training step of a model, tensor by tensor, on either kind of device. `docs/testing.md` has the rules."""

from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import starmap
from unittest import mock

import oracle
import pytest
import torch
from decisions import Decisions, tapping
from rounding import FACTOR, Noise, difference, twins
from workloads import WORKLOADS, without_dropout

import jumar
from jumar._backend import backend

FLOAT32_BOUND = 1e-3
NEGLIGIBLE = 1e-5
"""The relative error of what stays in float32 under autocast, and so shows no noise of 16 bits."""


def workloads(*every_run):
    """All of them as test parameters, of which only those named are in every run."""
    return [pytest.param(name, marks=() if name in every_run else pytest.mark.exhaustive) for name in WORKLOADS]


def check_float32(name, device="cpu", **options):
    """The output, the loss, every gradient and every buffer of a workload are within 1e-3 of float64."""
    _check(workload(name), None, device, options)


def check_autocast(name, dtype, device="cpu", **options):
    """The output, the loss, every gradient and every buffer of a workload are each as near float64 as PyTorch's own."""
    _check(workload(name), dtype, device, options)


def _check(problem, autocast, device, options):
    results, operands = problem.compiled(autocast, device, **options)
    misses = problem.misses(results, operands, autocast or precision_of_float32(device))
    assert not misses, misses


def precision_of_float32(device):
    """By default torch_npu has aclop's convolutions round to HF32, which has float16's digits. Otherwise None."""
    programs = (program for report in jumar.reports() for program in report.programs)
    is_rounded = device == "npu" and torch.npu.conv.allow_hf32 and any("ascend.Conv" in it.compiled for it in programs)
    return torch.float16 if is_rounded else None


class ScaledLoss(torch.nn.Module):
    """As a gradient scaler would, keeps small float16 gradients from vanishing."""

    def __init__(self, model, loss_fn):
        super().__init__()
        self.model, self.loss_fn = model, loss_fn

    def forward(self, *inputs):
        output = self.model(*inputs)
        # Autocast's cross entropy is in float32 on the CPU, which gives the yardstick, but in 16 bits on an NPU.
        wide = output.to(torch.promote_types(output.dtype, torch.float32))
        return output.detach(), 256 * self.loss_fn(wide)


@lru_cache(maxsize=4)
def workload(name):
    model, inputs, loss_fn = WORKLOADS[name]("small")
    return Problem(ScaledLoss(without_dropout(model), loss_fn), inputs)


@dataclass(frozen=True)
class Rounding:
    """What rounding does to PyTorch's own step in one precision."""

    noise: dict[str, Noise]
    noise_with_ties: dict[str, Noise]
    """The same where it takes its own decisions."""
    reach: list[float]
    """The largest error in the operand of each op that decides."""


class TappedStep:
    """The step again, in a program that also gives the operands of its decisions. Calling it gives those."""

    def __init__(self, step):
        self._step, self.results = step, None

    def __call__(self):
        taps = []
        self.results = self._step(taps)
        return taps

    def rounds_otherwise_than(self, results):
        outputs = [name for name in self.results or [] if name.startswith("output")]
        return not all(torch.equal(self.results[name], results[name]) for name in outputs)


class Problem:
    """A model and the inputs of its step. No other inputs are ever tried."""

    def __init__(self, model, inputs):
        self.model, self.inputs = model, inputs
        self._roundings = {}

    def eager(self, following=None, **how):
        """The results of `oracle.step`, and its `Decisions`."""
        decisions = Decisions(following)
        return oracle.step(self.model, self.inputs, wrap=decisions.around, **how), decisions

    def compiled(self, autocast=None, device="cpu", fullgraph=True, **options):
        """The results under the backend, and a function that gives the operands of its decisions.

        Those come from a second program, so that the one that is judged is the one that a user gets.
        """
        compiler = partial(torch.compile, fullgraph=fullgraph, options={"strict": True, **options})
        step = partial(oracle.step, self.model, self.inputs, autocast=autocast, device=device)
        results = step(wrap=partial(compiler, backend="jumar"))
        assert jumar.reports(), "nothing reached the backend"
        return results, TappedStep(lambda taps: step(wrap=partial(compiler, backend=tapping(backend, taps))))

    def misses(self, results, operands, autocast=None):
        """What is wrong with each result that rounding does not explain. `operands()` shows how the step decided."""
        if autocast is None:
            misses = self._float32_misses(results, self.exact[0])
            may_be_ties = misses and all(name.startswith("gradient") for name in misses)
            if not may_be_ties:
                return misses
        exact, false_ties = self._deciding_like(operands, self._rounding(autocast).reach)
        if autocast is None:
            return false_ties | self._float32_misses(results, exact)
        misses = self._autocast_misses(results, exact, autocast)
        if not misses or not isinstance(operands, TappedStep) or not operands.rounds_otherwise_than(results):
            return false_ties | misses
        # The taps changed a kernel's order of summing, so they do not tell how the judged program decided.
        of_tapped = self._autocast_misses(operands.results, exact, autocast)
        unexplained = {name: miss for name, miss in misses.items() if not self._is_tipped(name, results, autocast)}
        return false_ties | unexplained | {f"{name}, tapped": miss for name, miss in of_tapped.items()}

    def _is_tipped(self, name, results, autocast):
        """Whether a gradient is as near float64 as PyTorch's is when each takes its own decisions."""
        error = difference(results[name], self.exact[0][name])
        return name.startswith("gradient") and self._rounding(autocast).noise_with_ties[name].explains(error)

    @cached_property
    def exact(self):
        """The results in float64, and their `Decisions`."""
        return self._in_float64(None)

    def _in_float64(self, following):
        # Some models call `float()` on what they compute.
        with mock.patch.object(torch.Tensor, "float", torch.Tensor.double):
            return self.eager(following, dtype=torch.float64)

    def _deciding_like(self, operands, reaches):
        """The float64 results with the step's decisions, and the ops where one is further off than rounding reaches."""
        if not reaches:
            return self.exact[0], {}
        theirs = operands()
        assert len(theirs) == len(reaches), "the step has other ReLUs and pools than PyTorch's"
        exact, decisions = self._in_float64(theirs)
        count, total = (sum(x.numel() for x in each) for each in (decisions.margins, decisions.operands))
        print(f"{count} of {total} deciding elements follow the step, not float64")
        widest = [float(margins.max()) if margins.numel() else 0.0 for margins in decisions.margins]
        return exact, {
            f"decision {position}": f"went the other way by {margin:.1e}, where PyTorch errs by at most {reach:.1e}"
            for position, (margin, reach) in enumerate(zip(widest, reaches, strict=True))
            if not margin <= FACTOR * reach
        }

    def _float32_misses(self, results, exact):
        errors = oracle.errors(results, exact)
        print(f"the largest error is {max(errors.values()):.1e}")
        beyond = {name: error for name, error in errors.items() if not error <= FLOAT32_BOUND}
        return {name: f"is off by {error:.1e}" for name, error in beyond.items()}

    def _autocast_misses(self, results, exact, autocast):
        noise, errors = self._rounding(autocast).noise, oracle.errors(results, exact)
        inexact = [name for name, error in errors.items() if not error <= NEGLIGIBLE]
        misses, largest = {name: "differs" for name in inexact if name not in noise}, 0
        for name in filter(noise.__contains__, inexact):
            error = difference(results[name], exact[name])
            ratio = noise[name].ratio(error)
            largest = max(largest, ratio)
            if not noise[name].explains(error):
                misses[name] = f"is off by {errors[name]:.1e}, {ratio:.1f} times PyTorch's own error"
        print(f"the largest error of {len(errors)} tensors is {largest:.2f} times PyTorch's own")
        return misses

    def _rounding(self, autocast):
        if autocast not in self._roundings:
            self._roundings[autocast] = self._sample_rounding(autocast)
        return self._roundings[autocast]

    def _sample_rounding(self, autocast):
        """Compares PyTorch with itself in a wider dtype, deciding alike."""
        errors, with_ties, reaches = [], [], []
        # Float32 needs only the reach, and its weights have no other way to round.
        for twin in starmap(Problem, twins(self.model, self.inputs, autocast)) if autocast else [self]:
            wide, wide_decisions = twin.eager() if autocast else twin.exact
            narrow, decisions = twin.eager(wide_decisions.operands, autocast=autocast)
            errors.append(_differences(narrow, wide))
            has_ties = autocast and decisions.operands
            with_ties.append(_differences(twin.eager(autocast=autocast)[0], wide) if has_ties else errors[-1])
            operands = zip(decisions.operands, wide_decisions.operands, strict=True)
            reaches.append([float(difference(*pair).abs().max()) for pair in operands])
        # What autocast leaves in float32 has that dtype's error.
        reaches += [self._rounding(None).reach] if autocast and reaches[0] else []
        noises = (Noise.of_each(samples) if autocast else {} for samples in (errors, with_ties))
        return Rounding(*noises, [max(each) for each in zip(*reaches, strict=True)])


def _differences(narrow, wide):
    return {name: difference(narrow[name], x) for name, x in wide.items() if x.is_floating_point()}
