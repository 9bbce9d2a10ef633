"""Decides whether a compiled result is PyTorch's."""

import torch

# A result may differ from PyTorch's by this much of its own size, plus a part of the size of its tensor's elements.
TOLERANCES = {torch.float32: (1e-4, 1e-5), torch.float16: (4e-3, 2e-3), torch.bfloat16: (3e-2, 1.6e-2)}
# Results that cancel to almost nothing keep the rounding errors of the samples, whose elements are around 1 or more.
LEAST_SIZE = 0.1


def type_fault(got, want):
    """How two results differ in all but their elements, or None."""
    if not isinstance(want, torch.Tensor) or not isinstance(got, torch.Tensor):
        return None if type(got) is type(want) and got == want else f"{got!r}, not {want!r}"
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"{got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
    return None


def value_fault(got, want, exact, dtype):
    """How two results of one type differ, or None.

    `exact` gives the float64 result, or None. Where PyTorch's own rounding is the larger error, it is the judge.
    """
    if not isinstance(want, torch.Tensor):
        return None
    wrong = ~_close(got, want, dtype)
    if wrong.any() and want.is_floating_point() and (truth := exact()) is not None and truth.shape == want.shape:
        own_error = (want.double() - truth).abs().nan_to_num(0, 0, 0).max()
        wrong &= ~(_close(got, truth, dtype) | ((got.double() - truth).abs() <= 2 * own_error))
    if not wrong.any():
        return None
    return f"{int(wrong.sum())} of {wrong.numel()} differ, such as {got[wrong][0]:.6g} for {want[wrong][0]:.6g}"


def _close(got, want, dtype):
    if not got.is_floating_point():
        return got == want
    relative, absolute = max(TOLERANCES.get(each, (0, 0)) for each in (dtype, got.dtype))
    got, want = got.double(), want.double()
    finite = want[want.isfinite()].abs()
    size = max(LEAST_SIZE, float(finite.mean()) if finite.numel() else 0)
    return torch.isclose(got, want, rtol=relative, atol=absolute * size, equal_nan=True)
