"""Five whole steps of fine-tuning in eager torch_npu, as it is and patched with its fused operators."""

import pytest
from finetuning import WORKLOADS
from whole_steps import check_steps


@pytest.mark.parametrize("tuned", [False, True], ids=["default", "tuned"])
@pytest.mark.parametrize("name", WORKLOADS)
def test_the_losses_and_each_gradient_and_parameter_follow_pytorch(name, tuned):
    check_steps(name, 5, tuned)
