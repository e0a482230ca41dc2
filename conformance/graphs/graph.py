"""A graph that grows node by node. Each node is run as it is added, so that later ones can be drawn to fit."""

import itertools
import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from conformance.graphs.oracle import Oracle, UnfitError, declare, make_model
from conformance.graphs.value import RUNS, Dim, Value, dim_of

MOST_ELEMENTS = 20_000


class Graph:
    def __init__(self, seed: str, opset: int):
        self.opset = opset
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(self.random.getrandbits(64))
        self.nodes: list[onnx.NodeProto] = []
        self.inputs: list[tuple[Value, onnx.ValueInfoProto]] = []
        self.initializers: list[onnx.TensorProto] = []
        # What nodes compute, in order.
        self.results: list[Value] = []
        # What later operators may take as their data.
        self.pool: list[Value] = []
        self.in_subgraph = False
        self.counter = itertools.count()
        # The sizes that differ between runs. Half of all graphs have none.
        count = self.random.choice([0, 0, 2, 3])
        self.symbols = [dim_of(self.random.sample([1, 2, 3, 4, 5, 7, 9, 12], RUNS)) for _ in range(count)]

    def fresh_name(self, stem: str) -> str:
        return f"{stem}_{next(self.counter)}"

    def input(self, arrays: Sequence[np.ndarray]) -> Value:
        value = Value(self.fresh_name("input"), arrays)
        self.inputs.append((value, declare(value.name, value.dtype, [self.label(dim) for dim in value.shape])))
        return value

    def label(self, dim: Dim) -> int | str | None:
        """Dims that are equal in every run have one name, or now and then none."""
        if isinstance(dim, int):
            return dim
        return None if self.random.random() < 0.1 else "n" + "_".join(map(str, dim))

    def constant(self, array: np.ndarray) -> Value:
        """An initializer or a `Constant`, which at first held only floats."""
        value = Value(self.fresh_name("constant"), [array] * RUNS)
        tensor = numpy_helper.from_array(array, value.name)
        if self.opset < 9 or self.random.random() < 0.6:
            self.initializers.append(tensor)
        else:
            self.nodes.append(helper.make_node("Constant", [], [value.name], value=tensor))
        return value

    def add(
        self, nodes: Sequence[onnx.NodeProto], operands: Sequence[Value], names: Sequence[str], rounds: bool
    ) -> list[Value]:
        """Adds nodes that read `operands`, and gives those of their results that have these names."""
        results = Oracle(nodes, operands, names, self.opset).results(rounds, self.numbers)
        if any(array.size > MOST_ELEMENTS for result in results for array in result.arrays):
            raise UnfitError("a result is too large")
        self.nodes += nodes
        self.results += results
        return results

    @contextmanager
    def undone_if_unfit(self) -> Iterator[None]:
        lists: list[list[Any]] = [self.nodes, self.inputs, self.initializers, self.results, self.pool]
        lengths = [len(items) for items in lists]
        try:
            yield
        except UnfitError:
            for items, length in zip(lists, lengths, strict=True):
                del items[length:]
            raise

    def unread_results(self) -> list[Value]:
        read = {name for node in self.nodes for name in node.input}
        return [result for result in self.results if result.name not in read]

    def model(self, outputs: Sequence[Value]) -> onnx.ModelProto:
        inputs = [declaration for _, declaration in self.inputs]
        declared = [declare(output.name, output.dtype, [None] * output.rank) for output in outputs]
        return make_model(helper.make_graph(self.nodes, "drawn", inputs, declared, self.initializers), self.opset)

    def feeds(self, run: int) -> dict[str, np.ndarray]:
        return {value.name: value.arrays[run] for value, _ in self.inputs}
