"""Optimisers on CPU tensors, and the ops that they are made of."""

import oracle
import pytest
import torch
from optimizers import *  # noqa: F403
from settings import case, needs_torch
from torch._library.utils import lookup_op
from torch.utils import _pytree as pytree


@pytest.fixture
def device():
    return "cpu"


def lists(count, dtype, positive=False):
    draw = torch.rand if positive else torch.randn
    return [[draw(shape).to(dtype) for shape in [(3, 5), (17,), ()]] for _ in range(count)]


def check_like_eager(function, *inputs):
    """Compares the results, and the inputs after the call."""
    ours, theirs = (pytree.tree_map_only(torch.Tensor, torch.clone, inputs) for _ in range(2))
    torch.testing.assert_close((oracle.compiled(function)(*ours), ours), (function(*theirs), theirs), equal_nan=True)


def argument_for(parameter, dtype):
    kind = str(parameter.type)
    by_kind = {"List[number]": [0.5, 2, 1.5], "Tensor": torch.tensor(0.75), "number": 1.5}
    return lists(1, dtype, positive=True)[0] if kind == "List[Tensor]" else by_kind.get(kind, parameter.default_value)


def foreach_calls(dtype):
    """Every overload that PyTorch has, in place and not."""
    for name in sorted(torch._C._dispatch_get_all_op_names()):
        if name.startswith("aten::_foreach_") and not name.endswith("out") and "_foreach_mm" not in name:
            op = lookup_op(name)
            # PyTorch cannot trace these, whose tensor of scalars it reads on the host.
            if "_foreach_addc" in name and name.endswith(".Tensor"):
                continue
            given = {it: argument_for(it, dtype) for it in op._schema.arguments}
            args = [value for it, value in given.items() if not it.kwarg_only]
            yield op, args, {it.name: value for it, value in given.items() if it.kwarg_only}


@pytest.mark.parametrize("dtype", [torch.float32, case(torch.bfloat16, exhaustive=True)])
def test_every_foreach_op(dtype):
    ops, args, options = zip(*foreach_calls(dtype), strict=True)
    assert len(ops) > 130
    check_like_eager(lambda args: [op(*a, **o) for op, a, o in zip(ops, args, options, strict=True)], args)


ADAM = {"lr": 0.1, "beta1": 0.9, "beta2": 0.999, "weight_decay": 0.1, "eps": 1e-8}
SGD = {"lr": 0.1, "weight_decay": 0.1, "momentum": 0.9, "dampening": 0.0, "nesterov": True}
ADAGRAD = {"lr": 0.1, "lr_decay": 0.1, "weight_decay": 0.1, "eps": 1e-8, "maximize": False}
STEPS = [torch.tensor(step) for step in [1.0, 2.0, 900.0]]
# The op, how many states it keeps, the lists after those, and its settings.
FUSED = {
    "adam": (torch._fused_adam_, 3, [STEPS], ADAM | {"amsgrad": True, "maximize": True}),
    "adamw": (torch._fused_adamw_, 2, [[], STEPS], ADAM | {"amsgrad": False, "maximize": False}),
    "sgd": (torch._fused_sgd_, 1, [], SGD | {"maximize": False, "is_first_step": False}),
    "sgd-first": (torch._fused_sgd_, 1, [], SGD | {"maximize": True, "is_first_step": True}),
    "adagrad": (torch._fused_adagrad_, 1, [STEPS], ADAGRAD),
}


@pytest.mark.parametrize("found_inf", [None, 0.0, 1.0])
@pytest.mark.parametrize("name", FUSED)
@needs_torch("2.13", "tracing of some fused optimisers")
def test_a_fused_optimizer(name, found_inf):
    op, states, rest, settings = FUSED[name]
    tensors = [*lists(2, torch.float32), *lists(states, torch.float32, positive=True), *rest]
    scaling = {} if found_inf is None else {"grad_scale": torch.tensor(8.0), "found_inf": torch.tensor(found_inf)}
    check_like_eager(lambda tensors, scaling: op(*tensors, **settings, **scaling), tensors, scaling)


@pytest.mark.parametrize("value", [3e38, torch.inf, -torch.inf, torch.nan])
@pytest.mark.parametrize("successes", [0, 2])
@needs_torch("2.9", "tracing of loss scaling")
def test_loss_scaling(value, successes):
    def unscale(gradients, found_inf, scale, successes):
        torch._amp_foreach_non_finite_check_and_unscale_(gradients, found_inf, scale.reciprocal())
        torch._amp_update_scale_(scale, successes, found_inf, 2.0, 0.5, 3)

    [gradients] = lists(1, torch.float32)
    gradients[1][3:5] = value
    check_like_eager(unscale, gradients, torch.zeros(1), torch.tensor(8.0), torch.tensor(successes).int())
