"""Forms that many cases share."""

import torch_npu


def each(names, module, call):
    return {name: lambda t, name=name: call(t, getattr(module, name)) for name in names.split()}


def reductions(name, call):
    return {f"{name}_{how}": lambda t, how=how: call(t, how) for how in ("none", "sum", "mean")}


def fused(name, reference, *inputs):
    """One of the vendor's own ops on the device, and what it stands for on the CPU."""
    return (getattr(torch_npu, name) if inputs[0].is_npu else reference)(*inputs)
