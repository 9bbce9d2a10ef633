"""The share of the programs that pytest runs."""

import logging
import warnings
from unittest import mock

import pytest

from programs.generate import KINDS, describe, generate, kind_of
from programs.reduce import reduced
from programs.verdict import judge

each_kind = pytest.mark.parametrize("kind", dict.fromkeys(recipe.__name__ for recipe in KINDS))


class TracingFaultWarning(UserWarning):
    """`aot_eager` differs from eager PyTorch too."""


# pytest gives this logger a handler, upon which PyTorch renders every graph for it.
@mock.patch.object(logging.getLogger("torch.__trace"), "handlers", [])
def check_share(kind, seeds, device="cpu", soc=None):
    """Fails with every seed of the kind that disagrees. Only the first is reduced, which takes many compiles."""
    programs = {seed: generate(seed, device, soc) for seed in seeds if kind_of(seed) == kind}
    assert programs, f"no seed in {seeds} is of the kind {kind}"
    failures = []
    for seed, program in programs.items():
        verdict = judge(program)
        if verdict.faults and not failures:
            program, verdict = reduced(program, verdict)
            failures.append(describe(seed, program, verdict) + program.script())
        elif verdict.faults:
            failures.append(describe(seed, program, verdict))
        elif verdict.inherited:
            warnings.warn(describe(seed, program, verdict), TracingFaultWarning, stacklevel=1)
    if failures:
        pytest.fail("\n".join(failures), pytrace=False)
