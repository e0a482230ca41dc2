"""The right results and gradients of a use, in f64."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from conformance.compare import Arrays
from conformance.gradients.use import Use
from conformance.gradients.values import Real

STEP = 1e-6


def constant_nodes(use: Use, floats: type[np.floating[Any]]) -> list[onnx.NodeProto]:
    nodes: list[onnx.NodeProto] = []
    for position, value in enumerate(use.inputs):
        if value is not None and not isinstance(value, Real):
            array = np.asarray(value, floats if isinstance(value, float) else None)
            nodes.append(helper.make_node("Constant", [], [f"x{position}"], value=numpy_helper.from_array(array)))
    return nodes


class TorchOracle:
    def __init__(self, use: Use, compute: Callable[..., Any], inputs: Arrays) -> None:
        self.inputs = {name: torch.tensor(x.astype(np.float64), requires_grad=True) for name, x in inputs.items()}
        results = compute(*self.inputs.values())
        results = [results] if isinstance(results, torch.Tensor) else results
        self.tensors = dict(zip(use.results, results, strict=True))
        self.results = {name: y.detach().numpy() for name, y in self.tensors.items()}

    def gradients(self, cotangents: Arrays) -> Arrays:
        terms = [(y * torch.tensor(cotangents[name])).sum() for name, y in self.tensors.items()]
        found = torch.autograd.grad(torch.stack(terms).sum(), list(self.inputs.values()), materialize_grads=True)
        return {name: gradient.numpy() for name, gradient in zip(self.inputs, found, strict=True)}


class DifferencesOracle:
    def __init__(self, use: Use, inputs: Arrays) -> None:
        self.inputs = {name: x.astype(np.float64) for name, x in inputs.items()}
        graph = helper.make_graph(
            constant_nodes(use, np.float64) + use.nodes,
            "use",
            [helper.make_empty_tensor_value_info(name) for name in inputs],
            [helper.make_empty_tensor_value_info(name) for name in use.results],
        )
        self.evaluator = ReferenceEvaluator(graph, opsets={"": use.opset})
        self.results = self.evaluate(self.inputs)

    def evaluate(self, inputs: Mapping[str, np.ndarray]) -> Arrays:
        return dict(zip(self.evaluator.output_names, self.evaluator.run(None, dict(inputs)), strict=True))

    def gradients(self, cotangents: Arrays) -> Arrays:
        def loss(name: str, index: tuple[int, ...], change: float) -> float:
            moved = self.inputs[name].copy()
            moved[index] += change
            results = self.evaluate({**self.inputs, name: moved})
            return sum(float((y * cotangents[result]).sum()) for result, y in results.items())

        gradients = {name: np.zeros(x.shape) for name, x in self.inputs.items()}
        for name, gradient in gradients.items():
            for index in np.ndindex(gradient.shape):
                gradient[index] = (loss(name, index, STEP) - loss(name, index, -STEP)) / (2 * STEP)
        return gradients


def oracle_for(use: Use, inputs: Arrays) -> TorchOracle | DifferencesOracle:
    return TorchOracle(use, use.in_torch, inputs) if use.in_torch else DifferencesOracle(use, inputs)
