"""A run of nodes that irc compiles as one program, and the call that stands for it in the host graph."""

import logging
import operator
from collections.abc import Callable, Collection
from typing import Any

import torch
from torch.fx import Node
from torch.utils.dlpack import to_dlpack

from ..executable import Executable
from ..options import Options
from .graph import GraphWriter, example, is_data
from .host import HostGraph
from .strides import inverse_permutation, is_packed, memory_order, repeated_dims, with_gaps

# The argument that the importer gives a program with dropout.
_SEED = "dropout_seed"
_log = logging.getLogger("irc_compiler.torch")


class Segment:
    """The program of some calls, with the `results` that are needed outside it.

    A view belongs to no segment. Each one that reads it takes it again from its base, so it is never copied.
    """

    def __init__(self, name: str, calls: Collection[Node], views: Collection[Node], results: list[Node]) -> None:
        self._writer, self._views, self._results = GraphWriter(name), views, results
        self._operands: dict[str, Node] = {}
        for call in calls:
            self._add(call)
        for node in results:
            value, order, tensor = example(node), memory_order(example(node)), self._writer.names[node]
            if order != sorted(order):
                tensor = self._writer.view("permute", tensor, order, value.dtype, [value.shape[dim] for dim in order])
            self._writer.output(node.name, tensor)

    def compile_into(self, host: HostGraph, options: Options) -> None:
        """Compiles the program, and defines the results by a call of it."""
        carriers = self._declare_sizes(host)
        program = self._writer.program()
        _log.debug("%s", program)
        executable = program.compile(**options)

        arguments = {name: _packed(host, node) for name, node in self._operands.items()}
        arguments |= {name: host.call(_carrier, host.number(size)) for name, size in carriers.items()}
        if _SEED in program.arguments:
            arguments[_SEED] = host.call(_seed)
        run = _runner(executable, list(arguments))
        if options.get("device") == "cuda":
            run = _gpu_runner(run, [example(node).device for node in self._results])
        results = host.call(run, *arguments.values())
        for position, node in enumerate(self._results):
            host.define(node, _with_traced_strides(host, host.call(operator.getitem, results, position), example(node)))

    def _add(self, node: Node) -> None:
        for operand in node.all_input_nodes:
            if operand in self._writer.names:
                continue
            if operand in self._views:
                self._add(operand)
            elif is_data(operand):
                self._declare(operand)
        self._writer.call(node)

    def _declare(self, node: Node) -> None:
        """An operand arrives as it lies in memory, and the program makes of that what was traced."""
        writer, value = self._writer, example(node)
        if not isinstance(value, torch.Tensor):
            self._operands[writer.input_for(node, node.name)] = node
            return
        order, repeated = memory_order(value), repeated_dims(value)
        shape = [1 if dim in repeated else size for dim, size in enumerate(value.shape)]
        tensor = writer.input(node.name, value.dtype, [shape[dim] for dim in order])
        self._operands[tensor] = node
        if order != sorted(order):
            tensor = writer.view("permute", tensor, inverse_permutation(order), value.dtype, shape)
        if repeated:
            tensor = writer.view("expand", tensor, value.shape, value.dtype, value.shape)
        writer.names[node] = tensor

    def _declare_sizes(self, host: HostGraph) -> dict[str, Any]:
        """Gives each symbol that is no dim of an argument an empty argument of its own."""
        writer, carriers = self._writer, {}
        for name, symbol in writer.sizes.symbols.items():
            if name not in writer.input_dims and host.knows(symbol.expression):
                carriers[writer.size_carrier(name)] = symbol.expression
        return carriers


def _packed(host: HostGraph, node: Node) -> Node:
    """The row-major tensor that `Segment._declare` has promised."""
    value, tensor = example(node), host.value(node)
    if not isinstance(value, torch.Tensor):
        return host.call(_float, tensor)
    for dim in repeated_dims(value):
        tensor = host.method("narrow", tensor, dim, 0, 1)
    order = memory_order(value)
    return tensor if order == sorted(order) else host.method("permute", tensor, order)


def _with_traced_strides(host: HostGraph, packed: Node, value: torch.Tensor) -> Node:
    """Later views count on these strides. They are set in place, since autograd limits what is done to a view."""
    order = memory_order(value)
    strides = [host.size(stride) for stride in value.stride()]
    if is_packed(value):
        return host.method("as_strided_", packed, [host.size(size) for size in value.shape], strides)
    tensor = host.method("permute", packed, inverse_permutation(order))
    return tensor if repeated_dims(value) else host.call(with_gaps, tensor, strides, host.size(value.storage_offset()))


def _runner(executable: Executable, names: list[str]) -> Callable[..., list[torch.Tensor]]:
    def run_irc(*tensors: torch.Tensor) -> list[torch.Tensor]:
        capsules = (to_dlpack(tensor.resolve_neg().contiguous()) for tensor in tensors)
        results = executable.run_dlpack(dict(zip(names, capsules, strict=True)))
        return [torch.from_dlpack(array.__dlpack__()) for array in results.values()]

    return run_irc


def _gpu_runner(
    run: Callable[..., list[torch.Tensor]], devices: list[torch.device]
) -> Callable[..., list[torch.Tensor]]:
    """irc has a stream of its own, and leaves all results on its GPU, whichever `devices` they were traced on."""

    def run_irc_on_gpu(*tensors: torch.Tensor) -> list[torch.Tensor]:
        packed = [tensor.resolve_neg().contiguous() for tensor in tensors]
        for device in {*devices, *(tensor.device for tensor in packed)}:
            if device.type == "cuda":
                torch.cuda.current_stream(device).synchronize()
        return [result.to(device) for result, device in zip(run(*packed), devices, strict=True)]

    return run_irc_on_gpu


def _carrier(size: int) -> torch.Tensor:
    return torch.empty((size, 0), dtype=torch.bool, device="cpu")


def _float(number: float) -> torch.Tensor:
    return torch.scalar_tensor(number, dtype=torch.float64, device="cpu")


def _seed() -> torch.Tensor:
    """It comes from PyTorch's generator, so `torch.manual_seed` decides the masks."""
    return torch.empty((), dtype=torch.int64, device="cpu").random_()
