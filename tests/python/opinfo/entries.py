"""Runs one entry of the database, forward and backward, compiled and eager."""

import re
import warnings
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch
from torch.testing._internal import common_methods_invocations as database
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

import jumar
from jumar._backend import backend

from .compare import type_fault, value_fault

PASSED = "passed"
NO_COMMANDS = "no-commands"
"""Passed, but the device had nothing to do for any sample."""
TYPES_ONLY = "types-only"
"""Passed, but some results are random or uninitialised, so only their dtypes and shapes were compared."""
APPROXIMATE = "approximate"
"""The vendor's kernel is an approximation that PyTorch has too, and the results are those of PyTorch's."""
SATURATED = "saturated"
"""Passed, but for samples that meet an Inf or a NaN in eager PyTorch, on a chip that saturates instead."""
REFUSED = "refused"
"""Jumar named, while compiling, the ops that it cannot run."""
UNTRACEABLE = "untraceable"
"""PyTorch cannot make one graph of it for any backend, or has no answer to compare with."""
FAULT = "fault"
"""A wrong value, or an error that is no refusal."""

DEFAULT_SOC = "Ascend910B2"
SAMPLES_IN_A_GRAPH = 10

# The database seeds its random ops inside the call, which no graph can hold.
database.wrapper_set_seed = lambda op, *args, **kwargs: op(*args, **kwargs)


@dataclass(frozen=True)
class Settings:
    dtype: torch.dtype
    soc: str
    samples: int
    """The most samples to run of one entry. They are taken evenly."""
    dynamo: bool = False
    """Whether to go through `torch.compile`. Calling the backend directly gives the same graphs in half the time."""
    interface: str | None = None

    @property
    def saturates(self):
        return self.dtype == torch.float16 and self.soc == "Ascend910A"

    @property
    def approximates_gelu(self):
        return self.dtype != torch.float32 and (self.soc == "Ascend910A" or self.interface == "aclop")

    @property
    def exceptions_file(self):
        """The list of the entries that do not simply pass. The 950 shares the 910B's."""
        soc = DEFAULT_SOC if self.soc.startswith("Ascend950") else self.soc
        return Path(__file__).with_name(f"{soc}-{str(self.dtype).removeprefix('torch.')}.tsv")

    def exceptions(self):
        """The verdict and the reason of each entry in that list."""
        lines = self.exceptions_file.read_text().splitlines() if self.exceptions_file.exists() else []
        return {name: (verdict, reason) for name, verdict, reason in (line.split("\t") for line in lines)}


def entries(settings):
    """The entries that PyTorch runs in this dtype on the CPU, by name, but for those that already stop at float32."""
    in_float32 = {} if settings.dtype == torch.float32 else Settings(torch.float32, DEFAULT_SOC, 0).exceptions()
    stopped = {name for name, (verdict, _) in in_float32.items() if verdict in (REFUSED, UNTRACEABLE)}
    supported = (entry for entry in database.op_db if settings.dtype in entry.supported_dtypes("cpu"))
    return {entry.full_name: entry for entry in supported if entry.full_name not in stopped}


