"""A PyTorch module as a program of irc, with the names that its author knows."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import torch
from torch.export import Dim, ExportedProgram, ShapesCollection
from torch.fx import Node

from ..errors import InvalidError
from ..program import Program
from .exported import from_exported
from .graph import example
from .inputs import named_inputs

Dims: TypeAlias = Mapping[str, Sequence[str | None]]


def from_torch(
    model: torch.nn.Module | ExportedProgram,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    dims: Dims | None = None,
) -> Program:
    """The program of a module that is called with these example arguments, or of what `torch.export.export` gave.

    `dims` names the leading dims of inputs that stay symbolic, as in `{"input_ids": ["B", "S"]}`; `None` skips one.
    PyTorch needs their example sizes to be 2 or more.

    Parameters and buffers keep their names. They become weights, with copies of their values, or arguments if they
    are on the meta device. What a submodule returns is called `PATH.output`. Results have their keys if the model
    returns a dict, and are otherwise `out0`, `out1`, ...; `next_NAME` is what it changes in place.
    """
    dims = dims or {}
    if isinstance(model, ExportedProgram):
        if args or kwargs:
            raise TypeError("an exported program takes no example arguments")
        return from_exported(model, symbols=_symbols(model, dims))
    if isinstance(args, torch.Tensor):
        raise TypeError("the example arguments are a tuple, as in `(x,)`")
    # The exporter takes one tensor in two places, as `labels=input_ids` is, to be one input.
    args, kwargs = torch.utils._pytree.tree_map_only(
        torch.Tensor, torch.Tensor.detach, (tuple(args), dict(kwargs or {}))
    )
    inputs, shapes = named_inputs(model, args, kwargs), ShapesCollection()
    for name, symbols in dims.items():
        _check(name, symbols, inputs)
        shapes[inputs[name]] = {dim: Dim.DYNAMIC for dim, symbol in enumerate(symbols) if symbol}
    exported = torch.export.export(model, args, kwargs, dynamic_shapes=shapes if dims else None)
    return from_exported(exported, type(model).__name__, _symbols(exported, dims))


def _check(name: str, symbols: Sequence[str | None], inputs: Mapping[str, torch.Tensor]) -> None:
    if name not in inputs:
        raise InvalidError(f"`dims` names `{name}`, but the model's inputs are {', '.join(inputs)}")
    if isinstance(symbols, str | Mapping) or not all(symbol is None or symbol.isidentifier() for symbol in symbols):
        raise InvalidError(f"the dims of `{name}` must be a list of names, as in ['B', None, 'S'], not {symbols!r}")
    if len(symbols) > inputs[name].dim():
        raise InvalidError(f"`dims` has {len(symbols)} entries for `{name}`, which has {inputs[name].dim()} dims")


def _symbols(exported: ExportedProgram, dims: Dims) -> dict[str, str]:
    """The name that `dims` gives to each of PyTorch's symbols."""
    placeholders: list[Node] = exported.graph.find_nodes(op="placeholder")
    given = (node for node in placeholders if node.name in exported.graph_signature.user_inputs)
    inputs = {node.name: example(node) for node in given if isinstance(example(node), torch.Tensor)}
    names: dict[str, str] = {}
    for name, symbols in dims.items():
        _check(name, symbols, inputs)
        for dim, (symbol, size) in enumerate(zip(symbols, inputs[name].shape, strict=False)):
            if symbol and isinstance(size, int):
                raise InvalidError(f"dim {dim} of `{name}` cannot be `{symbol}`: the export has fixed it at {size}")
            # Where the model ties two dims together, the first name serves both.
            if symbol and size.node.expr.is_Symbol:
                names.setdefault(str(size.node.expr), symbol)
    return names
