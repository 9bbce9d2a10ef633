"""Lays tensors out among guard bytes. Only whole storages cross to a device and back, so it needs no eager op."""

import math
from functools import lru_cache

import torch

GUARD = 64
"""The elements after a tensor: more than the 32-byte block that a kernel may round a store up to."""

DENSE_LAYOUTS = ("contiguous", "transposed", "channels_last")
WRITABLE_LAYOUTS = (*DENSE_LAYOUTS, "sliced", "stepped")
LAYOUTS = (*WRITABLE_LAYOUTS, "expanded")

VALUES = {
    "normal": lambda shape, scale, g: torch.randn(shape, generator=g, dtype=torch.float64) * scale,
    "positive": lambda shape, scale, g: (torch.rand(shape, generator=g, dtype=torch.float64) + 0.5) * scale,
    "whole": lambda shape, scale, g: torch.randint(-scale, scale + 1, shape, generator=g),
    "index": lambda shape, scale, g: torch.randint(scale, shape, generator=g),
    "constant": lambda shape, scale, g: torch.full(shape, scale, dtype=torch.float64),
    "chance": lambda shape, scale, g: torch.rand(shape, generator=g) < scale,
    "future": lambda shape, scale, g: torch.ones(shape).triu(scale),
    "first": lambda shape, scale, g: (torch.arange(shape[-1]) < scale).expand(shape),
    "last": lambda shape, scale, g: (torch.arange(shape[-1]).flip(0) < scale).expand(shape),
}
INEXACT_VALUES = ("normal", "positive")


def strides_of(shape, layout):
    order = list(range(len(shape)))
    if layout == "transposed":
        order[-2:] = order[-2:][::-1]
    elif layout == "channels_last":
        order = order[:1] + order[2:] + order[1:2]
    strides, stride = [0] * len(shape), 2 if layout == "stepped" else 1
    for axis in reversed(order):
        if not (layout == "expanded" and axis == max(len(shape) - 2, 0)):
            strides[axis] = stride
            stride *= shape[axis] + (3 if layout == "sliced" else 0)
    return tuple(strides)


def elements(tensor, jitter=0, step=0.0):
    """The values of a `Tensor`. Each `jitter` but 0 moves the inexact ones in its own way, by at most `step`."""
    generator = torch.Generator().manual_seed(tensor.seed)
    values = VALUES[tensor.values](tensor.shape, tensor.scale, generator).clone()
    if jitter and tensor.values in INEXACT_VALUES:
        generator.manual_seed(tensor.seed + 7919 * jitter)
        values *= 1 + step * torch.empty_like(values).uniform_(-1, 1, generator=generator)
    values = values.to(tensor.dtype)
    for index, number in tensor.planted:
        values[tuple(slice(None) if at is None else at for at in index)] = number
    return values


class Storage:
    """The memory of one or more aliased tensors, on a device."""

    def __init__(self, tensors, contents, device):
        self.device = "cpu" if tensors[0].on_host else device
        places = [_places(x.shape, _strides(x), x.offset) for x in tensors]
        size = max(_end(x) + GUARD * x.guarded for x in tensors)
        self.initial = _guard_pattern(size, contents[0].dtype).clone()
        self.is_guard = torch.ones(size, dtype=torch.bool)
        for tensor, place, content in zip(tensors, places, contents, strict=True):
            self.initial[place] = -content.flatten() if tensor.negative else content.flatten()
            self.is_guard[place] = False
        self.memory = self.initial.to(self.device, copy=True)

    def view(self, tensor):
        view = self.memory.as_strided(tensor.shape, _strides(tensor), tensor.offset)
        view = torch._neg_view(view) if tensor.negative else view
        return view.detach().requires_grad_() if tensor.grad else view

    def read(self):
        """The tensors' elements, and the positions of the guard elements in which any bit has changed."""
        now = self.memory.detach().cpu()
        changed = (_bytes(now) != _bytes(self.initial)).any(1)
        return now[~self.is_guard], (changed & self.is_guard).nonzero().flatten()


def to_host(x):
    x = x.detach()
    if x.device.type == "cpu" or x.is_contiguous():
        return x.cpu().resolve_neg()
    whole = x.as_strided((x.untyped_storage().nbytes() // x.element_size(),), (1,), 0).cpu()
    return whole.as_strided(x.shape, x.stride(), x.storage_offset())


def _strides(tensor):
    return strides_of(tensor.shape, "contiguous") if tensor.strides is None else tensor.strides


def _end(tensor):
    return tensor.offset + 1 + sum((size - 1) * step for size, step in zip(tensor.shape, _strides(tensor), strict=True))


@lru_cache(256)
def _places(shape, strides, offset):
    reach = offset + 1 + sum(map(math.prod, zip(shape, strides, strict=True)))
    return torch.arange(reach).as_strided(shape, strides, offset).flatten()


@lru_cache(256)
def _guard_pattern(size, dtype):
    """Numbers that spoil a result which reads them, and that neither zeros nor a shifted copy can pass for."""
    return torch.arange(size) % 3 > 0 if dtype == torch.bool else (101 + torch.arange(size) % 23).to(dtype)


def _bytes(flat):
    return flat.view(torch.uint8).view(len(flat), -1)
