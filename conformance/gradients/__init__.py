"""The gradient of every differentiable ONNX operator, against PyTorch or central differences in f64.

Many uses share a model, whose loss is the sum of all results, each weighted by a random cotangent.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, product
from pathlib import Path

import numpy as np
import onnx
import onnx.compose
from onnx import TensorProto, helper, numpy_helper

from conformance.compare import Arrays, Tolerance
from conformance.gradients import elementwise, layers, loops, movement
from conformance.gradients.oracle import constant_nodes, oracle_for
from conformance.gradients.use import Use
from conformance.gradients.values import Real, Regime
from conformance.harness import Batch, Case

FAMILIES = {"elementwise": elementwise.USES, "layers": layers.USES, "loops": loops.USES, "movement": movement.USES}
USES_IN_A_MODEL = 32

# No float input reaches a float result of these, except by way of integers or of the result's size.
NOT_DIFFERENTIABLE = """
    And ArgMax ArgMin BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor BlackmanWindow Constant ConstantOfShape
    ConvInteger DynamicQuantizeLinear Equal EyeLike Greater GreaterOrEqual HammingWindow HannWindow IsInf IsNaN Less
    LessOrEqual MatMulInteger NonMaxSuppression NonZero Not OptionalHasElement Or QLinearConv QLinearMatMul
    QuantizeLinear Range SequenceLength Shape Size Xor
    Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike
""".split()
# Other names for an operator, which share its lowering.
SYNONYMS = {"SimplifiedLayerNormalization": "RMSNormalization"}


def operators_without_a_use() -> set[str]:
    """Goes by the manual's table, which a test of the importer keeps complete."""
    manual = (Path(__file__).parents[2] / "docs/onnx.md").read_text()
    table = manual[manual.index("| family | operators |") :].split("\n\n")[0]
    supported = {name for row in table.splitlines()[2:] for name in re.findall(r"\w+", row.split("|")[2])}
    used = {node.op_type for uses in FAMILIES.values() for use in uses for node in use.nodes}
    return {SYNONYMS.get(name, name) for name in supported} - used - set(NOT_DIFFERENTIABLE)


def magnitude(array: np.ndarray) -> float:
    return float(np.abs(array[np.isfinite(array)]).max(initial=1.0))


def tolerance(use: Use, regime: Regime, expected: np.ndarray, results: Arrays) -> Tolerance:
    scale = 1.0 if use.is_pointwise else magnitude(expected)
    if regime is not Regime.HALF:
        return Tolerance(relative=2e-5, absolute=2e-5 * scale)
    if not use.is_pointwise:
        # A broadcast input's gradient sums rounded terms, which may be as large as the results and cancel.
        scale = max(scale, *map(magnitude, results.values()))
    return Tolerance(relative=4e-3, absolute=4e-3 * scale)


def declared(name: str, array: np.ndarray) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)


class SharedModel:
    """Collects uses of one opset, with their inputs and what they must give."""

    def __init__(self, opset: int, regime: Regime, random: np.random.Generator) -> None:
        self.opset, self.regime, self.random = opset, regime, random
        self.graph = helper.make_graph([], "gradients", [], [helper.make_empty_tensor_value_info("loss")])
        self.inputs: dict[str, np.ndarray] = {}
        self.expected: dict[str, np.ndarray] = {}
        self.tolerances: dict[str, Tolerance] = {}
        self.terms: list[str] = []
        self.varied: list[str] = []

    def add(self, use: Use, prefix: str) -> None:
        reals = {f"x{position}": real for position, real in enumerate(use.inputs) if isinstance(real, Real)}
        inputs = {name: real.draw(self.regime, self.random) for name, real in reals.items()}
        oracle = oracle_for(use, inputs)
        # Sixteenths are exact in every float type.
        cotangents = {name: self.random.integers(-24, 25, y.shape) / 16 for name, y in oracle.results.items()}

        floats = np.float16 if self.regime is Regime.HALF else np.float32
        part = helper.make_graph(constant_nodes(use, floats) + use.nodes, "use", [], [])
        part.input.extend(declared(name, x) for name, x in inputs.items())
        self.graph.node.extend(onnx.compose.add_prefix_graph(part, prefix).node)
        for name, gradient in oracle.gradients(cotangents).items():
            self.add_varied(prefix + name, inputs[name])
            self.expect(use, f"grad_{prefix}{name}", gradient, oracle.results)
        for name, y in oracle.results.items():
            self.add_term(prefix + name, np.asarray(cotangents[name], np.float32))
            self.expect(use, prefix + name, y, oracle.results)

    def add_input(self, name: str, array: np.ndarray) -> None:
        self.graph.input.append(declared(name, array))
        self.inputs[name] = array

    def add_varied(self, name: str, array: np.ndarray) -> None:
        self.varied.append(name)
        if self.regime is Regime.WEIGHTS:
            self.graph.initializer.append(numpy_helper.from_array(array, name))
        else:
            self.add_input(name, array)

    def add_term(self, result: str, cotangent: np.ndarray) -> None:
        wide, weight, weighted, term = (f"{result}.{step}" for step in ("wide", "cotangent", "weighted", "term"))
        self.add_input(weight, cotangent)
        self.graph.node.append(helper.make_node("Cast", [result], [wide], to=TensorProto.FLOAT))
        self.graph.node.append(helper.make_node("Mul", [wide, weight], [weighted]))
        self.graph.node.append(helper.make_node("ReduceSum", [weighted], [term], keepdims=0))
        self.graph.output.append(helper.make_empty_tensor_value_info(result))
        self.terms.append(term)

    def expect(self, use: Use, name: str, array: np.ndarray, results: Arrays) -> None:
        self.expected[name] = np.asarray(array, np.float64)
        self.tolerances[name] = tolerance(use, self.regime, self.expected[name], results)

    def cases(self, name: str, engines: Sequence[str]) -> Iterator[Case]:
        model = helper.make_model(self.graph, opset_imports=[helper.make_opsetid("", self.opset)])
        model.graph.node.append(helper.make_node("Sum", self.terms, ["loss"]))
        for engine in engines:
            flags = ["--pass=grad", "--wrt", ",".join(self.varied), "--engine", engine]
            yield Case(f"{name}-{engine}", model, self.inputs, self.expected, self.tolerances, flags)


def cases_of_family(family: str, regime: Regime, seed: int, engines: Sequence[str]) -> Iterator[Case]:
    uses = FAMILIES[family]
    numbers = sorted((at for at, use in enumerate(uses) if use.holds_in(regime)), key=lambda at: uses[at].opset)
    for opset, of_opset in groupby(numbers, key=lambda at: uses[at].opset):
        remaining = list(of_opset)
        while remaining:
            together, remaining = remaining[:USES_IN_A_MODEL], remaining[USES_IN_A_MODEL:]
            model = SharedModel(opset, regime, np.random.default_rng([seed, together[0]]))
            for at in together:
                model.add(uses[at], f"{uses[at].nodes[-1].op_type}{at}_")
            yield from model.cases(f"{family}{together[0]}-{regime.value}-seed{seed}", engines)


def cases(batch: Batch) -> Iterator[Case]:
    if missing := operators_without_a_use():
        raise AssertionError(f"the gradients of {', '.join(sorted(missing))} have no case")
    for seed, family, regime in product(batch.seeds(quick=1, full=10), FAMILIES, Regime):
        # Compiling takes most of the time, and corners are where compiled code could choose otherwise.
        compiles = not batch.quick or regime is Regime.CORNERS
        yield from cases_of_family(family, regime, seed, ["interp", "jit"] if compiles else ["interp"])
