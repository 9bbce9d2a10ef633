"""Checks the evidence behind `jumar ops` against what torch_npu issues, and prints the rows that the table lacks.

It runs PyTorch's operator tests on npu tensors over the recorder, which computes nothing. Source the recorder's
`npu.sh` first, and name a journal file, from which a later run resumes. It takes minutes, so CI does not run it.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import torch
import torch_npu
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.opinfo.core import SampleInput
from torch.utils import _pytree as pytree

ROOT = Path(__file__).resolve().parent.parent
TABLE = ROOT / "src/cli/ops/evidence.txt"
UNRELATED = ("linalg", "fft", "special", "masked.", "signal", "sparse", "jiterator")
SAMPLES = 12
PATIENCE = 3  # seconds of CPU time for one call


def run_sample(op: Any, sample: Any) -> None:
    def on_npu(tensor: torch.Tensor) -> torch.Tensor:
        return tensor.detach().to("npu").requires_grad_(tensor.requires_grad)

    args, kwargs = pytree.tree_map_only(torch.Tensor, on_npu, ((sample.input, *sample.args), sample.kwargs))
    ends = [end for end in pytree.tree_leaves(op(*args, **kwargs)) if getattr(end, "requires_grad", False)]
    torch.autograd.backward(ends, [torch.empty_like(end) for end in ends])


def further_calls() -> dict[str, tuple[Any, ...]]:
    """Calls that the operator tests do not make, each as a function and its arguments."""

    def halves(*shape: int) -> torch.Tensor:
        return torch.ones(shape, dtype=torch.float16, requires_grad=True)

    x, row = halves(2, 16, 16, 128), halves(128)
    return {
        "BatchNorm3d": (torch.nn.BatchNorm3d(16).npu(), halves(2, 16, 4, 4, 4)),
        "_conv_depthwise2d": (torch.ops.aten._conv_depthwise2d, x, halves(16, 1, 3, 3), [3, 3], None, *[[1, 1]] * 3),
        "_conv_depthwise2d_backward": (
            torch.ops.npu._conv_depthwise2d_backward,
            halves(2, 16, 16, 128),
            x,
            halves(16, 1, 3, 3),
            [3, 3],
            *[[1, 1]] * 3,
            [True] * 2,
        ),
        "randperm": (partial(torch.randperm, device="npu"), 9),
        "__lshift__": (torch.Tensor.__lshift__, torch.ones(9, dtype=torch.int32), 1),
        "__rshift__": (torch.Tensor.__rshift__, torch.ones(9, dtype=torch.int32), 1),
        "npu_rms_norm": (torch_npu.npu_rms_norm, x, row),
        "npu_add_layer_norm": (torch_npu.npu_add_layer_norm, x, x, row, row),
        "npu_rotary_mul": (torch_npu.npu_rotary_mul, x, halves(1, 1, 16, 128), halves(1, 1, 16, 128)),
    }


def calls(skipped: set[str]) -> Iterator[tuple[str, Callable[[], None]]]:
    for name, (op, *args) in further_calls().items():
        if name not in skipped:
            yield name, partial(run_sample, op, SampleInput(args[0], args=tuple(args[1:])))
    for entry in op_db:
        if entry.name in skipped or entry.name.startswith(UNRELATED):
            continue
        for dtype in {torch.float32, torch.int32, torch.bool} & set(entry.supported_dtypes("cpu")):
            wants_gradients = entry.supports_autograd and dtype.is_floating_point
            samples = list(entry.sample_inputs("cpu", dtype, requires_grad=wants_gradients))
            count = SAMPLES if dtype.is_floating_point else 2
            for sample in islice(samples, 0, None, max(1, len(samples) // count)):
                yield entry.name, partial(run_sample, entry.op, sample)


def record(journal: Path) -> None:
    """Appends each call's name to the journal before it runs, and the op types that it issued after."""
    warnings.simplefilter("ignore")
    torch_npu.npu.set_compile_mode(jit_compile=True)
    torch_npu.npu.config.allow_internal_format = True
    begun = {line.split()[0] for line in journal.read_text().splitlines()}
    with journal.open("a", buffering=1) as notes, open(os.environ["ACL_RECORD"]) as commands:
        commands.read()
        for name, call in calls(begun):
            print(name, file=notes)
            signal.setitimer(signal.ITIMER_PROF, PATIENCE)
            with suppress(Exception):  # What the client refuses is no evidence either way.
                call()
            signal.setitimer(signal.ITIMER_PROF, 0)
            print(name, *{json.loads(line).get("op", "") for line in commands}, file=notes)
    os._exit(0)  # Nothing is left to do, and the client's own shutdown is slow.


def main(journal: Path) -> None:
    journal.touch()
    with tempfile.NamedTemporaryFile() as commands:
        environment = os.environ | {"ACL_RECORD": commands.name, "TASK_QUEUE_ENABLE": "0"}
        # The client can crash or hang on the garbage that it reads back; the next process goes on from there.
        while (
            subprocess.run([sys.executable, __file__, journal, "record"], env=environment, check=False).returncode < 0
        ):
            pass
    issued_by: dict[str, set[tuple[int, int, str]]] = {}
    for name, *op_types in map(str.split, journal.read_text().splitlines()):
        for op_type in op_types:
            issued_by.setdefault(op_type, set()).add((len(op_types), len(name), name))
    listed = dict(line.split() for line in TABLE.read_text().splitlines() if line and not line.startswith("#"))
    for op in sorted(issued_by.keys() - listed.keys()):
        print(op, min(issued_by[op])[2])
    if unseen := [op for op, call in listed.items() if all(name != call for *_, name in issued_by.get(op, ()))]:
        sys.exit(f"The calls that {TABLE.name} names did not issue {', '.join(unseen)}.")


if __name__ == "__main__":
    (record if sys.argv[2:] else main)(Path(sys.argv[1]))
