"""One training step of architectures that the workloads do not cover, with `strict`, against float64.

By default two cheap ones run. The others are marked exhaustive, and some need diffusers and monai.
"""

import sys
from contextlib import nullcontext
from functools import lru_cache
from unittest import mock

import pytest
import torch
from architectures import ARCHITECTURES
from oracle import errors
from settings import SETTINGS, case
from training import FLOAT32_BOUND, Problem, precision_of_float32

TRIED = [f"{chip}-{dtype}" for dtype in ["float32", "float16", "bfloat16"] for chip in ["910B", "950"]]
TRIED += ["910A-float16"]
EVERY_RUN = [("timm-poolformer", "910B-float32"), ("torchvision-deeplab", "950-bfloat16")]


class ByKeyword(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, inputs):
        return self.model(**inputs)


@lru_cache(maxsize=2)
def problem_of(name):
    torch.manual_seed(0)
    model, inputs = ARCHITECTURES[name]()
    if isinstance(inputs, dict):
        model, inputs = ByKeyword(model), (inputs,)
    for module in model.train().modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0
    return Problem(model, inputs)


def check_step(name, autocast, device="cpu", **options):
    """Dynamo may break the graph, as it does around an LSTM, but Jumar must take all that it is given."""
    if (name, autocast) == ("torchvision-r2plus1d", torch.bfloat16):
        pytest.skip("PyTorch's own bfloat16 step, which is the yardstick, gives NaN on some CPUs")
    problem = problem_of(name)
    results, operands = problem.compiled(autocast, device, fullgraph=False, **options)
    precision = autocast or precision_of_float32(device)
    # Where diffusers finds torch_npu it calls the fused ops of that, even for CPU tensors.
    finder = sys.modules.get("diffusers.utils.import_utils")
    with mock.patch.object(finder, "_torch_npu_available", False) if finder else nullcontext():
        if precision is None:
            check_near_float64(problem, results)
            return
        misses = problem.misses(results, operands, precision)
    if autocast is None:
        # What autocast would leave in float32 may still meet that dtype's bound.
        beyond = errors(results, problem.exact[0])
        misses = {tensor: miss for tensor, miss in misses.items() if not beyond.get(tensor, 1) < FLOAT32_BOUND}
    assert not misses, misses


def check_near_float64(problem, results):
    exact, decisions = problem.exact
    ours = errors(results, exact)
    eager = errors(problem.eager(decisions.operands)[0], exact)
    # Before a norm, some gradients and means cancel to almost nothing, and no float32 comes within 1e-3 of them.
    beyond = {tensor: (error, eager[tensor]) for tensor, error in ours.items() if not error < FLOAT32_BOUND}
    print(f"largest error {max(ours.values()):.1e}; beyond 1e-3, beside eager float32: {beyond}")
    assert all(error < 5 * own for error, own in beyond.values())


@pytest.mark.parametrize(
    ("name", "setting"),
    [case(name, setting, exhaustive=(name, setting) not in EVERY_RUN) for name in ARCHITECTURES for setting in TRIED],
)
def test_a_step_is_as_near_float64_as_pytorchs(name, setting):
    soc, dtype = SETTINGS[setting]
    check_step(name, None if dtype == torch.float32 else dtype, soc=soc)
