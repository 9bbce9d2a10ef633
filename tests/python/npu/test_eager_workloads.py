"""The vendor's own client gets PyTorch's numbers from the emulator: in float32 on a 910B, under autocast on a 910A."""

import eager
import pytest
import torch
from workloads import WORKLOADS, with_eager_attention, without_dropout

DRAWS = 4


def excess(model, inputs, loss_fn):
    """Each result's error against float64, as a share of what is allowed."""
    exact = eager.step(model, inputs, loss_fn, "cpu", torch.float64)
    ours = eager.errors(eager.step(model, inputs, loss_fn, "npu", autocast=eager.FIRST_GENERATION), exact)
    if not eager.FIRST_GENERATION:
        return {name: error / 1e-3 for name, error in ours.items()}
    own = eager.errors(eager.step(model, inputs, loss_fn, "cpu", autocast=True), exact)
    return {name: error / (2 * own[name]) for name, error in ours.items()}


def build(name):
    model, inputs, loss_fn = WORKLOADS[name]("small")
    return without_dropout(with_eager_attention(model)), inputs, loss_fn


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_step_matches_float64(name):
    model, inputs, loss_fn = build(name)
    if name == "gpt2":
        # The vendor's gradient of layer norm drops epsilon, which the next test shows on the model as it is.
        for module in model.modules():
            if isinstance(module, torch.nn.LayerNorm):
                module.eps = 1e-12
    # One rounding error can flip a ReLU and move all gradients. Another draw escapes that, but not a wrong kernel.
    for draw in range(DRAWS):
        shares = excess(model, inputs, loss_fn)
        assert all(share <= 1 for part, share in shares.items() if part != "gradients"), shares
        if shares["gradients"] <= 1:
            return
        torch.manual_seed(draw)
        inputs = [torch.randn_like(x) if x.is_floating_point() else x for x in inputs]
    pytest.fail(f"the gradients are off in all {DRAWS} draws: {shares}")


def test_the_vendors_layer_norm_spoils_the_gradients_of_gpt2():
    shares = excess(*build("gpt2"))
    assert shares["output"] <= 1 < shares["gradients"] < 20
