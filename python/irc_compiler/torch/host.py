"""The graph that PyTorch runs around irc's programs: sizes, views, and the operators that irc lacks."""

from collections.abc import Callable
from typing import Any

import sympy
import torch
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP
from torch.utils._sympy.printers import PythonPrinter

from .graph import example
from .sizes import Size

aten = torch.ops.aten
_SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


class HostGraph:
    """A new FX graph, with its counterparts of a traced graph's nodes."""

    def __init__(self) -> None:
        self.graph = Graph()
        self._values: dict[Node, Any] = {}
        # The call that gives each symbol's value.
        self._sources: dict[sympy.Symbol, tuple[Any, ...]] = {}
        self._numbers: dict[sympy.Expr, Any] = {}

    def call(self, function: Callable[..., Any], *arguments: Any) -> Node:
        return self.graph.call_function(function, arguments)

    def method(self, name: str, *arguments: Any) -> Node:
        return self.graph.call_method(name, arguments)

    def define(self, node: Node, value: Any) -> None:
        self._values[node] = value

    def value(self, node: Node) -> Any:
        """A node's counterpart. One that has none yet, which is a view, is copied now."""
        if node not in self._values:
            self.copy(node)
        return self._values[node]

    def copy(self, node: Node) -> None:
        """Leaves a node to PyTorch."""
        new = self._values[node] = self.graph.node_copy(node, self.value)
        value = example(node)
        if isinstance(value, _SYMBOLIC):
            self._note_source(value, new)
        elif isinstance(value, torch.Tensor) and value.layout == torch.strided and not value.is_nested:
            for dim in range(value.ndim):
                self._note_source(value.shape[dim], aten.sym_size.int, new, dim)
                self._note_source(value.stride(dim), aten.sym_stride.int, new, dim)
            self._note_source(value.storage_offset(), aten.sym_storage_offset.default, new)

    def knows(self, expression: sympy.Expr) -> bool:
        """Whether an expression can be computed from what the graph has so far."""
        return expression.free_symbols <= self._sources.keys()

    def size(self, size: Size) -> Any:
        return size if isinstance(size, int) else self.number(size.node.expr)

    def number(self, expression: sympy.Expr) -> Any:
        """An expression's value, as a node or a constant."""
        if expression.is_Integer:
            return int(expression)
        if expression not in self._numbers:
            if expression.is_Symbol:
                first, *rest = self._sources[expression]
                self._numbers[expression] = self.call(first, *rest) if rest else first
            else:
                symbols = list(expression.free_symbols)
                self._numbers[expression] = self.call(_function_of(symbols, expression), *map(self.number, symbols))
        return self._numbers[expression]

    def _note_source(self, number: object, *source: Any) -> None:
        if isinstance(number, _SYMBOLIC) and number.node.expr.is_Symbol:
            self._sources.setdefault(number.node.expr, source)


def _function_of(symbols: list[sympy.Symbol], expression: sympy.Expr) -> Callable[..., Any]:
    """An expression as Python, the way that PyTorch's guards compute it."""
    function: Callable[..., Any] = sympy.lambdify(symbols, expression, [SYMPY_INTERP], PythonPrinter())
    # FX names what it calls by its module.
    function.__module__ = __name__
    return function
