"""How tensors lie in memory: dtypes, and PyTorch's strides restated as permutations and broadcasts."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import torch

from jumar import _native

PLAIN = "ND"
DTYPES = {getattr(torch, name): _native.DType(name) for name in _native.dtypes()}


@dataclass(frozen=True)
class Layout:
    """Where the elements of a tensor lie in its storage."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0

    @classmethod
    def contiguous(cls, shape: tuple[int, ...]) -> Layout:
        """The row-major layout of a shape."""
        return cls(shape, tuple(math.prod(max(size, 1) for size in shape[axis + 1 :]) for axis in range(len(shape))))

    @property
    def is_empty(self) -> bool:
        """Whether the tensor has no elements."""
        return 0 in self.shape

    @cached_property
    def order(self) -> list[int]:
        """The axes from the outermost in memory to the innermost. Those that take no room keep their places."""
        stored = [axis for axis, size in enumerate(self.shape) if size > 1 and self.strides[axis] != 0]
        by_stride = iter(sorted(stored, key=lambda axis: -self.strides[axis]))
        return [next(by_stride) if axis in stored else axis for axis in range(len(self.shape))]

    @property
    def inverse_order(self) -> list[int]:
        """The permutation that turns the stored array back into the tensor."""
        return [self.order.index(axis) for axis in range(len(self.shape))]

    @cached_property
    def stored_shape(self) -> tuple[int, ...]:
        """The sizes in `order`, with 1 for a broadcast axis."""
        return tuple(self.shape[axis] if self.strides[axis] else 1 for axis in self.order)

    @cached_property
    def is_packed(self) -> bool:
        """Whether the memory is a row-major array of `stored_shape`, with no gaps."""
        packed = zip(self.order, self.stored_shape, Layout.contiguous(self.stored_shape).strides, strict=True)
        return all(size == 1 or self.strides[axis] == stride for axis, size, stride in packed)

    @property
    def is_dense(self) -> bool:
        """Whether each element has a place of its own, with no gaps."""
        return self.is_empty or (self.is_packed and math.prod(self.stored_shape) == math.prod(self.shape))

    @property
    def is_contiguous(self) -> bool:
        """Whether it is dense and row-major."""
        return self.is_dense and self.order == sorted(self.order)

    @property
    def span(self) -> int:
        """The number of elements from its first to its last in memory."""
        reach = sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))
        return 0 if self.is_empty else reach + 1

    def made_dense(self) -> Layout:
        """Itself if it is dense, and otherwise the row-major layout of its shape."""
        return self if self.is_dense else Layout.contiguous(self.shape)

    def copy_of(self, tensor: torch.Tensor) -> torch.Tensor:
        """A new tensor in this layout with the elements of another."""
        copy = torch.empty_strided(self.shape, self.strides, dtype=tensor.dtype, device=tensor.device)
        once = tuple(slice(None) if stride else slice(1) for stride in self.strides)
        copy[once].copy_(tensor[once])
        return copy

    def describes(self, tensor: torch.Tensor) -> bool:
        """Whether a tensor of this shape has these strides wherever they matter."""
        strides = zip(self.shape, self.strides, tensor.stride(), strict=True)
        return self.is_empty or all(size == 1 or own == other for size, own, other in strides)
