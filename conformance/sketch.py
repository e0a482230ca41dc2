"""A small ONNX model that is written node by node, and judged by ONNX Runtime as a whole."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
import onnx
import onnxruntime
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

from conformance.compare import Tolerance
from conformance.harness import Batch, Case
from conformance.kernels import families

T = TypeVar("T")

MICROSOFT = "com.microsoft"
# What a few operators in f32 may lose, as a share of the greatest result.
ROUNDING = 2e-5


class Sketch:
    def __init__(self, seed: Sequence[int]):
        self.rng = np.random.default_rng(seed)
        self.nodes: list[onnx.NodeProto] = []
        self.declared: list[onnx.ValueInfoProto] = []
        self.initializers: list[onnx.TensorProto] = []
        self.feeds: dict[str, np.ndarray] = {}
        # For each output, how far it may be off beyond rounding.
        self.outputs: dict[str, float] = {}
        self.is_symbolic = self.flip()

    def pick(self, *choices: T) -> T:
        return choices[self.rng.integers(len(choices))]

    def flip(self) -> bool:
        return self.pick(False, True)

    def maybe(self, make: Callable[[], str]) -> str:
        return make() if self.flip() else ""

    def reals(self, *shape: int) -> np.ndarray:
        return self.rng.normal(size=shape).astype(np.float32)

    def codes(self, dtype: DTypeLike, *shape: int) -> np.ndarray:
        limits = np.iinfo(np.dtype(dtype))
        return self.rng.integers(limits.min, limits.max, shape, limits.dtype, endpoint=True)

    def scales(self, *shape: int) -> np.ndarray:
        return self.rng.uniform(0.005, 0.02, shape).astype(np.float32)

    def input(self, array: np.ndarray, *labels: str | None) -> str:
        """`labels` name the first dims, if this model has symbolic sizes."""
        name, shape = f"input_{len(self.feeds)}", list[Any](array.shape)
        for axis, label in enumerate(labels):
            if label and self.is_symbolic:
                shape[axis] = label
        self.declared.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape))
        self.feeds[name] = array
        return name

    def weight(self, numbers: ArrayLike) -> str:
        self.initializers.append(numpy_helper.from_array(np.asarray(numbers), f"weight_{len(self.initializers)}"))
        return self.initializers[-1].name

    def node(self, operator: str, *inputs: str, outputs: int = 1, domain: str = "", **attributes: Any) -> list[str]:
        names = [f"{operator}_{len(self.nodes)}_{number}" for number in range(outputs)]
        given = list(inputs)
        while given and not given[-1]:
            given.pop()
        self.nodes.append(helper.make_node(operator, given, names, domain=domain, **attributes))
        return names

    def apply(self, operator: str, *inputs: str, **attributes: Any) -> str:
        return self.node(operator, *inputs, **attributes)[0]

    def microsoft(self, operator: str, *inputs: str, **attributes: Any) -> list[str]:
        return self.node(operator, *inputs, domain=MICROSOFT, **attributes)

    def gives(self, *names: str, within: float = 0.0) -> None:
        self.outputs |= dict.fromkeys(names, within)

    def gives_codes(self, name: str) -> None:
        """A number that lies half-way may round to either code."""
        self.gives(self.apply("Cast", name, to=onnx.TensorProto.FLOAT), within=1)

    def case(self, name: str) -> Case:
        outputs = [onnx.ValueInfoProto(name=output) for output in self.outputs]
        graph = helper.make_graph(self.nodes, "sketch", self.declared, outputs, self.initializers)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid(MICROSOFT, 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        results = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, self.feeds)
        expected = dict(zip(self.outputs, results, strict=True))
        tolerance = {
            output: Tolerance(absolute=within + ROUNDING * float(np.abs(expected[output]).max(initial=0)))
            for output, within in self.outputs.items()
        }
        flags = ["--guard-pages", "--threads", "2", "--target-cpu", self.pick(*families())]
        return Case(name, model, self.feeds, expected, tolerance, flags)


def cases_of(drawers: Sequence[Callable[[Sketch], None]], batch: Batch) -> Iterator[Case]:
    for seed in batch.seeds(quick=2, full=60):
        for drawer in drawers:
            sketch = Sketch([seed, *drawer.__name__.encode()])
            drawer(sketch)
            yield sketch.case(f"{drawer.__name__}-seed-{seed}")
