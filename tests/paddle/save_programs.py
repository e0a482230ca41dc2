"""Saves Paddle programs with their inputs and Paddle's own results: `python save_programs.py FOLDER [NAME...]`.

Needs `paddlepaddle` 3. Each program applies many operations to the same inputs and returns every result.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import layer_programs  # noqa: F401
import numpy as np
import paddle as p
import tensor_programs  # noqa: F401
from catalogue import PROGRAMS, Inputs, Tensor


def save_layer(path: Path, layer: type, inputs: Inputs) -> None:
    p.disable_static()
    p.seed(0)
    network = layer()
    network.eval()
    specs = [p.static.InputSpec([max(size, -1) for size in shape], kind, key) for key, (shape, kind) in inputs.items()]
    p.jit.save(p.jit.to_static(network, specs, full_graph=True), str(path))
    path.with_suffix(".pdiparams.info").unlink(missing_ok=True)


def save_operations(path: Path, body: Callable[..., list[Tensor]], inputs: Inputs) -> None:
    p.enable_static()
    main = p.static.Program()
    with p.static.program_guard(main, p.static.Program()):
        feeds = [p.static.data(key, [max(size, -1) for size in shape], kind) for key, (shape, kind) in inputs.items()]
        p.static.save_inference_model(str(path), feeds, body(*feeds), p.static.Executor(p.CPUPlace()), program=main)


def save(folder: Path, name: str) -> None:
    body, inputs = PROGRAMS[name]
    if isinstance(body, type):
        save_layer(folder / name, body, inputs)
    else:
        save_operations(folder / name, body, inputs)
    p.enable_static()
    random, executor, arrays = np.random.default_rng(0), p.static.Executor(p.CPUPlace()), {}
    for key, (shape, kind) in inputs.items():
        sizes = np.abs(shape)
        arrays[key] = (random.normal(size=sizes) if kind == "float32" else random.integers(3, size=sizes)).astype(kind)
    saved, _, fetches = p.static.load_inference_model(str(folder / name), executor)
    outputs = executor.run(saved, feed=arrays, fetch_list=fetches)
    np.savez_compressed(folder / f"{name}.in.npz", **arrays)
    np.savez_compressed(folder / f"{name}.out.npz", **{f"out{at}": array for at, array in enumerate(outputs)})


if __name__ == "__main__":
    for chosen in sys.argv[2:] or PROGRAMS:
        save(Path(sys.argv[1]), chosen)
