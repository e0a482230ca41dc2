"""Reads the programs in `kernels/`, and replays them with JAX or PyTorch."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

Operations = Mapping[str, Callable[..., Any]]


@dataclass
class Workload:
    sizes: str
    inputs: dict[str, np.ndarray]
    lines: list[tuple[str, str]]
    results: list[str]
    names: dict[str, Any]

    def replay(self, operations: Operations, arguments: Sequence[Any]) -> list[Any]:
        """An operation of these programs is a Python call, once its values are renamed."""
        scope = {**operations, **self.names, **{f"v_{name}": x for name, x in zip(self.inputs, arguments, strict=True)}}
        for result, call in self.lines:
            scope[f"v_{result}"] = eval(call.replace("%", "v_"), scope)
        return [scope[f"v_{name}"] for name in self.results]


def read(path: Path) -> Workload:
    text = path.read_text()
    sizes = text.splitlines()[0].removeprefix("# sizes: ")
    names: dict[str, Any] = {name: int(size) for name, size in re.findall(r"(\w+)=(\d+)", sizes)}
    names |= {"true": True, "i32": "i32"}
    random = np.random.default_rng(0)

    def make(name: str, element: str, dims: str) -> np.ndarray:
        shape = eval(dims, dict(names))
        if element == "i32":
            return random.integers(0, 8, shape, np.int32)
        values = random.standard_normal(shape, np.float32)
        is_moment = re.fullmatch(r"v\d", name)
        return np.abs(values) + 0.5 if is_moment else values

    inputs = {found[0]: make(*found) for found in re.findall(r"%(\w+): (\w+)(\[.*\])", text)}
    results = re.findall(r"%(\w+)", text.rpartition("return")[2])
    return Workload(sizes, inputs, re.findall(r"%(\w+) = (.*)", text), results, names)


def shared_operations(library: Any) -> Operations:
    def reduction(function: Any) -> Callable[..., Any]:
        return lambda x, axes, keepdims=False: function(x, axis=tuple(axes), keepdims=keepdims)

    def slice_(x: Any, axes: list[int], starts: list[int], ends: list[int]) -> Any:
        return x[(slice(None),) * axes[0] + (slice(starts[0], ends[0]),)]

    alike = ["abs", "add", "exp", "greater", "log", "matmul", "sqrt", "tanh", "where"]
    renamed = {"sub": "subtract", "mul": "multiply", "div": "divide", "neg": "negative"}
    return {
        **{name: getattr(library, name) for name in alike},
        **{name: getattr(library, other) for name, other in renamed.items()},
        "sum": reduction(library.sum),
        "mean": reduction(library.mean),
        "max": reduction(library.amax),
        "equal": lambda a, b: a == b,
        "slice": slice_,
        "concat": lambda *parts, axis: library.concatenate(parts, axis),
        "unsqueeze": lambda x, axes: x[(slice(None),) * axes[0] + (None,)],
    }


def jax_operations() -> Operations:
    import jax

    return {
        **shared_operations(jax.numpy),
        "erf": jax.lax.erf,
        "rsqrt": jax.lax.rsqrt,
        "sigmoid": jax.nn.sigmoid,
        "lerp": lambda a, b, weight: a + weight * (b - a),
        "transpose": lambda x, perm: x.transpose(perm),
        "iota": lambda shape, axis, dtype: jax.lax.broadcasted_iota(np.int32, shape, axis),
    }


def torch_operations() -> Operations:
    import torch

    def iota(shape: list[int], axis: int, dtype: str) -> Any:
        line = [size if dim == axis else 1 for dim, size in enumerate(shape)]
        return torch.arange(shape[axis], dtype=torch.int32).reshape(line).expand(shape)

    return {
        **shared_operations(torch),
        **{name: getattr(torch, name) for name in ["erf", "rsqrt", "sigmoid", "lerp"]},
        "transpose": lambda x, perm: x.permute(perm),
        "iota": iota,
    }
