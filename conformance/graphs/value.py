"""A value of a graph under construction, with what it holds in each of the graph's runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

# Each graph is drawn for this many sets of sizes at once.
RUNS = 2

# A size: the same in all runs, or one for each run.
Dim = int | tuple[int, ...]
Shape = Sequence[Dim]


def dim_of(sizes: Sequence[int]) -> Dim:
    return sizes[0] if len(set(sizes)) == 1 else tuple(sizes)


def size_in(run: int, dim: Dim) -> int:
    return dim if isinstance(dim, int) else dim[run]


def least(dim: Dim) -> int:
    return dim if isinstance(dim, int) else min(dim)


def derived(formula: Callable[..., int], *dims: Dim) -> Dim:
    return dim_of([int(formula(*(size_in(run, dim) for dim in dims))) for run in range(RUNS)])


def magnitude(arrays: Sequence[np.ndarray]) -> float:
    """The greatest finite absolute value."""
    return max((float(np.abs(a[np.isfinite(a)].astype(np.float64)).max(initial=0)) for a in arrays), default=0)


@dataclass(eq=False)
class Value:
    name: str
    # One for each run.
    arrays: Sequence[np.ndarray]
    # How far a correct implementation may be from `arrays`. With 0, the value is exact.
    error: float = 0.0

    @property
    def dtype(self) -> np.dtype:
        return self.arrays[0].dtype

    @property
    def rank(self) -> int:
        return self.arrays[0].ndim

    @property
    def shape(self) -> list[Dim]:
        return [dim_of(sizes) for sizes in zip(*(array.shape for array in self.arrays), strict=True)]

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    @property
    def is_empty_in_a_run(self) -> bool:
        return any(array.size == 0 for array in self.arrays)

    @property
    def is_finite(self) -> bool:
        return all(np.isfinite(array).all() for array in self.arrays)
