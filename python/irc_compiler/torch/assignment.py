"""Decides for each node of a traced graph who computes it."""

import operator
from dataclasses import dataclass, field

import torch
from torch._ops import OpOverload
from torch.fx import Graph, Node
from torch.utils._pytree import tree_leaves

from .graph import example, operator_name, refusals

aten = torch.ops.aten

READS_ONLY_SHAPE = {
    aten.sym_size.int,
    aten.sym_stride.int,
    aten.sym_numel.default,
    aten.sym_storage_offset.default,
}
# Tracing has made this check already.
SETTLED = {aten._assert_tensor_metadata.default}
# These compute nothing, so it is no fallback that PyTorch runs them.
_BOOKKEEPING = READS_ONLY_SHAPE | {
    aten._assert_async.default,
    aten._assert_async.msg,
    aten._assert_scalar.default,
    aten._local_scalar_dense.default,
    aten.as_strided.default,
    aten.sym_constrain_range.default,
    aten.sym_constrain_range_for_size.default,
    aten.view.dtype,
}
_NUMBERS = (int, float, torch.SymInt, torch.SymFloat, torch.SymBool)


@dataclass
class Assignment:
    """A node that is in none of these is PyTorch's."""

    compiled: set[Node] = field(default_factory=set)
    views: set[Node] = field(default_factory=set)
    """Either side takes these, wherever it needs them."""
    lacking: dict[str, str] = field(default_factory=dict)
    """The operators that irc leaves to PyTorch, each with a reason."""


def assign(graph: Graph, takes_cuda: bool = False) -> Assignment:
    devices = {"cpu", "cuda"} if takes_cuda else {"cpu"}
    calls = [node for node in graph.nodes if _computes(node)]
    reasons = {call: reason for call in calls if (reason := _obstacle(call, devices))}
    reasons |= refusals(call for call in calls if call not in reasons)
    assignment = Assignment(lacking={operator_name(call.target): reasons[call] for call in calls if call in reasons})
    for call in calls:
        if call not in reasons:
            assert isinstance(call.target, OpOverload)
            is_view = call.target.is_view or call.target is aten._unsafe_view.default
            parts = [user for user in call.users if user.target is operator.getitem]
            (assignment.views if is_view else assignment.compiled).update([call, *parts])
    return assignment


def _computes(node: Node) -> bool:
    if node.op != "call_function" or node.target is operator.getitem or node.target in _BOOKKEEPING | SETTLED:
        return False
    return isinstance(node.target, OpOverload) or not isinstance(example(node), _NUMBERS)


def _obstacle(call: Node, devices: set[str]) -> str | None:
    """What keeps a call from irc, whatever its operator."""
    if call.meta.get("unbacked_bindings"):
        return "the size of its result depends on data"
    for value in tree_leaves([example(node) for node in (call, *call.all_input_nodes)]):
        if isinstance(value, torch.Tensor) and value.device.type not in devices:
            return f"it runs on {value.device.type}"
    return None
