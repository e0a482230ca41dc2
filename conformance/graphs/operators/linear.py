import numpy as np
from numpy.typing import DTypeLike

from conformance.graphs.draw import Draw, draws, require, type_code
from conformance.graphs.value import Dim, Shape, Value, derived


def right_factor(d: Draw, x: Value) -> list[Dim]:
    if d.chance(0.15):
        return [x.shape[-1]]
    return [*d.shape(d.one_of(0, 0, 0, 1)), *d.stretching_to(x.shape[:-2]), x.shape[-1], d.dim()]


@draws("MatMul", rounds=True)
def matmul(d: Draw) -> list[Value]:
    x = d.operand(range(1, 5), empty=True)
    return d.node(x, d.data(right_factor(d, x), x.dtype))


@draws("Gemm", rounds=True)
def gemm(d: Draw) -> list[Value]:
    a, trans_a, trans_b, columns = d.operand([2], "f"), d.flag(), d.flag(), d.dim()
    rows, inner = a.shape[::-1] if trans_a else a.shape
    b = d.data([columns, inner] if trans_b else [inner, columns], a.dtype)
    c = d.data(d.stretching_to([rows, columns]), a.dtype) if d.opset < 11 or d.chance(0.7) else None
    return d.node(a, b, c, transA=trans_a, transB=trans_b, alpha=d.maybe(0.3, -2.0), beta=d.maybe(0.0, 0.7, 1.0))


@draws("Einsum", rounds=True)
def einsum(d: Draw) -> list[Value]:
    dims, dtype = dict(zip("aZcd", d.shape(4), strict=True)), d.dtype()
    batch = d.shape(d.between(0, 1)) if d.chance(0.3) else None
    dots = "" if batch is None else "..."
    terms = ["".join(d.random.choices("aZcd", k=d.between(1, 3))) for _ in range(d.one_of(1, 2, 2, 3))]
    operands = [
        d.data([*(d.at_times_one(dim) for dim in batch or []), *(dims[letter] for letter in term)], dtype)
        for term in terms
    ]
    equation = d.one_of(",", ", ").join(dots + term for term in terms)
    if d.chance(0.8):
        letters = sorted(set("".join(terms)))
        equation += "->" + dots + "".join(d.random.sample(letters, d.between(0, len(letters))))
    return d.node(*operands, equation=equation)


def quantised(d: Draw, shape: Shape, dtype: DTypeLike) -> Value:
    """Within 7 bits, since ONNX Runtime's sums of two products saturate on some processors."""
    low = -64 if np.dtype(dtype).kind == "i" else 0
    return d.integers(shape, dtype, low, low + 127)


def scale(d: Draw, shape: Shape, dtype: DTypeLike = np.float32, times: float = 1) -> Value:
    """Powers of two. Scaling by them is exact, so even a tie has one right answer."""
    return d.filled(shape, dtype, lambda sizes: times * 2.0 ** d.numbers.integers(-5, -1, sizes))


def eight_bits(d: Draw) -> type:
    return d.one_of(np.uint8, np.int8)


@draws("MatMulInteger QLinearMatMul")
def quantised_matmul(d: Draw) -> list[Value]:
    a = quantised(d, d.shape(d.between(2, 3)), eight_bits(d))
    b = quantised(d, [a.shape[-1], d.dim()], eight_bits(d))
    columns: list[Dim] = d.one_of([], [1], b.shape[1:])
    a_zero, b_zero = quantised(d, [], a.dtype), quantised(d, columns, b.dtype)
    if d.operator == "MatMulInteger":
        return d.node(a, b, d.maybe(a_zero), d.maybe(b_zero))
    scales = scale(d, []), scale(d, columns), scale(d, [], times=16)
    return d.node(a, scales[0], a_zero, b, scales[1], b_zero, scales[2], quantised(d, [], a.dtype))


def granularity(d: Draw, x: Value) -> tuple[list[Dim], dict[str, int | None]]:
    """The shape of the scales, and the attributes that go with it: for the tensor, for an axis or for blocks."""
    if d.opset < 13 or d.chance(0.4):
        return [], {}
    axis = d.axis(x.rank)
    if d.opset < 21 or d.chance():
        return [x.shape[axis]], {"axis": None if axis == 1 else axis}
    shape, block = x.shape, d.between(2, 4)
    shape[axis] = derived(lambda size: -(-size // block), shape[axis])
    return shape, {"axis": axis, "block_size": block}


@draws("QuantizeLinear")
def quantize(d: Draw) -> list[Value]:
    x = d.operand(range(1, 5), "f", exact=True)
    (shape, attributes), dtype = granularity(d, x), d.dtype(2)
    if d.chance(0.7):
        return d.node(x, scale(d, shape, x.dtype), quantised(d, shape, dtype), outputs=1, **attributes)
    return d.node(x, scale(d, shape, x.dtype), output_dtype=d.maybe(type_code(dtype)), outputs=1, **attributes)


@draws("DequantizeLinear", rounds=True)
def dequantize(d: Draw) -> list[Value]:
    x = quantised(d, d.shape(d.between(1, 4)), d.dtype())
    shape, attributes = granularity(d, x)
    zero = None if x.dtype == np.int32 else d.maybe(quantised(d, shape, x.dtype))
    return d.node(x, d.uniform(shape, d.dtype(1), 0.01, 0.08), zero, outputs=1, **attributes)


@draws("DynamicQuantizeLinear")
def dynamic_quantize(d: Draw) -> list[Value]:
    """The range is 255 times a power of two, so the scale is exact."""
    low = -d.one_of(0, 3, 100, 255)

    def spanning(sizes: tuple[int, ...]) -> np.ndarray:
        steps = d.numbers.integers(4 * low, 4 * (low + 255), sizes) / 4
        require(steps.size >= 2)
        steps.flat[:2] = low, low + 255
        return steps / 32

    return d.node(d.filled(d.shape(d.between(1, 3)), np.float32, spanning), outputs=3)
