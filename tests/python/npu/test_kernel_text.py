"""The emulator runs kernels that were written by hand for the vendor's compiler, and gives PyTorch's numbers."""

import ctypes
from pathlib import Path

import torch
import torch.nn.functional as F

ACL = ctypes.CDLL("libascendcl.so")
BLOCKS = 48


def launch(name, inputs, outputs):
    """Returns the outputs, each of which is given by a shape and a dtype."""
    tensors = [x.npu() for x in inputs] + [torch.empty(shape, dtype=dtype, device="npu") for shape, dtype in outputs]
    text = (Path(__file__).parent / "kernels" / f"{name}.mlir").read_bytes()
    binary, function, sync = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
    assert ACL.aclrtBinaryLoadFromData(text, ctypes.c_size_t(len(text)), None, ctypes.byref(binary)) == 0
    assert ACL.aclrtBinaryGetFunction(binary, name.encode(), ctypes.byref(function)) == 0
    leading = [sync.value] if ACL.aclrtGetHardwareSyncAddr(ctypes.byref(sync)) == 0 else []
    pointers = torch.tensor([*leading, 0, 0, *(x.data_ptr() for x in tensors)])
    arguments = pointers.numpy().tobytes() + torch.tensor([BLOCKS, 1, 1], dtype=torch.int32).numpy().tobytes()
    stream, size = ctypes.c_void_p(torch.npu.current_stream().npu_stream), ctypes.c_size_t
    status = ACL.aclrtLaunchKernelWithHostArgs(
        function, BLOCKS, stream, None, arguments, size(len(arguments)), None, size()
    )
    assert status == 0
    results = [x.cpu() for x in tensors[len(inputs) :]]
    assert ACL.aclrtBinaryUnLoad(binary) == 0
    return results


def test_ragged_tiles_with_a_bias_a_mask_and_two_outputs():
    (dy, x), bias, keep = torch.randn(2, 1003, 1003).half(), torch.randn(1003), torch.rand(1003, 1003) < 0.8
    dx, h = launch("gelu_backward", [dy, x, bias, keep], [(x.shape, torch.float16), (x.shape, torch.float32)])
    z = (x + bias).requires_grad_()
    torch.testing.assert_close(h, F.gelu(z))
    torch.testing.assert_close(dx, torch.autograd.grad(F.gelu(z), z, dy.float() * keep * 1.25)[0].half())


def test_sums_along_rows():
    dy, (x, residual), gamma = torch.randn(1003, 768).half(), torch.randn(2, 1003, 768), torch.randn(768)
    y, mean, rstd = torch.native_layer_norm(x.requires_grad_(), [768], gamma, None, 1e-5)
    [dx] = launch("layer_norm_backward", [dy, x.detach(), gamma, mean, rstd, residual], [(x.shape, torch.float32)])
    torch.testing.assert_close(dx, torch.autograd.grad(y, x, dy.float())[0] + residual)


def test_sums_across_blocks():
    (dy, y, x), mean = torch.randn(3, 30, 4, 196, 16).half(), torch.randn(4, 1, 16)
    [shares] = launch("batch_norm_backward", [dy, y, x, mean], [((12, 2, 4, 16), torch.float32)])
    passed = dy.double() * (y > 0)
    expected = torch.stack([passed.sum((0, 2)), (passed * (x.double() - mean)).sum((0, 2))])
    torch.testing.assert_close(shares.double().sum(0), expected, rtol=1e-5, atol=1e-4)
