"""The layouts of a program's arguments and results as `NamedSharding`s."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Unpack

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from .._layout_faults import pipeline_faults, report_faults
from ..errors import InvalidError
from ..options import Options
from ..program import Program
from ..records import Layout, Type

FAULTS_HEADING = "XLA cannot express all of the plan:"


class LayoutWarning(UserWarning):
    """XLA cannot express some layouts of a plan. The results are still right, but cost more than irc says."""


class Shardings(NamedTuple):
    """What `jax.jit` takes as `in_shardings` and `out_shardings`."""

    arguments: Any
    results: Any


def shardings(
    program: Program,
    function: Callable[..., Any],
    args: Sequence[Any],
    *,
    devices: Sequence[Any] | None = None,
    strict: bool = False,
    **options: Unpack[Options],
) -> Shardings:
    """The completed layouts of a program from `from_jax(function, args)`, as pytrees like the arguments and results.

    Rank `i` is `devices[i]`, by default of `jax.devices()`. One `LayoutWarning` names the layouts that a
    `NamedSharding` cannot express at the sizes of `args`; with `strict` they are an `UnsupportedError`. `options` are
    for completion: give those of the search, if one found the plan.
    """
    completed = complete(program, options)
    devices, faults, trees = chosen_devices(completed, devices), pipeline_faults(program), []
    for types, tree in [(completed.arguments, tuple(args)), (completed.results, jax.eval_shape(function, *args))]:
        leaves, structure = jax.tree.flatten(tree)
        if [len(ty.shape) for ty in types.values()] != [np.ndim(leaf) for leaf in leaves]:
            raise InvalidError(f"the program is not that of this function and these arguments: it has {types}")
        translated = []
        for (name, ty), leaf in zip(types.items(), leaves, strict=True):
            sharding, fault = translate(ty, np.shape(leaf), devices)
            faults += [f"{name}: {ty}: {fault}; it becomes {sharding.spec}"] if fault else []
            translated.append(sharding)
        trees.append(structure.unflatten(translated))
    report_faults(FAULTS_HEADING, faults, LayoutWarning, strict)
    return Shardings(*trees)


def complete(program: Program, options: Options) -> Program:
    return program.run_passes("canonicalize", "completion", **options)


def chosen_devices(completed: Program, devices: Sequence[Any] | None) -> Sequence[Any]:
    """One for each rank."""
    layouts = (ty.layout for ty in completed.values.values() if ty.layout)
    ranks = math.lcm(*{math.prod(layout.mesh.values()) for layout in layouts})
    devices = jax.devices()[:ranks] if devices is None else devices
    if len(devices) != ranks:
        raise InvalidError(f"the plan has {ranks} ranks, but there are {len(devices)} devices")
    return devices


def translate(ty: Type, shape: Sequence[int], devices: Sequence[Any]) -> tuple[NamedSharding, str | None]:
    """The nearest sharding of an array of this shape, and why it is not the layout, if it is not."""
    layout = ty.layout or Layout({}, ((),) * len(shape), (), {})
    fault, spec = "XLA takes and returns no partial value" if layout.partial else None, []
    for factors, size in zip(layout.dims, shape, strict=True):
        axes = factors[0].axes if factors else ()
        if any(factor.axes for factor in factors[1:]):
            fault = "XLA takes and returns only unbroken blocks"
        while axes and _major_size([factor.size for factor in factors], size) % _blocks(layout.mesh, axes):
            axes, fault = axes[:-1], "XLA takes and returns only even blocks"
        spec.append(axes or None)
    # Ranks beyond a mesh form further copies of it.
    copies = len(devices) // math.prod(layout.mesh.values())
    grid = ({"copies of the mesh": copies} if copies > 1 else {}) | layout.mesh
    return NamedSharding(Mesh(np.reshape(devices, list(grid.values())), tuple(grid)), PartitionSpec(*spec)), fault


def _blocks(mesh: Mapping[str, int], axes: Sequence[str]) -> int:
    return math.prod(mesh[axis] for axis in axes)


def _major_size(factors: Sequence[int | str], size: int) -> int:
    """The first factor of a dim. Where only the run shows it and another, it is taken as one that no axis divides."""
    major, *minor = factors
    if isinstance(major, int):
        return major
    known = [factor for factor in minor if isinstance(factor, int)]
    return size // max(math.prod(known), 1) if known == minor else 1
