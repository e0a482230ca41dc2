"""Lets a model that was written for plain tensors compute on DTensors."""

import math
from typing import Any

import torch
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Replicate, Shard
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree


class OnMesh(TorchFunctionMode):
    """Takes a tensor that the model makes by itself, such as a mask, to be the same on all ranks."""

    def __init__(self, mesh: DeviceMesh) -> None:
        super().__init__()
        self._mesh = mesh

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if any(isinstance(leaf, DTensor) for leaf in pytree.tree_leaves((args, kwargs))):
            args, kwargs = pytree.tree_map_only(torch.Tensor, lambda x: as_dtensor(x, self._mesh), (args, kwargs))
            if function is functional.scaled_dot_product_attention and self._mesh.device_type == "cpu":
                function = _attention
        return function(*args, **kwargs)


def as_dtensor(tensor: torch.Tensor, mesh: DeviceMesh) -> DTensor:
    """A plain tensor must be the same on all ranks."""
    return tensor if isinstance(tensor, DTensor) else DTensor.from_local(tensor, mesh)


def _attention(query: DTensor, key: DTensor, value: DTensor, attn_mask: Any = None, *args: Any, **kwargs: Any) -> Any:
    """DTensor has no rule for the CPU's attention. Each rank computes that of its own sequences and heads."""
    mesh = query.device_mesh

    def stays_split(dim: int) -> bool:
        blocks = math.prod(size for size, each in zip(mesh.shape, query.placements, strict=True) if each == Shard(dim))
        sizes = [x.shape[dim] if x.dim() == query.dim() else 1 for x in (query, key, value)]
        return all(size % blocks == 0 for size in sizes)

    splits = [Shard(dim) for dim in range(query.dim() - 2) if stays_split(dim)]
    placements = [each if each in splits else Replicate() for each in query.placements]
    operands = query, key, value, None if attn_mask is None else attn_mask.expand(*query.shape[:-1], -1)
    blocks = pytree.tree_map_only(DTensor, lambda x: x.redistribute(mesh, placements).to_local(), operands)
    local = functional.scaled_dot_product_attention(*blocks, *args, **kwargs)
    return DTensor.from_local(local, mesh, placements)
