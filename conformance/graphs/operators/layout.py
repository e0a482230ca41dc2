import numpy as np

from conformance.graphs import sizes
from conformance.graphs.draw import Draw, draws, require
from conformance.graphs.sizes import Size
from conformance.graphs.value import Value, derived, least

SOME_DIMS = range(1, 5)
INT32_MAX = 2**31 - 1
INT64_MAX = 2**63 - 1


@draws("Reshape")
def reshape(d: Draw) -> list[Value]:
    x = d.operand(empty=True)
    shape = [sizes.same_as(d, x, axis) for axis in range(x.rank)]
    allowzero = d.flag() if d.has("allowzero") else None
    match d.one_of("merge", "split", "shuffle", "copy"):
        case "merge" if x.rank >= 2:
            axis = d.between(0, x.rank - 2)
            shape[axis : axis + 2] = [d.apply("Mul", *(sizes.as_value(d, size) for size in shape[axis : axis + 2]))]
        case "split" if x.rank >= 1:
            axis, parts = d.between(0, x.rank - 1), d.one_of(1, 2, 3)
            shape[axis : axis + 1] = [d.apply("Div", sizes.as_value(d, shape[axis]), sizes.as_value(d, parts)), parts]
        case "copy" if x.rank >= 1 and not allowzero:
            shape[d.between(0, x.rank - 1)] = 0
        case _:
            d.random.shuffle(shape)
    if shape and not x.is_empty_in_a_run and d.chance():
        shape[d.between(0, len(shape) - 1)] = -1
    # The manual's limit: only a constant 0 copies a dim.
    require(allowzero or all(isinstance(size, int) or least(sizes.dim_in(size)) > 0 for size in shape))
    return d.node(x, shape=sizes.listed(d, shape), allowzero=allowzero)


@draws("Flatten")
def flatten(d: Draw) -> list[Value]:
    x = d.operand(SOME_DIMS, empty=True)
    return d.node(x, axis=d.maybe(d.axis(x.rank), x.rank))


@draws("Squeeze")
def squeeze(d: Draw) -> list[Value]:
    x = d.operand(empty=True)
    if 1 not in x.shape:
        x = d.apply("Unsqueeze", x, axes=[d.between(0, x.rank)])
    ones = [d.either_end(axis, x.rank) for axis, dim in enumerate(x.shape) if dim == 1]
    # The manual's limit: without axes, a dim that depends on data is kept.
    if d.chance(0.3) and any(x is value for value, _ in d.graph.inputs) and not d.graph.in_subgraph:
        return d.node(x)
    return d.node(x, axes=d.random.sample(ones, d.between(1, len(ones))))


@draws("Unsqueeze")
def unsqueeze(d: Draw) -> list[Value]:
    x, count = d.operand(range(4), empty=True), d.between(1, 2)
    rank = x.rank + count
    return d.node(x, axes=[d.either_end(axis, rank) for axis in d.random.sample(range(rank), count)])


@draws("Transpose")
def transpose(d: Draw) -> list[Value]:
    x = d.operand(range(1, 6), empty=True)
    return d.node(x, perm=d.maybe(d.random.sample(range(x.rank), x.rank)))


@draws("Expand")
def expand(d: Draw) -> list[Value]:
    x = d.operand(range(4), empty=True)
    shape: list[Size] = [sizes.computed(d, x, 1, 5) for _ in range(d.between(0, 1))]
    for axis, dim in enumerate(x.shape):
        shape.append(sizes.computed(d, x, 0, 9) if dim == 1 else 1 if d.chance(0.4) else sizes.same_as(d, x, axis))
    return d.node(x, shape=sizes.listed(d, shape[d.between(0, 1) :]))


@draws("Tile")
def tile(d: Draw) -> list[Value]:
    x = d.operand(range(1, 4), empty=True)
    return d.node(x, repeats=sizes.listed(d, [sizes.computed(d, x, int(d.chance(0.9)), 3) for _ in x.shape]))


@draws("Concat")
def concat(d: Draw) -> list[Value]:
    x = d.operand(SOME_DIMS, empty=True)
    axis, pieces = d.axis(x.rank), [x] * d.between(1, 2)
    for _ in range(d.between(0, 3)):
        shape = x.shape
        shape[axis] = d.dim(0)
        pieces.insert(d.between(0, len(pieces)), d.data(shape, x.dtype))
    return d.node(*pieces, axis=axis)


