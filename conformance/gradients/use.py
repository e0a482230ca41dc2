"""One use of an operator: its nodes, its inputs, and what computes the same."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import onnx
import onnx.parser

from conformance.gradients.values import Real, Regime

LATEST_OPSET = 29

# Anything but a `Real` is a constant of the model. A float has the type of the `Real` inputs, an int is an `i64`.
Input: TypeAlias = Real | np.ndarray | list[Any] | int | float | None


@dataclass(frozen=True)
class Use:
    # Nodes in ONNX's text format. They read x0, x1, ..., and the values named y, y1, ... are their results.
    text: str
    inputs: Sequence[Input]
    # Computes the results from the `Real` inputs in PyTorch. Without it, ONNX's reference gives central differences.
    in_torch: Callable[..., Any] | None = None
    opset: int = LATEST_OPSET
    regimes: Collection[Regime] = tuple(Regime)
    # Whether elements are computed apart, so that a large one excuses no error in another.
    is_pointwise: bool = False

    @cached_property
    def nodes(self) -> list[onnx.NodeProto]:
        return list(onnx.parser.parse_graph(f"use () => () {{ {self.text} }}").node)

    @property
    def results(self) -> list[str]:
        return [name for node in self.nodes for name in node.output if name.startswith("y")]

    def holds_in(self, regime: Regime) -> bool:
        # Differences say nothing at a corner, and drown in large values.
        is_smooth = regime not in (Regime.CORNERS, Regime.LARGE)
        return regime in self.regimes and (is_smooth or self.in_torch is not None)


def node(operator: str, in_torch: Callable[..., Any] | None, *inputs: Input, results: str = "y", **options: Any) -> Use:
    """A use of one node. `operator` includes the attributes, as in `Elu <alpha = 2.0>`."""
    names = ", ".join('""' if value is None else f"x{position}" for position, value in enumerate(inputs))
    return Use(f"{results} = {operator} ({names})", inputs, in_torch, **options)


def pointwise(operator: str, in_torch: Callable[..., Any], *inputs: Input, **options: Any) -> Use:
    return node(operator, in_torch, *inputs, is_pointwise=True, **options)


def without(*regimes: Regime) -> tuple[Regime, ...]:
    return tuple(regime for regime in Regime if regime not in regimes)
