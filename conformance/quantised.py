"""Quantised layers as quantisers write them, against ONNX Runtime."""

from collections.abc import Iterator
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike

from conformance.harness import Batch, Case
from conformance.sketch import Sketch, cases_of

ROWS = (1, 2, 7, 33)
COLUMNS = (1, 5, 16, 49, 64, 130)
DEPTHS = (1, 3, 8, 31, 64, 258)


def bytes_of_either_sign(s: Sketch) -> DTypeLike:
    return s.pick(np.uint8, np.int8)


def zero_point(s: Sketch, dtype: DTypeLike, *shape: int) -> str:
    middle = 128 if dtype == np.uint8 else 0
    return s.weight(s.pick(np.zeros(shape, dtype), np.full(shape, middle, dtype), s.codes(dtype, *shape)))


def unsaturating(s: Sketch, dtype: DTypeLike, *shape: int) -> str:
    """A weight of 7 bits. With more, ONNX Runtime's integer products saturate on some processors."""
    return s.weight(s.codes(dtype, *shape) // 2)


def dequantised(s: Sketch, codes: str, dtype: DTypeLike, axis: int = 0, *channels: int) -> str:
    return s.apply("DequantizeLinear", codes, s.weight(s.scales(*channels)), zero_point(s, dtype, *channels), axis=axis)


def dequantised_weight(s: Sketch, shape: list[int], axis: int) -> str:
    dtype, channels = bytes_of_either_sign(s), s.pick([], [shape[axis]])
    return dequantised(s, s.weight(s.codes(dtype, *shape)), dtype, axis, *channels)


def activation(s: Sketch, shape: list[int], *labels: str | None) -> str:
    if s.pick(True, False, False):
        return s.input(s.reals(*shape), *labels)
    dtype = bytes_of_either_sign(s)
    return dequantised(s, s.input(s.codes(dtype, *shape), *labels), dtype)


def gives_reals_and_codes(s: Sketch, y: str) -> None:
    # Sums of up to 258 products near 1, which ONNX Runtime adds in f32.
    s.gives(y, within=1e-4)
    s.gives_codes(s.apply("QuantizeLinear", y, s.weight(10 * s.scales()), zero_point(s, bytes_of_either_sign(s))))


def matmul_of_dequantised(s: Sketch) -> None:
    depth, columns = s.pick(*DEPTHS), s.pick(*COLUMNS)
    x = activation(s, [2, s.pick(*ROWS), depth], "B", "S")
    if s.flip():
        weight = s.apply("Transpose", dequantised_weight(s, [columns, depth], s.pick(0, 0, 1)))
    else:
        weight = dequantised_weight(s, [depth, columns], s.pick(1, 1, 0))
    gives_reals_and_codes(s, s.apply("MatMul", x, weight))


def gemm_of_dequantised(s: Sketch) -> None:
    rows, depth, columns, flip_a, flip_b = s.pick(*ROWS), s.pick(*DEPTHS), s.pick(*COLUMNS), s.flip(), s.flip()
    x = activation(s, [depth, rows] if flip_a else [rows, depth])
    weight = dequantised_weight(s, [columns, depth] if flip_b else [depth, columns], int(not flip_b))
    bias = s.maybe(lambda: s.weight(s.reals(columns)))
    gives_reals_and_codes(s, s.apply("Gemm", x, weight, bias, transA=flip_a, transB=flip_b, alpha=s.pick(1.0, 0.5)))


def window(s: Sketch) -> tuple[list[int], list[int], dict[str, Any]]:
    """The shapes of an image and of a filter, and the attributes."""
    groups, inward, outward = s.pick((1, s.pick(1, 3, 8, 19), s.pick(*COLUMNS)), (2, 4, 17), (s.pick(5, 33), 1, 1))
    size, spatial = s.pick(1, 3, 3, 4), s.pick(1, 2, 2)
    attributes = {"group": groups, "strides": [s.pick(1, 2)] * spatial, "pads": [s.pick(0, size // 2)] * 2 * spatial}
    return [2, groups * inward, *[s.pick(4, 9)] * spatial], [groups * outward, inward, *[size] * spatial], attributes


def conv_of_dequantised(s: Sketch) -> None:
    image, weight, attributes = window(s)
    bias = s.maybe(lambda: s.weight(s.reals(weight[0])))
    x = activation(s, image, "B", None, "H")
    gives_reals_and_codes(s, s.apply("Conv", x, dequantised_weight(s, weight, 0), bias, **attributes))


def rows_of_dequantised(s: Sketch) -> None:
    table = dequantised_weight(s, [s.pick(20, 33), 20], s.pick(0, 1))
    s.gives(s.apply("Gather", table, s.input(s.rng.integers(-20, 20, (2, 5)), "B", "S")))


def matmul_of_integers(s: Sketch) -> None:
    depth, columns, dtype = s.pick(*DEPTHS), s.pick(*COLUMNS), bytes_of_either_sign(s)
    x, _, zero = s.node("DynamicQuantizeLinear", s.input(s.reals(2, s.pick(*ROWS), depth), "B", "S"), outputs=3)
    weight_zero = s.maybe(lambda: zero_point(s, dtype, *s.pick([], [columns])))
    s.gives(s.apply("MatMulInteger", x, unsaturating(s, dtype, depth, columns), zero, weight_zero))


def conv_of_integers(s: Sketch) -> None:
    image, weight, attributes = window(s)
    if s.flip():
        x, _, zero = s.node("DynamicQuantizeLinear", s.input(s.reals(*image), "B"), outputs=3)
    else:
        x, zero = s.input(s.codes(np.uint8, *image), "B"), zero_point(s, np.uint8)
    weight_zero = s.maybe(lambda: zero_point(s, np.uint8))
    s.gives(s.apply("ConvInteger", x, unsaturating(s, np.uint8, *weight), zero, weight_zero, **attributes))


def nibbles(s: Sketch, is_signed: bool, *shape: int) -> str:
    codes = s.rng.integers(0, 16, shape) - 8 * is_signed
    return s.weight(codes.astype(ml_dtypes.int4 if is_signed else ml_dtypes.uint4))


def matmul_of_four_bits(s: Sketch) -> None:
    is_signed, block, columns = s.flip(), s.pick(16, 32, 6, 0), s.pick(*COLUMNS)
    depth = s.pick(32, 96, 35)
    shape = [-(-depth // block), columns] if block else [columns]
    zeros = s.maybe(lambda: nibbles(s, is_signed, *shape))
    codes, scales = nibbles(s, is_signed, depth, columns), s.weight(s.scales(*shape))
    weight = s.apply("DequantizeLinear", codes, scales, zeros, axis=int(not block), block_size=block)
    s.gives(weight, s.apply("MatMul", s.input(s.reals(s.pick(*ROWS), depth), "S"), weight))


def rounding_to_four_bits(s: Sketch) -> None:
    scale, zero = s.weight(np.float32(0.25)), nibbles(s, s.flip())
    s.gives(s.apply("DequantizeLinear", s.apply("QuantizeLinear", s.input(s.reals(3, 17)), scale, zero), scale, zero))


def matmul_n_bits(s: Sketch) -> None:
    bits, block, columns = s.pick(4, 4, 4, 8, 2), s.pick(16, 32, 128), s.pick(*COLUMNS)
    depth = s.pick(block, 3 * block, 3 * block - 5, 2048)
    blocks = -(-depth // block)
    zeros = s.maybe(lambda: s.weight(s.codes(np.uint8, columns, -(-blocks * bits // 8))))
    if bits == 4 and s.pick(True, False, False):
        zeros = s.weight(8 + s.reals(columns, blocks))
    codes, scales = s.weight(s.codes(np.uint8, columns, blocks, block * bits // 8)), s.weight(s.scales(columns, blocks))
    inputs = [s.input(s.reals(2, s.pick(*ROWS), depth), "B", "S"), codes, scales, zeros, ""]
    bias = s.maybe(lambda: s.weight(s.reals(columns)))
    (y,) = s.microsoft("MatMulNBits", *inputs, bias, K=depth, N=columns, bits=bits, block_size=block)
    s.gives(y)


def gather_of_blocks(s: Sketch) -> None:
    rows, width, bits, is_signed = 9, s.pick(32, 96), s.pick(4, 8, 0), s.flip()
    if bits:
        table = s.weight(s.codes(np.uint8, rows, width * bits // 8))
        zeros = s.maybe(lambda: s.weight(s.codes(np.uint8, rows, width // 16 * bits // 8)))
    else:
        table, zeros = nibbles(s, is_signed, rows, width), s.maybe(lambda: nibbles(s, is_signed, rows, width // 16))
    inputs = [
        table,
        s.input(s.rng.integers(-rows, rows, (2, 3)), "B", "S"),
        s.weight(s.scales(rows, width // 16)),
        zeros,
    ]
    s.gives(*s.microsoft("GatherBlockQuantized", *inputs, bits=bits or 4, block_size=16))


def product_to_float(s: Sketch) -> None:
    rows, depth, columns, dtype = s.pick(*ROWS), s.pick(*DEPTHS), s.pick(*COLUMNS), bytes_of_either_sign(s)
    channels, bias = s.pick([], [columns]), s.maybe(lambda: s.weight(s.reals(columns)))
    weight, scale = unsaturating(s, dtype, depth, columns), s.weight(s.scales(*channels))
    zero = s.maybe(lambda: zero_point(s, dtype, *channels))
    s.gives(*s.microsoft("DynamicQuantizeMatMul", s.input(s.reals(rows, depth), "S"), weight, scale, zero, bias))
    x, x_scale, x_zero = s.input(s.codes(np.uint8, rows, depth), "S"), s.weight(s.scales()), zero_point(s, np.uint8)
    s.gives(*s.microsoft("MatMulIntegerToFloat", x, weight, x_scale, scale, x_zero, zero, bias))


def parameters(s: Sketch, dtype: DTypeLike, times: float = 1) -> list[str]:
    return [s.weight(np.float32(times) * s.scales()), zero_point(s, dtype)]


def q_gemm(s: Sketch) -> None:
    rows, depth, columns, flip_a, flip_b = s.pick(*ROWS), s.pick(*DEPTHS), s.pick(*COLUMNS), s.flip(), s.flip()
    dtype, channels = bytes_of_either_sign(s), s.pick([], [columns])
    x = [s.input(s.codes(np.uint8, *([depth, rows] if flip_a else [rows, depth]))), *parameters(s, np.uint8)]
    weight = unsaturating(s, dtype, *([columns, depth] if flip_b else [depth, columns]))
    bias = s.maybe(lambda: s.weight(s.rng.integers(-5000, 5000, columns, np.int32)))
    inputs = [*x, weight, s.weight(s.scales(*channels)), zero_point(s, dtype, *channels), bias]
    attributes: dict[str, Any] = {"transA": flip_a, "transB": flip_b, "alpha": s.pick(1.0, 0.5)}
    s.gives(*s.microsoft("QGemm", *inputs, **attributes))
    s.gives_codes(*s.microsoft("QGemm", *inputs, *parameters(s, np.uint8, 10), **attributes))


def q_linear(s: Sketch) -> None:
    dtype, is_last = bytes_of_either_sign(s), s.flip()
    x, y = ([s.input(s.codes(dtype, 2, 5, 6, 7), "B"), *parameters(s, dtype)] for _ in range(2))
    out, chances = (
        parameters(s, dtype),
        [s.weight(np.float32(1 / 256)), s.weight(np.iinfo(dtype).min + np.zeros((), dtype))],
    )
    pool = {"kernel_shape": [3, 2], "pads": [1, 0, 1, 0], "count_include_pad": s.flip(), "channels_last": is_last}
    nodes: list[tuple[str, list[str], dict[str, Any]]] = [
        ("QLinearAdd", x + y + out, {}),
        ("QLinearMul", x + y + out, {}),
        ("QLinearSigmoid", x + out, {}),
        ("QLinearLeakyRelu", x + out, {"alpha": 0.2}),
        ("QLinearGlobalAveragePool", x + out, {"channels_last": is_last}),
        ("QLinearAveragePool", x + out, pool),
        ("QLinearSoftmax", x + chances, {"axis": s.pick(1, -1), "opset": s.pick(11, 13)}),
        ("QLinearConcat", out + x + y, {"axis": 2}),
        ("QLinearWhere", [s.input(s.reals(6, 7) > 0), *x, *y, *out], {}),
    ]
    for operator, inputs, attributes in nodes:
        s.gives_codes(*s.microsoft(operator, *inputs, **attributes))
    (real,) = s.microsoft("DequantizeLinear", *x)
    s.gives_codes(*s.microsoft("QuantizeLinear", real, *out))


def q_attention(s: Sketch) -> None:
    dtype, channels = bytes_of_either_sign(s), s.pick([], [48])
    x, weight = s.input(s.codes(np.uint8, 2, 5, 12), "B", "S"), unsaturating(s, dtype, 12, 48)
    scales = [s.weight(s.scales() / 2), s.weight(s.scales(*channels) / 2)]
    mask = s.maybe(lambda: s.input(np.array([5, 3], np.int32), "B"))
    inputs = [x, weight, s.weight(s.reals(48)), *scales, mask, zero_point(s, np.uint8), zero_point(s, dtype, *channels)]
    s.gives(*s.microsoft("QAttention", *inputs, num_heads=2, unidirectional=s.flip()))


def q_embed_norm(s: Sketch) -> None:
    ids = [s.input(s.rng.integers(0, count, (2, 5), np.int32), "B", "S") for count in (20, 2)]
    codes = [s.weight(s.codes(np.uint8, *shape)) for shape in ([20, 24], [8, 24], [2, 24], [24], [24])]
    scales, zeros = [s.weight(s.scales()) for _ in codes], [zero_point(s, np.uint8) for _ in codes]
    mask = s.input(np.int32(np.arange(5) < [[5], [2]]), "B", "S")
    s.gives(*s.microsoft("QEmbedLayerNormalization", *ids, *codes, mask, *scales, *zeros, outputs=2))


def q_lstm(s: Sketch) -> None:
    directions, hidden = s.pick(1, 2), 6
    shape = s.pick([directions], [directions, 4 * hidden])
    weights = [unsaturating(s, np.int8, directions, depth, 4 * hidden) for depth in (5, hidden)]
    scaling = [name for _ in weights for name in (s.weight(s.scales(*shape) / 2), s.weight(np.zeros(shape, np.int8)))]
    inputs = [s.input(s.reals(4, 2, 5), "T", "B"), *weights, s.weight(s.reals(directions, 8 * hidden)), *[""] * 4]
    direction = "forward" if directions == 1 else "bidirectional"
    results = s.microsoft("DynamicQuantizeLSTM", *inputs, *scaling, outputs=3, hidden_size=hidden, direction=direction)
    # ONNX Runtime rounds the inputs and the states to 8 bits.
    s.gives(*results, within=0.02)


DRAWERS = (
    *(matmul_of_dequantised, gemm_of_dequantised, conv_of_dequantised, rows_of_dequantised),
    *(matmul_of_integers, conv_of_integers, product_to_float, q_gemm, q_linear, q_attention, q_embed_norm, q_lstm),
    *(matmul_of_four_bits, rounding_to_four_bits, matmul_n_bits, gather_of_blocks),
)


def cases(batch: Batch) -> Iterator[Case]:
    return cases_of(DRAWERS, batch)
