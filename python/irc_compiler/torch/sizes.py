"""PyTorch's symbolic integers as irc's dims."""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

import sympy
import torch
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._sympy import functions

Size: TypeAlias = int | torch.SymInt

_FUNCTIONS = {
    functions.Mod: "mod",
    functions.PythonMod: "mod",
    functions.Min: "min",
    functions.Max: "max",
    sympy.Min: "min",
    sympy.Max: "max",
}
# Bounds beyond this say only that a size is an `int64`.
_FAR = 1 << 48


class Symbol(NamedTuple):
    """One of irc's symbols, which are never negative."""

    expression: sympy.Expr
    least: int
    most: int | None


class Sizes:
    """Writes sizes as text. A part that irc's algebra lacks, such as a rounded float, becomes a symbol."""

    def __init__(self, names: Mapping[str, str]) -> None:
        """`names` has other names for some of PyTorch's symbols."""
        self._names = names
        self.symbols: dict[str, Symbol] = {}
        self._texts: dict[sympy.Expr, str] = {}

    def text(self, size: Size) -> str:
        return str(size) if isinstance(size, int) else self._text(size.node.expr, size.node.shape_env)

    def facts(self) -> list[str]:
        """The bounds of the symbols."""
        lower = [f"{name} >= {symbol.least}" for name, symbol in self.symbols.items() if symbol.least > 0]
        return lower + [f"{name} <= {symbol.most}" for name, symbol in self.symbols.items() if symbol.most is not None]

    def _text(self, expression: sympy.Expr, shapes: ShapeEnv) -> str:
        if expression not in self._texts:
            self._texts[expression] = self._formula(expression, shapes) or self._unknown(expression, shapes)
        return self._texts[expression]

    def _formula(self, expression: sympy.Expr, shapes: ShapeEnv) -> str | None:
        if expression.is_Integer:
            return str(expression)
        if not all(operand.is_integer for operand in expression.args):
            return None
        operands = (self._text(operand, shapes) for operand in expression.args)
        if expression.is_Add:
            return f"({' + '.join(operands)})"
        if expression.is_Mul:
            return f"({' * '.join(operands)})"
        if expression.is_Pow and expression.exp.is_Integer and expression.exp > 0:
            return f"({' * '.join([next(operands)] * int(expression.exp))})"
        if isinstance(expression, functions.FloorDiv) and shapes.bound_sympy(expression.args[1]).lower > 0:
            return f"({' // '.join(operands)})"
        function = _FUNCTIONS.get(type(expression))
        if function is None or (function == "mod" and shapes.bound_sympy(expression.args[1]).lower <= 0):
            return None
        text = next(operands)
        for operand in operands:
            text = f"{function}({text}, {operand})"
        return text

    def _name(self, expression: sympy.Expr) -> str:
        """Two sizes share a name only if the user has given it to both."""
        if str(expression) in self._names:
            return self._names[str(expression)]
        name = str(expression) if expression.is_Symbol else f"n{len(self.symbols)}"
        while name in self._names.values():
            name += "_"
        return name

    def _unknown(self, expression: sympy.Expr, shapes: ShapeEnv) -> str:
        name = self._name(expression)
        bounds = shapes.bound_sympy(expression)
        if bounds.lower >= 0:
            self.symbols[name] = Symbol(
                expression, int(bounds.lower), int(bounds.upper) if bounds.upper < _FAR else None
            )
            return name
        self.symbols[f"{name}_above"] = Symbol(functions.Max(expression, 0), 0, None)
        self.symbols[f"{name}_below"] = Symbol(functions.Max(-expression, 0), 0, None)
        return f"({name}_above - {name}_below)"
