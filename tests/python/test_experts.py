"""Grouped products, and the mixtures of experts that are made of them."""

import oracle
import pytest
import torch
import torch.nn.functional as F
from settings import case, needs_torch

import jumar

NEEDS_GROUPED_MM = needs_torch("2.10", "grouped_mm")
# One group is empty.
ENDS = [8, 8, 32, 40]
# The shapes of the factors, by what the groups cut.
FORMS = {
    "rows": ((40, 16), (4, 16, 24)),
    "depth": ((16, 40), (40, 24)),
    "columns": ((4, 16, 24), (24, 40)),
    "batch": ((4, 16, 24), (4, 24, 8)),
}


def by_loop(left, right, ends):
    """PyTorch's own has no float64."""
    parts = list(enumerate(map(slice, [0, *ends], ends)))
    match left.dim(), right.dim():
        case 2, 3:
            return torch.cat([left[part] @ right[group] for group, part in parts])
        case 2, 2:
            return torch.stack([left[:, part] @ right[part] for _, part in parts])
        case 3, 2:
            return torch.cat([left[group] @ right[:, part] for group, part in parts], 1)
    return left @ right


@pytest.mark.parametrize("soc", ["Ascend910B2", case("Ascend950PR_9599", exhaustive=True)])
@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("form", FORMS)
@NEEDS_GROUPED_MM
def test_a_grouped_product(form, is_transposed, soc):
    def product(left, right, ends):
        if left.dtype == torch.float64:
            return by_loop(left, right, ENDS)
        return F.grouped_mm(left, right, offs=None if form == "batch" else ends)

    left, right = (torch.randn(shape).bfloat16() for shape in FORMS[form])
    right = right.mT.contiguous().mT if is_transposed else right
    inputs = left.requires_grad_(), right.requires_grad_(), torch.tensor(ENDS).int()
    report = oracle.check(product, *inputs, soc=soc)
    if form == "rows":
        assert report.programs[0].compiled.count("aclnnGroupedMatmulV4") == 3
        assert "Copy" not in report.programs[0].compiled


@NEEDS_GROUPED_MM
def test_a_chip_without_the_kernel_says_so():
    left, right = (torch.randn(shape).bfloat16() for shape in FORMS["rows"])
    with pytest.raises(jumar.UnsupportedError, match="only aclnn has a grouped matmul"):
        oracle.compiled(F.grouped_mm, interface="aclop")(left, right, offs=torch.tensor(ENDS).int())


def test_a_routers_choices_are_not_sorted_on_the_ai_cpu():
    report = oracle.check(lambda scores: scores.topk(2).indices.flatten().sort(stable=True), torch.randn(9, 5))
    assert all(stage["ai_cpu_commands"] == 0 for stage in report.programs[0].figures["stages"])


def test_writing_a_token_into_a_cache_moves_that_token():
    cache, new = torch.randn(2, 4, 256, 64).bfloat16(), torch.randn(2, 4, 1, 64).bfloat16()
    report = oracle.check(
        lambda cache, at, new: cache.index_copy_(2, at, new)[0, 0, 0] + 1, cache, torch.tensor([5]), new
    )
    assert report.programs[0].figures["stages"][0]["traffic_bytes"] < 4 * new.nbytes


@pytest.mark.parametrize("place", [slice(5, 6), slice(-3, None), slice(2, 20, 6), 7, -1], ids=str)
def test_assigning_to_a_slice_of_a_cache_moves_that_slice(place):
    def write(cache, new):
        cache[:, :, place] = new
        return new * 2

    cache = torch.randn(2, 4, 256, 64).bfloat16()
    new = torch.randn_like(cache[:, :, place])
    assert oracle.check(write, cache, new).programs[0].figures["step"]["traffic_bytes"] < 8 * new.nbytes


@pytest.mark.parametrize("dtype", [torch.bool, torch.int64, torch.float16], ids=str)
def test_a_slice_may_be_assigned_from_its_own_tensor_and_read_before(dtype):
    def write(overlapping, broadcast):
        old = broadcast[..., -1].clone()
        broadcast[..., -1] = overlapping[0, 0]
        overlapping[1:3] = overlapping[2:4].clone()
        return old

    oracle.check(write, *((torch.randn(16, 16) * 4).long().to(dtype) for _ in range(2)))
