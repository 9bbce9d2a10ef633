"""The chips, interfaces and dtypes that ops are tested in. The 910A has no bfloat16, and no float32 convolution."""

import pytest
import torch
from oracle import check

SETTINGS = {
    "910B-float32": ("Ascend910B2", torch.float32),
    "910B-float16": ("Ascend910B2", torch.float16),
    "910B-bfloat16": ("Ascend910B2", torch.bfloat16),
    "910A-float32": ("Ascend910A", torch.float32),
    "910A-float16": ("Ascend910A", torch.float16),
    "910B-aclop-float32": ("Ascend910B2", torch.float32),
    "910B-aclop-float16": ("Ascend910B2", torch.float16),
    "910B-aclop-bfloat16": ("Ascend910B2", torch.bfloat16),
    "910B-aclnn-float32": ("Ascend910B2", torch.float32),
    "910B-aclnn-float16": ("Ascend910B2", torch.float16),
    "910B-aclnn-bfloat16": ("Ascend910B2", torch.bfloat16),
    "950-float32": ("Ascend950PR_9599", torch.float32),
    "950-float16": ("Ascend950PR_9599", torch.float16),
    "950-bfloat16": ("Ascend950PR_9599", torch.bfloat16),
}


def options_of(setting):
    """The backend's options: the chip, and the interface if the setting forces one."""
    _, *interface, _ = setting.split("-")
    return {"soc": SETTINGS[setting][0]} | ({"interface": interface[0]} if interface else {})


def case(*values, exhaustive):
    """A test's parameters, which a default run leaves out if `exhaustive`."""
    return pytest.param(*values, marks=[pytest.mark.exhaustive] if exhaustive else [])


def needs_torch(version, feature):
    return pytest.mark.skipif(torch.__version__ < version, reason=f"PyTorch {torch.__version__} lacks {feature}")


def check_in(setting, function, inputs):
    """Holds `function` to float64. An input is a tensor, or the shape of a random one."""
    _, dtype = SETTINGS[setting]
    tensors = [x if torch.is_tensor(x) else torch.randn(x) for x in inputs]
    leaves = [x.to(dtype, copy=True).requires_grad_() if x.is_floating_point() else x for x in tensors]
    return check(lambda *leaves: function(*leaves), *leaves, **options_of(setting))