def check(entry, settings):
    """The entry's verdict, and the reason for it. A refusal of one sample does not hide a fault in another."""
    torch.manual_seed(0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        differentiates = entry.supports_autograd and settings.dtype in entry.supported_backward_dtypes("cpu")
        samples = list(enumerate(entry.sample_inputs("cpu", settings.dtype, requires_grad=differentiates)))
        count = min(len(samples), settings.samples)
        taken = [samples[round(i * (len(samples) - 1) / max(count - 1, 1))] for i in range(count)]
        outcomes = []
        for outcome in _outcomes(entry, taken, settings):
            outcomes.append(outcome)
            lacks_the_op = outcome[1].endswith("Jumar has no such op") and outcomes == [outcome] * 2
            if outcome[0] == FAULT or lacks_the_op:
                break
    worst_first = [FAULT, REFUSED, UNTRACEABLE, SATURATED, APPROXIMATE, TYPES_ONLY, PASSED, NO_COMMANDS]
    return min(outcomes, key=lambda outcome: worst_first.index(outcome[0]), default=(UNTRACEABLE, "has no samples"))


def _outcomes(entry, samples, settings):
    """Half of PyTorch's time goes on starting a trace, so samples share a graph."""
    for start in range(0, len(samples), SAMPLES_IN_A_GRAPH):
        yield from _batch_outcomes(entry, samples[start : start + SAMPLES_IN_A_GRAPH], settings)


def _batch_outcomes(entry, batch, settings):
    """Unless all samples pass together, each gets a graph of its own. What only their shared graph shows counts too."""

    def outcome_of(samples):
        verdict, reason = _check_samples(entry, [sample for _, sample in samples], settings)
        positions = ", ".join(str(position) for position, _ in samples)
        label = f"sample {positions}" if len(samples) == 1 else f"samples {positions} in one graph"
        return verdict, f"{label}: {reason}" if verdict == FAULT else reason

    together = outcome_of(batch)
    if len(batch) == 1 or together[0] in (PASSED, NO_COMMANDS):
        yield together
        return
    passing = []
    for sample in batch:
        alone = outcome_of([sample])
        yield alone
        if alone[0] in (PASSED, NO_COMMANDS):
            passing.append(sample)
    if together[0] != FAULT and 1 < len(passing) < len(batch):
        # A sample that is refused, random or saturated has kept the others from being compared together.
        together = outcome_of(passing)
    # Whether PyTorch can trace several samples at once says nothing of the op.
    if together[0] != UNTRACEABLE:
        yield together


class _StableSorts(TorchDispatchMode):
    """An unstable sort may order ties in any way. Jumar's are all stable, so that is the order to compare with."""

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.overloadpacket is not torch.ops.aten.sort:
            return op(*args, **(kwargs or {}))
        named = dict(zip(("dim", "descending"), args[1:], strict=False)) | (kwargs or {})
        return torch.ops.aten.sort.stable(args[0], **named | {"stable": True})


class _Infinities(TorchDispatchMode):
    """Notes whether any op reads or gives an Inf or a NaN."""

    seen = False

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        results = op(*args, **(kwargs or {}))
        tensors = [x for x in pytree.tree_leaves((args, results)) if torch.is_tensor(x) and "empty" not in op.name()]
        self.seen = self.seen or not all(tensor.isfinite().all() for tensor in tensors)
        return results


def _as_function(op, samples):
    """The tensors of the samples, and a function of them that makes each sample's call."""
    leaves, structure = pytree.tree_flatten([((sample.input, *sample.args), sample.kwargs) for sample in samples])
    places = [place for place, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]

    def function(*inputs):
        filled = list(leaves)
        for place, tensor in zip(places, inputs, strict=True):
            filled[place] = tensor
        calls = pytree.tree_unflatten(filled, structure)
        results = pytree.tree_leaves([op(*args, **kwargs) for args, kwargs in calls])
        # PyTorch makes an output that is a view of an input, and its gradient, outside the graph.
        return tuple(result.clone() if isinstance(result, torch.Tensor) else result for result in results)

    return [leaves[place] for place in places], function


def _check_samples(entry, samples, settings):
    tensors, function = _as_function(entry.op, samples)
    is_approximate = entry.name == "nn.functional.gelu" and settings.approximates_gelu
    reference = _as_function(_tanh_gelu, samples)[1] if is_approximate else function

    def eager_results(widen=False):
        with _StableSorts() if "sort" in entry.name else nullcontext():
            return _results(reference, tensors, settings.dtype, widen)

    @cache
    def exact_results():
        try:
            return eager_results(widen=True)
        except RuntimeError:
            return {}

    generator_before = torch.get_rng_state()
    try:
        wanted = eager_results()
    except Exception as error:
        return UNTRACEABLE, f"eager PyTorch fails: {_summary(error)}"
    is_arbitrary = entry.has_nondeterministic_output or not torch.equal(generator_before, torch.get_rng_state())
    jumar.clear_reports()
    try:
        results = _results(lambda *inputs: _compiled(function, inputs, settings)(*inputs), tensors, settings.dtype)
    except Exception as error:
        return _verdict_on(error, function, tensors)

    for name, want in wanted.items():
        if fault := type_fault(results.get(name), want):
            return FAULT, f"{name}: {fault}"
    if is_arbitrary:
        return TYPES_ONLY, "random or uninitialised"
    for name, want in wanted.items():
        if fault := value_fault(results[name], want, lambda name=name: exact_results().get(name), settings.dtype):
            if settings.saturates and _meets_infinities(eager_results):
                return SATURATED, "a sample has an Inf or a NaN, which the chip's float16 lacks"
            return FAULT, f"{name}: {fault}"
    if is_approximate:
        return APPROXIMATE, "in 16 bits it is always the tanh approximation"
    launches = (program.figures["step"]["launches"] for report in jumar.reports() for program in report.programs)
    return (PASSED, "") if any(launches) else (NO_COMMANDS, "its results are numbers or empty")


def _tanh_gelu(x, **_):
    return torch.nn.functional.gelu(x, approximate="tanh")


def _meets_infinities(run):
    with _Infinities() as infinities:
        run()
    return infinities.seen


def _compiled(function, inputs, settings):
    options = {"strict": True, "soc": settings.soc, "interface": settings.interface}
    if settings.dynamo:
        torch._dynamo.reset()
        return torch.compile(function, backend=backend, options=options, fullgraph=True, dynamic=False)
    return backend(_one_call(function, inputs), list(inputs), options=options)


def _one_call(function, inputs):
    graph = torch.fx.Graph()
    graph.output(graph.call_function(function, tuple(graph.placeholder(f"x{i}") for i in range(len(inputs)))))
    return torch.fx.GraphModule(torch.nn.Module(), graph)


def _copy(tensor, widen):
    """A leaf with the same strides and the same memory around it, which `as_strided` may read."""
    if tensor.layout != torch.strided:
        return tensor
    memory = torch.empty(0, dtype=tensor.dtype).set_(tensor.untyped_storage().clone())
    memory = memory.double() if widen and tensor.is_floating_point() else memory
    copy = torch.empty(0, dtype=memory.dtype)
    copy.set_(memory.untyped_storage(), tensor.storage_offset(), tensor.shape, tensor.stride())
    return copy.requires_grad_(tensor.requires_grad)


def _results(function, tensors, dtype, widen=False):
    """The outputs, the inputs as the call leaves them, and the gradients for fixed random cotangents."""
    inputs = [_copy(tensor, widen) for tensor in tensors]
    outputs = function(*inputs)
    results = {f"output {i}": output for i, output in enumerate(outputs)}
    results |= {f"input {i}": tensor for i, tensor in enumerate(inputs)}
    ends = [output for output in outputs if getattr(output, "requires_grad", False)]
    starts = {f"gradient {i}": tensor for i, tensor in enumerate(inputs) if tensor.requires_grad}
    if ends and starts:
        generator = torch.Generator().manual_seed(0)
        cotangents = [torch.randn(end.shape, generator=generator).to(dtype).to(end.dtype) for end in ends]
        gradients = torch.autograd.grad(ends, list(starts.values()), cotangents, materialize_grads=True)
        results |= dict(zip(starts, gradients, strict=True))
    return pytree.tree_map_only(torch.Tensor, torch.Tensor.detach, results)


def _verdict_on(error, function, tensors):
    cause = getattr(error, "inner_exception", error)
    if isinstance(cause, jumar.UnsupportedError):
        return REFUSED, f"{cause.ops[0].op}: {_summary(cause.ops[0].reason)}"
    try:
        eager = torch._dynamo.lookup_backend("aot_eager")
        _results(lambda *inputs: eager(_one_call(function, inputs), list(inputs))(*inputs), tensors, torch.float32)
    except Exception as own_error:
        return UNTRACEABLE, f"{type(own_error).__name__}: {_summary(own_error)}"
    return FAULT, f"{type(cause).__name__}: {_summary(cause)}"


def _summary(message):
    return re.sub(r"\s+", " ", str(message).strip().split("\n")[0])[:200]
