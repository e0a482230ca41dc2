from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper

from conformance.graphs import sizes
from conformance.graphs.draw import DRAWERS, Draw, add_operator, draws, require
from conformance.graphs.oracle import declare
from conformance.graphs.value import RUNS, Value, least

BOOL, FLOAT, INT64 = np.dtype(np.bool_), np.dtype(np.float32), np.dtype(np.int64)


def condition(d: Draw) -> Value:
    """It follows from a constant, from a size or from data."""
    x = Draw(d.graph, "Identity").operand(range(1, 5), empty=True)
    return d.apply("Greater", sizes.as_value(d, sizes.computed(d, x, -9, 20)), sizes.as_value(d, d.between(1, 5)))


def branch(d: Draw) -> tuple[onnx.GraphProto, Value]:
    """Draws any operators in the graph, and then moves them to a subgraph, whose result is a vector of f32."""
    graph = d.graph
    first_node, first_result, first_pooled = len(graph.nodes), len(graph.results), len(graph.pool)
    was_in_subgraph, graph.in_subgraph = graph.in_subgraph, True
    drawn = [value for operator in d.random.sample(sorted(DRAWERS), 2) for value in add_operator(graph, operator, 5)]
    graph.in_subgraph = was_in_subgraph
    require(drawn and drawn[-1].dtype != np.float64)
    result = d.apply("Reshape", d.cast(drawn[-1], FLOAT), shape=graph.constant(np.array([-1])))
    subgraph = helper.make_graph(graph.nodes[first_node:], "branch", [], [declare(result.name, FLOAT, [None])])
    del graph.nodes[first_node:], graph.results[first_result:], graph.pool[first_pooled:]
    return subgraph, result


@draws("If")
def if_(d: Draw) -> list[Value]:
    holds = condition(d)
    (then_branch, chosen), (else_branch, otherwise) = branch(d), branch(d)
    arrays = [(chosen if holds.arrays[run].item() else otherwise).arrays[run] for run in range(RUNS)]
    result = Value(d.graph.fresh_name("If"), arrays, max(chosen.error, otherwise.error))
    node = helper.make_node("If", [holds.name], [result.name], then_branch=then_branch, else_branch=else_branch)
    d.graph.nodes.append(node)
    d.graph.results.append(result)
    return [result]


class Body:
    """The subgraph of a loop."""

    def __init__(self, d: Draw):
        self.graph = d.graph
        self.nodes: list[onnx.NodeProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []

    def parameter(self, dtype: np.dtype, rank: int) -> str:
        self.inputs.append(declare(self.graph.fresh_name("parameter"), dtype, [None] * rank))
        return self.inputs[-1].name

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = self.graph.fresh_name(operator)
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def finish(self, outputs: Sequence[tuple[str, np.dtype]]) -> onnx.GraphProto:
        return helper.make_graph(self.nodes, "body", self.inputs, [declare(name, dtype) for name, dtype in outputs])


def add_loop(
    d: Draw, inputs: Sequence[Value | None], captured: Sequence[Value], count: int, **named: Any
) -> list[Value]:
    names = [d.graph.fresh_name(d.operator) for _ in range(count)]
    node = helper.make_node(d.operator, [value.name if value else "" for value in inputs], names, **named)
    return d.graph.add([node], [*filter(None, inputs), *captured], names, rounds=True)


@draws("Loop")
def loop(d: Draw) -> list[Value]:
    """One carried value keeps its shape, and is stacked too. Another grows in each step."""
    x = Draw(d.graph, "Tanh").operand(range(1, 4), "f")
    captured, stop = d.data(x.shape, x.dtype), sizes.scalar(d, sizes.computed(d, x, 0, 6))
    body = Body(d)
    step, going = body.parameter(INT64, 0), body.parameter(BOOL, 0)
    state, grown = body.parameter(x.dtype, x.rank), body.parameter(x.dtype, x.rank)
    counted = body.node("Cast", step, to=helper.np_dtype_to_tensor_dtype(x.dtype))
    mixed = body.node(d.one_of("Add", "Sub"), body.node(d.one_of("Sin", "Tanh", "Neg"), state), captured.name)
    next_state = body.node("Add", mixed, counted)
    next_grown = body.node("Concat", grown, state, axis=d.between(0, x.rank - 1)) if d.chance() else None
    stops_itself = d.chance()
    goes_on = body.node("Less", step, stop.name) if stops_itself else body.node("Identity", going)
    carried = [next_state, next_grown or body.node("Neg", grown)]
    subgraph = body.finish([(goes_on, BOOL), *((name, x.dtype) for name in [*carried, body.node("Neg", mixed)])])

    steps = sizes.computed(d, x, 0, 6)
    limit = None if stops_itself and d.chance() else sizes.scalar(d, steps)
    starts = d.given(d.chance(0.9), BOOL) if stops_itself or d.chance() else None
    results = add_loop(d, [limit, starts, x, x], [captured, stop], 3, body=subgraph)
    # After no step, ONNX Runtime does not know the dims of what would have been stacked.
    if results[2].is_empty_in_a_run:
        d.graph.results.remove(results.pop())
    return results


@draws("Scan")
def scan(d: Draw) -> list[Value]:
    # Opset 8 has a batch dim, and ONNX dropped that form at once.
    require(d.opset >= 9)
    x = Draw(d.graph, "Tanh").operand(range(1, 4), "f")
    axis = d.maybe(d.axis(x.rank))
    shape = x.shape
    require(least(shape.pop(axis or 0)) > 0)
    scanned, body = [x, *([d.data(x.shape, x.dtype)] if d.chance() else [])], Body(d)
    state = body.node("Tanh", body.parameter(x.dtype, len(shape)))
    for _ in scanned:
        state = body.node(d.one_of("Add", "Sub"), state, body.parameter(x.dtype, len(shape)))
    return add_loop(
        d,
        [d.data(shape, x.dtype), *scanned],
        [],
        2,
        body=body.finish([(state, x.dtype), (body.node("Neg", state), x.dtype)]),
        num_scan_inputs=len(scanned),
        scan_input_axes=None if axis is None else [axis] * len(scanned),
        scan_input_directions=d.maybe(d.several(len(scanned), 0, 1)),
        scan_output_axes=d.maybe([d.axis(x.rank)]),
        scan_output_directions=d.maybe([0], [1]),
    )
