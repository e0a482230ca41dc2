"""A tensor compiler: symbolic shapes, sharding completion, fusion, and vectorised code through MLIR.

>>> import numpy as np
>>> program = parse("func twice(%x: f32[N]) { %y = add(%x, %x) return %y }")
>>> program.compile().run({"x": np.float32([1, 2])})
{'y': array([2., 4.], dtype=float32)}
"""

from typing import TYPE_CHECKING, Any

from ._native import VERSION, Array
from .errors import (
    Error,
    FileError,
    InputError,
    InternalError,
    InvalidError,
    ParseError,
    Place,
    RunError,
    UnsupportedError,
)
from .executable import Executable
from .optimizers import Adam, Sgd
from .options import Options
from .program import Program, load, parse, parse_stablehlo
from .records import Check, CheckedStage, Contender, Factor, KernelProfile, Layout, Search, Type
from .session import Session
from .training import Checkpoints, Schedule, Step, Training

if TYPE_CHECKING:
    from .jax import from_jax as from_jax
    from .torch import from_torch as from_torch
else:

    def __getattr__(name: str) -> Any:
        """PyTorch and JAX are slow to import and need not be installed, so each is imported only when asked for."""
        if name == "from_jax":
            from .jax import from_jax

            return from_jax
        if name == "from_torch":
            from .torch import from_torch

            return from_torch
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__version__ = VERSION
__all__ = [
    "Adam",
    "Array",
    "Check",
    "CheckedStage",
    "Checkpoints",
    "Contender",
    "Error",
    "Executable",
    "Factor",
    "FileError",
    "InputError",
    "InternalError",
    "InvalidError",
    "KernelProfile",
    "Layout",
    "Options",
    "ParseError",
    "Place",
    "Program",
    "RunError",
    "Schedule",
    "Search",
    "Session",
    "Sgd",
    "Step",
    "Training",
    "Type",
    "UnsupportedError",
    "load",
    "parse",
    "parse_stablehlo",
]
