"""Runs one entry of the database, forward and backward, compiled and eager."""

import re
import warnings
from contextlib import nullcontext
from dataclasses import dataclass, replace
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
TYPES_ONLY = "types-only"
"""Passed, but some results are random or uninitialised, so only their dtypes and shapes were compared."""
REFUSED = "refused"
"""Jumar named, while compiling, the ops that it cannot run."""
UNTRACEABLE = "untraceable"
"""PyTorch cannot make one graph of it for any backend, or has no answer to compare with."""
FAULT = "fault"
"""A wrong value, or an error that is no refusal."""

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

    @property
    def exceptions_file(self):
        """The list of the entries that do not simply pass."""
        return Path(__file__).with_name(f"{self.soc}-{str(self.dtype).removeprefix('torch.')}.tsv")

    def exceptions(self):
        """The verdict and the reason of each entry in that list."""
        lines = self.exceptions_file.read_text().splitlines() if self.exceptions_file.exists() else []
        return {name: (verdict, reason) for name, verdict, reason in (line.split("\t") for line in lines)}


def entries(settings):
    """The entries that PyTorch runs in this dtype on the CPU, by name, but for those that already stop at float32."""
    in_float32 = {} if settings.dtype == torch.float32 else replace(settings, dtype=torch.float32).exceptions()
    stopped = {name for name, (verdict, _) in in_float32.items() if verdict in (REFUSED, UNTRACEABLE)}
    supported = (entry for entry in database.op_db if settings.dtype in entry.supported_dtypes("cpu"))
    return {entry.full_name: entry for entry in supported if entry.full_name not in stopped}


def check(entry, settings):
    """The entry's verdict, and the reason for it. A refusal of one sample does not hide a fault in another."""
    torch.manual_seed(0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        differentiates = entry.supports_autograd and settings.dtype in entry.supported_backward_dtypes("cpu")
        samples = list(entry.sample_inputs("cpu", settings.dtype, requires_grad=differentiates))
        count = min(len(samples), settings.samples)
        outcomes = []
        for position in sorted({round(i * (len(samples) - 1) / max(count - 1, 1)) for i in range(count)}):
            verdict, reason = _check_sample(entry, samples[position], settings)
            if verdict == FAULT:
                return verdict, f"sample {position}: {reason}"
            outcomes.append((verdict, reason))
            if reason.endswith("Jumar has no such op") and outcomes.count((verdict, reason)) == len(outcomes) == 2:
                break
    worst_first = [REFUSED, UNTRACEABLE, TYPES_ONLY, PASSED]
    return min(outcomes, key=lambda outcome: worst_first.index(outcome[0]), default=(UNTRACEABLE, "has no samples"))


class _StableSorts(TorchDispatchMode):
    """An unstable sort may order ties in any way. Jumar's are all stable, so that is the order to compare with."""

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op is torch.ops.aten.sort.default:
            op, args, kwargs = (
                torch.ops.aten.sort.stable,
                args[:1],
                dict(zip(("dim", "descending"), args[1:], strict=False)),
            )
        return op(*args, **(kwargs or {}) | ({"stable": True} if op is torch.ops.aten.sort.stable else {}))


def _check_sample(entry, sample, settings):
    leaves, structure = pytree.tree_flatten(((sample.input, *sample.args), sample.kwargs))
    places = [place for place, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]
    tensors = [leaves[place] for place in places]
    op = entry.op

    def function(*inputs):
        filled = list(leaves)
        for place, tensor in zip(places, inputs, strict=True):
            filled[place] = tensor
        args, kwargs = pytree.tree_unflatten(filled, structure)
        return tuple(pytree.tree_leaves(op(*args, **kwargs)))

    generator_before = torch.get_rng_state()
    try:
        with _StableSorts() if "sort" in entry.name else nullcontext():
            wanted = _results(function, tensors, settings.dtype)
    except Exception as error:
        return UNTRACEABLE, f"eager PyTorch fails: {_summary(error)}"
    is_arbitrary = entry.has_nondeterministic_output or not torch.equal(generator_before, torch.get_rng_state())
    try:
        results = _results(lambda *inputs: _compiled(function, inputs, settings)(*inputs), tensors, settings.dtype)
    except Exception as error:
        return _verdict_on(error, function, tensors)

    @cache
    def exact_results():
        try:
            return _results(function, tensors, settings.dtype, widen=True)
        except RuntimeError:
            return {}

    for name, want in wanted.items():
        fault = type_fault(results.get(name), want)
        if not fault and not is_arbitrary:
            fault = value_fault(results[name], want, lambda name=name: exact_results().get(name), settings.dtype)
        if fault:
            return FAULT, f"{name}: {fault}"
    return (TYPES_ONLY, "random or uninitialised") if is_arbitrary else (PASSED, "")


def _compiled(function, inputs, settings):
    options = {"strict": True, "soc": settings.soc}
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
