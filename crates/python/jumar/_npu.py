"""Runs programs on torch_npu's tensors where they lie, with its device, stream, allocator and generator."""

from __future__ import annotations

import atexit
import random
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

import torch
import torch_npu

from jumar import _native
from jumar._launch import Buffer, Foreign, ForeignAddresses, Launch, Role
from jumar._layout import DTYPES, PLAIN, Layout

_BLOCKED = {name: int(torch_npu.Format[name]) for name in _native.formats() if name != PLAIN}
_NAMES = {int(torch_npu.Format[name]): PLAIN for name in ("ND", "NCHW", "NHWC", "NCDHW", "NDHWC", "NC", "NCL")} | {
    code: name for name, code in _BLOCKED.items()
}
_ALIGNMENT = 64
# Kernels store whole blocks of this many bytes.
_BLOCK = 32
_LARGE = 64 << 20
# The generator counts in Philox blocks of four numbers.
_DRAW = 4

_format_code = torch.ops.npu.get_npu_format.default._op

# This runs before torch_npu's own handler, which finalises ACL.
atexit.register(_native.forget_borrowed_devices)


class NpuTensors:
    """One of torch_npu's devices."""

    def __init__(self, torch_device: torch.device) -> None:
        self.torch_device = torch_device
        self._pools: dict[tuple[int, str], torch.Stream] = {}
        with torch_npu.npu.device(torch_device):
            # torch_npu sets its compile options, and so Jumar's, when it issues its first single-operator command.
            # It has no other way to run this op. A 950 has neither.
            matrix, transposed = (torch.empty(2, 2, device=torch_device) for _ in range(2))
            self._has_blocked_formats = _native.has_aclop(torch_npu.npu.get_device_name(torch_device))
            if self._has_blocked_formats:
                torch_npu.npu_transpose(matrix, [1, 0], out=transposed)
            torch_npu.npu.synchronize()
            self.native = _native.Device.borrow_current()
        self.generator = torch_npu.npu.default_generators[torch_device.index]

    def formats(self, tensors: Sequence[torch.Tensor]) -> tuple[str | None, ...]:
        # Without this option there would be no way to allocate a gradient in its parameter's format.
        if not self._has_blocked_formats or torch_npu._C._npu_getOption("ALLOW_INTERNAL_FORMAT") == b"disable":
            return tuple([PLAIN if _storage_format(tensor) == PLAIN else None for tensor in tensors])
        return tuple(map(_storage_format, tensors))

    def seed(self) -> torch.Tensor:
        generator = self.generator
        offset = generator.get_offset()
        generator.set_offset(offset + _DRAW)
        seed = random.Random(generator.initial_seed() << 64 | offset).getrandbits(63)
        # A copy from pinned memory waits for nothing, and needs no kernel compiled for its value.
        return torch.tensor([seed], device="cpu").pin_memory().to(self.torch_device, non_blocking=True)

    def allocate_saved(self, size: int) -> torch.Tensor:
        return self._bytes(size)

    def copy_saved(self, saved: torch.Tensor) -> torch.Tensor:
        return saved.clone()

    def run(
        self, launch: Launch, inputs: list[torch.Tensor], saved: torch.Tensor | None, foreign: Foreign | None
    ) -> list[torch.Tensor]:
        scratch = self._bytes(launch.scratch_bytes)
        if saved is not None and not self._is_block(saved):
            saved = self._bytes(len(saved)).copy_(saved)
        # Among other tensors, gradients of one size keep trading places, and a replay would have to copy each.
        with self._pool("gradients") if launch.is_replayed and launch.role is Role.BACKWARD else nullcontext():
            outputs = list(map(self._allocate, launch.outputs))
        addresses = list(map(torch.Tensor.data_ptr, inputs))
        unfit = {index for index, address in enumerate(addresses) if address % _ALIGNMENT}
        unfit.update(index for index in launch.unverified if _storage_format(inputs[index]) != launch.formats[index])
        if launch.updated:
            unfit.update(index for index in launch.updated if _spills(inputs[index], launch.sizes[index]))
            unfit.update(_overlapping(addresses, launch.sizes).intersection(launch.updated))
        copies = {index: _copy(inputs[index], launch.formats[index]) for index in unfit}
        for index, copy in copies.items():
            addresses[index] = copy.data_ptr()

        launch.executable.launch(
            launch.backward,
            # A gradient scaler reads the flag after accumulated and recomputed forward calls too.
            launch.role is Role.FORWARD,
            self._drained_stream(),
            addresses,
            list(map(torch.Tensor.data_ptr, outputs)),
            0 if saved is None else saved.data_ptr(),
            scratch.data_ptr(),
            None if foreign is None else ForeignAddresses(foreign, self._settled),
        )
        for index in sorted(unfit.intersection(launch.updated)):
            inputs[index].copy_(copies[index])
        return outputs

    def _drained_stream(self) -> int:
        """Asking for the stream drains torch_npu's queue, so its earlier commands are on the stream before Jumar's."""
        stream: int = torch_npu._C._npu_getCurrentRawStream(self.torch_device.index)
        return stream

    def _settled(self, tensors: list[torch.Tensor]) -> list[torch.Tensor]:
        is_fit = (_storage_format(it) == PLAIN and it.data_ptr() % _ALIGNMENT == 0 for it in tensors)
        tensors = [it if fit else _copy(it, PLAIN) for it, fit in zip(tensors, is_fit, strict=True)]
        self._drained_stream()
        return tensors

    def _is_block(self, saved: torch.Tensor) -> bool:
        """Whether the saved values, which may have come back from a hook, still lie as they were allocated."""
        is_alike = saved.dtype == torch.uint8 and saved.device == self.torch_device and saved.is_contiguous()
        return is_alike and saved.data_ptr() % _ALIGNMENT == 0

    def _bytes(self, size: int) -> torch.Tensor:
        """A block for saved values or temporaries, to be used on the current stream only."""
        # The allocator would cut an optimiser's states from a large block while it is free, and then need another for
        # every later step.
        with self._pool("blocks") if size >= _LARGE else nullcontext():
            return torch.empty_strided((size,), (1,), dtype=torch.uint8, device=self.torch_device)

    def _pool(self, purpose: str) -> AbstractContextManager[object]:
        """Allocates apart from other tensors. The allocator has a pool for each stream, and this one is idle."""
        if not hasattr(torch_npu.npu, "ExternalStream") or torch_npu.npu.is_current_stream_capturing():
            return nullcontext()
        key = torch_npu.npu.current_stream(self.torch_device).stream_id, purpose
        if key not in self._pools:
            self._pools[key] = torch_npu.npu.ExternalStream(self.native.reserve_stream(), self.torch_device)
        pool: AbstractContextManager[object] = torch_npu.npu.stream(self._pools[key])
        return pool

    def _allocate(self, buffer: Buffer) -> torch.Tensor:
        if buffer.storage_format == PLAIN:
            return torch.empty_strided(buffer.shape, buffer.strides, dtype=buffer.dtype, device=self.torch_device)
        code = _BLOCKED[buffer.storage_format]
        blocked: torch.Tensor = torch_npu.empty_with_format(
            buffer.shape, dtype=buffer.dtype, device=self.torch_device, acl_format=code
        )
        return blocked


