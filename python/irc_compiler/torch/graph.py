"""Writes the nodes of FX graphs as the JSON that `formats/torch` reads."""

import json
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch._ops import OpOverload
from torch.fx import Node

from .. import _native
from .._arrays import lent
from ..errors import UnsupportedError
from ..program import Program
from .sizes import Size, Sizes

_ELEMENTS = {
    torch.bool: "bool",
    torch.uint8: "u8",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.bfloat16: "bf16",
    torch.float16: "f16",
    torch.float32: "f32",
    torch.float64: "f64",
}
# What such an argument asks for shows in the type of the result, or has no bearing on its elements.
_IMPLIED = (torch.dtype, torch.device, torch.layout, torch.memory_format)


def example(node: Node) -> Any:
    """What tracing found a node to be: a fake tensor, a number that may be symbolic, or a sequence of these."""
    return node.meta.get("val")


def operator_name(target: object) -> str:
    """Such as `add.Tensor` or `prims.iota.default`."""
    return (
        str(target).removeprefix("aten.") if isinstance(target, OpOverload) else getattr(target, "__name__", "a call")
    )


def bound_arguments(node: Node) -> dict[str, Any]:
    """All arguments of a call to an operator, by their names in its schema."""
    assert isinstance(node.target, OpOverload)
    schema = node.target._schema.arguments
    given = {argument.name: value for argument, value in zip(schema, node.args, strict=False)} | node.kwargs
    return {argument.name: given.get(argument.name, argument.default_value) for argument in schema}


