"""torch_npu with its defaults, HF32 aside, in a process of its own. These tests run as a 910B2 and as a 950."""

import pytest
import torch_npu

pytest.register_assert_rewrite("harness")
torch_npu.npu.conv.allow_hf32 = False
