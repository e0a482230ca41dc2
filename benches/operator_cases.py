"""One node of each ONNX operator, with operands of a size that models use."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

MANUAL = Path(__file__).parents[1] / "docs/onnx.md"
TOKENS, IMAGE = (8, 128, 768), (1, 64, 112, 112)
# ONNX Runtime has no kernel for their newest form.
NOT_IN_OPSET_22 = ("GlobalLpPool", "RoiAlign", "Bernoulli", "Multinomial")


@dataclass
class Case:
    name: str
    model: onnx.ModelProto
    feeds: dict[str, np.ndarray]
    # How many codes a result may be off by.
    steps: int
    is_random: bool


@dataclass
class Operand:
    draw: Callable[[np.random.Generator], np.ndarray]
    is_weight: bool = False


CASES: dict[str, Callable[[], Case]] = {}


def real(*shape: int, low: float = -2, high: float = 2, dtype: DTypeLike = np.float32) -> Operand:
    return Operand(lambda rng: rng.uniform(low, high, shape).astype(dtype))


def whole(high: int, *shape: int, dtype: DTypeLike = np.int64) -> Operand:
    return Operand(lambda rng: rng.integers(0, high, shape).astype(dtype))


def distinct(high: int, *shape: int) -> Operand:
    """Along the last dim."""
    return Operand(lambda rng: rng.random((*shape[:-1], high)).argsort(-1)[..., : shape[-1]])


def weight(*shape: int) -> Operand:
    return Operand(real(*shape, low=-0.1, high=0.1).draw, is_weight=True)


def codes(*shape: int) -> Operand:
    return Operand(lambda rng: rng.integers(-60, 60, shape, np.int8), is_weight=True)


def given(numbers: ArrayLike, dtype: DTypeLike = np.int64) -> Operand:
    return Operand(lambda _: np.asarray(numbers, dtype), is_weight=True)


def floats(numbers: ArrayLike) -> Operand:
    return given(numbers, np.float32)


def newest_opset(operator: str) -> int:
    """Deprecated operators are timed in their last opset."""
    others = {"Upsample": 9, "Scatter": 10, "TensorScatter": 24, "Swish": 24, "CumProd": 26}
    return (others | dict.fromkeys(NOT_IN_OPSET_22, 21)).get(operator, 23)


def build(name: str, operands: Sequence[Operand | None], outputs: int, attributes: dict[str, Any]) -> Case:
    operator, rng = name.split()[0], np.random.default_rng(0)
    names = [f"x{number}" if operand else "" for number, operand in enumerate(operands)]
    arrays = {key: (each.draw(rng), each.is_weight) for key, each in zip(names, operands, strict=True) if each}
    feeds = {key: array for key, (array, is_weight) in arrays.items() if not is_weight}
    inputs = [
        helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape) for k, x in feeds.items()
    ]
    weights = [numpy_helper.from_array(array, key) for key, (array, is_weight) in arrays.items() if is_weight]
    results = [f"y{number}" for number in range(outputs)]
    node = helper.make_node(operator, names, results, **attributes)
    graph = helper.make_graph([node], operator, inputs, [onnx.ValueInfoProto(name=y) for y in results], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", newest_opset(operator))], ir_version=10)
    is_random = operator.startswith(("Bernoulli", "Multinomial"))
    return Case(name, model, feeds, int(operator.startswith("QLinear")), is_random)


def case(names: str, *operands: Operand | None, outputs: int = 1, variant: str = "", **attributes: Any) -> None:
    for operator in names.split():
        name = f"{operator} {variant}".strip()
        CASES[name] = lambda name=name: build(name, operands, outputs, attributes)  # type: ignore[misc]


def untimed() -> list[str]:
    table = MANUAL.read_text().split("| family | operators |\n| --- | --- |\n")[1].split("\n\n")[0]
    listed = [operator for row in table.splitlines() for operator in row.split("|")[2].strip().split(", ")]
    return sorted(set(listed) - {name.split()[0] for name in CASES})


x, image, positive, unit = real(*TOKENS), real(*IMAGE), real(*TOKENS, low=1), real(*TOKENS, low=-0.9, high=0.9)
flags, integers = whole(2, *TOKENS, dtype=bool), whole(1000, *TOKENS, dtype=np.int32)
channel = Operand(real(64, low=0.5).draw, is_weight=True)

case("Abs Asinh Atan Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid HardSwish IsInf IsNaN LeakyRelu Mish Neg", x)
case("Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Swish Tanh ThresholdedRelu Identity Dropout", x)
case("Acos Asin Atanh Tan", unit)
case("Acosh Log Reciprocal Sqrt", positive)
case("Exp Log Sin Tanh", real(*TOKENS, low=1, dtype=np.float64), variant="f64")
case("Add Sub Mul Div Max Min Mean Sum Equal Greater GreaterOrEqual Less LessOrEqual", x, positive)
case("Pow", positive, x)
case("Mod", x, positive, fmod=1)
case("Mod Div", integers, given(7, np.int32), variant="i32")
case("And Or Xor", flags, flags)
case("Not", flags)
case("BitwiseAnd BitwiseOr BitwiseXor", integers, integers)
case("BitwiseNot", integers)
case("BitShift", whole(1000, *TOKENS, dtype=np.uint32), whole(8, *TOKENS, dtype=np.uint32), direction="LEFT")
case("Cast", x, to=onnx.TensorProto.FLOAT16)
case("CastLike", x, given(0))
case("Clip", x, floats(-1), floats(1))
case("PRelu", image, weight(64, 1, 1))
case("Where", flags, x, x)

case("EyeLike", real(1024, 1024))
case("CenterCropPad", image, given([100, 120]), axes=[2, 3])
case("Concat", image, image, axis=1)
case("DepthToSpace SpaceToDepth", image, blocksize=2)
case("Expand", real(8, 1, 768), given(TOKENS))
case("Flatten", x)
case("Reshape", x, given([-1, 64]))
case("Squeeze", image, given([0]))
case("Unsqueeze", x, given([0]))
for mode in ("constant", "reflect", "edge", "wrap"):
    case("Pad", image, given([0, 0, 3, 3] * 2), mode=mode, variant=mode)
case("Slice", image, given([0, 1]), given([112, 112]), given([2, 3]), given([2, 2]))
case("Split", x, outputs=3, num_outputs=3, axis=2)
case("Tile", real(8, 128, 96), given([1, 2, 4]))
case("Transpose", image, perm=[0, 2, 3, 1])
case("Transpose", real(8, 128, 12, 64), perm=[0, 2, 1, 3], variant="heads")
case("Trilu", real(4, 512, 512))

case("Compress", real(1024, 768), whole(2, 1024, dtype=bool), axis=0)
case("Gather", weight(30000, 768), whole(30000, 8, 128))
case("Gather", x, whole(768, 512), axis=2, variant="last axis")
case("GatherElements", x, whole(768, *TOKENS), axis=2)
case("GatherND", x, whole(8, 1024, 2))
case("NonZero", flags)
case("OneHot", whole(1000, 1024), given(1000), floats([0, 1]))
case("ReverseSequence", real(128, 8, 768), given([128, 100, 50, 1] * 2))
case("Scatter ScatterElements", x, distinct(768, 8, 128, 64), real(8, 128, 64), axis=2)
case("ScatterND", real(1024, 768), Operand(lambda rng: rng.permutation(1024)[:256, None]), real(256, 768))
case("TensorScatter", real(2, 8, 1024, 64), real(2, 8, 1, 64), given([100, 200]))
case("TopK", real(8, 50000), given([50]), outputs=2)
case("TopK", real(4096, 64), given([2]), outputs=2, variant="short rows")
case("Unique", whole(5000, 100000))

REDUCTIONS = "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceSum ReduceSumSquare"
for axis in (1, 2):
    case(REDUCTIONS, positive, given([axis]), variant=f"axis {axis}")
    case("ArgMax ArgMin Softmax LogSoftmax Hardmax LpNormalization", x, axis=axis, variant=f"axis {axis}")
    case("CumSum", x, given(axis), variant=f"axis {axis}")
near_one = real(*TOKENS, low=0.99, high=1.01)
case("ReduceProd", near_one, given([2]))
case("CumProd", near_one, given(2))

case("MatMul", x, weight(768, 768))
case("MatMul", real(96, 128, 64), real(96, 64, 128), variant="batched")
case("MatMul", real(4096, 1024), real(1024), variant="vector")
case("Gemm", real(1, 2048), weight(1000, 2048), weight(1000), transB=1)
case("Einsum", real(8, 128, 12, 64), real(8, 128, 12, 64), equation="bqhd,bkhd->bhqk")
scale, zero, signed_zero = floats(0.02), given(120, np.uint8), given(0, np.int8)
token_codes, image_codes = whole(256, *TOKENS, dtype=np.uint8), whole(256, 1, 64, 56, 56, dtype=np.uint8)
case("QuantizeLinear", x, scale, zero)
case("DequantizeLinear", token_codes, scale, zero)
case("DynamicQuantizeLinear", x, outputs=3)
case("MatMulInteger", token_codes, codes(768, 768), zero)
case("QLinearMatMul", token_codes, scale, zero, codes(768, 768), scale, signed_zero, floats(1), zero)
case("ConvInteger", image_codes, codes(64, 64, 3, 3), zero, pads=[1] * 4)
for name, shape in {"dense": (64, 64, 3, 3), "depthwise": (64, 1, 3, 3)}.items():
    quantised = image_codes, scale, zero, codes(*shape), scale, signed_zero, floats(1), zero
    case("QLinearConv", *quantised, pads=[1] * 4, group=64 // shape[1], variant=name)

case("Conv", real(1, 64, 56, 56), weight(64, 64, 3, 3), pads=[1] * 4, variant="3 x 3")
case("Conv", real(1, 256, 56, 56), weight(64, 256, 1, 1), variant="1 x 1")
case("Conv", real(1, 3, 224, 224), weight(64, 3, 7, 7), strides=[2, 2], pads=[3] * 4, variant="stem")
case("Conv", image, weight(3, 64, 3, 3), pads=[1] * 4, variant="to 3 channels")
case("Conv", image, weight(64, 1, 3, 3), pads=[1] * 4, group=64, variant="depthwise")
case("Conv", real(1, 128, 56, 56), weight(128, 4, 3, 3), pads=[1] * 4, group=32, variant="grouped")
case("Conv", real(1, 80, 3000), weight(384, 80, 3), pads=[1, 1], variant="1-D")
case("Conv", real(1, 16, 16, 32, 32), weight(32, 16, 3, 3, 3), pads=[1] * 6, variant="3-D")
case("ConvTranspose", real(1, 128, 28, 28), weight(128, 64, 4, 4), strides=[2, 2], pads=[1] * 4)
case("MaxPool AveragePool LpPool", image, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
case("MaxPool AveragePool", real(1, 256, 20, 20), kernel_shape=[13, 13], pads=[6] * 4, variant="wide")
case("GlobalAveragePool GlobalMaxPool GlobalLpPool", real(8, 2048, 7, 7))
unpooled = Operand(lambda _: 2 * np.arange(64 * 56 * 56).reshape(1, 64, 56, 56))
case("MaxUnpool", real(1, 64, 56, 56), unpooled, kernel_shape=[2, 2], strides=[2, 2])
case("Col2Im", real(1, 32 * 9, 56 * 56), given([56, 56]), given([3, 3]), pads=[1] * 4)

case("BatchNormalization", image, channel, channel, channel, channel)
case("InstanceNormalization", image, channel, channel)
case("GroupNormalization", image, channel, channel, num_groups=8)
case("LayerNormalization", x, weight(768), weight(768))
case("RMSNormalization SimplifiedLayerNormalization", x, weight(768))
case("MeanVarianceNormalization", image)
case("LRN", real(1, 96, 55, 55), size=5)
case("SoftmaxCrossEntropyLoss NegativeLogLikelihoodLoss", real(1024, 1000), whole(1000, 1024))

doubling = floats([1, 1, 2, 2])
for mode in ("nearest", "linear", "cubic"):
    case("Resize", real(1, 64, 56, 56), None, doubling, mode=mode, variant=mode)
case(
    "Resize", real(1, 3, 480, 640), None, None, given([1, 3, 224, 224]), mode="linear", antialias=1, variant="antialias"
)
case("Upsample", real(1, 64, 56, 56), doubling)
case("GridSample", real(1, 32, 112, 112), real(1, 112, 112, 2, low=-1, high=1))
case("AffineGrid", real(8, 2, 3), given([8, 3, 224, 224]))

heads = real(2, 12, 256, 64)
case("Attention", heads, heads, heads, is_causal=1)
case("RotaryEmbedding", heads, weight(256, 32), weight(256, 32), whole(256, 2, 256))
for operator, gates in {"RNN": 1, "GRU": 3, "LSTM": 4}.items():
    for batch in (1, 16):
        matrix = weight(1, gates * 256, 256)
        case(operator, real(100, batch, 256), matrix, matrix, hidden_size=256, variant=f"batch {batch}")
boxes = Operand(lambda rng: (np.tile(rng.uniform(0, 500, (1, 5000, 2)), 2) + np.array([0, 0, 60, 60])).astype("f"))
case("NonMaxSuppression", boxes, real(1, 20, 5000), given([100]), floats([0.5]), floats([1.5]))
regions = Operand(lambda rng: (np.tile(rng.uniform(0, 30, (200, 2)), 2) + np.array([0, 0, 15, 15])).astype("f"))
case("RoiAlign", real(1, 256, 50, 50), regions, whole(1, 200), output_height=7, output_width=7, sampling_ratio=2)
case("DFT", real(64, 1024, 1), None, given(1))
case("STFT", real(1, 160000, 1), given(160), weight(400))

case("Bernoulli", real(*TOKENS, low=0, high=1))
case("Multinomial", real(8, 50000))
