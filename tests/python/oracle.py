"""Holds a function or a model under the backend to eager PyTorch in float64, forward and backward."""

import copy
from contextlib import nullcontext

import torch
from torch.utils import _pytree as pytree

import jumar

TOLERANCES = {torch.float32: 1e-4, torch.float16: 5e-3, torch.bfloat16: 4e-2}


def compiled(function, **options):
    """`function` under the backend, with no fallback and no graph break."""
    return torch.compile(function, backend="jumar", fullgraph=True, options={"strict": True, **options})


def check(function, *inputs, tolerance=None, autocast=None, device="cpu", **options):
    """Compares outputs, buffers and the gradients of whatever requires one, and returns the last `jumar.Report`.

    The tolerance bounds each tensor's error relative to its norm, and by default follows the narrowest dtype in play.
    Other keywords are the backend's options: `soc="Ascend910A"`, `optimize=False`.
    """
    torch.compiler.reset()
    jumar.clear_reports()
    expected = step(function, inputs, dtype=torch.float64)
    actual = step(function, inputs, wrap=lambda f: compiled(f, **options), autocast=autocast, device=device)
    dtypes = {autocast, *(t.dtype for t in pytree.tree_leaves((inputs, actual)) if isinstance(t, torch.Tensor))}
    tolerance = tolerance or max(TOLERANCES.get(dtype, 1e-4) for dtype in dtypes)
    wrong = {name: f"{error:.2e}" for name, error in errors(actual, expected).items() if not error <= tolerance}
    assert not wrong, f"errors above {tolerance}: {wrong}"
    assert jumar.reports(), "nothing reached the backend"
    return jumar.reports()[-1]


def step(function, inputs, *, wrap=None, dtype=None, autocast=None, device="cpu"):
    """Runs forward and backward on copies, and returns every result by name, on the CPU.

    Each output's gradient is the same random tensor in every run.
    """
    is_model = isinstance(function, torch.nn.Module)
    if is_model:
        function = copy.deepcopy(function).to(dtype=dtype)
        function = function.npu() if device == "npu" else function
    inputs = pytree.tree_map_only(torch.Tensor, lambda x: _copy(x, dtype, device), inputs)
    with torch.autocast(device, autocast) if autocast else nullcontext():
        outputs = [x for x in pytree.tree_leaves((wrap or (lambda f: f))(function)(*inputs)) if torch.is_tensor(x)]
    differentiable = [x for x in outputs if x.requires_grad]
    if differentiable:
        generator = torch.Generator().manual_seed(1)
        # Exact in every floating dtype.
        seeds = [torch.randn(x.shape, generator=generator).bfloat16().half().to(x.dtype) for x in differentiable]
        torch.autograd.backward(
            differentiable, [seed.to(x.device) for seed, x in zip(seeds, differentiable, strict=True)]
        )

    tensors = {f"input {i}": x for i, x in enumerate(pytree.tree_leaves(inputs)) if torch.is_tensor(x)}
    results = {f"output {i}": x for i, x in enumerate(outputs)} | tensors
    if is_model:
        results |= {f"buffer {name}": x for name, x in function.named_buffers()}
        tensors |= dict(function.named_parameters())
    results |= {f"gradient of {name}": x.grad for name, x in tensors.items() if x.grad is not None}
    return {name: x.detach().cpu() for name, x in results.items()}


def errors(actual, expected):
    """Each tensor's error relative to its norm. An integer must be exact, and Inf and NaN in the same places.

    A gradient or a statistic that is zero but for rounding, as that of a bias before a norm is, is measured against the
    largest of its kind instead.
    """
    assert actual.keys() == expected.keys()
    largest = {
        kind: max((float(_finite(x).norm()) for name, x in expected.items() if name.startswith(kind)), default=0)
        for kind in ("gradient", "buffer")
    }
    return {name: _error(name, actual[name], expected[name], largest.get(name.split()[0], 0)) for name in expected}


def _error(name, actual, expected, largest):
    assert actual.shape == expected.shape, f"{name} has shape {actual.shape}, not {expected.shape}"
    if not expected.is_floating_point():
        return 0.0 if actual.dtype == expected.dtype and torch.equal(actual, expected) else float("inf")
    if not expected.sum().isfinite():
        special = ~expected.isfinite()
        if not torch.allclose(actual.double()[special], expected.double()[special], equal_nan=True):
            return float("inf")
        actual, expected = actual[~special], expected[~special]
    norm = float(expected.double().norm())
    scale = largest if norm < 1e-9 * largest else norm
    return float(torch.dist(actual.double(), expected.double())) / (scale or 1.0)


def _finite(x):
    return x.double().nan_to_num(0, 0, 0)


def _copy(x, dtype, device):
    """Keeps the strides and the offset."""
    memory = x.detach().as_strided((x.untyped_storage().nbytes() // x.element_size(),), (1,), 0)
    memory = memory.to(device, dtype if x.is_floating_point() else None, copy=True)
    return memory.as_strided(x.shape, x.stride(), x.storage_offset()).detach().requires_grad_(x.requires_grad)