@draws("Split")
def split(d: Draw) -> list[Value]:
    x = d.operand(SOME_DIMS, empty=True)
    axis, count = d.maybe(d.axis(x.rank)), d.between(1, 4)
    if d.chance():
        return d.node(x, axis=axis, num_outputs=count, outputs=count)
    dim = x.shape[axis or 0]
    parts = [sizes.computed(d, x, 0, least(dim) // max(1, count - 1)) for _ in range(count - 1)]
    rest = sizes.same_as(d, x, axis or 0)
    for part in parts:
        if isinstance(rest, int) and isinstance(part, int):
            rest -= part
        else:
            rest = d.apply("Sub", sizes.as_value(d, rest), sizes.as_value(d, part))
    return d.node(x, axis=axis, split=sizes.listed(d, [*parts, rest]), outputs=count)


@draws("Slice")
def slice_(d: Draw) -> list[Value]:
    x = d.operand(SOME_DIMS, empty=True)
    axes = d.maybe(d.axes(x.rank))
    count = len(axes) if axes else d.between(1, x.rank)
    steps = d.maybe([d.one_of(1, 1, 2, 3, -1, -1, -2, 100, INT64_MAX, -INT64_MAX) for _ in range(count)])

    def bound(far: list[int]) -> Size:
        return d.one_of(*far) if d.chance(0.4) else sizes.computed(d, x, -9, 12)

    starts, ends = [], []
    for step in steps if steps and d.has("steps") else [1] * count:
        starts.append(bound([0, 1, -INT64_MAX] if step > 0 else [-1, INT64_MAX, INT32_MAX]))
        ends.append(bound([INT64_MAX, INT32_MAX, -1] if step > 0 else [-INT64_MAX, -INT64_MAX - 1, -INT32_MAX]))
    return d.node(x, starts=sizes.listed(d, starts), ends=sizes.listed(d, ends), axes=axes, steps=steps)


@draws("Pad")
def pad(d: Draw) -> list[Value]:
    mode = d.maybe("constant", "edge", "reflect", *(["wrap"] if d.opset >= 19 else []))
    is_constant = mode in (None, "constant")
    x = d.operand(SOME_DIMS, empty=is_constant)
    axes = d.maybe(d.axes(x.rank)) if d.has("axes") else None
    lows, highs = [], []
    for axis in axes or range(x.rank):
        size = least(x.shape[axis])
        # Something is left after cropping, and a mirror image is no longer than that.
        crop = max(0, size - 1) // 2 if d.chance(0.3) else 0
        most = size - crop - 1 if mode == "reflect" else 5
        lows.append(sizes.computed(d, x, -crop, min(most, 5)) if d.chance(0.6) else 0)
        highs.append(sizes.computed(d, x, -crop, min(most, 5)) if d.chance(0.6) else 0)
    filling = d.maybe(d.data([], x.dtype)) if d.has("constant_value") else None
    pads = sizes.listed(d, lows + highs)
    return d.node(x, pads=pads, mode=mode, axes=axes, value=d.maybe(1.5), constant_value=filling)


@draws("CenterCropPad")
def center_crop_pad(d: Draw) -> list[Value]:
    x = d.operand(range(1, 4))
    axes = d.maybe(d.axes(x.rank))
    return d.node(x, shape=sizes.listed(d, [sizes.computed(d, x, 1, 9) for _ in axes or x.shape]), axes=axes)


@draws("Trilu")
def trilu(d: Draw) -> list[Value]:
    x = d.operand(range(2, 5), empty=True)
    k = d.given(d.one_of(INT32_MAX, -INT32_MAX)) if d.chance(0.1) else sizes.scalar(d, sizes.computed(d, x, -9, 9))
    return d.node(x, d.maybe(k), upper=d.flag())


@draws("DepthToSpace SpaceToDepth")
def blocks(d: Draw) -> list[Value]:
    side, shape = d.between(1, 3), d.shape(4)
    factors = [1, side * side, 1, 1] if d.operator == "DepthToSpace" else [1, 1, side, side]
    x = d.data([derived(np.multiply, dim, factor) for dim, factor in zip(shape, factors, strict=True)], d.dtype())
    return d.node(x, blocksize=side, mode=d.maybe("DCR", "CRD"))
