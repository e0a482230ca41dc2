"""How a traced tensor lies in memory. irc's arrays are row-major, so other orders are written as transpositions."""

from collections.abc import Sequence

import torch
from torch.fx.experimental.symbolic_shapes import optimization_hint

from .sizes import Size


def _typical(sizes: Sequence[Size]) -> list[int]:
    return [optimization_hint(size, fallback=2) for size in sizes]


def repeated_dims(tensor: torch.Tensor) -> list[int]:
    """The dims along which one element stands for all."""
    sizes, strides = _typical(tensor.shape), tensor.stride()
    return [dim for dim, stride in enumerate(strides) if isinstance(stride, int) and stride == 0 and sizes[dim] > 1]


def memory_order(tensor: torch.Tensor) -> list[int]:
    """The dims from the widest stride to the narrowest. Those along which nothing moves keep their places."""
    sizes, strides = _typical(tensor.shape), _typical(tensor.stride())
    moving = [dim for dim in range(tensor.ndim) if sizes[dim] > 1 and strides[dim] > 0]
    widest_first = iter(sorted(moving, key=lambda dim: -strides[dim]))
    return [next(widest_first) if dim in moving else dim for dim in range(tensor.ndim)]


def inverse_permutation(order: list[int]) -> list[int]:
    return [order.index(dim) for dim in range(len(order))]


def is_packed(tensor: torch.Tensor) -> bool:
    """Whether its elements fill its storage from the start, with no gaps and no overlap."""
    sizes, strides, expected = _typical(tensor.shape), _typical(tensor.stride()), 1
    for dim in reversed(memory_order(tensor)):
        if sizes[dim] > 1 and strides[dim] != expected:
            return False
        expected *= sizes[dim]
    return optimization_hint(tensor.storage_offset(), fallback=2) == 0


def with_gaps(packed: torch.Tensor, strides: list[int], offset: int) -> torch.Tensor:
    """A copy that has these strides and this offset into its storage."""
    span = 1 + sum(max(size - 1, 0) * stride for size, stride in zip(packed.shape, strides, strict=True))
    return packed.new_empty(offset + span).as_strided_(packed.shape, strides, offset).copy_(packed)
