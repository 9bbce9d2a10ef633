"""Has the vendor's client issue aclnn functions, and holds their values to PyTorch on the CPU.

Each group's file has `CASES`, from a title to a function of `t` (see `inputs.py`) that returns one or more tensors. A
title names the functions that the case must issue, without `aclnn`, and may end in a remark:

    "Gelu@910B GeluV2@950 GeluBackward@910B: a strided input"

`@` limits a name to one chip. A test that is no such case names its functions by `with issuing("Title"):`. A file's
`UNREACHED` maps the functions that torch_npu never issues to the reason. `test_coverage.py` reads all three.
"""

import ctypes
import json
import os
import tempfile
from contextlib import contextmanager
from functools import cache

import pytest
import torch
from inputs import Inputs

CHIP = "950" if "950" in os.environ.get("JUMAR_EMULATOR_SOC", "") else "910B"
ON_950 = CHIP == "950"
only_910b = pytest.mark.skipif(ON_950, reason="a 950 lacks the function")
TOLERANCES = {torch.float32: 2e-5, torch.float16: 3e-3, torch.bfloat16: 2e-2}


def functions(title, chip=None):
    words = (word.partition("@") for word in title.partition(":")[0].split())
    return {f"aclnn{name}" for name, _, only in words if chip is None or only in ("", chip)}


@cache
def trace_file():
    """Starts the trace. The file goes when the process ends."""
    file = tempfile.NamedTemporaryFile(suffix=".jsonl")  # noqa: SIM115
    assert ctypes.CDLL("libascendcl.so").jumarEmulatorTrace(file.name.encode()) == 0
    return file


@contextmanager
def issuing(title):
    """Checks that the block issues the title's functions. Gives a list, which then holds the trace's launches."""
    launches = []
    torch.npu.synchronize()
    with open(trace_file().name) as trace:
        trace.seek(0, os.SEEK_END)
        yield launches
        torch.npu.synchronize()
        records = [inner for record in map(json.loads, trace) for inner in record.get("replay", [record])]
        launches += [record["launch"] for record in records if "launch" in record]
    issued = {launch["op"] for launch in launches}
    assert functions(title, CHIP) <= issued, f"torch_npu issued {sorted(issued)}"


def kernels(launches, function):
    """The names of the kernels in each call of a function."""
    return [launch["aclnn"]["kernels"] for launch in launches if launch["op"] == f"aclnn{function}"]


def run(case, t):
    """The case's outputs, then the gradients of a random weighting of them."""
    outputs = case(t)
    outputs = [outputs] if isinstance(outputs, torch.Tensor) else list(outputs)
    if roots := [output for output in outputs if output.requires_grad]:
        torch.autograd.backward(roots, [t.fixed(*root.shape).to(root.dtype) for root in roots])
    return [x.detach().cpu() for x in outputs + [leaf.grad for leaf in t.leaves if leaf.grad is not None]]


def check(title, case, dtype=torch.float32, tolerance=None):
    """Each tensor must be near PyTorch's, which takes the same inputs and computes in float32."""
    with issuing(title):
        ours = run(case, Inputs("npu", dtype))
    expected = run(case, Inputs("cpu", dtype, held_as=torch.float32))
    assert len(ours) == len(expected)
    for position, (actual, wanted) in enumerate(zip(ours, expected, strict=True)):
        assert actual.dtype == wanted.dtype or (actual.dtype, wanted.dtype) == (dtype, torch.float32)
        rtol = max(tolerance or TOLERANCES[dtype], TOLERANCES.get(actual.dtype, 0)) if actual.is_floating_point() else 0
        # A sum's error follows the size of its terms, for which the tensor's largest element stands.
        atol = rtol * max(wanted.double().nan_to_num(0, 0, 0).abs().flatten().tolist(), default=0) / 4
        note = lambda text, position=position: f"tensor {position}: {text}"  # noqa: E731
        torch.testing.assert_close(actual.to(wanted.dtype), wanted, rtol=rtol, atol=atol, equal_nan=True, msg=note)


def cases_test(cases, dtypes=(torch.float32, torch.bfloat16), looser=1):
    """A test of every case in each dtype: `test_values = cases_test(CASES)`."""

    @pytest.mark.parametrize("dtype", dtypes, ids=lambda dtype: str(dtype).removeprefix("torch."))
    @pytest.mark.parametrize("title", cases)
    def test(title, dtype):
        check(title, cases[title], dtype, looser * TOLERANCES[dtype])

    return test


def vendor_or(vendors, pytorchs, inputs):
    """A case of one of torch_npu's own operators, whose reference is written in plain PyTorch."""
    return lambda t: (vendors if t.device == "npu" else pytorchs)(*inputs(t))
