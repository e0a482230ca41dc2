"""Applies a plan to a PyTorch module, as placements of DTensor."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, Unpack

import torch
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Placement, Replicate, Shard, distribute_tensor
from torch.nn import Module, Parameter
from torch.utils import _pytree as pytree

from .._layout_faults import pipeline_faults, report_faults
from ..errors import InvalidError
from ..options import Options
from ..program import Program
from ..records import Type
from .dtensor_calls import OnMesh, as_dtensor
from .dtensor_layouts import translate, whole_axes
from .inputs import named_inputs

Placements: TypeAlias = tuple[Placement, ...]


class LayoutWarning(UserWarning):
    """DTensor cannot express some layouts of a plan. The results are still right, but cost more than irc says."""


def distribute(
    module: Module, program: Program, mesh: DeviceMesh, *, strict: bool = False, **options: Unpack[Options]
) -> dict[str, Placements]:
    """Lays a module out, in place, as completion lays out its program from `from_torch`. Every rank must call this.

    The dims of `mesh` have the names and sizes of the plan's axes. Parameters and buffers become DTensors with rank
    0's values, and gradients get their parameters' placements, so make the optimiser afterwards. Each rank then calls
    the module with the whole batch, or with DTensors. What submodules return is moved to its planned layout. Results
    are DTensors, but a scalar such as the loss is a plain tensor.

    One `LayoutWarning` names the layouts that DTensor cannot express; with `strict` they are an `UnsupportedError`.
    `options` are for completion: give those of the search, if one found the plan.

    The result has the placements of each parameter, buffer, input and `PATH.output`.
    """
    stored = dict([*module.named_parameters(remove_duplicate=False), *module.named_buffers(remove_duplicate=False)])
    if any(isinstance(tensor, DTensor) for tensor in stored.values()):
        raise InvalidError("the module is distributed already")
    types = _planned_types(module, program, options)
    _check_fit(types, stored, mesh)
    placements, faults = {}, pipeline_faults(program)
    for name, ty in types.items():
        along_axes = [translate(ty.layout, axis, _names(mesh)) for axis in _names(mesh)]
        # Stored tensors stay split, since the plan may not fit otherwise.
        kept = (Replicate() if fault and name not in stored else placement for placement, fault in along_axes)
        placements[name] = tuple(kept)
        if reason := next((fault for _, fault in along_axes if fault), None):
            faults.append(f"{name}: {ty}: {reason}; it becomes {list(placements[name])}")
    report_faults("DTensor cannot express these layouts:", faults, LayoutWarning, strict)

    _distribute_stored(module, stored, placements, mesh)
    for path, submodule in module.named_modules():
        if (name := f"{path}.output") in placements:
            submodule.register_forward_hook(_moving_output(placements[name], len(types[name].shape)))
    module.forward = _DistributedForward(module, placements, mesh)
    return placements


def _planned_types(module: Module, program: Program, options: Options) -> dict[str, Type]:
    grad = ["grad"] if options.get("wrt") else []
    completed = program.run_passes(*grad, "canonicalize", "completion", **options)
    types, values = completed.weights | completed.arguments, completed.values
    outputs = (f"{path}.output" for path, _ in module.named_modules())
    return types | {name: values[name] for name in outputs if name in values}


def _names(mesh: DeviceMesh) -> tuple[str, ...]:
    return mesh.mesh_dim_names or ()


def _check_fit(types: Mapping[str, Type], stored: Mapping[str, torch.Tensor], mesh: DeviceMesh) -> None:
    planned = [whole_axes(ty.layout) for ty in types.values() if ty.layout]
    if not planned:
        raise InvalidError("the program has no mesh; give it a plan first")
    sizes = dict(zip(_names(mesh), mesh.shape, strict=False))
    if other := next((axes for axes in planned if axes != sizes), None):
        raise InvalidError(f"the plan has the axes {other}, but the dims of the DeviceMesh are {sizes or 'not named'}")
    if stored and not stored.keys() & types.keys():
        raise InvalidError(f"the program has none of the module's parameters, such as `{next(iter(stored))}`")
    for name in stored.keys() & types.keys():
        if tuple(stored[name].shape) != types[name].shape:
            raise InvalidError(
                f"`{name}` is {types[name]} in the program, but {list(stored[name].shape)} in the module"
            )


def _whole_values(placements: Placements) -> Placements:
    return tuple(Replicate() if placement.is_partial() else placement for placement in placements)


def _distribute_stored(
    module: Module, stored: Mapping[str, torch.Tensor], placements: Mapping[str, Placements], mesh: DeviceMesh
) -> None:
    """A tensor that has several names, of which the program uses one, stays one tensor."""
    planned = {tensor: placements[name] for name, tensor in stored.items() if name in placements}
    made: dict[torch.Tensor, torch.Tensor] = {}
    for name, tensor in stored.items():
        if tensor not in made:
            made[tensor] = _distributed(tensor, _whole_values(planned.get(tensor, (Replicate(),) * mesh.ndim)), mesh)
        path, _, attribute = name.rpartition(".")
        setattr(module.get_submodule(path), attribute, made[tensor])


def _distributed(tensor: torch.Tensor, placements: Placements, mesh: DeviceMesh) -> torch.Tensor:
    spread = distribute_tensor(tensor.detach(), mesh, placements)
    if not isinstance(tensor, Parameter):
        return spread
    parameter = Parameter(spread, tensor.requires_grad)
    if tensor.requires_grad:
        parameter.register_hook(lambda gradient: gradient.redistribute(mesh, placements))
    return parameter


def _moved(tensor: DTensor, placements: Sequence[Placement]) -> DTensor:
    """DTensor cannot flatten uneven blocks, as a linear layer needs to, so a dim that does not divide stays whole."""
    sizes, even = list(tensor.shape), list(placements)
    for position, (placement, blocks) in enumerate(zip(placements, tensor.device_mesh.shape, strict=True)):
        if not isinstance(placement, Shard):
            continue
        if sizes[placement.dim] % blocks:
            fault = f"{blocks} ranks cannot share a size of {sizes[placement.dim]} evenly"
            warnings.warn(f"{fault}, so each computes it whole", LayoutWarning, stacklevel=1)
            even[position] = Replicate()
        else:
            sizes[placement.dim] //= blocks
    return tensor.redistribute(placements=even)


def _moving_output(placements: Placements, rank: int) -> Callable[[Module, Any, Any], Any]:
    def move(output: DTensor) -> DTensor:
        # Only a computation makes a partial value.
        wanted = [
            now if planned.is_partial() else planned for planned, now in zip(placements, output.placements, strict=True)
        ]
        return _moved(output, wanted) if output.dim() == rank else output

    def hook(_module: Module, _args: Any, returned: Any) -> Any:
        count = sum(isinstance(leaf, DTensor) for leaf in pytree.tree_leaves(returned))
        return pytree.tree_map_only(DTensor, move, returned) if count == 1 else returned

    return hook


class _DistributedForward:
    """A module's `forward`, between laying out its inputs and reducing its scalar results."""

    def __init__(self, module: Module, placements: Mapping[str, Placements], mesh: DeviceMesh) -> None:
        self._module, self._placements, self._mesh = module, placements, mesh
        # Under this name, `inspect.signature` finds the parameters.
        self.__wrapped__ = module.forward

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        inputs = named_inputs(self._module, args, kwargs)
        planned = {tensor: self._placements[name] for name, tensor in inputs.items() if name in self._placements}

        def lay_out(tensor: torch.Tensor) -> DTensor:
            spread = as_dtensor(tensor, self._mesh)
            return _moved(spread, _whole_values(planned[tensor])) if tensor in planned else spread

        args, kwargs = pytree.tree_map_only(torch.Tensor, lay_out, (args, kwargs))
        with OnMesh(self._mesh):
            results = self.__wrapped__(*args, **kwargs)
        # `item` would give one rank's term of a partial sum.
        return pytree.tree_map_only(DTensor, lambda result: result if result.dim() else result.full_tensor(), results)
