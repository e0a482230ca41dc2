import numpy as np

from conformance.graphs.draw import Draw, draws, require, type_code
from conformance.graphs.value import Shape, Value, magnitude


def with_extremes(d: Draw, x: Value) -> Value:
    """`x`, or now and then floats like it among which are infinities and NaN."""
    if not x.is_float or d.chance(0.7):
        return x
    return d.filled(x.shape, x.dtype, lambda sizes: d.numbers.choice([np.inf, -np.inf, np.nan, 0, 1.5, -2], sizes))


def any_bits(d: Draw, shape: Shape, dtype: np.dtype) -> Value:
    limits = np.iinfo(dtype)
    return d.integers(shape, dtype, int(limits.min), int(limits.max))


@draws("Abs Identity Neg Not Relu BitwiseNot")
def exact_unary(d: Draw) -> list[Value]:
    return d.node(d.operand(empty=True))


@draws("Ceil Floor Round Sign")
def stepped(d: Draw) -> list[Value]:
    return d.node(d.operand(exact=True, empty=True))


@draws("Asinh Atan Cos Cosh Erf Exp HardSwish Mish Sigmoid Sin Sinh Softplus Softsign Tanh", rounds=True)
def smooth(d: Draw) -> list[Value]:
    x = d.operand(kinds="f", empty=True)
    if d.operator not in ("Cosh", "Exp", "Sinh") and d.chance(0.15):
        x = d.uniform(x.shape, x.dtype, -60, 60)
    return d.node(x)


@draws("Acos Acosh Asin Atanh Log Reciprocal Sqrt Tan", rounds=True)
def with_a_domain(d: Draw) -> list[Value]:
    """Outside its domain, each gives NaN or an infinity."""
    x = d.operand(exact=True, empty=True)
    if d.chance():
        low, high = {"Acosh": (1, 9), "Log": (0.01, 9), "Sqrt": (0, 9)}.get(d.operator, (-1, 1))
        x = d.uniform(x.shape, x.dtype, low, high)
    return d.node(x)


@draws("Celu Elu Gelu HardSigmoid LeakyRelu Selu Swish", rounds=True)
def activation(d: Draw) -> list[Value]:
    return d.node(
        d.operand(empty=True),
        alpha=d.maybe(0.1, 0.5, 2.0),
        beta=d.maybe(0.25, 0.6),
        gamma=d.maybe(0.5, 3.0),
        approximate=d.maybe("none", "tanh"),
    )


@draws("Shrink ThresholdedRelu", rounds=True)
def thresholded(d: Draw) -> list[Value]:
    x = d.operand(kinds="f", exact=True, empty=True)
    return d.node(x, alpha=d.maybe(0.5, -1.0, 2.0), bias=d.maybe(0.5, 1.5), lambd=d.maybe(0.25, 1.5))


@draws("IsInf IsNaN")
def classification(d: Draw) -> list[Value]:
    return d.node(with_extremes(d, d.operand(empty=True)), detect_negative=d.flag(), detect_positive=d.flag())


def pair(d: Draw, exact: bool = False) -> list[Value]:
    x = d.operand(exact=exact, empty=True)
    return d.random.sample([x, d.partner(x, exact=exact)], 2)


@draws("Add Mul Sub", rounds=True)
def arithmetic(d: Draw) -> list[Value]:
    x, y = pair(d)
    if x.dtype.kind == "u" and d.chance():
        x = any_bits(d, x.shape, x.dtype)
    return d.node(x, y)


@draws("And Or Xor BitwiseAnd BitwiseOr BitwiseXor Equal Greater GreaterOrEqual Less LessOrEqual")
def exact_binary(d: Draw) -> list[Value]:
    x, y = pair(d, exact=True)
    if x.dtype.kind in "iu" and d.chance(0.3):
        x = any_bits(d, x.shape, x.dtype)
    return d.node(with_extremes(d, x), y)


def divisor(d: Draw, x: Value) -> Value:
    choices = {"f": [-3, -0.75, 0.5, 1, 2, 2.5], "i": [-4, -3, 1, 2, 3, 7], "u": [1, 2, 3, 7]}[x.dtype.kind]
    return d.filled(d.stretching_to(x.shape), x.dtype, lambda sizes: d.numbers.choice(choices, sizes))


