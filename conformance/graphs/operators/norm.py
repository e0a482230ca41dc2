import numpy as np

from conformance.graphs.draw import Draw, draws, require
from conformance.graphs.value import Value, least


def epsilon(d: Draw) -> float | None:
    return d.maybe(1e-3, 0.1)


def require_spread(x: Value, axes: tuple[int, ...], groups: int | None = None) -> None:
    """Dividing by a small deviation magnifies the rounding of the mean."""
    for array in x.arrays:
        grouped = array.reshape(len(array), groups, -1) if groups else array
        require(grouped.astype(np.float64).std(axes).min() > 0.1 * max(1, np.abs(array).max()))


@draws("BatchNormalization", rounds=True)
def batch_norm(d: Draw) -> list[Value]:
    x = d.operand(range(2, 6))
    scale, bias, mean = (d.data([x.shape[1]], x.dtype) for _ in range(3))
    operands = x, scale, bias, mean, d.uniform([x.shape[1]], x.dtype, 0.25, 3)
    if d.has("training_mode") and d.chance(0.3):
        require_spread(x, (0, *range(2, x.rank)))
        return d.node(*operands, epsilon=epsilon(d), momentum=d.maybe(0.75), training_mode=1, outputs=3)
    return d.node(*operands, epsilon=epsilon(d), momentum=d.maybe(0.75), spatial=d.maybe(1))


@draws("InstanceNormalization", rounds=True)
def instance_norm(d: Draw) -> list[Value]:
    x = d.operand(range(3, 6))
    require_spread(x, tuple(range(2, x.rank)))
    return d.node(x, d.data([x.shape[1]], x.dtype), d.data([x.shape[1]], x.dtype), epsilon=epsilon(d))


@draws("GroupNormalization", rounds=True)
def group_norm(d: Draw) -> list[Value]:
    groups = d.between(1, 3)
    channels = groups * d.between(1, 3)
    x = d.data([d.dim(), channels, *d.shape(d.between(1, 2), 3)], d.dtype())
    require_spread(x, (2,), groups)
    return d.node(x, d.data([channels], x.dtype), d.data([channels], x.dtype), num_groups=groups, epsilon=epsilon(d))


@draws("LayerNormalization RMSNormalization", rounds=True)
def layer_norm(d: Draw) -> list[Value]:
    x = d.operand(range(1, 5))
    axis = d.maybe(d.axis(x.rank))
    first = x.rank - 1 if axis is None else axis % x.rank
    require_spread(x, tuple(range(first, x.rank)))
    shape = x.shape[first:] if d.chance(0.8) else d.stretching_to(x.shape)
    scale, bias = d.data(shape, x.dtype), d.maybe(d.data(shape, x.dtype))
    outputs = d.between(1, len(d.schema.outputs))
    return d.node(x, scale, B=bias, axis=axis, epsilon=epsilon(d), stash_type=d.maybe(1), outputs=outputs)


@draws("MeanVarianceNormalization", rounds=True)
def mean_variance_norm(d: Draw) -> list[Value]:
    x = d.operand([4])
    axes = d.maybe([0, 2, 3], [0, 1, 2, 3], [2, 3], [1])
    require_spread(x, tuple(axes or [0, 2, 3]))
    return d.node(x, axes=axes)


@draws("LpNormalization", rounds=True)
def lp_norm(d: Draw) -> list[Value]:
    x = d.operand(range(1, 5), exact=True)
    return d.node(x, axis=d.maybe(d.axis(x.rank)), p=d.maybe(1, 2))


@draws("LRN", rounds=True)
def local_response_norm(d: Draw) -> list[Value]:
    alpha, beta, bias = d.maybe(0.01, 0.5), d.maybe(0.5, 1.0), d.maybe(2.0)
    return d.node(d.operand([4]), size=d.one_of(1, 3, 5), alpha=alpha, beta=beta, bias=bias)


@draws("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", rounds=True)
def loss(d: Draw) -> list[Value]:
    x = d.operand(range(2, 5))
    batch, classes, *rest = x.shape
    ignored = d.maybe(0, 1, -100)
    choices = [*range(least(classes)), *([-100] if ignored == -100 else [])]
    labels = d.filled([batch, *rest], d.dtype(1), lambda sizes: d.numbers.choice(choices, sizes))
    # The mean of no labels is undefined.
    require(all((array != ignored).any() for array in labels.arrays))
    weights, reduction = d.maybe(d.uniform([classes], x.dtype, 0.5, 2)), d.maybe("none", "sum", "mean")
    outputs = d.between(1, len(d.schema.outputs))
    return d.node(x, labels, weights, ignore_index=ignored, reduction=reduction, outputs=outputs)
