from typing import Any

import numpy as np

from conformance.graphs import sizes
from conformance.graphs.draw import Draw, draws, require
from conformance.graphs.value import Value

SCALES = (0.2, 1 / 3, 0.5, 0.6, 0.75, 1, 1.2, 1.5, 5 / 3, 2, 2, 2.5, 3)


def image(d: Draw, mode: str | None) -> Value:
    kinds = "fiu" if mode in (None, "nearest") else "f"
    if d.chance():
        return d.operand([4], kinds)
    return d.data([d.between(1, 2), d.between(1, 2), d.dim(), d.one_of(d.dim(), d.between(10, 40))], d.dtype(0, kinds))


def scales_for(d: Draw, choices: tuple[float, ...]) -> list[float]:
    return [1, 1, d.one_of(*choices), d.one_of(*choices)]


def require_new_sizes(x: Value, y: Value, axes: list[int]) -> None:
    require(all(a.shape[axis] != b.shape[axis] for a, b in zip(x.arrays, y.arrays, strict=True) for axis in axes))


@draws("Upsample", rounds=True)
def upsample(d: Draw) -> list[Value]:
    mode = d.maybe("nearest", "linear")
    x, scales = image(d, mode), [float(scale) for scale in scales_for(d, tuple(s for s in SCALES if s >= 1))]
    return d.node(x, scales=scales if d.opset < 9 else d.given(scales, np.float32), mode=mode)


@draws("Resize", rounds=True)
def resize(d: Draw) -> list[Value]:
    mode = d.maybe("nearest", "linear", *(["cubic"] if d.opset >= 11 else []))
    x = image(d, mode)
    results = resize_by_scales(d, x, mode) if d.opset < 11 else resize_in_any_way(d, x, mode)
    require(not results[0].is_empty_in_a_run)
    return results


def resize_by_scales(d: Draw, x: Value, mode: str | None) -> list[Value]:
    scales = scales_for(d, SCALES)
    return d.node(x, d.given(scales, np.float32), mode=mode)


def resize_in_any_way(d: Draw, x: Value, mode: str | None) -> list[Value]:
    transformations = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_crop_and_resize"]
    if d.opset >= 19:
        transformations.append("half_pixel_symmetric")
    if d.opset < 13 and mode in (None, "nearest"):
        transformations.append("tf_half_pixel_for_nn")
    transformation = d.maybe(*transformations)
    named: dict[str, Any] = {"mode": mode, "coordinate_transformation_mode": transformation}
    if transformation == "tf_half_pixel_for_nn":
        # As TensorFlow has it. Rounding up would shift the batch and the channels too.
        named["nearest_mode"] = "floor"
    elif mode in (None, "nearest"):
        named["nearest_mode"] = d.maybe("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    else:
        named["antialias"] = d.one_of(None, None, 0, 1)
    if mode == "cubic":
        named |= {"cubic_coeff_a": d.maybe(-0.5, -0.75), "exclude_outside": d.flag()}

    named["axes"] = d.maybe([2, 3], [3, 2], [-2, -1]) if d.has("axes") else None
    axes = named["axes"] or range(4)
    is_spatial = [axis % 4 >= 2 for axis in axes]
    if d.opset < 13:
        named["roi"] = named["scales"] = d.graph.constant(np.zeros(0, np.float32))
    if transformation == "tf_crop_and_resize":
        # No sample lands on the image's edge, where rounding would choose between a pixel and the filling.
        starts = [d.one_of(0.13, 0.31, -0.217) if spatial else 0 for spatial in is_spatial]
        ends = [d.one_of(0.61, 0.87, 1.193) if spatial else 1 for spatial in is_spatial]
        named |= {"roi": d.given(starts + ends, np.float32), "extrapolation_value": d.maybe(7.0)}
    scales: list[float] = []
    if transformation != "tf_crop_and_resize" and d.chance():
        scales = [d.one_of(*SCALES) if spatial else 1 for spatial in is_spatial]
        named["scales"] = d.given(scales, np.float32)
    else:
        target = [
            sizes.computed(d, x, 1, 30) if spatial else sizes.same_as(d, x, axis)
            for axis, spatial in zip(axes, is_spatial, strict=True)
        ]
        named["sizes"] = sizes.listed(d, target)
        # Unlike the standard and its reference, ONNX Runtime resizes nothing if a policy meets negative axes.
        if named["axes"] and min(named["axes"]) >= 0:
            named["keep_aspect_ratio_policy"] = d.maybe("stretch", "not_larger", "not_smaller")
    [y] = d.node(x, **named)
    if transformation == "tf_crop_and_resize":
        # ONNX Runtime does not crop a dim whose size stays.
        require_new_sizes(x, y, [2, 3])
    if named.get("antialias"):
        # With this filter, ONNX Runtime copies along a dim whose size stays, whatever its scale.
        keeps_ratio = named.get("keep_aspect_ratio_policy") in ("not_larger", "not_smaller")
        scaled = [axis for axis, scale in zip(axes, scales, strict=False) if scale != 1]
        require_new_sizes(x, y, [2, 3] if keeps_ratio else scaled)
    return [y]


@draws("GridSample", rounds=True)
def grid_sample(d: Draw) -> list[Value]:
    x = d.operand([4, 5] if d.opset >= 20 else [4], "f")
    prefix = "bi" if d.opset < 20 else ""
    mode = d.maybe("nearest", prefix + "linear", prefix + "cubic")
    # Sixteenths are exact, so even a tie between two nearest pixels has one right answer.
    shape = [x.shape[0], *d.shape(x.rank - 2), x.rank - 2]
    grid = d.filled(shape, x.dtype, lambda sizes: d.numbers.integers(-26, 27, sizes) / 16)
    return d.node(x, grid, mode=mode, align_corners=d.flag(), padding_mode=d.maybe("zeros", "border", "reflection"))


@draws("AffineGrid", rounds=True)
def affine_grid(d: Draw) -> list[Value]:
    rank = d.between(2, 3)
    theta = d.data([d.dim(), rank, rank + 1], d.dtype())
    size = [sizes.same_as(d, theta, 0), 3, *(sizes.computed(d, theta, 2, 7) for _ in range(rank))]
    return d.node(theta, size=sizes.listed(d, size), align_corners=d.flag())
