"""The back end of `torch.compile`."""

import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch.fx import GraphModule, Node

from ..errors import InvalidError, UnsupportedError
from ..options import Options, native_options
from .assignment import READS_ONLY_SHAPE, SETTLED, assign
from .attention import keep_attention
from .decompositions import decompositions
from .graph import example
from .host import HostGraph
from .segment import Segment
from .training import forward_and_backward


class FallbackWarning(UserWarning):
    """PyTorch runs a part of a graph that was given to irc."""


def backend(module: GraphModule, inputs: Sequence[Any], *, options: Mapping[str, Any] | None = None) -> Any:
    """What `torch.compile(..., backend="irc")` calls.

    With `strict` among the options, an operator that irc lacks is an `UnsupportedError` and not a `FallbackWarning`.
    The other options are those of `Program.compile`. A graph with CUDA tensors runs on the GPU, with TF32 if PyTorch's
    own products may use it.
    """
    settings: dict[str, Any] = {"threads": torch.get_num_threads()}
    if any(isinstance(value, torch.Tensor) and value.is_cuda for value in inputs):
        settings |= {"device": "cuda", "tf32": torch.get_float32_matmul_precision() != "highest"}
    settings |= options or {}
    strict = bool(settings.pop("strict", False))
    native_options(cast(Options, settings))
    if settings.get("device", "cpu") != "cpu":
        keep_attention(module)

    def compiler(name: str) -> Callable[..., Any]:
        return functools.partial(_compile, name, strict, cast(Options, settings))

    return aot_autograd(
        inference_compiler=compiler("inference"),
        fw_compiler=compiler("forward"),
        bw_compiler=compiler("backward"),
        decompositions=decompositions(),
        partition_fn=forward_and_backward,
    )(module, inputs)


def _compile(name: str, strict: bool, options: Options, module: GraphModule, _: Sequence[Any]) -> Any:
    splitter = _Splitter(name, module, options)
    if strict and splitter.assignment.lacking:
        raise UnsupportedError(f"irc cannot compile {_listed(splitter.assignment.lacking)}")
    graph = splitter.split(falls_back=not strict)
    if splitter.assignment.lacking:
        warnings.warn(f"irc leaves to PyTorch {_listed(splitter.assignment.lacking)}", FallbackWarning, stacklevel=1)
    return make_boxed_func(GraphModule(module, graph).forward)


def _listed(lacking: Mapping[str, str]) -> str:
    return ", ".join(f"{name} ({reason})" for name, reason in lacking.items())


class _Splitter:
    """Cuts a graph into as few segments as its order allows: one ends where PyTorch needs a value of it."""

    def __init__(self, name: str, module: GraphModule, options: Options) -> None:
        self.assignment = assign(module.graph, takes_cuda=options.get("device") == "cuda")
        self._name, self._nodes, self._options = name, module.graph.nodes, options
        self._host = HostGraph()
        self._pending: dict[Node, None] = {}

    def split(self, falls_back: bool) -> torch.fx.Graph:
        for node in self._nodes:
            if node in self.assignment.compiled:
                self._pending[node] = None
            elif self._is_known_size(node):
                self._host.define(node, self._host.size(example(node)))
            elif node not in self.assignment.views and node.target not in SETTLED:
                if any(map(self._is_pending, node.all_input_nodes)):
                    self._end_segment(falls_back)
                self._host.copy(node)
        return self._host.graph

    def _is_known_size(self, node: Node) -> bool:
        size = example(node)
        return node.target in READS_ONLY_SHAPE and (isinstance(size, int) or self._host.knows(size.node.expr))

    def _is_pending(self, node: Node) -> bool:
        return node in self._pending or (node in self.assignment.views and self._is_pending(node.all_input_nodes[0]))

    def _is_read_outside(self, node: Node) -> bool:
        for user in node.users:
            if user in self.assignment.views:
                if self._is_read_outside(user):
                    return True
            elif not (user in self._pending or user.target in SETTLED or self._is_known_size(user)):
                return True
        return False

    def _end_segment(self, falls_back: bool) -> None:
        calls = list(self._pending)
        results = [call for call in calls if isinstance(example(call), torch.Tensor) and self._is_read_outside(call)]
        self._pending.clear()
        try:
            Segment(self._name, calls, self.assignment.views, results).compile_into(self._host, self._options)
        except (InvalidError, UnsupportedError) as error:
            if not falls_back:
                raise
            self.assignment.lacking[f"the calls from {calls[0]} to {calls[-1]}"] = str(error)
            for call in calls:
                self._host.copy(call)
