"""Keeps attention inside irc on a GPU.

There PyTorch would choose one of three pairs of operators, each with private results. It is given the CPU's pair
instead, which irc translates, and which means the same.
"""

import torch
from torch.fx import GraphModule
from torch.nn import functional

from .strides import inverse_permutation, memory_order


def keep_attention(module: GraphModule) -> None:
    """Changes a graph of Dynamo's."""
    for call in module.graph.find_nodes(op="call_function", target=functional.scaled_dot_product_attention):
        traced = call.meta["example_value"]
        call.target = _attention
        call.kwargs = {**call.kwargs, "dtype": traced.dtype, "order": memory_order(traced)}
    module.recompile()


def _attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attn_mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
    dtype: torch.dtype,
    order: list[int],
) -> torch.Tensor:
    """The result has the `dtype` that autocast chose, and the `order` in memory that later views count on."""
    suits = (
        query.ndim == key.ndim == value.ndim == 4
        and key.shape == value.shape
        and query.shape[0] == key.shape[0]
        and (enable_gqa or query.shape[1] == key.shape[1])
        and dropout_p == 0
        and (attn_mask is None or not attn_mask.requires_grad)
    )
    if not suits:
        return functional.scaled_dot_product_attention(
            query, key, value, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
        )
    if attn_mask is not None and attn_mask.is_floating_point():
        attn_mask = attn_mask.to(dtype)
    result: torch.Tensor = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(
        query.to(dtype), key.to(dtype), value.to(dtype), 0.0, is_causal, attn_mask=attn_mask, scale=scale
    )[0]
    return result.permute(order).contiguous().permute(inverse_permutation(order))
