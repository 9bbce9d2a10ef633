"""Programs in which grouping, recomputing or working in place would be wrong if it went one step further."""

import oracle
import pytest
import torch
import torch.nn.functional as F
from settings import case

pytestmark = pytest.mark.filterwarnings("error:.*groups run as separate commands")

SIDE = 259


def swapped(a, b):
    new_a, new_b = b * 2 + a, a * 3 - b
    a.copy_(new_a), b.copy_(new_b)


def written_from_its_transpose(a, b):
    a.copy_(a.T * 2 + b)


def written_from_its_neighbours(a, b):
    a.copy_(torch.cat([a[1:], a[:1]]) * 2 + b)
    b.copy_(F.pad(b[:, :-1], (1, 0)).abs() * 2)


def written_from_its_own_sums(a, b):
    a.copy_((a - a.mean(0)) * a.amax(1, keepdim=True))
    b.sub_(b[:1] * 2).div_(b.square().sum().sqrt())


def written_from_one_of_its_elements(a, b):
    a.copy_((a * a[3, 5] + b).abs())


def old_content_is_returned(a, b):
    old = a.tanh().sum(1), a * 1.5
    a.mul_(b).add_(1)
    return old


UPDATES = [
    swapped,
    written_from_its_transpose,
    written_from_its_neighbours,
    written_from_its_own_sums,
    written_from_one_of_its_elements,
    old_content_is_returned,
]
CHIPS = ["Ascend910B2", case("Ascend950PR_9599", exhaustive=True)]


@pytest.mark.parametrize("soc", CHIPS)
@pytest.mark.parametrize("function", UPDATES)
def test_an_update_in_place(function, soc):
    oracle.check(function, torch.randn(SIDE, SIDE), torch.randn(SIDE, SIDE), soc=soc)


def buffer_changes_after_the_activation(x, w, shift):
    y = (x + shift).relu() @ w
    shift.neg_()
    return y


def input_changes_after_the_activation(x, w, shift):
    y = (shift * 2).sigmoid() * x @ w
    shift.mul_(x.detach())
    return y


def equals_its_own_maximum(x, w, shift):
    y = (x * 1.1 + shift).tanh()
    return (y * (y == y.amax(1, keepdim=True))) @ w + y.amax(0)


def padded_before_a_function_that_moves_zero(x, w, shift):
    return (F.pad(x * 2, (2, -2, -1, 1)).exp() + F.pad(shift.exp(), (1, -1), value=-3.0)).softmax(0) @ w


def joined_in_uneven_parts(x, w, shift):
    joined = torch.cat([x[:, 200:].sigmoid(), -shift[:, :1], x[:, :199] * shift[:, 60:]], 1)
    return F.layer_norm(joined, [SIDE]) @ w


def rotated_by_another_amount(x, w, shift):
    return (x * shift + torch.cat([-x[:, 100:], x[:, :100]], 1) * shift.T) @ w


def sliced_with_steps(x, w, shift):
    return (x[::2, 1::3].exp() * shift[:130, :86].tanh()).sum(0) + w[1::3].T.mean(0)


def summed_along_both_axes(x, w, shift):
    y = (x * shift).tanh()
    return (y - y.mean(0)) * y.sum(1, keepdim=True) @ w, y.T.sum(1), y.amin()


STEPS = [
    buffer_changes_after_the_activation,
    input_changes_after_the_activation,
    equals_its_own_maximum,
    padded_before_a_function_that_moves_zero,
    joined_in_uneven_parts,
    rotated_by_another_amount,
    sliced_with_steps,
    summed_along_both_axes,
]


@pytest.mark.parametrize("soc", CHIPS)
@pytest.mark.parametrize("function", STEPS)
def test_a_step(function, soc):
    x, w, shift = torch.randn(3, SIDE, SIDE).div(3).unbind()
    oracle.check(function, x.clone().requires_grad_(), w.clone().requires_grad_(), shift.clone(), soc=soc)


def test_an_input_that_backward_does_not_need_may_change_before_it():
    def gradient(wrap):
        x, w = torch.linspace(-1, 1, SIDE * SIDE).view(SIDE, SIDE), torch.eye(SIDE, requires_grad=True)
        y = wrap(lambda x, w: (x * 2).relu() @ w)(x, w)
        x.neg_()
        return torch.autograd.grad(y.sum(), w)

    torch.testing.assert_close(gradient(oracle.compiled), gradient(lambda function: function))


SPECIAL = {
    "extremes": lambda x: ((x * 2).amax(1), (x * 2).amin(0), (x + 1).relu().sum(1)),
    "selection": lambda x: (torch.where(x > 0, x.log(), 0).sum(0), torch.maximum(x * 2, x.T).clamp(-1, 1) + 1),
    "softmax": lambda x: ((x * 2).softmax(1) + 1, (x * 2).log_softmax(0) + 1),
    "rounding": lambda x: ((x * 1e5).half().float() * 2).isinf() | ((x + 300).bfloat16() == 300),
    "signs": lambda x: 1 / (-(x * 0).abs() * 2),
}


@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf])
@pytest.mark.parametrize("name", SPECIAL)
def test_a_special_value_stays_in_its_row_and_column(name, value):
    x = torch.randn(SIDE, SIDE)
    x[0, 0] = x[100, SIDE - 1] = x[SIDE - 1, 7] = x[50] = value
    torch.testing.assert_close(
        oracle.compiled(SPECIAL[name])(x), SPECIAL[name](x), equal_nan=True, rtol=1e-5, atol=1e-4
    )


def test_a_normalised_map_whose_padding_lanes_would_not_stay_zero():
    model = torch.nn.Sequential(
        *(torch.nn.Conv2d(3, 5, 3), torch.nn.BatchNorm2d(5, eps=1e-30), torch.nn.Sigmoid()),
        *(torch.nn.Conv2d(5, 18, 1), torch.nn.Softmax(1), torch.nn.Conv2d(18, 2, 1)),
    )
    oracle.check(model, torch.randn(4, 3, 30, 31), autocast=torch.float16, tolerance=2e-2)
