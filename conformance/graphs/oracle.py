"""What ONNX Runtime computes for a few nodes, and how far from that a correct result may lie."""

from collections.abc import Sequence

import numpy as np
import onnx
import onnxruntime
from onnx import helper
from onnxruntime.capi import onnxruntime_pybind11_state as failures

from conformance.graphs.value import RUNS, Value, magnitude

NEWEST_OPSET = 28
REFUSALS = (
    failures.Fail,
    failures.InvalidArgument,
    failures.InvalidGraph,
    failures.NotImplemented,
    failures.RuntimeException,
)

# What one operator may lose, as a share of its greatest operand or result. Attributes are f32 even in an f64 model.
ROUNDING = {np.dtype(np.float16): 2e-3, np.dtype(np.float32): 4e-6, np.dtype(np.float64): 2e-7}
# The errors of operands are carried through an operator by running it with noise. A few tries can miss the worst.
NOISY_TRIES = 3
NOISE_MARGIN = 2
# A result with a greater error than this, as a share of its greatest element, would hide a fault.
MOST_ERROR = 0.03


class UnfitError(Exception):
    """What was drawn cannot be judged: it is invalid, ONNX Runtime lacks it, or it is ill-conditioned."""


def make_model(graph: onnx.GraphProto, opset: int) -> onnx.ModelProto:
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


def declare(name: str, dtype: np.dtype, shape: Sequence[int | str | None] | None = None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)


def open_session(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=0)


class Oracle:
    """Runs some nodes on values that are already known."""

    def __init__(self, nodes: Sequence[onnx.NodeProto], operands: Sequence[Value], names: Sequence[str], opset: int):
        self.operands = list({operand.name: operand for operand in operands}.values())
        self.names = names
        inputs = [
            declare(operand.name, operand.dtype, [dim if isinstance(dim, int) else None for dim in operand.shape])
            for operand in self.operands
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in names]
        try:
            self.session = open_session(make_model(helper.make_graph(nodes, "oracle", inputs, outputs), opset))
        except REFUSALS as refusal:
            raise UnfitError(str(refusal)) from None

    def run(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        feeds = {operand.name: array for operand, array in zip(self.operands, arrays, strict=True)}
        try:
            return self.session.run(None, feeds)
        except REFUSALS as refusal:
            raise UnfitError(str(refusal)) from None

    def results(self, rounds: bool, noise: np.random.Generator) -> list[Value]:
        """The results with their errors. `rounds` says whether the nodes add an error of their own."""
        runs = [self.run([operand.arrays[run] for operand in self.operands]) for run in range(RUNS)]
        results = [Value(name, arrays) for name, *arrays in zip(self.names, *runs, strict=True)]
        if any(array.ndim != result.rank for result in results for array in result.arrays):
            raise UnfitError("a rank depends on a size")
        if any(operand.error for operand in self.operands):
            self.carry_errors(results, noise)

        floats = [value for value in (*self.operands, *results) if value.is_float]
        for result in results:
            if rounds and result.is_float:
                precision = max(ROUNDING[value.dtype] for value in floats)
                result.error += precision * max(1, *(magnitude(value.arrays) for value in floats))
            if result.error > MOST_ERROR * max(1, magnitude(result.arrays)):
                raise UnfitError("it is ill-conditioned")
        return results

    def carry_errors(self, results: Sequence[Value], noise: np.random.Generator) -> None:
        for run in range(RUNS):
            for _ in range(NOISY_TRIES):
                noisy = self.run([with_noise(operand.arrays[run], operand.error, noise) for operand in self.operands])
                for result, array in zip(results, noisy, strict=True):
                    result.error = max(result.error, NOISE_MARGIN * distance(array, result.arrays[run]))
        # An operator that is flat around its operands, as Relu is below 0, may be flat only a little further.
        floor = max(operand.error for operand in self.operands)
        for result in results:
            if result.is_float:
                result.error = max(result.error, floor)
            elif result.error:
                raise UnfitError("rounding decides an integer")


def with_noise(array: np.ndarray, error: float, noise: np.random.Generator) -> np.ndarray:
    if not error:
        return array
    return np.asarray(array + error * noise.choice([-1, 1], array.shape), array.dtype)


def distance(first: np.ndarray, second: np.ndarray) -> float:
    if first.shape != second.shape or not np.array_equal(np.isfinite(first), np.isfinite(second)):
        raise UnfitError("rounding decides a shape, or whether a result is finite")
    finite = np.isfinite(first)
    return magnitude([first[finite].astype(np.float64) - second[finite].astype(np.float64)])
