"""Saves ONNX models of many nodes, with ONNX Runtime's results: `python save_models.py FOLDER [NAME...]`.

Each model is saved twice, at fixed and at symbolic sizes.
"""

import itertools
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

COORDINATES = ["asymmetric", "half_pixel", "pytorch_half_pixel", "align_corners", "half_pixel_symmetric"]
ROUNDINGS = ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]
# An input's length, and a new length or a scale. At each, exact arithmetic and f32 part ways in some mode.
RESIZINGS: list[tuple[int, float]] = [(30, 18), (26, 22), (14, 19), (7, 2), (7, 1), (30, 0.2), (30, 0.6), (6, 1 / 3)]
RESIZINGS += [(10, 1.2), (90, 1.3), (10, 0.7), (10, 1.05)]
# An input's length, and a window's size, stride, dilation, and low and high padding.
WINDOWS = [(2, 3, 3, 1, 0, 0), (1, 2, 2, 1, 0, 0), (2, 3, 2, 1, 0, 0), (1, 4, 3, 1, 0, 0), (6, 3, 2, 1, 1, 1)]
WINDOWS += [(5, 2, 2, 1, 1, 1), (6, 2, 3, 1, 0, 1), (6, 3, 2, 2, 1, 1), (1, 2, 1, 2, 1, 1), (2, 5, 3, 1, 1, 0)]


class Model:
    def __init__(self, opset: int) -> None:
        self.opset = opset
        self.random = np.random.default_rng(0)
        self.inputs: dict[str, np.ndarray] = {}
        self.constants: list[onnx.TensorProto] = []
        self.nodes: list[onnx.NodeProto] = []

    def input(self, *shape: int, dtype: str = "float32") -> str:
        name = "_".join([dtype, *map(str, shape)])
        values = self.random.normal(size=shape) if "float" in dtype else self.random.integers(4, size=shape) * 85
        self.inputs.setdefault(name, values.astype(dtype))
        return name

    def constant(self, values: Any, dtype: str = "float32") -> str:
        self.constants.append(numpy_helper.from_array(np.array(values, dtype), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def weight(self, *shape: int) -> str:
        return self.constant(self.random.normal(size=shape))

    def add(self, operator: str, *inputs: str, results: int = 1, **attributes: Any) -> str:
        names = [f"{operator}_{len(self.nodes)}_{result}" for result in range(results)]
        self.nodes.append(helper.make_node(operator, inputs, names, **attributes))
        return names[0]

    def resize(self, x: str, target: list[float], **attributes: Any) -> None:
        if isinstance(target[-1], int):
            self.add("Resize", x, "", "", self.constant(target, "int64"), **attributes)
        else:
            self.add("Resize", x, "", self.constant(target), **attributes)

    def serialised(self, is_symbolic: bool) -> bytes:
        inputs = []
        for name, array in self.inputs.items():
            shape = [f"{name}_{axis}" if is_symbolic else size for axis, size in enumerate(array.shape)]
            inputs.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape))
        outputs = [helper.make_empty_tensor_value_info(name) for node in self.nodes for name in node.output]
        graph = helper.make_graph(self.nodes, "sweep", inputs, outputs, self.constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=9)
        return bytes(model.SerializeToString())


def nearest() -> Model:
    model = Model(19)
    for at, ((length, target), mode) in enumerate(itertools.product(RESIZINGS, COORDINATES)):
        usual = "floor" if mode == "asymmetric" else "round_prefer_floor"
        for rounding in sorted({usual, ROUNDINGS[at % 4]}):
            model.resize(model.input(length), [target], coordinate_transformation_mode=mode, nearest_mode=rounding)
    return model


def filters() -> Model:
    model = Model(19)
    image, pixels = model.input(1, 1, 7, 10), model.input(1, 1, 7, 10, dtype="uint8")
    targets: list[list[float]] = [[1, 1, 1, 13], [1.0, 1.0, 0.6, 1.3], [1.0, 1.0, 1.1, 1.05]]
    for target, mode in itertools.product(targets, COORDINATES):
        model.resize(image, target, mode="linear", coordinate_transformation_mode=mode)
        model.resize(image, target, mode="cubic", coordinate_transformation_mode=mode)
    for target, mode in zip(targets, ("half_pixel", "asymmetric", "align_corners"), strict=True):
        model.resize(pixels, target, mode="linear", coordinate_transformation_mode=mode)
    model.resize(model.input(1, 5, 6, 3, dtype="uint8"), [1.0, 1.4, 1.9, 1.0], mode="linear")
    model.resize(image, [1.0, 1.0, 0.6, 0.3], mode="linear", antialias=1)
    model.resize(image, [1, 1, 3, 4], mode="cubic", antialias=1, exclude_outside=1)
    for policy in ("not_larger", "not_smaller"):
        model.resize(image, [4, 9], mode="linear", axes=[2, 3], keep_aspect_ratio_policy=policy)
    region, sizes = model.constant([0, 0, 0.2, -0.1, 1, 1, 1.2, 0.7]), model.constant([1, 1, 6, 9], "int64")
    for mode in ("nearest", "linear"):
        crop: dict[str, Any] = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
        model.add("Resize", image, region, "", sizes, mode=mode, **crop)
    return model


