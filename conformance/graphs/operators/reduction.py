import numpy as np

from conformance.graphs.draw import Draw, draws
from conformance.graphs.value import Value

SOME_DIMS = range(1, 5)


def reduce(d: Draw, x: Value) -> list[Value]:
    axes = d.maybe(d.axes(x.rank)) if x.rank else None
    if axes is None and len(d.schema.inputs) > 1 and d.chance(0.3):
        axes = []
    return d.node(x, axes=axes, keepdims=d.flag(), noop_with_empty_axes=d.maybe(0, 1))


@draws("ReduceL1 ReduceSum ReduceSumSquare", rounds=True)
def total(d: Draw) -> list[Value]:
    return reduce(d, d.operand(empty=True))


@draws("ReduceMax ReduceMin")
def extreme(d: Draw) -> list[Value]:
    return reduce(d, d.operand(empty=d.opset >= 20))


@draws("ReduceMean", rounds=True)
def mean(d: Draw) -> list[Value]:
    return reduce(d, d.operand())


@draws("ReduceL2 ReduceLogSumExp", rounds=True)
def smooth(d: Draw) -> list[Value]:
    return reduce(d, d.operand(kinds="f"))


@draws("ReduceLogSum", rounds=True)
def log_sum(d: Draw) -> list[Value]:
    return reduce(d, d.uniform(d.shape(d.between(0, 3)), d.dtype(kinds="f"), 0.25, 3))


def factors(d: Draw) -> Value:
    """Their products neither overflow nor vanish."""
    dtype, shape = d.dtype(), d.shape(d.between(1, 3))
    if dtype.kind == "f":
        return d.uniform(shape, dtype, 0.9, 1.1)
    rare = -1 if dtype.kind == "i" else 0
    return d.filled(shape, dtype, lambda sizes: d.numbers.choice([1, rare, 2], sizes, p=[0.8, 0.19, 0.01]))


@draws("ReduceProd", rounds=True)
def product(d: Draw) -> list[Value]:
    return reduce(d, factors(d))


@draws("ArgMax ArgMin")
def position(d: Draw) -> list[Value]:
    x = d.operand(SOME_DIMS, exact=True)
    return d.node(x, axis=d.maybe(d.axis(x.rank)), keepdims=d.flag(), select_last_index=d.flag())


@draws("CumProd CumSum", rounds=True)
def cumulative(d: Draw) -> list[Value]:
    x = d.operand(SOME_DIMS, empty=True) if d.operator == "CumSum" else factors(d)
    return d.node(x, d.given(d.axis(x.rank), d.one_of(np.int32, np.int64)), exclusive=d.flag(), reverse=d.flag())


@draws("Hardmax")
def hardmax(d: Draw) -> list[Value]:
    x = d.operand(SOME_DIMS, exact=True)
    return d.node(x, axis=d.maybe(d.axis(x.rank)))


@draws("LogSoftmax Softmax", rounds=True)
def softmax(d: Draw) -> list[Value]:
    x = d.operand(SOME_DIMS, empty=True)
    if d.chance(0.15):
        x = d.uniform(x.shape, x.dtype, -200, 200)
    return d.node(x, axis=d.maybe(d.axis(x.rank)))
