"""The programs that `save_programs.py` saves, and how they declare their inputs."""

from collections.abc import Callable
from typing import Any, TypeVar

Tensor = Any
Body = TypeVar("Body", bound=Callable[..., Any])
# A negative size is dynamic in the program, and has its magnitude in the saved inputs.
Inputs = dict[str, tuple[list[int], str]]
# Each is a function of tensors, or the class of a layer that has weights.
PROGRAMS: dict[str, tuple[Callable[..., Any], Inputs]] = {}


def program(**inputs: tuple[list[int], str]) -> Callable[[Body], Body]:
    def register(body: Body) -> Body:
        PROGRAMS[body.__name__.lower()] = (body, inputs)
        return body

    return register


def floats(*shape: int) -> tuple[list[int], str]:
    return list(shape), "float32"


def ints(*shape: int) -> tuple[list[int], str]:
    """Values from 0 to 2."""
    return list(shape), "int64"
