"""Compiles a program, and says whether it agrees with eager PyTorch, and if not whose fault that is."""

import warnings
from dataclasses import dataclass, field
from functools import partial
from unittest import mock

import torch

import jumar
from programs.reference import Reference
from programs.run import Run

RAISED = "the program"


@dataclass
class Verdict:
    faults: dict[str, str] = field(default_factory=dict)
    """What is wrong with each result that `aot_eager` gets right."""
    inherited: dict[str, str] = field(default_factory=dict)
    """The results that `aot_eager` gets wrong too, so that the fault is in PyTorch's tracing."""

    def __str__(self):
        lines = [f"{name} {fault}" for name, fault in self.faults.items()]
        return "\n".join(lines + [f"with aot_eager too, {name} {fault}" for name, fault in self.inherited.items()])


def judge(program):
    if program.device == "npu":
        import torch_npu  # noqa: F401
    options = {"strict": not program.mentions("foreign"), "soc": program.soc}
    jumar.clear_reports()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", jumar.PrecisionWarning)
        results = _compiled_results(program, program.device, backend="jumar", options=options)
    # torch_npu's defaults give float32 products float16's digits: by HF32 on a 910B, and by casts on a 910A.
    was_warned = any(issubclass(warning.category, jumar.PrecisionWarning) for warning in caught)
    is_narrowed = was_warned and program.device == "npu" and program.dtype == torch.float32
    reference = Reference(program, torch.float16 if is_narrowed else None)
    faults = _faults(reference, results)
    if RAISED not in faults:
        faults |= _hidden_backend()
    if not faults:
        return Verdict()
    traced = _faults(reference, _compiled_results(program.without_hook(), "cpu", backend="aot_eager"))
    if RAISED in faults and RAISED in traced:
        return Verdict(inherited=traced)
    own = {name: fault for name, fault in faults.items() if name not in traced}
    return Verdict(own, {name: fault for name, fault in traced.items() if name in faults})


def _compiled_results(program, device, **backend):
    """The results by name, or the exception."""
    torch.compiler.reset()
    compiler = partial(torch.compile, fullgraph=True, **backend)
    # Dynamo flushes the CPU's caches to time its guards for a log line, which takes a third of a small compile.
    with mock.patch("torch._dynamo.guards.profile_guard_manager", return_value=0.0):
        try:
            return Run(program, device=device).results(compiler)
        except Exception as error:
            return error


def _faults(reference, results):
    if isinstance(results, Exception):
        return {RAISED: f"raises {type(results).__name__}: {' '.join(str(results).split())[:400]}"}
    return reference.faults(results)


def _hidden_backend():
    if not jumar.reports():
        return {"the backend": "was never reached"}
    others = [str(op) for report in jumar.reports() for op in report.fallbacks if "foreign" not in op.op]
    return {"the backend": f"left {others} to PyTorch"} if others else {}
