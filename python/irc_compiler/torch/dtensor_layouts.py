"""irc's layouts as DTensor's placements, which cut a dim into contiguous blocks, by the mesh's dims in their order."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from torch.distributed.tensor import Partial, Placement, Replicate, Shard

from ..records import Layout


class Translation(NamedTuple):
    """What a layout does along one axis of the mesh."""

    placement: Placement
    fault: str | None = None
    """If the placement gives the ranks other elements than the layout does, why."""


def whole_axes(layout: Layout) -> dict[str, int]:
    """The axes of the plan's mesh. Completion may have factored one of them."""
    sizes: dict[str, int] = {}
    for axis, size in layout.mesh.items():
        whole = layout.subaxes.get(axis, axis)
        sizes[whole] = sizes.get(whole, 1) * size
    return sizes


def translate(layout: Layout | None, axis: str, order: Sequence[str]) -> Translation:
    """`order` has the names of the DeviceMesh's dims."""
    if layout is None:
        return Translation(Replicate())
    own = [name for name in layout.mesh if layout.subaxes.get(name, name) == axis]
    for dim, factors in enumerate(layout.dims):
        if any(name in own for factor in factors for name in factor.axes):
            return Translation(Shard(dim), _fault(layout, dim, own, order))
    return Translation(Partial() if any(name in layout.partial for name in own) else Replicate())


def _fault(layout: Layout, dim: int, own: Sequence[str], order: Sequence[str]) -> str | None:
    major, *minor = layout.dims[dim]
    if any(name in own for factor in minor for name in factor.axes):
        return "DTensor splits only the major factor of a dim"
    if not set(own) <= set(major.axes):
        return "DTensor cannot split by a part of an axis"
    if list(major.axes) != _in_order(major.axes, layout, order):
        return "DTensor splits a dim in the order of the mesh's axes"
    blocks = math.prod(layout.mesh[name] for name in major.axes)
    if minor and (isinstance(major.size, str) or major.size % blocks):
        return f"DTensor would cut through a group, as {blocks} ranks may not divide {major.size}"
    return None


def _in_order(axes: Sequence[str], layout: Layout, order: Sequence[str]) -> list[str]:
    return [name for axis in order for name in layout.mesh if layout.subaxes.get(name, name) == axis and name in axes]
