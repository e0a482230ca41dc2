import numpy as np

from conformance.graphs.draw import Draw, draws
from conformance.graphs.value import Value, least


@draws("NonMaxSuppression")
def non_max_suppression(d: Draw) -> list[Value]:
    """Corners are whole numbers and scores are distinct. No ratio of small areas is near a threshold but 0 and 0.5."""
    (batch, count), classes = d.shape(2), d.between(1, 3)
    boxes = d.filled([batch, count, 4], np.float32, lambda sizes: d.numbers.integers(0, 6, sizes))
    scores = d.filled([batch, classes, count], np.float32, lambda sizes: d.numbers.random(sizes).argsort(-1) / 8)
    shape = d.one_of([], [1])
    return d.node(
        boxes,
        scores,
        d.given(np.full(shape, d.one_of(0, 1, 3, 100, 2**63 - 1))) if d.chance(0.9) else None,
        d.maybe(d.given(np.full(shape, d.one_of(0, 0.2137, 0.5)), np.float32)),
        d.maybe(d.given(np.full(shape, d.one_of(0, 0.25)), np.float32)),
        center_point_box=d.flag(),
    )


@draws("RoiAlign", rounds=True)
def roi_align(d: Draw) -> list[Value]:
    x, count = d.operand([4]), d.dim(0)

    def regions(sizes: tuple[int, ...]) -> np.ndarray:
        """No sample lands a whole pixel outside, where it stops counting, and no bin has a whole width."""
        starts = d.numbers.integers(-2, 5, (sizes[0], 2)) + 0.137
        return np.concatenate([starts, starts + d.numbers.integers(0, 7, starts.shape) + 0.3191], 1)

    return d.node(
        x,
        d.filled([count, 4], x.dtype, regions),
        d.integers([count], np.int64, 0, least(x.shape[0]) - 1),
        coordinate_transformation_mode=d.maybe("half_pixel", "output_half_pixel"),
        mode=d.maybe("avg"),
        output_height=d.maybe(2, 3),
        output_width=d.maybe(2, 3),
        sampling_ratio=d.maybe(0, 1, 2),
        spatial_scale=d.maybe(0.5, 1.0),
    )
