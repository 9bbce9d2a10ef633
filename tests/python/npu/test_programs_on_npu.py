"""Generated programs on torch_npu's tensors, with its default settings: see docs/generated-tests.md."""

import torch_npu
from programs.generate import KINDS
from programs.share import check_share, each_kind

SEEDS = range(4 * len(KINDS))


@each_kind
def test_programs_agree_with_eager_pytorch(kind):
    check_share(kind, SEEDS, "npu", torch_npu.npu.get_device_name())
