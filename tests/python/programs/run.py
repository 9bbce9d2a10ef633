"""Runs a program, in eager PyTorch or compiled, and collects all that a user could see of it."""

import math
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

from programs.memory import Storage, elements, strides_of, to_host
from programs.program import FIRST_GENERATION, Tensor


@torch.library.custom_op("programs::foreign", mutates_args=())
def foreign(x: torch.Tensor) -> torch.Tensor:
    """An op that no backend knows."""
    return (to_host(x) * 2).contiguous().to(x.device)


foreign.register_fake(lambda x: x.new_empty(x.shape))
foreign.register_autograd(lambda _, gradient: foreign(gradient))


def namespace(dtype, float32=torch.float32):
    """The globals of a program's body."""
    names = {"torch": torch, "F": F, "inf": math.inf, "nan": math.nan, "foreign": torch.ops.programs.foreign}
    return names | {"dtype": dtype, "float32": float32}


class Run:
    """One execution. `at_least` widens every float, and each `jitter` moves the inputs by up to a relative `step`."""

    def __init__(self, program, *, device="cpu", at_least=None, jitter=0, step=0.0):
        self._program, self._device, self._at_least = program, device, at_least
        self._elements = partial(elements, jitter=jitter, step=step)
        self._storages = {}

    def results(self, compiler=lambda function: function):
        """Every output, storage and gradient by name. All forward calls come before the first backward call."""
        function, results = self._function(compiler), {}
        arguments = [self.arguments(number) for number in range(len(self._program.calls))]
        outputs = [self._forward(function, given) for given in arguments]
        for number, (given, returned) in enumerate(zip(arguments, outputs, strict=True)):
            named = dict(zip(self._program.outputs, returned, strict=True))
            seen = {f"output {name}": to_host(x) for name, x in named.items()}
            seen["aliasing"] = _aliasing([*filter(torch.is_tensor, given.values()), *returned])
            seen |= self._backward(number, given, named)
            results |= {f"{name} in call {number}": x for name, x in seen.items()}
        for name, storage in self._storages.items():
            results[f"storage {name}"], results[f"guards {name}"] = storage.read()
        return results

    def arguments(self, number):
        call, aliases = self._program.calls[number], {}
        for name, x in call.items():
            if isinstance(x, Tensor):
                aliases.setdefault(x.storage or name, {})[name] = x
        views = {}
        for key, tensors in aliases.items():
            storage = self._store(f"of {key} in call {number}", list(tensors.values()))
            # Equal descriptions are one object, passed twice.
            made = {x: storage.view(x) for x in tensors.values()}
            views |= {name: made[x] for name, x in tensors.items()}
        return call | views

    def _widened(self, dtype):
        return torch.promote_types(dtype, self._at_least) if self._at_least and dtype.is_floating_point else dtype

    def _store(self, name, tensors):
        contents = [self._elements(x).to(self._widened(x.dtype)) for x in tensors]
        self._storages[name] = Storage(tensors, contents, self._device)
        return self._storages[name]

    def _function(self, compiler):
        names = namespace(self._widened(self._program.dtype), self._widened(torch.float32))
        exec(self._program.source, names)
        function = names["function"]
        if self._program.checkpoint == "inside":
            return compiler(_checkpointed(function))
        return _checkpointed(compiler(function)) if self._program.checkpoint else compiler(function)

    def _forward(self, function, given):
        hooks = torch.autograd.graph.saved_tensors_hooks(lambda x: (to_host(x).clone(), x.device), self._unpack)
        mode = torch.inference_mode() if self._program.inference_mode else nullcontext()
        with mode, hooks if self._program.saved else nullcontext():
            return function(*given.values())

    def _unpack(self, packed):
        content, device = packed
        if not content.numel():
            return content.to(device)
        tensor = _laid_out(Tensor(tuple(content.shape), content.dtype), self._program.saved)
        return Storage([tensor], [content], device).view(tensor)

    def _backward(self, number, given, outputs):
        leaves = {name: x for name, x in given.items() if torch.is_tensor(x) and x.requires_grad}
        outputs = {name: x for name, x in outputs.items() if x.requires_grad}
        if not (self._program.tangents and outputs):
            return {}
        tangents = [self._tangent(f"of the tangent of {name} in call {number}", x) for name, x in outputs.items()]
        has_flag = self._device == "npu" and self._program.soc == FIRST_GENERATION
        if has_flag:
            torch.npu.utils.clear_npu_overflow_flag()
        gradients = torch.autograd.grad(list(outputs.values()), list(leaves.values()), tangents, allow_unused=True)
        results = {"overflow flag": torch.tensor(has_flag and torch.npu.utils.get_npu_overflow_flag())}
        for (name, leaf), gradient in zip(leaves.items(), gradients, strict=True):
            absent = gradient is None
            results[f"gradient of {name}"] = torch.zeros(leaf.shape, dtype=leaf.dtype) if absent else to_host(gradient)
        return results

    def _tangent(self, name, output):
        # Drawn in the narrowest dtype, it has the same values at every precision.
        drawn = Tensor(tuple(output.shape), self._program.dtype, seed=sum(name.encode()))
        tensor = _laid_out(drawn, self._program.tangents)
        content = self._elements(tensor).to(output.dtype)
        self._storages[name] = Storage([tensor], [content], output.device)
        return self._storages[name].view(tensor)


def _laid_out(tensor, layout):
    if layout == "negative":
        return replace(tensor, negative=True)
    if layout == "shifted":
        return replace(tensor, offset=3)
    return replace(tensor, strides=strides_of(tensor.shape, layout), offset=64)


def _checkpointed(function):
    return lambda *arguments: checkpoint(function, *arguments, use_reentrant=False, preserve_rng_state=False)


def _aliasing(tensors):
    """For each tensor, the first one that shares its storage."""
    storages = [x.untyped_storage()._cdata for x in tensors]
    return torch.tensor([storages.index(storage) for storage in storages])