def add_pools(model: Model) -> None:
    for (length, size, stride, dilation, *pads), ceil_mode in itertools.product(WINDOWS, (0, 1)):
        x = model.input(1, 2, length)
        window: dict[str, Any] = {"kernel_shape": [size], "strides": [stride], "pads": pads, "ceil_mode": ceil_mode}
        if dilation > 1:
            if model.opset < 19:
                continue
            window["dilations"] = [dilation]
        if dilation == 1 or not ceil_mode:
            model.add("AveragePool", x, count_include_pad=1, **window)
        if model.opset >= 19:
            model.add("AveragePool", x, **window)
            model.add("MaxPool", x, **window)
            model.add("LpPool", x, **window)


def pools() -> Model:
    model = Model(19)
    add_pools(model)
    image = model.input(1, 2, 6, 5)
    for auto_pad in ("SAME_UPPER", "SAME_LOWER", "VALID", ""):
        window: dict[str, Any] = {"kernel_shape": [3, 2], "strides": [2, 2], "auto_pad": auto_pad}
        model.add("AveragePool", image, count_include_pad=1, **window)
        model.add("MaxPool", image, results=2, ceil_mode=int(auto_pad == "VALID"), **window)
        model.add("Conv", image, model.weight(3, 2, 3, 2), model.weight(3), **window)
        model.add("ConvTranspose", image, model.weight(2, 3, 3, 2), model.weight(3), **window)
    # The sum is beyond the range of f16 even with the bias, so the result is infinite.
    large, weight = model.add("Abs", model.input(1, 1, 4, dtype="float16")), model.constant([[[6e4] * 4]], "float16")
    model.add("Conv", large, weight, model.constant([-6e4], "float16"))
    return model


def old() -> Model:
    """Opset 10 rounds otherwise, takes scales that the graph computes, and has other pools."""
    model = Model(10)
    add_pools(model)
    image = model.input(1, 1, 6, 10)
    for scales, mode in itertools.product(([1, 1, 1 / 3, 1.2], [1, 1, 2, 0.6]), ("nearest", "linear")):
        model.add("Resize", image, model.constant(scales), mode=mode)
    sizes = model.add("Cast", model.add("Shape", image), to=onnx.TensorProto.FLOAT)
    model.add("Resize", image, model.add("Div", model.constant([1, 1, 4, 13]), sizes))
    return model


def recurrent() -> Model:
    model = Model(14)
    x, lengths = model.input(4, 3, 2), model.constant([4, 1, 2], "int32")
    kinds = [("RNN", 1, ["Relu"]), ("GRU", 3, ["sigmoid", "tanh"]), ("LSTM", 4, ["sigmoid", "tanh", "softsign"])]
    for (operator, gates, activations), given in itertools.product(kinds, ("", lengths)):
        weights = [model.weight(2, 2 * gates, 2), model.weight(2, 2 * gates, 2), model.weight(2, 4 * gates)]
        attributes: dict[str, Any] = {"hidden_size": 2, "direction": "bidirectional", "activations": activations * 2}
        model.add(operator, x, *weights, given, model.weight(2, 3, 2), results=2 + gates // 4, **attributes)
    return model


def save(model: Model, path: Path) -> None:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model.serialised(is_symbolic=True), options)
    outputs = dict(zip((output.name for output in session.get_outputs()), session.run(None, model.inputs), strict=True))
    path.with_suffix(".fixed.onnx").write_bytes(model.serialised(is_symbolic=False))
    path.with_suffix(".symbolic.onnx").write_bytes(model.serialised(is_symbolic=True))
    np.savez_compressed(path.with_suffix(".in.npz"), **model.inputs)  # type: ignore[arg-type]
    np.savez_compressed(path.with_suffix(".out.npz"), **outputs)


if __name__ == "__main__":
    for build in (nearest, filters, pools, old, recurrent):
        if build.__name__ in sys.argv[2:] or not sys.argv[2:]:
            save(build(), Path(sys.argv[1]) / build.__name__)
