"""Operands that give sizes and positions, computed from shapes as exporters do. Each part is an `i64[1]`."""

from collections.abc import Sequence

import numpy as np

from conformance.graphs.draw import Draw, require
from conformance.graphs.value import Dim, Value, dim_of

# A number, or the nodes that compute one.
Size = int | Value


def dim_in(size: Size) -> Dim:
    return size if isinstance(size, int) else dim_of([int(array.item()) for array in size.arrays])


def as_value(d: Draw, size: Size) -> Value:
    return d.graph.constant(np.array([size], np.int64)) if isinstance(size, int) else size


def measured(d: Draw, x: Value, axis: int) -> Value:
    """The size of one dim."""
    axis %= x.rank
    if d.opset >= 15 and d.chance(0.3):
        return d.apply("Shape", x, start=axis, end=axis + 1)
    shape = d.apply("Shape", x)
    if d.chance(0.3):
        return d.apply("Slice", shape, starts=[axis], ends=[axis + 1])
    if d.chance():
        return d.apply("Gather", shape, as_value(d, axis))
    return d.apply("Unsqueeze", d.apply("Gather", shape, d.graph.constant(np.array(axis, np.int64))), axes=[0])


def from_data(d: Draw, low: int, high: int) -> Value:
    """A number that only the run knows: it is read from an input that is too large to specialise on."""
    return d.apply("Gather", d.integers([300], np.int64, low, high, stored=0), as_value(d, 7))


def reworked(d: Draw, size: Value) -> Value:
    """One step of arithmetic. Dividends may be negative, where `Div` rounds towards zero."""
    match d.one_of("Add", "Sub", "Sub", "Mul", "Div", "Div", "Mod", "Max", "Min", "Neg", "Abs", "Where", "scale"):
        case "Add" | "Sub" as operator:
            return d.apply(operator, size, as_value(d, d.between(1, 8)))
        case "Mul" | "Div" | "Mod" as operator:
            return d.apply(operator, size, as_value(d, d.one_of(2, 2, 3, 4, -2)))
        case "Max" | "Min" as operator:
            return d.apply(operator, size, as_value(d, d.between(0, 5)))
        case "Neg" | "Abs" as operator:
            return d.apply(operator, size)
        case "Where":
            holds = d.apply(d.one_of("Less", "Equal", "Greater"), size, as_value(d, d.between(0, 5)))
            return d.apply("Where", holds, as_value(d, d.between(0, 4)), size)
        case _:
            return scaled(d, size)


def scaled(d: Draw, size: Value) -> Value:
    """One product of exact floats is correctly rounded, so it has one right answer even next to a whole number."""
    operator, factor = d.one_of("Mul", "Div"), d.one_of(0.5, 1.5, 2.0, 3.0, 0.6, 1.2, 0.1, 1 / 3)
    product = d.apply(operator, d.cast(size, np.float32), d.graph.constant(np.array(factor, np.float32)))
    product.error = 0
    return d.cast(d.apply(d.one_of("Floor", "Ceil", "Identity"), product), np.int64)


def computed(d: Draw, x: Value, low: int, high: int) -> Size:
    """A number from `low` to `high` in every run: a constant, or a formula of a size of `x` or of data."""
    if x.rank == 0 or d.chance(0.55):
        return d.between(low, high)
    size = from_data(d, low, high) if d.chance(0.15) else measured(d, x, d.between(0, x.rank - 1))
    for _ in range(d.between(0, 3)):
        size = reworked(d, size)
    require(all(low <= array.item() <= high for array in size.arrays))
    return size


def same_as(d: Draw, x: Value, axis: int) -> Size:
    dim = x.shape[axis]
    return dim if isinstance(dim, int) and d.chance(0.7) else measured(d, x, axis)


def listed(d: Draw, sizes: Sequence[Size]) -> Value | list[int]:
    """An argument for `Draw.node`. Plain numbers may become an attribute."""
    numbers = [size for size in sizes if isinstance(size, int)]
    if len(numbers) == len(sizes):
        return numbers
    return d.apply("Concat", *(as_value(d, size) for size in sizes), axis=0)


def scalar(d: Draw, size: Size) -> Value:
    return d.given(size) if isinstance(size, int) else d.apply("Squeeze", size, axes=[0])
