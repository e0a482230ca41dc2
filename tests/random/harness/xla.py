"""For each folder named on standard input, runs its module on its raw arrays, and prints the shapes of the results."""

import json
import re
import sys
from pathlib import Path

import jax
import numpy as np
from jax._src.sharding_impls import GSPMDSharding
from jax.extend import backend

jax.config.update("jax_num_cpu_devices", 9)
jax.config.update("jax_enable_x64", True)


def signature(module):
    """The shape and the type of each argument, and the shape of each result."""
    head = module[module.index("@main") : module.index(") {\n")]
    arguments, results = (re.findall(r"tensor<((?:\d+x)*)(\w+)>", part) for part in head.split(" -> "))

    def shape(dims):
        return tuple(map(int, dims.split("x")[:-1]))

    def dtype(name):
        kinds = {"f": "float", "bf": "bfloat", "i": "int", "ui": "uint"}
        return "bool" if name == "i1" else re.sub(r"^\D+", lambda kind: kinds[kind[0]], name)

    return [(shape(dims), dtype(name)) for dims, name in arguments], [shape(dims) for dims, _ in results]


def run(folder):
    module = (folder / "module.mlir").read_text()
    ranks = int(re.search(r"num_partitions = (\d+)", module)[1])
    devices = jax.devices("cpu")[:ranks]
    options = backend.get_compile_options(1, ranks, np.array(devices).reshape(1, ranks))
    options.executable_build_options.use_spmd_partitioning = ranks > 1
    options.executable_build_options.use_shardy_partitioner = True
    executable = backend.get_backend("cpu").compile_and_load(module, devices, options)

    def sharding(all_shardings, at):
        return GSPMDSharding(devices, all_shardings[at]) if ranks > 1 else GSPMDSharding.get_replicated(devices)

    arguments, results = signature(module)
    placed = []
    for at, (shape, dtype) in enumerate(arguments):
        array = np.frombuffer((folder / f"in{at}").read_bytes(), dtype).reshape(shape)
        placed.append(jax.device_put(array, sharding(executable.get_parameter_shardings(), at)))
    for at, blocks in enumerate(executable.execute_sharded(placed).disassemble_into_single_device_arrays()):
        whole = jax.make_array_from_single_device_arrays(
            results[at], sharding(executable.get_output_shardings(), at), blocks
        )
        (folder / f"out{at}").write_bytes(np.asarray(whole).tobytes())
    return results


for line in sys.stdin:
    try:
        print(json.dumps(run(Path(line.strip()))), flush=True)
    except Exception as error:
        print(repr(error), flush=True)