def _storage_format(tensor: torch.Tensor) -> str | None:
    """Jumar's name for the tensor's format, or None if a program cannot read the tensor where it lies."""
    name = _NAMES.get(_format_code(tensor))
    if name is None or name == PLAIN:
        return name
    # The format belongs to the storage, of which the tensor may be any view.
    shape = torch_npu._C._tensor_construct_from_storage(tensor.untyped_storage()).shape
    if shape != tensor.shape or not tensor.is_contiguous() or tensor.dtype not in DTYPES:
        return None
    fits = _native.storage_bytes(DTYPES[tensor.dtype], shape, name) == tensor.untyped_storage().nbytes()
    return name if fits else None


def _spills(tensor: torch.Tensor, size: int) -> bool:
    """Whether a kernel that writes the tensor could change another. The allocator leaves slack after a storage."""
    if size % _BLOCK == 0:
        return False
    storage = tensor.untyped_storage()
    return not storage.resizable() or tensor.data_ptr() + size < storage.data_ptr() + storage.nbytes()


def _overlapping(addresses: Sequence[int], sizes: Sequence[int]) -> set[int]:
    """The positions of the ranges that share a byte with another."""
    found: set[int] = set()
    reach, farthest = 0, -1
    for index in sorted(range(len(addresses)), key=addresses.__getitem__):
        if addresses[index] < reach:
            found.update((index, farthest))
        if addresses[index] + sizes[index] > reach:
            reach, farthest = addresses[index] + sizes[index], index
    return found


def _copy(tensor: torch.Tensor, storage_format: str) -> torch.Tensor:
    plain = Layout(tuple(tensor.shape), tensor.stride()).copy_of(tensor)
    return plain if storage_format == PLAIN else torch_npu.npu_format_cast(plain, _BLOCKED[storage_format])
