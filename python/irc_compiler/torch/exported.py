"""An exported program of PyTorch as a program of irc."""

import operator
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch._ops import OpOverload
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Graph, GraphModule, Node
from torch.utils import _pytree as pytree

from .. import _native
from ..errors import UnsupportedError
from ..program import Program
from .decompositions import decompositions
from .graph import GraphWriter, example, is_data, operator_name
from .inputs import path_name

# Each runs a graph under some setting, and has that graph at this position among its arguments.
_WRAPPERS = {"wrap_with_set_grad_enabled": 1, "wrap_with_autocast": 4}


def from_exported(exported: ExportedProgram, name: str = "model", symbols: Mapping[str, str] | None = None) -> Program:
    """The program of what `torch.export.export` gave.

    Parameters and buffers keep their names. They become weights, with copies of their values, or arguments if they
    are on the meta device. Values and results are named as by `from_torch`. `symbols` has other names for PyTorch's,
    as in `{"s0": "B"}`.
    """
    if not all(map(_is_ready, _calls(exported.graph_module))):
        exported = exported.run_decompositions(_all_decompositions())
    writer, weights = GraphWriter(name, symbols), {}
    stored = {**exported.state_dict, **exported.constants}
    placeholders = exported.graph.find_nodes(op="placeholder")
    for node, spec in zip(placeholders, exported.graph_signature.input_specs, strict=True):
        if spec.kind == InputKind.USER_INPUT:
            if is_data(node):
                writer.input_for(node, node.name)
        elif node.users:
            if spec.target is None or not isinstance(data := stored.get(spec.target), torch.Tensor):
                raise UnsupportedError(f"the input {node.name} is no tensor")
            argument = writer.input_for(node, spec.target)
            if not data.is_meta:
                weights[argument] = data.detach().to("cpu", copy=True)

    results, names = _write_body(writer, exported.graph_module), iter(_result_names(exported))
    for tensor, spec in zip(results, exported.graph_signature.output_specs, strict=True):
        result_name = next(names) if spec.kind == OutputKind.USER_OUTPUT else f"next_{spec.target}"
        if tensor is not None:
            writer.output(result_name, tensor)
    # PyTorch traces as if no size were 0 or 1, but lets an exported program run at both.
    for symbol_name, symbol in writer.sizes.symbols.items():
        writer.sizes.symbols[symbol_name] = symbol._replace(least=1) if symbol.least == 2 else symbol
    return writer.program(weights)


def _result_names(exported: ExportedProgram) -> list[str]:
    """By their keys if the program returns a dict or a named tuple, and otherwise by their positions."""
    structure = exported.call_spec.out_spec
    leaves, _ = pytree.tree_flatten_with_path(pytree.tree_unflatten([torch.empty(0)] * structure.num_leaves, structure))
    names = [path_name(path) for path, _ in leaves]
    is_keyed = all(name.isidentifier() for name in names) and len(set(names)) == structure.num_leaves
    return names if is_keyed else [f"out{position}" for position in range(structure.num_leaves)]


def _module_outputs(graph: Graph) -> dict[Node, str]:
    """`PATH.output` for the last node of each submodule that is used outside it. A node is named for the innermost."""

    def paths(node: Node) -> list[str]:
        return [path for path, _ in node.meta.get("nn_module_stack", {}).values() if path]

    last: dict[str, Node] = {}
    for node in filter(_computes, graph.nodes):
        for path in paths(node):
            if any(path not in paths(user) for user in node.users if _computes(user) or user.op == "output"):
                last[path] = node
    return {last[path]: f"{path}.output" for path in sorted(last, key=len)}


def _computes(node: Node) -> bool:
    """Sizes are written where they are used, and checks have no result."""
    return node.op == "call_function" and isinstance(example(node), (torch.Tensor, list, tuple))


def _wrapped(module: GraphModule, node: Node) -> tuple[GraphModule, tuple[Any, ...]] | None:
    """The graph that a node runs, and its operands, if the setting changes none of the values."""
    name = operator_name(node.target)
    if name not in _WRAPPERS or (name == "wrap_with_autocast" and node.args[2]):
        return None
    body, *operands = node.args[_WRAPPERS[name] :]
    assert isinstance(body, Node) and isinstance(body.target, str)
    return getattr(module, body.target), tuple(operands)


def _calls(module: GraphModule) -> Iterator[Node]:
    for node in filter(_computes, module.graph.nodes):
        if wrapped := _wrapped(module, node):
            yield from _calls(wrapped[0])
        elif node.target is not operator.getitem:
            yield node


def _is_ready(call: Node) -> bool:
    return isinstance(call.target, OpOverload) and _native.translates_torch(operator_name(call.target))


def _all_decompositions() -> dict[Any, Any]:
    """An exported program also has operators that are only a composition of others."""
    table = torch.export.default_decompositions().materialize()
    return {op: how for op, how in table.items() if not _native.translates_torch(operator_name(op))} | decompositions()


def _write_body(writer: GraphWriter, module: GraphModule) -> list[str | None]:
    """Adds the calls of a graph whose placeholders have names, and gives those of its results."""
    names = _module_outputs(module.graph)
    for node in filter(_computes, module.graph.nodes):
        if wrapped := _wrapped(module, node):
            body, operands = wrapped
            for placeholder, operand in zip(body.graph.find_nodes(op="placeholder"), operands, strict=True):
                writer.names[placeholder] = writer.names.get(operand)
            writer.names[node] = _write_body(writer, body)
            if not node.args[0] and operator_name(node.target) == "wrap_with_set_grad_enabled":
                results = zip(writer.names[node], example(node), strict=True)
                writer.names[node] = [
                    tensor and writer.view("detach", tensor, [], x.dtype, x.shape) for tensor, x in results
                ]
            continue
        try:
            writer.call(node, names.get(node))
        except UnsupportedError as error:
            raise UnsupportedError(f"{operator_name(node.target)} %{node.name}: {error}") from None
    return [writer.names.get(result) for result in module.graph.output_node().args[0]]
