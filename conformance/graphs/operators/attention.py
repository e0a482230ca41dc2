import operator

import numpy as np

from conformance.graphs.draw import Draw, draws, require
from conformance.graphs.value import Dim, Value, derived


def by_heads(d: Draw, batch: Dim, heads: int, length: Dim, width: int, dtype: np.dtype, packed: bool) -> Value:
    return d.uniform([batch, length, heads * width] if packed else [batch, heads, length, width], dtype, -1.5, 1.5)


def mask_for(d: Draw, shape: list[Dim], dtype: np.dtype) -> Value:
    """Every query sees the first key."""

    def visible(sizes: tuple[int, ...]) -> np.ndarray:
        return (d.numbers.random(sizes) < 0.7) | (np.arange(sizes[-1]) == 0)

    shape = [*d.stretching_to(shape[:2]), *shape[2:]]
    return d.filled(shape, np.bool_, visible) if d.chance() else d.data(shape, dtype)


@draws("Attention", rounds=True)
def attention(d: Draw) -> list[Value]:
    (batch, queries, keys), dtype, packed = d.shape(3), d.dtype(), d.chance()
    kv_heads, width, value_width = d.between(1, 2), d.one_of(2, 4, 8), d.one_of(3, 4, 8)
    heads, is_causal = kv_heads * d.between(1, 3), d.flag()
    keys = d.one_of(keys, queries)
    q = by_heads(d, batch, heads, queries, width, dtype, packed)
    k = by_heads(d, batch, kv_heads, keys, width, dtype, packed)
    v = by_heads(d, batch, kv_heads, keys, value_width, dtype, packed)
    past: list[Value] = []
    if d.chance(0.4):
        # With a past, ONNX Runtime takes it that the new keys are those of the queries.
        require(not is_causal or queries == keys)
        length = d.dim()
        past = [by_heads(d, batch, kv_heads, length, size, dtype, False) for size in (width, value_width)]
        keys = derived(operator.add, keys, length)
    mask = d.maybe(mask_for(d, [batch, heads, queries, keys], dtype))
    outputs = d.one_of(3, 4) if past else 1
    return d.node(
        *(q, k, v, mask, *past),
        q_num_heads=heads if packed else None,
        kv_num_heads=kv_heads if packed else None,
        is_causal=is_causal,
        scale=d.maybe(0.3),
        softcap=d.maybe(0.0, 2.0),
        # The scores after the mask are not drawn: what stands for "hidden" there is open.
        qk_matmul_output_mode=d.maybe(0, 3) if outputs == 4 else None,
        outputs=outputs,
    )


@draws("RotaryEmbedding", rounds=True)
def rotary_embedding(d: Draw) -> list[Value]:
    (batch, length), heads, width = d.shape(2), d.between(1, 3), d.one_of(4, 6, 8)
    dtype, packed, rotated = d.dtype(), d.chance(), d.maybe(2, 4)
    x = by_heads(d, batch, heads, length, width, dtype, packed)
    positions = d.maybe(d.integers([batch, length], np.int64, 0, 19))
    shape = [*([20] if positions else [batch, length]), (rotated or width) // 2]
    cos, sin = d.uniform(shape, dtype, -1, 1), d.uniform(shape, dtype, -1, 1)
    num_heads = heads if packed or rotated else None
    return d.node(x, cos, sin, positions, num_heads=num_heads, rotary_embedding_dim=rotated, interleaved=d.flag())


@draws("LinearAttention", rounds=True)
def linear_attention(d: Draw) -> list[Value]:
    batch, length, dtype = d.dim(), d.dim(), d.dtype()
    kv_heads, width, value_width = d.between(1, 2), d.between(2, 4), d.between(2, 4)
    heads, rule = kv_heads * d.between(1, 2), d.one_of("linear", "gated", "delta", "gated_delta")
    # Short keys keep the delta rule's state from growing.
    q, k = (d.uniform([batch, length, count * width], dtype, -0.5, 0.5) for count in (heads, kv_heads))
    v = by_heads(d, batch, kv_heads, length, value_width, dtype, True)
    past = d.maybe(d.data([batch, kv_heads, width, value_width], dtype))
    decay = d.uniform([batch, length, kv_heads * d.one_of(1, width)], dtype, -1, 0) if "gated" in rule else None
    beta = d.uniform([batch, length, d.one_of(1, kv_heads)], dtype, 0, 1) if "delta" in rule else None
    return d.node(
        *(q, k, v, past, decay, beta),
        q_num_heads=heads,
        kv_num_heads=kv_heads,
        update_rule=rule,
        scale=d.maybe(0.3),
        outputs=2,
    )
