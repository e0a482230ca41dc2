"""A program of irc as XLA compiles it, with every layout of its plan."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import jax
import numpy as np
from jax.extend import backend
from jax.sharding import NamedSharding

from .._layout_faults import report_faults
from ..errors import InputError
from ..options import Options
from ..program import Program
from ..records import Type
from .layouts import FAULTS_HEADING, LayoutWarning, chosen_devices, complete, translate

_KINDS = {"f": "float", "bf": "bfloat", "i": "int", "u": "uint", "bool": "bool"}


def compile_with_xla(
    program: Program, *, devices: Sequence[Any] | None = None, strict: bool = False, **options: Unpack[Options]
) -> "XlaExecutable":
    """Has XLA compile `program.emit("stablehlo")`, whose sizes must be bound, and puts its weights on the devices.

    The other arguments are those of `shardings`.
    """
    completed = complete(program, options)
    text = completed.emit("stablehlo")
    faults = [line.removeprefix("// ") for line in text.splitlines() if line.startswith("// ")]
    report_faults(FAULTS_HEADING, faults, LayoutWarning, strict)
    return XlaExecutable(completed, text, chosen_devices(completed, devices))


class XlaExecutable:
    """What `compile_with_xla` gives."""

    def __init__(self, completed: Program, text: str, devices: Sequence[Any]) -> None:
        options = backend.get_compile_options(1, len(devices), np.reshape(devices, (1, -1)))
        options.executable_build_options.use_spmd_partitioning = len(devices) > 1
        options.executable_build_options.use_shardy_partitioner = True
        self._loaded = devices[0].client.compile_and_load(text, devices, options)
        self.arguments = {name: _placed(ty, devices) for name, ty in completed.arguments.items()}
        """The shape, the element type and the sharding of each argument."""
        self.results = {name: _placed(ty, devices) for name, ty in completed.results.items()}
        """The same of each result."""
        arrays = completed.weight_arrays()
        self._weights = [_put(name, arrays[name], _placed(ty, devices)) for name, ty in completed.weights.items()]

    def run(self, inputs: Mapping[str, Any] | None = None) -> dict[str, jax.Array]:
        """The results for whole arrays, by name. A `jax.Array` that a result `next_NAME` replaces is donated."""
        inputs = inputs or {}
        if inputs.keys() != self.arguments.keys():
            raise InputError(f"the arguments are {list(self.arguments)}, not {list(inputs)}")
        placed = [_put(name, inputs[name], wanted) for name, wanted in self.arguments.items()]
        all_blocks = self._loaded.execute_sharded(placed + self._weights).disassemble_into_single_device_arrays()
        with jax.enable_x64(True):
            return {
                name: jax.make_array_from_single_device_arrays(result.shape, result.sharding, blocks)
                for (name, result), blocks in zip(self.results.items(), all_blocks, strict=True)
            }

    def as_text(self) -> str:
        """One rank's program as XLA has optimised it, with its collectives."""
        return str(self._loaded.hlo_modules()[0].to_string())


def _placed(ty: Type, devices: Sequence[Any]) -> jax.ShapeDtypeStruct:
    shape, kind = tuple(map(int, ty.shape)), ty.element.rstrip("0123456789")
    sharding: NamedSharding = translate(ty, shape, devices)[0]
    return jax.ShapeDtypeStruct(shape, np.dtype(ty.element.replace(kind, _KINDS[kind])), sharding=sharding)


def _put(name: str, array: Any, wanted: jax.ShapeDtypeStruct) -> jax.Array:
    array = array if isinstance(array, jax.Array) else np.asarray(array)
    if (array.shape, array.dtype) != (wanted.shape, wanted.dtype):
        raise InputError(f"`{name}` must be {wanted.dtype}{list(wanted.shape)}, not {array.dtype}{list(array.shape)}")
    # JAX would narrow 64-bit elements otherwise.
    with jax.enable_x64(True):
        return jax.device_put(array, wanted.sharding)
