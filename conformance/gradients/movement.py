"""Uses of the operators that move elements about. Most are linear, so central differences are exact."""

import numpy as np
import torch

from conformance.gradients.use import Use, node, without
from conformance.gradients.values import ANY, Regime

MATRIX, CUBE = ANY.of(3, 4), ANY.of(2, 3, 2)
# Both repeat a position.
ROWS = np.array([[2, 0], [-1, 1]])
ELEMENTS = np.array([[0, 2, 1, 1], [0, 1, 2, 1]])

LAYOUT = [
    node("Reshape", None, MATRIX, [2, -1]),
    node("Flatten <axis = 2>", None, CUBE),
    node("Squeeze", None, ANY.of(1, 1)),
    node("Unsqueeze", None, ANY.of(), [0, 1]),
    node("Transpose <perm = [2, 0, 1]>", None, CUBE),
    node("Expand", None, ANY.of(3, 1), [2, 3, 4]),
    node("Tile", None, MATRIX, [2, 3]),
    node("Concat <axis = 1>", None, MATRIX, ANY.of(3, 1), MATRIX),
    node("Split <axis = 1, num_outputs = 4>", None, MATRIX, results="y, unused, y1, y2"),
    node("Split <axis = 1>", None, MATRIX, [1, 2, 1], results="unused, y, y1"),
    node("Slice", None, MATRIX, [-1, 0], [-9, 3], [1, 0], [-2, 2]),
    node("Pad", None, MATRIX, [1, 0, 0, 2], ANY.of()),
    node('Pad <mode = "reflect">', None, MATRIX, [1, 2, 2, 1]),
    node('Pad <mode = "edge">', None, MATRIX, [1, 2, 0, 3]),
    node('Pad <mode = "wrap">', None, MATRIX, [1, 2, 0, 3]),
    node("CenterCropPad", None, MATRIX, [5, 2]),
    node("Trilu <upper = 0>", None, MATRIX, 1),
    node("DepthToSpace <blocksize = 2>", None, ANY.of(1, 8, 1, 2)),
    node("SpaceToDepth <blocksize = 2>", None, ANY.of(1, 2, 2, 4)),
]


def scatter_with(reduction: str, in_torch: str) -> Use:
    return node(
        f'ScatterElements <reduction = "{reduction}">',
        lambda x, updates: x.scatter_reduce(0, torch.tensor(ELEMENTS), updates, in_torch),
        *(MATRIX, ELEMENTS, ANY.of(2, 4)),
    )


INDEXING = [
    node("Gather <axis = 1>", None, MATRIX, ROWS),
    node("GatherElements", lambda x: x.gather(0, torch.tensor(ELEMENTS)), MATRIX, ELEMENTS),
    node("GatherND", None, MATRIX, ROWS),
    node(
        "Scatter <axis = 1>",
        lambda x, u: x.scatter(1, torch.tensor([[3], [0], [1]]), u),
        MATRIX,
        [[3], [0], [1]],
        ANY.of(3, 1),
        opset=9,
    ),
    scatter_with("add", "sum"),
    scatter_with("mul", "prod"),
    scatter_with("max", "amax"),
    scatter_with("min", "amin"),
    node("ScatterND", None, MATRIX, [[2], [0]], ANY.of(2, 4)),
    node('ScatterND <reduction = "add">', None, MATRIX, [[1, 3], [1, 3]], ANY.of(2)),
    node("TensorScatter", None, ANY.of(2, 3, 2), ANY.of(2, 1, 2), [2, 0]),
    node("OneHot", None, [2, 0, 1], 4, ANY.of(2)),
    node("ReverseSequence", None, MATRIX, [3, 1, 2, 2]),
    node("Compress <axis = 1>", None, MATRIX, np.array([True, False, True])),
    # Two elements that round to one number in f16 are a corner.
    node("TopK", None, MATRIX, [2], results="y, positions", regimes=without(Regime.HALF)),
    node("Unique", None, ANY.of(5), regimes=without(Regime.HALF)),
]

OTHERS = [
    Use(
        """c = Greater(x0, x1)
           y = If(c) <then_branch = a () => (t) { t = Mul(x2, x0) }, else_branch = b () => (e) { e = Sin(x2) }>""",
        [ANY.of(), 0.0, MATRIX],
    ),
    Use(
        """none = SequenceEmpty() one = SequenceInsert(none, x0) two = SequenceInsert(one, x1)
           y = ConcatFromSequence <axis = 0> (two)""",
        [MATRIX, MATRIX],
        lambda *x: torch.cat(x),
        regimes=without(Regime.HALF),
    ),
    Use(
        "s = SequenceConstruct(x0, x1) t = SequenceErase(s, x2) y = SequenceAt(t, x2) y1 = SequenceAt(s, x2)",
        [MATRIX, MATRIX, 0],
    ),
    Use("s = SplitToSequence(x0) y = SequenceAt(s, x1)", [MATRIX, 1]),
    node("OptionalGetElement", torch.clone, MATRIX),
]

USES = LAYOUT + INDEXING + OTHERS
