"""Generated programs on CPU tensors, and tests of what judges them: see docs/generated-tests.md."""

import math
from dataclasses import replace

import pytest
import torch
from programs import reduce
from programs.generate import KINDS, generate
from programs.program import SECOND_GENERATION, Program, Tensor
from programs.reference import Reference
from programs.run import Run
from programs.share import check_share, each_kind
from programs.verdict import Verdict

SEEDS = range(14 * len(KINDS))


@each_kind
def test_programs_agree_with_eager_pytorch(kind):
    check_share(kind, SEEDS)


def test_a_seed_always_gives_the_same_program():
    assert [generate(seed).script() for seed in SEEDS[:40]] == [generate(seed).script() for seed in SEEDS[:40]]


SAMPLE = Program(
    lines=("count.add_(1)", "shifted = x + bias", "y = (shifted * 1000).tanh() + shifted"),
    outputs=("y", "shifted"),
    calls=(
        {
            "x": Tensor((4, 6), torch.float16, planted=(((0, 0), 6e4), ((1, 1), math.inf)), offset=7, grad=True),
            "bias": Tensor((6,), torch.float16, "whole", 3, grad=True),
            "count": Tensor((3,), torch.int64, "whole", 2**55, strides=(2,)),
        },
    ),
    dtype=torch.float16,
    soc=SECOND_GENERATION,
    device="cpu",
)


@pytest.mark.parametrize(
    ("slip", "result"),
    [
        ("y[2, 2] += 0.05", "output y"),
        ("y[1, 1] = 65504", "output y"),
        ("y[1, 1] = nan", "output y"),
        ("y[3, 3] = inf", "output y"),
        ("y = y.float()", "output y"),
        ("count[0] += 1", "storage of count"),
        ("count.as_strided((1,), (1,), 1).zero_()", "guards of count"),
        ("x.data.as_strided((1,), (1,), 31).neg_()", "guards of x"),
        ("both = torch.stack([y, shifted]); y, shifted = both", "aliasing"),
    ],
)
def test_one_wrong_element_is_a_fault(slip, result):
    wrong = Run(replace(SAMPLE, lines=(*SAMPLE.lines, slip))).results()
    assert list(Reference(SAMPLE).faults(wrong)) == [f"{result} in call 0"]


def test_a_small_gradient_is_judged_apart_from_a_large_one():
    program = replace(SAMPLE, lines=("y = x * 1000 + bias / 1000",), outputs=("y",), tangents="transposed")
    wrong = Run(replace(program, lines=("y = x * 1000 + bias / 900",))).results()
    assert list(Reference(program).faults(wrong)) == ["gradient of bias in call 0"]


def test_a_failure_is_reduced_to_a_script_that_runs(monkeypatch):
    def blames_sums(program):
        return Verdict({"output": "is wrong"} if "x + bias" in program.source else {})

    monkeypatch.setattr(reduce, "judge", blames_sums)
    program, _ = reduce.reduced(SAMPLE, blames_sums(SAMPLE))
    assert (program.lines, list(program.calls[0])) == (("shifted = x + bias",), ["x", "bias"])
    names = {}
    exec(program.script(), names)
    assert names["program"] == program
