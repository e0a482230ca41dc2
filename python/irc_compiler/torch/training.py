"""Cuts a training step into its forward and backward graphs, and decides what passes between them."""

from typing import Any

import torch
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import GraphModule, Node

from .graph import bound_arguments, example, refusals

aten = torch.ops.aten
_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def forward_and_backward(joint: GraphModule, inputs: Any, **settings: Any) -> tuple[GraphModule, GraphModule]:
    _drop_log_sum_exp(joint)
    forward, backward = min_cut_rematerialization_partition(joint, inputs, **settings)
    _save_channels_last(forward, backward, settings["num_fwd_outputs"])
    return forward, backward


def _drop_log_sum_exp(joint: GraphModule) -> None:
    """irc has no use for the `logsumexp` of attention, and saving it would take the scores a second time."""
    target = aten._scaled_dot_product_flash_attention_for_cpu_backward.default
    calls = joint.graph.find_nodes(op="call_function", target=target)
    refused = refusals(calls)
    for call in calls:
        if call not in refused:
            call.update_arg(list(bound_arguments(call)).index("logsumexp"), None)


def _save_channels_last(forward: GraphModule, backward: GraphModule, visible: int) -> None:
    """A convolution makes vectors of channels. What comes of one is saved that way, and need not be transposed."""
    images, output = _images(forward), forward.graph.output_node()
    results = list(output.args[0])
    placeholders = backward.graph.find_nodes(op="placeholder")
    by_name = {placeholder.name: placeholder for placeholder in placeholders}
    for position, saved in enumerate(results[visible:], visible):
        if saved not in images or saved in results[:visible] or saved.name not in by_name:
            continue
        traced, placeholder = example(saved), by_name[saved.name]
        with traced.fake_mode:
            rearranged = torch.empty_like(traced, memory_format=_CHANNELS_LAST[traced.ndim])
        # Copies cost nothing inside irc, and give PyTorch the strides that it traced wherever it runs a node.
        with forward.graph.inserting_before(output):
            results[position] = _copy(saved, rearranged)
        with backward.graph.inserting_after(placeholders[-1]):
            copy = _copy(placeholder, traced)
        placeholder.replace_all_uses_with(copy, lambda user, copy=copy: user is not copy)
        placeholder.meta["val"] = rearranged
    output.update_arg(0, tuple(results))
    forward.recompile()
    backward.recompile()


def _images(forward: GraphModule) -> set[Node]:
    """The results of convolutions, and the images that are computed from them."""
    images: set[Node] = set()
    for node in forward.graph.nodes:
        value = example(node)
        value = value[0] if isinstance(value, (list, tuple)) and value else value
        if not isinstance(value, torch.Tensor) or value.ndim not in _CHANNELS_LAST or value._is_view():
            continue
        if node.target is aten.convolution.default or images.intersection(node.all_input_nodes):
            images.add(node)
    return images


def _copy(node: Node, value: torch.Tensor) -> Node:
    layout = torch._prims_common.suggest_memory_format(value)
    copy = node.graph.call_function(aten.clone.default, (node,), {"memory_format": layout})
    copy.meta["val"] = value
    return copy
