"""The means to draw one operator: random choices, operands that fit, and a node in the form of the graph's opset."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper

from conformance.graphs.graph import Graph
from conformance.graphs.oracle import UnfitError
from conformance.graphs.value import RUNS, Dim, Shape, Value, least, magnitude, size_in

T = TypeVar("T")
Fill = Callable[[tuple[int, ...]], ArrayLike]

# Each element type by its name in ONNX's schemas, and how often it is drawn.
ELEMENT_TYPES = {
    "float": (np.float32, 12),
    "double": (np.float64, 2),
    "float16": (np.float16, 2),
    "int64": (np.int64, 3),
    "int32": (np.int32, 2),
    "int16": (np.int16, 1),
    "int8": (np.int8, 1),
    "uint64": (np.uint64, 1),
    "uint32": (np.uint32, 1),
    "uint16": (np.uint16, 1),
    "uint8": (np.uint8, 1),
    "bool": (np.bool_, 1),
}
ANY_RANK = range(5)
# Operands are no greater, so that no integer overflows, which ONNX leaves undefined.
MOST_MAGNITUDE = 11


@dataclass(frozen=True)
class Drawer:
    draw: Callable[["Draw"], list[Value]]
    # Whether correct implementations may round its results differently.
    rounds: bool


DRAWERS: dict[str, Drawer] = {}
DrawFunction = Callable[["Draw"], list[Value]]


def draws(operators: str, rounds: bool = False) -> Callable[[DrawFunction], DrawFunction]:
    """Registers a function that draws these operators, and gives their results."""

    def register(function: DrawFunction) -> DrawFunction:
        for operator in operators.split():
            DRAWERS[operator] = Drawer(function, rounds)
        return function

    return register


@functools.cache
def schema_of(operator: str, opset: int) -> onnx.defs.OpSchema | None:
    try:
        schema = onnx.defs.get_schema(operator, opset)
    except onnx.defs.SchemaError:
        return None
    return None if schema.deprecated else schema


def require(condition: object) -> None:
    if not condition:
        raise UnfitError("it does not meet its operator's conditions")


class Draw:
    def __init__(self, graph: Graph, operator: str):
        schema = schema_of(operator, graph.opset)
        if schema is None:
            raise UnfitError(f"opset {graph.opset} has no {operator}")
        self.graph = graph
        self.operator = operator
        self.schema = schema
        self.opset = graph.opset
        self.random = graph.random
        self.numbers = graph.numbers

    # Choices

    def chance(self, probability: float = 0.5) -> bool:
        return self.random.random() < probability

    def one_of(self, *choices: T) -> T:
        return self.random.choice(choices)

    def maybe(self, *choices: T) -> T | None:
        """One of the choices, or None, which leaves an attribute or an input out."""
        return self.one_of(*choices) if self.chance(0.6) else None

    def flag(self) -> int | None:
        return self.one_of(None, 0, 1, 1)

    def between(self, low: int, high: int) -> int:
        require(low <= high)
        return self.random.randint(low, high)

    def several(self, count: int, low: int, high: int) -> list[int]:
        return [self.between(low, high) for _ in range(count)]

    def has(self, name: str) -> bool:
        """Whether the operator has this attribute or input in the graph's opset."""
        return name in self.schema.attributes or any(name == formal.name for formal in self.schema.inputs)

    def either_end(self, axis: int, rank: int) -> int:
        """Axes may count from the end since opset 11."""
        return axis - rank if self.opset >= 11 and self.chance(0.4) else axis

    def axis(self, rank: int) -> int:
        return self.either_end(self.between(0, rank - 1), rank)

    def axes(self, rank: int) -> list[int]:
        return [self.either_end(axis, rank) for axis in self.random.sample(range(rank), self.between(1, rank))]

    def dim(self, at_least: int = 1) -> Dim:
        symbols = [symbol for symbol in self.graph.symbols if least(symbol) >= at_least]
        if at_least == 0 and self.chance(0.03):
            return (0,) + (3,) * (RUNS - 1) if symbols and self.chance() else 0
        if symbols and self.chance(0.45):
            return self.one_of(*symbols)
        return max(at_least, self.one_of(1, 2, 2, 3, 3, 4, 5, 6, 8, 17))

    def shape(self, rank: int, at_least: int = 1) -> list[Dim]:
        while True:
            shape = [self.dim(at_least) for _ in range(rank)]
            if all(math.prod(size_in(run, dim) for dim in shape) <= 1500 for run in range(RUNS)):
                return shape

    def stretching_to(self, shape: Shape) -> list[Dim]:
        """A shape that broadcasts to this one. A symbolic dim may be 1 in only some runs."""
        kept = shape[self.between(0, len(shape)) :] if self.chance(0.4) else shape
        return [1 if self.chance(0.25) else self.at_times_one(dim) for dim in kept]

    def at_times_one(self, dim: Dim) -> Dim:
        if self.graph.symbols and least(dim) > 1 and self.chance(0.05):
            return (1, *(size_in(run, dim) for run in range(1, RUNS)))
        return dim

    def allowed_types(self, position: int = 0, kinds: str = "fiub") -> dict[np.dtype, int]:
        allowed = self.schema.inputs[position].types
        types = {np.dtype(t): weight for name, (t, weight) in ELEMENT_TYPES.items() if f"tensor({name})" in allowed}
        return {dtype: weight for dtype, weight in types.items() if dtype.kind in kinds}

    def dtype(self, position: int = 0, kinds: str = "fiub") -> np.dtype:
        """An element type that the input at this position takes."""
        types = self.allowed_types(position, kinds)
        require(types)
        return self.random.choices(list(types), list(types.values()))[0]

    def any_dtype(self) -> np.dtype:
        return np.dtype(self.one_of(*(dtype for dtype, _ in ELEMENT_TYPES.values())))

    # Operands

    def operand(
        self, ranks: Sequence[int] = ANY_RANK, kinds: str = "fiub", *, exact: bool = False, empty: bool = False
    ) -> Value:
        """The first input: an earlier result, or new data.

        An operator with a jump or a pole asks for an `exact` one, so that rounding cannot decide its result.
        """
        types = self.allowed_types(0, kinds)
        fitting = [
            value
            for value in self.graph.pool
            if value.rank in ranks
            and value.dtype in types
            and not (exact and value.error)
            and (empty or not value.is_empty_in_a_run)
            and is_tame(value)
        ]
        if fitting and self.chance(0.7):
            return self.one_of(*fitting[-3:])
        value = self.data(self.shape(self.one_of(*ranks), 0 if empty else 1), self.dtype(0, kinds), stored=0.1)
        self.graph.pool.append(value)
        return value

    def partner(self, x: Value, *, exact: bool = False) -> Value:
        """A value of the same element type that broadcasts with `x`."""
        fitting = [
            value
            for value in self.graph.pool
            if value.dtype == x.dtype and not (exact and value.error) and is_tame(value) and broadcasts(value, x)
        ]
        if fitting and self.chance(0.4):
            return self.one_of(*fitting)
        return self.data(self.stretching_to(x.shape), x.dtype)

    def filled(self, shape: Shape, dtype: DTypeLike, fill: Fill, stored: float = 0.5) -> Value:
        """A new input, or with the probability `stored` a constant, if its shape is fixed."""
        shapes = [tuple(size_in(run, dim) for dim in shape) for run in range(RUNS)]
        arrays = [np.asarray(fill(sizes)).astype(dtype) for sizes in shapes]
        if len(set(shapes)) > 1:
            return self.graph.input(arrays)
        return self.graph.constant(arrays[0]) if self.chance(stored) else self.graph.input([arrays[0]] * RUNS)

    def data(self, shape: Shape, dtype: DTypeLike, stored: float = 0.5) -> Value:
        """Small numbers. Floats are often multiples of a quarter, which meet ties and thresholds."""
        kind = np.dtype(dtype).kind
        if kind != "f":
            low, high = {"b": (0, 1), "u": (0, 9), "i": (-9, 9)}[kind]
            return self.integers(shape, dtype, low, high, stored)
        if self.chance():
            return self.filled(shape, dtype, lambda sizes: self.numbers.integers(-12, 13, sizes) / 4, stored)
        return self.filled(shape, dtype, lambda sizes: self.numbers.normal(size=sizes), stored)

    def integers(self, shape: Shape, dtype: DTypeLike, low: int, high: int, stored: float = 0.5) -> Value:
        require(low <= high)
        return self.filled(shape, dtype, lambda sizes: self.numbers.integers(low, high + 1, sizes, dtype), stored)

    def uniform(self, shape: Shape, dtype: DTypeLike, low: float, high: float) -> Value:
        return self.filled(shape, dtype, lambda sizes: self.numbers.uniform(low, high, sizes))

    def given(self, numbers: ArrayLike, dtype: DTypeLike = np.int64) -> Value:
        """Numbers that may have to be known at import: a constant, a graph input, or computed from either."""
        array = np.asarray(numbers, dtype)
        value = self.filled(array.shape, dtype, lambda _: array, stored=0.8)
        if self.chance(0.15):
            return self.apply("Reshape", value, shape=self.graph.constant(np.array(array.shape, np.int64)))
        return value

    # Nodes

    def node(self, *inputs: Value | None, outputs: int = 1, **named: Any) -> list[Value]:
        """The operator that is being drawn.

        Each named argument becomes an attribute or an input, as the opset has it. One that is None, or that the
        opset lacks, is left out.
        """
        operands = list(inputs)
        attributes = {}
        formals = [formal.name for formal in self.schema.inputs]
        for name, argument in named.items():
            if argument is None:
                continue
            if name in self.schema.attributes:
                require(not isinstance(argument, Value))
                attributes[name] = argument
            elif name in formals:
                position = formals.index(name)
                operands += [None] * (position + 1 - len(operands))
                operands[position] = argument if isinstance(argument, Value) else self.given(argument)
        while operands and operands[-1] is None:
            operands.pop()

        names = [self.graph.fresh_name(self.operator) for _ in range(outputs)]
        read = [operand.name if operand else "" for operand in operands]
        node = helper.make_node(self.operator, read, names, name=names[0], **attributes)
        present = [operand for operand in operands if operand]
        return self.graph.add([node], present, names, DRAWERS[self.operator].rounds)

    def apply(self, operator: str, *inputs: Value | None, **named: Any) -> Value:
        """Another operator, which prepares an operand."""
        return Draw(self.graph, operator).node(*inputs, **named)[0]

    def cast(self, x: Value, dtype: DTypeLike) -> Value:
        return self.apply("Cast", x, to=type_code(dtype))


def type_code(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def is_tame(value: Value) -> bool:
    return value.is_finite and magnitude(value.arrays) <= MOST_MAGNITUDE


def broadcasts(first: Value, second: Value) -> bool:
    return all(
        a == b or 1 in (a, b)
        for x, y in zip(first.arrays, second.arrays, strict=True)
        for a, b in zip(reversed(x.shape), reversed(y.shape), strict=False)
    )


def add_operator(graph: Graph, operator: str, tries: int) -> list[Value]:
    """Draws an operator until a draw fits, and gives its results, or none."""
    for _ in range(tries):
        try:
            with graph.undone_if_unfit():
                results = DRAWERS[operator].draw(Draw(graph, operator))
        except UnfitError:
            continue
        graph.pool += results
        return results
    return []