@draws("Div Mod", rounds=True)
def division(d: Draw) -> list[Value]:
    x = d.operand(exact=d.operator == "Mod", empty=True)
    fmod = 1 if x.is_float and d.opset < 28 else d.flag()
    # ONNX Runtime takes `fmod` of integers in f64.
    if not x.is_float and not (fmod and x.dtype.itemsize == 8) and d.chance(0.3):
        x = any_bits(d, x.shape, x.dtype)
    return d.node(x, divisor(d, x), fmod=fmod)


@draws("Pow", rounds=True)
def power(d: Draw) -> list[Value]:
    x = d.operand(exact=True, empty=True)
    dtype = x.dtype if d.opset < 12 or d.chance() else d.dtype(1)
    exponents = [0, 1, 2, 3] + ([0.5, -1, -0.5, 2.5] if x.is_float and dtype.kind == "f" else [])
    shape = d.one_of([], d.stretching_to(x.shape))
    return d.node(x, d.filled(shape, dtype, lambda sizes: d.numbers.choice(exponents, sizes)))


@draws("BitShift")
def shift(d: Draw) -> list[Value]:
    x = d.operand(empty=True)
    counts = d.integers(d.stretching_to(x.shape), x.dtype, 0, 8 * x.dtype.itemsize - 1)
    return d.node(d.one_of(x, any_bits(d, x.shape, x.dtype)), counts, direction=d.one_of("LEFT", "RIGHT"))


def operands(d: Draw) -> list[Value]:
    x = d.operand(empty=True)
    others = [d.data(d.stretching_to(x.shape) if d.opset >= 8 else x.shape, x.dtype) for _ in range(d.between(0, 3))]
    return d.random.sample([x, *others], len(others) + 1)


@draws("Max Min")
def extreme(d: Draw) -> list[Value]:
    return d.node(*operands(d))


@draws("Mean Sum", rounds=True)
def total(d: Draw) -> list[Value]:
    return d.node(*operands(d))


@draws("PRelu", rounds=True)
def parametric_relu(d: Draw) -> list[Value]:
    x = d.operand()
    return d.node(x, d.data(d.stretching_to(x.shape), x.dtype))


@draws("Where")
def where(d: Draw) -> list[Value]:
    x = Draw(d.graph, "Identity").operand(empty=True)
    return d.node(d.data(d.stretching_to(x.shape), np.bool_), *d.random.sample([x, d.partner(x)], 2))


@draws("Clip")
def clip(d: Draw) -> list[Value]:
    x = d.operand(empty=True)
    if d.opset < 11:
        return d.node(x, min=d.maybe(-1.0, 0.0, 0.5), max=d.maybe(0.75, 6.0))
    return d.node(x, min=d.maybe(d.data([], x.dtype)), max=d.maybe(d.data([], x.dtype)))


@draws("Dropout")
def dropout(d: Draw) -> list[Value]:
    x = d.operand(empty=True)
    if d.opset < 12:
        # The mask is undefined outside training.
        return d.node(x, ratio=d.maybe(0.3))
    ratio, training = d.maybe(d.given(0.3, np.float32)), d.maybe(d.given(False, np.bool_))
    return d.node(x, ratio, training, seed=d.maybe(1), outputs=d.between(1, 2))


@draws("Cast CastLike")
def cast(d: Draw) -> list[Value]:
    x, dtype = d.operand(exact=True, empty=True), d.any_dtype()
    if x.dtype.kind in "iu" and d.chance(0.3):
        x = any_bits(d, x.shape, x.dtype)
        # Through f32, as ONNX Runtime goes, a large integer is rounded twice.
        require(dtype != np.float16)
    if x.is_float and dtype.kind == "u":
        # A float outside the integer's range is undefined.
        x = d.apply("Abs", x)
    if x.dtype == np.float64 and dtype == np.float16:
        require(magnitude([array - array.astype(np.float32) for array in x.arrays]) == 0)
    if d.operator == "Cast":
        return d.node(x, to=type_code(dtype))
    return d.node(x, d.data(d.shape(d.between(0, 1)), dtype))
