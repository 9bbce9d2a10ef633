"""Gives a trace what Jumar's own programs never do: marks, fills, hidden casts and work for the AI CPU."""

import ctypes

import torch
import torch_npu

acl = ctypes.CDLL("libascendcl.so")
torch_npu.npu.set_compile_mode(jit_compile=True)
x, w = torch.ones(2, 3, 4, 4).npu(), torch.ones(5, 3, 1, 1).npu()

acl.jumarEmulatorMark(b"convolve")
torch.conv2d(x, w).cpu()
acl.jumarEmulatorMark(b"others")
copy = x.clone()
size = ctypes.c_size_t(copy.nbytes)
x.long().cumsum(0).cpu()
stream = ctypes.c_void_p(torch_npu.npu.current_stream().npu_stream)
acl.aclrtMemsetAsync(ctypes.c_void_p(copy.data_ptr()), size, 0, size, stream)
copy.cpu()
acl.jumarEmulatorMark(b"")