class GraphWriter:
    """Collects inputs, calls and outputs. What has no form in irc raises `UnsupportedError`."""

    def __init__(self, name: str, symbols: Mapping[str, str] | None = None) -> None:
        self.sizes = Sizes(symbols or {})
        self.names: dict[Node, Any] = {}
        """The name of each node's tensor, or a list of them."""
        self.input_dims: set[str] = set()
        """The text of each dim of each argument."""
        self._name = name
        self._inputs: list[dict[str, str]] = []
        self._calls: list[dict[str, Any]] = []
        self._outputs: dict[str, str] = {}
        self._taken: set[str] = set()

    def input(self, name: str, dtype: torch.dtype, shape: Sequence[Size]) -> str:
        """Declares an argument. It gets another name if this one is taken."""
        self._inputs.append(self._declaration(name, dtype, shape))
        self.input_dims.update(map(self.sizes.text, shape))
        return self._inputs[-1]["name"]

    def size_carrier(self, symbol: str) -> str:
        """Declares an argument with no elements, whose first dim gives a symbol its value."""
        self._inputs.append({"name": f"size.{symbol}", "type": f"bool[{symbol}, 0]"})
        return self._inputs[-1]["name"]

    def input_for(self, node: Node, name: str) -> str:
        """Declares an argument that stands for a node. A float is passed as a tensor with no dims."""
        value = example(node)
        if isinstance(value, torch.SymFloat):
            self.names[node] = self.input(name, torch.float64, [])
        else:
            self.names[node] = self.input(name, _dense(value).dtype, value.shape)
        return self.names[node]

    def call(self, node: Node, name: str | None = None) -> None:
        """Adds a node whose operands have been added. `name` is for its result, if that is one tensor."""
        if node.target is operator.getitem:
            whole, position = node.args
            assert isinstance(whole, Node)
            self.names[node] = self.names[whole][position]
            return
        if not isinstance(node.target, OpOverload):
            raise UnsupportedError("irc lacks it")
        arguments = {name: self._argument(value) for name, value in bound_arguments(node).items()}
        value = example(node)
        if isinstance(value, (list, tuple)):
            results = [self._result(f"{node.name}_{position}", each) for position, each in enumerate(value)]
            self.names[node] = [result and result["name"] for result in results]
        else:
            results = [self._declaration(name or node.name, _dense(value).dtype, value.shape)]
            self.names[node] = results[0] and results[0]["name"]
        op = operator_name(node.target)
        self._calls.append({"name": node.name, "op": op, "arguments": arguments, "results": results})

    def view(self, op: str, tensor: str, dims: Sequence[Size], dtype: torch.dtype, shape: Sequence[Size]) -> str:
        """Adds a `permute`, an `expand` or a `detach` that no node stands for."""
        result = self._declaration(f"{tensor}_{op}", dtype, shape)
        arguments = {"self": {"tensor": tensor}, "dims": self._argument(dims)}
        self._calls.append({"name": result["name"], "op": f"{op}.default", "arguments": arguments, "results": [result]})
        return result["name"]

    def output(self, name: str, tensor: str) -> None:
        self._outputs[name] = tensor

    def program(self, weights: Mapping[str, torch.Tensor] | None = None) -> Program:
        """The program of all that was added. An input that has a tensor in `weights` becomes a weight."""
        return Program(_native.read_torch(self._json(), lent(weights)))

    def refusals(self) -> list[tuple[int, str]]:
        """The position of each call that irc cannot translate, with the reason."""
        return _native.torch_refusals(self._json())

    def _json(self) -> str:
        graph = {
            "name": self._name,
            "default_float": _ELEMENTS[torch.get_default_dtype()],
            "facts": self.sizes.facts(),
            "inputs": self._inputs,
            "calls": self._calls,
            "outputs": self._outputs,
        }
        return json.dumps(graph)

    def _declaration(self, name: str, dtype: torch.dtype, shape: Sequence[Size]) -> dict[str, str]:
        if dtype not in _ELEMENTS:
            raise UnsupportedError(f"irc lacks {dtype}")
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return {"name": name, "type": f"{_ELEMENTS[dtype]}[{', '.join(map(self.sizes.text, shape))}]"}

    def _result(self, name: str, value: object) -> dict[str, str] | None:
        return None if value is None else self._declaration(name, _dense(value).dtype, _dense(value).shape)

    def _argument(self, value: object) -> object:
        if isinstance(value, Node):
            if isinstance(example(value), (torch.Tensor, torch.SymFloat)) and value in self.names:
                return {"tensor" if isinstance(example(value), torch.Tensor) else "number": self.names[value]}
            value = example(value)
        if value is None or isinstance(value, _IMPLIED):
            return "none"
        match value:
            case bool():
                return {"flag": value}
            case int() if -(1 << 63) <= value < 1 << 63:
                return {"int": value}
            case torch.SymInt():
                return {"size": self.sizes.text(value)}
            case float():
                return {"float": repr(value)}
            case torch.SymFloat() if value.node.expr.is_number:
                return {"float": repr(float(value.node.expr))}
            case str():
                return {"text": value}
            case list() | tuple():
                return {"list": [self._argument(item) for item in value]}
        raise UnsupportedError(f"irc lacks it with this {type(value).__name__} as an argument")


def _dense(value: object) -> torch.Tensor:
    if not isinstance(value, torch.Tensor):
        raise UnsupportedError("irc lacks it")
    if value.layout != torch.strided or value.is_nested:
        raise UnsupportedError("irc has only dense tensors")
    return value


def is_data(node: Node) -> bool:
    """Whether a node's value reaches irc as an argument, where an integer reaches it as a size."""
    value = example(node)
    return isinstance(value, torch.Tensor) or (isinstance(value, torch.SymFloat) and not value.node.expr.is_number)


def refusals(calls: Iterable[Node]) -> dict[Node, str]:
    """Why irc cannot translate a call, for each of those that it cannot."""
    writer, written, reasons = GraphWriter("trial"), [], {}
    for call in calls:
        try:
            for operand in filter(is_data, call.all_input_nodes):
                if operand not in writer.names:
                    writer.input_for(operand, operand.name)
            writer.call(call)
            written.append(call)
        except UnsupportedError as error:
            reasons[call] = str(error)
    return reasons | {written[position]: reason for position, reason in writer.refusals()}
