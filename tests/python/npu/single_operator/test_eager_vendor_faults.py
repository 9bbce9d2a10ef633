"""Where torch_npu's commands do not mean what PyTorch's op means. Each test shows what they compute instead."""

import pytest
import torch
import torch.nn.functional as F
from eager import FIRST_GENERATION, relative_error


def gradient(function, x):
    x = x.detach().requires_grad_()
    y = function(x)
    y.backward(torch.randn(y.shape, generator=torch.Generator().manual_seed(1)).to(y.device))
    return x.grad


def test_the_gradient_of_layer_norm_drops_epsilon():
    x = 0.01 * torch.randn(4, 32)
    ours = gradient(lambda x: F.layer_norm(x, [32], eps=1e-5), x.npu())
    assert relative_error(ours, gradient(lambda x: F.layer_norm(x, [32], eps=1e-5), x)) > 1e-2
    assert relative_error(ours, gradient(lambda x: F.layer_norm(x, [32], eps=0), x)) < 1e-5


def test_gelu_is_always_the_tanh_approximation():
    x = torch.randn(256)
    assert relative_error(F.gelu(x.npu()), F.gelu(x)) > 1e-4
    assert relative_error(F.gelu(x.npu()), F.gelu(x, approximate="tanh")) < 1e-6


def test_the_gradient_of_trilinear_upsampling_drops_the_scale_factor():
    x = torch.randn(1, 2, 3, 4, 5)

    def by_factor(x):
        return F.interpolate(x, scale_factor=1.9, mode="trilinear")

    def by_size(x):
        return F.interpolate(x, size=(5, 7, 9), mode="trilinear")

    ours = gradient(by_factor, x.npu())
    assert relative_error(ours, gradient(by_factor, x)) > 1e-2
    assert relative_error(ours, gradient(by_size, x)) < 1e-5


@pytest.mark.skipif(FIRST_GENERATION, reason="torch_npu checks a sorter with aclnn, which the emulated 910A lacks")
def test_searchsorted_drops_its_sorter():
    unsorted, wanted, sorter = torch.tensor([5.0, 1, 3]), torch.tensor([2.0, 4, 6]), torch.tensor([1, 2, 0])
    ours = torch.searchsorted(unsorted.npu(), wanted.npu(), sorter=sorter.npu()).cpu()
    assert not torch.equal(ours, torch.searchsorted(unsorted, wanted, sorter=sorter))
    assert torch.equal(ours, torch.searchsorted(unsorted, wanted))


def test_slow_conv_transpose2d_misorders_output_padding(in_new_process):
    failure = in_new_process(
        """
        x, weight = torch.ones(2, 20, 8, 8).half().npu(), torch.ones(20, 6, 3, 3).half().npu()
        torch.ops.aten.slow_conv_transpose2d(x, weight, [3, 3], None, [2, 3], [1, 1], [1, 2]).cpu()
    """,
        check=False,
    )
    assert failure.returncode != 0
    assert "output_padding=[1,1,2,2]" in failure.stderr


def test_the_gradient_of_an_unbatched_max_pool_loses_its_mask(in_new_process):
    script = """
        torch.max_pool2d(torch.ones(3, 4, 6).half().npu().requires_grad_(), 2).sum().backward()
        torch.npu.synchronize()
    """
    assert "argmax:uint16[3,4,2]ND" in in_new_process(script, check=False).stderr
