"""Random ONNX graphs, compiled by irc, against ONNX Runtime.

A seed gives a graph of a few operators in one opset, for two sets of sizes. The seeds take turns with the operators,
so that any `ROUND` of consecutive seeds has them all.
"""

import functools
import math
import random
from collections.abc import Iterator, Sequence
from pathlib import Path

import onnx

import conformance.graphs.operators  # noqa: F401 (it fills DRAWERS)
from conformance.compare import Tolerance, difference
from conformance.graphs.draw import DRAWERS, add_operator, schema_of
from conformance.graphs.graph import Graph
from conformance.graphs.oracle import NEWEST_OPSET
from conformance.graphs.value import RUNS, Value
from conformance.harness import Batch, Case, Irc

MANUAL = Path(__file__).parents[2] / "docs/onnx.md"
OPSETS = range(7, NEWEST_OPSET + 1)
# ONNX Runtime reads the opset of these, but cannot run them.
NO_KERNEL = ("SwiGLU",)
# Each implementation draws other numbers, so `tests/onnx` checks the distributions.
RANDOM = ("Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")
# Each graph has some operators whose turn it is, and some that chance picks.
IN_TURN = 3
BY_CHANCE = 5


@functools.cache
def opsets_of(operator: str) -> list[int]:
    return [opset for opset in OPSETS if schema_of(operator, opset)]


# Neighbours share a graph, so they must share an opset.
TURNS = sorted(DRAWERS, key=lambda operator: (opsets_of(operator)[0], opsets_of(operator)[-1], operator))
ROUND = math.ceil(len(TURNS) / IN_TURN)


def cases(batch: Batch) -> Iterator[Case]:
    check_coverage()
    for seed in batch.seeds(quick=ROUND, full=30 * ROUND):
        graph = draw_graph(seed)
        # Results that are not outputs can be fused away.
        unread = graph.unread_results()
        outputs = [result for result in graph.results if result in unread or graph.random.random() < 0.2]
        for run in range(RUNS if graph.symbols else 1):
            yield Case(
                f"seed-{seed}-run-{run}",
                graph.model(outputs),
                graph.feeds(run),
                {output.name: output.arrays[run] for output in outputs},
                {output.name: Tolerance(absolute=output.error) for output in outputs},
                diagnose=functools.partial(first_wrong_node, graph, run),
            )


def check_coverage() -> None:
    """Every operator in the manual is drawn, unless ONNX Runtime lacks it."""
    table = MANUAL.read_text().split("| family | operators |\n| --- | --- |\n")[1].split("\n\n")[0]
    listed = [operator for row in table.splitlines() for operator in row.split("|")[2].strip().split(", ")]
    undrawn = [operator for operator in listed if operator not in (*DRAWERS, *RANDOM)]
    forgotten = [operator for operator in undrawn if opsets_of(operator) and operator not in NO_KERNEL]
    if forgotten:
        raise SystemExit(f"graphs: nothing draws {', '.join(forgotten)}")
    print(f"graphs: not drawn, since ONNX Runtime lacks them: {', '.join(undrawn)}")


def draw_graph(seed: int) -> Graph:
    first = seed % ROUND * IN_TURN
    in_turn = TURNS[first : first + IN_TURN]
    opsets = [opset for opset in OPSETS if all(opset in opsets_of(operator) for operator in in_turn)]
    # ONNX Runtime lacks some operators in some opsets.
    for attempt in range(40):
        chooser = random.Random(f"opset {seed} {attempt}")
        graph = Graph(f"graph {seed} {attempt}", chooser.choice(opsets))
        available = [operator for operator in TURNS if graph.opset in opsets_of(operator)]
        operators = in_turn + chooser.choices(available, [variety(operator) for operator in available], k=BY_CHANCE)
        chooser.shuffle(operators)
        if all(add_operator(graph, operator, tries=25) or operator not in in_turn for operator in operators):
            return graph
    raise SystemExit(f"graphs: seed {seed} gives no graph with {', '.join(in_turn)} that ONNX Runtime runs")


def variety(operator: str) -> int:
    """Operators with more inputs and attributes have more ways to go wrong, and are drawn more often."""
    schema = onnx.defs.get_schema(operator, opsets_of(operator)[-1])
    return (len(schema.inputs) + len(schema.attributes)) ** 2


def first_wrong_node(graph: Graph, run: int, irc: Irc) -> str:
    """Runs the graph again with every result as an output."""
    got = irc.run(graph.model(graph.results), graph.feeds(run))
    for result in graph.results:
        fault = difference(got[result.name], result.arrays[run], Tolerance(absolute=result.error))
        if fault:
            node = next(node for node in graph.nodes if result.name in node.output)
            known = [*graph.results, *(value for value, _ in graph.inputs)]
            return f"first, in opset {graph.opset}: {describe(node, known, run)}\n    {result.name} {fault}"
    return "each node is right when all results are outputs, so suspect a rewrite or fusion"


def describe(node: onnx.NodeProto, known: Sequence[Value], run: int) -> str:
    arrays = {value.name: value.arrays[run] for value in known}
    types = [f"{name}: {arrays[name].dtype}{list(arrays[name].shape)}" for name in node.input if name in arrays]
    return " ".join([onnx.printer.to_text(node).strip(), *types])
