import math

import numpy as np

from conformance.graphs import sizes
from conformance.graphs.draw import Draw, draws, require
from conformance.graphs.value import Dim, Shape, Value, least

SOME_DIMS = range(1, 5)


def positions(d: Draw, shape: Shape, dim: Dim) -> Value:
    """They may count from the end since opset 11."""
    return d.integers(shape, d.dtype(1), -least(dim) if d.opset >= 11 else 0, least(dim) - 1)


def within(d: Draw, shape: Shape) -> list[Dim]:
    return [dim if d.chance(0.7) else d.between(1, least(dim)) for dim in shape]


@draws("Gather")
def gather(d: Draw) -> list[Value]:
    x = d.operand(SOME_DIMS)
    axis = d.maybe(d.axis(x.rank))
    return d.node(x, positions(d, d.shape(d.between(0, 2), 0), x.shape[axis or 0]), axis=axis)


@draws("GatherElements")
def gather_elements(d: Draw) -> list[Value]:
    x = d.operand(SOME_DIMS)
    axis, shape = d.maybe(d.axis(x.rank)), within(d, x.shape)
    shape[axis or 0] = d.dim(0)
    return d.node(x, positions(d, shape, x.shape[axis or 0]), axis=axis)


@draws("GatherND")
def gather_nd(d: Draw) -> list[Value]:
    x = d.operand(SOME_DIMS)
    batch = d.between(0, x.rank - 1) if d.has("batch_dims") and d.chance() else 0
    bounds = np.array([least(dim) for dim in x.shape[batch : d.between(batch + 1, x.rank)]])
    shape = [*x.shape[:batch], *d.shape(d.between(0, 2), 0), len(bounds)]
    tuples = d.filled(shape, np.int64, lambda sizes: d.numbers.integers(-bounds, bounds, sizes))
    return d.node(x, tuples, batch_dims=batch or d.maybe(0))


def reduction_of(d: Draw, x: Value) -> str | None:
    if not d.has("reduction") or x.dtype == np.bool_:
        return None
    return d.maybe("none", "add", "mul", *(["max", "min"] if d.opset >= 18 else []))


def updates_for(d: Draw, x: Value, shape: Shape, reduction: str | None) -> Value:
    """Products and sums of these stay small."""
    if reduction in ("add", "mul"):
        return d.integers(shape, np.int8, 0, 2, stored=0) if x.dtype == np.int8 else d.uniform(shape, x.dtype, 0, 2.5)
    return d.data(shape, x.dtype)


@draws("Scatter ScatterElements", rounds=True)
def scatter_elements(d: Draw) -> list[Value]:
    x = d.operand(SOME_DIMS)
    axis, reduction = d.maybe(d.axis(x.rank)), reduction_of(d, x)
    along, shape = axis or 0, within(d, x.shape)
    size = least(x.shape[along])
    shape[along] = count = d.between(0 if d.chance(0.1) else 1, min(size, 4))

    def distinct(sizes: tuple[int, ...]) -> np.ndarray:
        """Without a reduction, two writes to one place are undefined."""
        whole = list(sizes)
        whole[along] = size
        return d.numbers.random(whole).argsort(along).take(range(count), along) - (size if d.chance() else 0)

    indices = d.filled(shape, d.dtype(1), distinct) if reduction in (None, "none") else positions(d, shape, size)
    return d.node(x, indices, updates_for(d, x, shape, reduction), axis=axis, reduction=reduction)


@draws("ScatterND", rounds=True)
def scatter_nd(d: Draw) -> list[Value]:
    x = d.operand(SOME_DIMS)
    reduction, length = reduction_of(d, x), d.between(1, x.rank)
    bounds = [least(dim) for dim in x.shape[:length]]
    grid, repeats = d.several(d.between(0, 2), 1, 2), reduction not in (None, "none")
    require(repeats or math.prod(grid) <= math.prod(bounds))
    places = np.unravel_index(d.numbers.choice(math.prod(bounds), grid, replace=repeats), bounds)
    tuples = np.stack(places, -1) - d.one_of(0, 1) * np.array(bounds)
    indices = d.filled(tuples.shape, np.int64, lambda _: tuples)
    return d.node(x, indices, updates_for(d, x, [*grid, *x.shape[length:]], reduction), reduction=reduction)


@draws("TensorScatter")
def tensor_scatter(d: Draw) -> list[Value]:
    cache = d.operand(range(3, 5))
    axis, mode = d.maybe(d.either_end(d.between(1, cache.rank - 1), cache.rank)), d.maybe("linear", "circular")
    shape, size = cache.shape, least(cache.shape[axis or -2])
    shape[axis or -2] = length = d.between(1, size)
    starts = d.integers(shape[:1], np.int64, 0, 2 * size if mode == "circular" else size - length)
    return d.node(cache, d.data(shape, cache.dtype), d.maybe(starts), axis=axis, mode=mode)


@draws("OneHot")
def one_hot(d: Draw) -> list[Value]:
    dtype = d.one_of(np.int64, np.int64, np.int32, np.float32)
    indices = d.filled(
        d.shape(d.between(1, 3)), dtype, lambda sizes: d.numbers.integers(-7 * (d.opset >= 11), 8, sizes)
    )
    depth = sizes.computed(d, indices, 1, 9)
    depth = d.cast(d.one_of(sizes.scalar, sizes.as_value)(d, depth), d.one_of(np.int64, dtype))
    values = d.data([2], d.one_of(np.float32, np.int64, np.int32))
    return d.node(indices, depth, values, axis=d.maybe(d.axis(indices.rank + 1)))


@draws("ReverseSequence")
def reverse_sequence(d: Draw) -> list[Value]:
    x, batch = d.operand(range(2, 5)), d.between(0, 1)
    lengths = d.integers([x.shape[batch]], np.int64, 1, least(x.shape[1 - batch]))
    return d.node(x, lengths, **({} if batch and d.chance() else {"batch_axis": batch, "time_axis": 1 - batch}))


@draws("NonZero")
def nonzero(d: Draw) -> list[Value]:
    return d.node(d.operand(SOME_DIMS, exact=True, empty=True))


@draws("Compress")
def compress(d: Draw) -> list[Value]:
    x = d.operand(SOME_DIMS)
    axis = d.maybe(d.axis(x.rank))
    return d.node(x, d.data(within(d, [x.shape[axis or 0]]), np.bool_), axis=axis)


@draws("TopK")
def top_k(d: Draw) -> list[Value]:
    x = d.operand(SOME_DIMS, exact=True)
    axis = d.maybe(d.axis(x.rank))
    size = least(x.shape[-1 if axis is None else axis])
    if d.opset < 10:
        return d.node(x, k=d.between(1, size), axis=axis, outputs=2)
    # The order is undefined where `sorted` is 0.
    count = sizes.listed(d, [sizes.computed(d, x, 0, size)])
    return d.node(x, K=count, axis=axis, largest=d.flag(), sorted=d.maybe(1), outputs=2)


@draws("Unique")
def unique(d: Draw) -> list[Value]:
    if d.chance():
        return d.node(d.operand(SOME_DIMS, exact=True), sorted=d.flag(), outputs=d.between(1, 4))
    shape: list[Dim] = [*d.several(d.between(1, 3), 1, 2)]
    axis = d.axis(len(shape))
    shape[axis] = d.dim()
    x = d.filled(shape, d.dtype(), lambda sizes: d.numbers.integers(0, 2, sizes))
    return d.node(x, axis=axis, sorted=d.flag(), outputs=d.between(1, 4))
