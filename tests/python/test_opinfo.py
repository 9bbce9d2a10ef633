"""A seeded slice of the operator tests, through `torch.compile`. `docs/operator-tests.md` shows how to run all."""

import random
from unittest import mock

import pytest
import torch
from opinfo.entries import FAULT, PASSED, REFUSED, Settings, check, entries

from jumar import _native
from jumar._decompositions import decompositions

SLICES = {
    Settings(torch.float32, "Ascend910B2", samples=3, dynamo=True): 40,
    Settings(torch.float16, "Ascend910A", samples=3, dynamo=True): 20,
    Settings(torch.float32, "Ascend950PR_9599", samples=3, dynamo=True): 20,
}
# Core ops that need complex numbers, or whose results' shapes or uses depend on data.
OUT_OF_SCOPE = {"_fft_c2r.default", "_fft_r2c.default", "_local_scalar_dense.default", "nonzero.default"}


def label(settings):
    return f"{settings.soc}-{str(settings.dtype).removeprefix('torch.')}"


def seeded_slice(settings, size):
    passing = sorted(entries(settings).keys() - settings.exceptions().keys())
    names = random.Random(f"{label(settings)}.tsv").sample(passing, size)
    return [pytest.param(settings, name, id=f"{label(settings)}-{name}") for name in names]


@pytest.mark.parametrize(("settings", "name"), [case for each in SLICES.items() for case in seeded_slice(*each)])
def test_entry_passes(settings, name):
    assert check(entries(settings)[name], settings) == (PASSED, "")


@pytest.mark.parametrize("settings", SLICES, ids=label)
def test_the_list_of_exceptions_names_real_entries_and_no_fault(settings):
    exceptions = settings.exceptions()
    assert exceptions.keys() <= entries(settings).keys()
    assert [name for name, (verdict, _) in exceptions.items() if verdict == FAULT] == []


@pytest.mark.parametrize("has_a_refused_sample", [False, True])
def test_a_fault_that_shows_only_in_a_shared_graph_counts(has_a_refused_sample):
    settings, seen = Settings(torch.float32, "Ascend910B2", samples=3), []

    def verdict(entry, samples, settings):
        seen.extend(samples)
        if has_a_refused_sample and any(sample is seen[0] for sample in samples):
            return REFUSED, "no such dtype"
        return (FAULT, "output 1 differs") if len(samples) > 1 else (PASSED, "")

    with mock.patch("opinfo.entries._check_samples", verdict):
        verdict, reason = check(entries(settings)["add"], settings)
    assert verdict == FAULT
    assert reason.endswith("in one graph: output 1 differs")


def test_core_aten_is_covered():
    names = {name.split("::")[1].split(".")[0] for name in torch._C._dispatch_get_all_op_names() if "aten::" in name}
    packets = [getattr(torch.ops.aten, name) for name in names]
    overloads = [getattr(packet, name) for packet in packets for name in packet.overloads()]
    # Tracing replaces a composite by its parts, and an op that writes to an argument by its pure twin.
    core = [op for op in overloads if torch.Tag.core in op.tags and not (op._can_decompose() or op._schema.is_mutable)]
    missing = {op.__name__ for op in core if not _native.knows(str(op)) and op not in decompositions()}
    assert missing == OUT_OF_SCOPE
