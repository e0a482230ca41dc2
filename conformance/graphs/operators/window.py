import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from conformance.graphs import sizes
from conformance.graphs.draw import Draw, draws, require
from conformance.graphs.operators.linear import eight_bits, quantised, scale
from conformance.graphs.value import Dim, Value, derived, least

SAME = ("SAME_UPPER", "SAME_LOWER")


@dataclass
class Windows:
    kernel: list[int]
    strides: list[int] | None
    dilations: list[int] | None
    pads: list[int] | None
    auto_pad: str | None

    @classmethod
    def draw(cls, d: Draw, rank: int, auto_pad: bool = True) -> "Windows":
        """Padding is narrower than the kernel."""
        kernel = d.several(rank, 1, 4)
        mode = d.one_of(None, None, None, "NOTSET", "VALID", *SAME) if auto_pad else None
        pads = d.maybe([d.between(0, size - 1) for size in kernel * 2]) if mode in (None, "NOTSET") else None
        # With SAME, ONNX Runtime refuses dilations in a convolution, and pads as if there were none in a pool.
        can_dilate = d.has("dilations") and mode not in SAME
        dilations = d.maybe(d.several(rank, 1, 2)) if can_dilate else None
        strides = d.maybe(d.several(rank, 1, 3))
        if strides and mode in SAME:
            # With longer strides, ONNX Runtime pads by a negative amount, and TensorFlow, whose mode it is, by none.
            strides = [min(stride, size + 1) for stride, size in zip(strides, kernel, strict=True)]
        return cls(kernel, strides, dilations, pads, mode)

    def attributes(self) -> dict[str, Any]:
        return {"strides": self.strides, "dilations": self.dilations, "pads": self.pads, "auto_pad": self.auto_pad}

    def stride(self, axis: int) -> int:
        return self.strides[axis] if self.strides else 1

    def overhang(self, axis: int) -> int:
        """How much longer one window is than the padding at both ends."""
        span = (self.kernel[axis] - 1) * (self.dilations[axis] if self.dilations else 1) + 1
        return span - (sum(self.pads[axis :: len(self.kernel)]) if self.pads else 0)

    def count(self, axis: int, dim: Dim) -> Dim:
        return derived(lambda size: (size - self.overhang(axis)) // self.stride(axis) + 1, dim)

    def fits(self, x: Value) -> bool:
        return self.auto_pad in SAME or all(least(dim) >= self.overhang(axis) for axis, dim in enumerate(x.shape[2:]))


def image_shape(d: Draw, channels: int) -> list[Dim]:
    return [d.one_of(1, 2, d.dim()), channels, *d.shape(d.one_of(1, 2, 2, 3), 2)]


def groups_of(d: Draw, x: Value) -> tuple[int, int]:
    """A number of groups, and the channels in each."""
    channels = least(x.shape[1])
    require(channels == x.shape[1])
    groups = d.one_of(*(count for count in range(1, channels + 1) if channels % count == 0))
    return groups, channels // groups


@draws("Conv", rounds=True)
def conv(d: Draw) -> list[Value]:
    x = d.operand(range(3, 6))
    (groups, channels), windows = groups_of(d, x), Windows.draw(d, x.rank - 2)
    require(windows.fits(x))
    filters = groups * d.between(1, 3)
    weights, bias = d.data([filters, channels, *windows.kernel], x.dtype), d.maybe(d.data([filters], x.dtype))
    return d.node(x, weights, bias, group=groups, kernel_shape=d.maybe(windows.kernel), **windows.attributes())


@draws("ConvInteger QLinearConv")
def quantised_conv(d: Draw) -> list[Value]:
    x = quantised(d, image_shape(d, d.between(1, 4)), eight_bits(d))
    (groups, channels), windows = groups_of(d, x), Windows.draw(d, x.rank - 2)
    require(windows.fits(x))
    filters = groups * d.between(1, 3)
    weights = quantised(d, [filters, channels, *windows.kernel], eight_bits(d))
    x_zero, w_zero = quantised(d, [], x.dtype), quantised(d, [], weights.dtype)
    if d.operator == "ConvInteger":
        return d.node(x, weights, d.maybe(x_zero), d.maybe(w_zero), group=groups, **windows.attributes())
    operands = [x, scale(d, []), x_zero, weights, scale(d, d.one_of([], [filters])), w_zero]
    result = [scale(d, [], times=16), quantised(d, [], x.dtype)]
    bias = d.maybe(d.integers([filters], np.int32, -900, 900))
    return d.node(*operands, *result, bias, group=groups, **windows.attributes())


@draws("ConvTranspose", rounds=True)
def conv_transpose(d: Draw) -> list[Value]:
    x = d.operand(range(3, 6))
    (groups, channels), windows = groups_of(d, x), Windows.draw(d, x.rank - 2)
    filters, axes = d.between(1, 3), range(x.rank - 2)
    weights = d.data([groups * channels, filters, *windows.kernel], x.dtype)
    extra = d.maybe([d.between(0, windows.stride(axis) - 1) for axis in axes])
    output_shape = None
    if windows.auto_pad in SAME:
        # The padding that SAME asks for must not be negative.
        require(all(windows.kernel[axis] >= windows.stride(axis) for axis in axes))
    elif not windows.pads and windows.auto_pad != "VALID" and all(isinstance(dim, int) for dim in x.shape[2:]):
        whole = [(least(x.shape[2 + axis]) - 1) * windows.stride(axis) + windows.overhang(axis) for axis in axes]
        output_shape = d.maybe([max(1, size - d.between(0, 3)) for size in whole])
    bias = d.maybe(d.data([groups * filters], x.dtype))
    return d.node(
        x, weights, bias, group=groups, output_padding=extra, output_shape=output_shape, **windows.attributes()
    )


def pool(d: Draw, x: Value, **named: Any) -> list[Value]:
    windows = Windows.draw(d, x.rank - 2)
    # A dilated window could step over all elements, and hold only padding.
    require(not windows.dilations or min(map(least, x.shape[2:])) >= 2)
    ceil_mode = None if windows.auto_pad in SAME else d.flag()
    # The manual's limit.
    require(not (ceil_mode and named.get("count_include_pad") and windows.dilations))
    # A window that is longer than the input still counts, if by less than a stride. What it divides by is open.
    require(windows.fits(x) or not (named.get("count_include_pad") or windows.dilations))
    results = d.node(x, kernel_shape=windows.kernel, ceil_mode=ceil_mode, **windows.attributes(), **named)
    require(not results[0].is_empty_in_a_run)
    return results


@draws("MaxPool")
def max_pool(d: Draw) -> list[Value]:
    outputs = d.between(1, len(d.schema.outputs))
    return pool(d, d.operand(range(3, 6), exact=outputs == 2), outputs=outputs, storage_order=d.maybe(0, 0, 1))


@draws("AveragePool LpPool", rounds=True)
def smooth_pool(d: Draw) -> list[Value]:
    return pool(d, d.operand(range(3, 6)), count_include_pad=d.flag(), p=d.maybe(1, 2, 3))


@draws("GlobalAveragePool GlobalLpPool GlobalMaxPool", rounds=True)
def global_pool(d: Draw) -> list[Value]:
    return d.node(d.operand(range(3, 6)), p=d.maybe(1, 2, 3))


@draws("MaxUnpool")
def max_unpool(d: Draw) -> list[Value]:
    """The windows tile the image, so each position is written once, and means the same with `output_shape`."""
    shape = image_shape(d, d.between(1, 3))
    kernel = d.several(len(shape) - 2, 1, 2)
    shape[2:] = [derived(np.multiply, dim, size) for dim, size in zip(shape[2:], kernel, strict=True)]
    x = d.data(shape, d.dtype())
    maxima, places = Draw(d.graph, "MaxPool").node(x, kernel_shape=kernel, strides=kernel, outputs=2)
    return d.node(maxima, places, d.maybe(d.apply("Shape", x)), kernel_shape=kernel, strides=kernel)


@draws("Col2Im", rounds=True)
def col2im(d: Draw) -> list[Value]:
    image = d.data(image_shape(d, d.between(1, 2)), np.float32)
    windows = Windows.draw(d, image.rank - 2, auto_pad=False)
    require(windows.fits(image))
    # Except in two dims, ONNX Runtime's dilations differ from the reference's.
    require(image.rank == 4 or not windows.dilations)
    counts = [windows.count(axis, dim) for axis, dim in enumerate(image.shape[2:])]
    rows = least(image.shape[1]) * math.prod(windows.kernel)
    x = d.data([image.shape[0], rows, derived(lambda *sizes: math.prod(sizes), *counts)], d.dtype(kinds="f"))
    shape = sizes.listed(d, [sizes.same_as(d, image, axis) for axis in range(2, image.rank)])
    return d.node(x, image_shape=shape, block_shape=windows.kernel, **windows.attributes())


@draws("CausalConvWithState", rounds=True)
def causal_conv(d: Draw) -> list[Value]:
    batch, channels, length = d.dim(), d.between(1, 4), d.between(2, 4)
    x = d.data([batch, channels, d.dim()], d.dtype())
    weights, bias = d.data([channels, 1, length], x.dtype), d.maybe(d.data([channels], x.dtype))
    past = d.maybe(d.data([batch, channels, length - 1], x.dtype))
    return d.node(x, weights, bias, past, activation=d.maybe("none", "silu", "swish"), outputs=2)
