"""A sequence cannot leave a graph, so each draw makes one, may change it, and reads it."""

from typing import Any

from onnx import NodeProto, helper

from conformance.graphs.draw import Draw, draws, require, type_code
from conformance.graphs.value import Value, least

MAKERS = ("SequenceConstruct", "SequenceEmpty", "SplitToSequence")
READERS = ("ConcatFromSequence", "SequenceAt", "SequenceLength")


class Chain:
    """Nodes that each take the result of the one before."""

    def __init__(self, d: Draw):
        self.d = d
        self.nodes: list[NodeProto] = []
        self.operands: list[Value] = []

    def then(self, operator: str, *operands: Value | None, **attributes: Any) -> None:
        present = [operand for operand in operands if operand]
        previous = self.nodes[-1].output if self.nodes else []
        inputs = [*previous, *(operand.name for operand in present)]
        name = self.d.graph.fresh_name(operator)
        self.nodes.append(helper.make_node(operator, inputs, [name], name=name, **attributes))
        self.operands += present

    def add_to_graph(self) -> list[Value]:
        return self.d.graph.add(self.nodes, self.operands, self.nodes[-1].output, rounds=False)


@draws(" ".join([*MAKERS, "SequenceErase SequenceInsert", *READERS]))
def sequence(d: Draw) -> list[Value]:
    x, chain = Draw(d.graph, "Identity").operand(range(1, 4)), Chain(d)
    axis = d.axis(x.rank)
    has_empty_piece = False
    match d.operator if d.operator in MAKERS else d.one_of(*MAKERS):
        case "SequenceConstruct":
            chain.then("SequenceConstruct", x, *(d.data(x.shape, x.dtype) for _ in range(d.between(0, 2))))
        case "SequenceEmpty":
            chain.then("SequenceEmpty", dtype=type_code(x.dtype))
            chain.then("SequenceInsert", x)
        case _:
            size = least(x.shape[axis])
            # The manual's limit: the length must be known at import.
            require(size == x.shape[axis] and any(x is value for value, _ in d.graph.inputs))
            first = d.between(1, size)
            length, lengths = d.given(first), d.given([first, size - first])
            split = d.maybe(length, lengths)
            has_empty_piece = split is lengths and first == size
            chain.then("SplitToSequence", x, split, axis=axis, keepdims=None if split else d.flag())

    def position() -> Value:
        return d.given(d.between(-2, 2))

    if d.operator == "SequenceInsert" or d.chance(0.3):
        chain.then("SequenceInsert", d.data(x.shape, x.dtype), d.maybe(position()))
    if d.operator == "SequenceErase" or d.chance(0.3):
        chain.then("SequenceErase", d.maybe(position()))
    if d.opset >= 14 and d.chance(0.2):
        chain.then("Identity")
    match d.operator if d.operator in READERS else d.one_of(*READERS):
        case "ConcatFromSequence":
            new_axis = d.flag()
            # The standard stacks only pieces of one shape. ONNX Runtime lets an empty piece of another shape pass.
            require(not (new_axis and has_empty_piece))
            chain.then("ConcatFromSequence", axis=axis, new_axis=new_axis)
        case "SequenceAt":
            chain.then("SequenceAt", position())
        case _:
            chain.then("SequenceLength")
    return chain.add_to_graph()
