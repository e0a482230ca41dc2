"""The operators that ONNX Runtime's optimiser and model builders write, against ONNX Runtime."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from conformance.harness import Batch, Case
from conformance.sketch import Sketch, cases_of

BATCH = 2


def activations(s: Sketch) -> None:
    x, bias = s.input(3 * s.reals(BATCH, 3, 20), "B", "S"), s.weight(s.reals(20))
    s.gives(*s.microsoft("Gelu", x), *s.microsoft("BiasGelu", x, bias), *s.microsoft("FastGelu", x, s.pick("", bias)))
    s.gives(*s.microsoft("QuickGelu", x, **s.pick({}, {"alpha": 1.0})))


def fused_matmul(s: Sketch) -> None:
    flags = {name: s.flip() for name in ("transA", "transB", "transBatchA", "transBatchB")}

    def operand(side: str, rows: int, columns: int) -> str:
        matrix = [columns, rows] if flags[f"trans{side}"] else [rows, columns]
        return s.input(s.reals(*([matrix[0], 2, 3, matrix[1]] if flags[f"transBatch{side}"] else [2, 3, *matrix])))

    s.gives(*s.microsoft("FusedMatMul", operand("A", 4, 5), operand("B", 5, 6), alpha=s.pick(1.0, 0.3), **flags))


def fused_layers(s: Sketch) -> None:
    name, listed = s.pick(("Relu", []), ("Tanh", []), ("LeakyRelu", [0.3]), ("HardSigmoid", [0.3, 0.4]))
    named: dict[str, Any] = dict(zip(("activation_alpha", "activation_beta"), listed, strict=False))
    operands = s.input(s.reals(3, 5), "S"), s.weight(s.reals(7, 5)), s.weight(s.reals(7))
    s.gives(*s.microsoft("FusedGemm", *operands, transB=1, activation=name, **named))
    name, listed = s.pick((name, listed), ("Clip", [-0.5, 2.0]))
    image, weight, bias = s.input(s.reals(BATCH, 3, 6, 6), "B"), s.weight(s.reals(4, 3, 3, 3)), s.weight(s.reals(4))
    residual = s.maybe(lambda: s.input(s.reals(BATCH, 4, 6, 6), "B"))
    attributes: dict[str, Any] = {"pads": [1] * 4, "activation": name} | (
        {"activation_params": listed} if listed else {}
    )
    s.gives(*s.microsoft("FusedConv", image, weight, bias, residual, **attributes))


def residual_block(s: Sketch) -> None:
    """Wide enough for Winograd's convolution."""
    inward, outward, pads = s.pick(32, 45, 130), s.pick(32, 49, 130), s.pick([1] * 4, [0] * 4, [0, 2, 1, 0])
    x = s.input(s.reals(BATCH, inward, s.pick(12, 13), s.pick(12, 19)), "B", None, "H", "W")
    weights = s.weight(s.reals(outward, inward, 3, 3)), s.weight(s.reals(outward))
    (hidden,) = s.microsoft("FusedConv", x, *weights, pads=pads, activation="Relu")
    weights = s.weight(s.reals(outward, outward, 3, 3)), s.weight(s.reals(outward))
    s.gives(*s.microsoft("FusedConv", hidden, *weights, hidden, pads=[1] * 4))


def skip_norms(s: Sketch) -> None:
    x, scale = s.input(s.reals(BATCH, 3, 20), "B", "S"), s.weight(s.reals(20))
    skip = s.input(s.reals(BATCH, 3, 20), "B", "S") if s.flip() else s.input(s.reals(3, 20), "S")
    shift, bias = (s.maybe(lambda: s.weight(s.reals(20))) for _ in range(2))
    for operator, rest in ("SkipLayerNormalization", [shift, bias]), ("SkipSimplifiedLayerNormalization", [bias]):
        y, _, _, total = s.microsoft(operator, x, skip, scale, *rest, outputs=4, epsilon=0.01)
        s.gives(y, total)
    s.gives(s.apply("SimplifiedLayerNormalization", x, scale, epsilon=0.01, axis=-1))


def embed_norm(s: Sketch) -> None:
    def ids(count: int) -> str:
        return s.input(s.rng.integers(0, count, (BATCH, 5), np.int32), "B", "S")

    segments = s.maybe(lambda: ids(2))
    tables = [s.weight(s.reals(20, 24)), s.weight(s.reals(8, 24)), segments and s.weight(s.reals(2, 24))]
    mask = s.maybe(lambda: s.input(np.int32(np.arange(5) < [[5], [2]]), "B", "S"))
    inputs = [ids(20), segments, *tables, s.weight(s.reals(24)), s.weight(s.reals(24)), mask, s.maybe(lambda: ids(8))]
    s.gives(*s.microsoft("EmbedLayerNormalization", *inputs, outputs=3))


def padding(s: Sketch, queries: int, keys: int, *forms: str) -> str:
    """It never hides the first key, as the result for a query that sees none is left open."""
    flags = s.rng.integers(0, 2, (BATCH, queries, keys), np.int32) | (np.arange(keys) == 0)
    match s.pick(*forms):
        case "ends":
            return s.input(s.rng.integers(1, keys + 1, BATCH, np.int32), "B")
        case "keys":
            return s.input(flags[:, 0], "B", "T")
        case "pairs":
            return s.input(flags, "B", "S", "T")
    return ""


def attention(s: Sketch) -> None:
    queries, past = s.pick(1, 5), s.pick(0, 3)
    sizes = [12, 12, 12 if past else s.pick(12, 18)]
    x, weight = s.input(s.reals(BATCH, queries, 10), "B", "S"), s.weight(s.reals(10, sum(sizes)) / 3)
    inputs = [
        x,
        weight,
        s.weight(s.reals(sum(sizes))),
        padding(s, queries, past + queries, "", "ends", "keys", "pairs"),
    ]
    if past:
        inputs.append(s.input(s.reals(2, BATCH, 3, past, 4), None, "B", None, "P"))
    else:
        inputs += ["", s.maybe(lambda: s.input(s.reals(1, 3, queries, queries), None, None, "S", "S"))]
    attributes = {"num_heads": 3, "unidirectional": s.flip(), "qkv_hidden_sizes": sizes} | s.pick({}, {"scale": 0.3})
    s.gives(*s.microsoft("Attention", *inputs, outputs=1 + bool(past), **attributes))


def multi_head_attention(s: Sketch) -> None:
    queries, is_cross, is_cached = s.pick(1, 5), s.flip(), s.flip()
    fresh, past = (7, 0) if is_cross else (queries, 3 * is_cached)
    query = s.input(s.reals(BATCH, queries, 12), "B", "S")
    if is_cross and is_cached:
        key, value = (s.input(s.reals(BATCH, 3, fresh, 4), "B", None, "L") for _ in range(2))
    else:
        key, value = (s.input(s.reals(BATCH, fresh, 12), "B", "L") for _ in range(2))
    inputs = [query, key, value, s.maybe(lambda: s.weight(s.reals(36)))]
    inputs.append(padding(s, queries, past + fresh, "", "ends", "keys", "pairs"))
    inputs.append(s.maybe(lambda: s.input(s.reals(BATCH, 1, queries, past + fresh), "B", None, "S", "T")))
    inputs += [s.input(s.reals(BATCH, 3, past, 4), "B", None, "P") for _ in range(2 * bool(past))]
    attributes = {"num_heads": 3, "unidirectional": not is_cross and s.flip()}
    s.gives(*s.microsoft("MultiHeadAttention", *inputs, outputs=3 if past else 1, **attributes))


def angles(s: Sketch, half: int) -> list[str]:
    table = s.reals(16, half)
    return [s.weight(np.cos(table)), s.weight(np.sin(table))]


def rotary_embedding(s: Sketch) -> None:
    half = s.pick(4, 2)
    x = s.input(s.reals(BATCH, 5, 24), "B", "S") if s.flip() else s.input(s.reals(BATCH, 3, 5, 8), "B", None, "S")
    positions = s.input(np.array([3])) if s.flip() else s.input(s.rng.integers(0, 16, (BATCH, 5)), "B", "S")
    attributes = {"interleaved": s.flip()} | ({"num_heads": 3, "rotary_embedding_dim": 4} if half == 2 else {})
    s.gives(*s.microsoft("RotaryEmbedding", x, positions, *angles(s, half), **attributes))


def group_query_attention(s: Sketch) -> None:
    """A prompt, more of one, or a token for sequences of different lengths. The cache may have room to spare."""
    batch, tokens, pasts = s.pick((2, 5, [0, 0]), (1, 3, [4]), (2, 1, [6, 2]))
    heads, key_heads, width, total = 4, s.pick(1, 2, 4), 16, max(pasts) + tokens
    room = s.pick(max(pasts), 12)
    if s.flip():
        operands = [s.input(s.reals(batch, tokens, (heads + 2 * key_heads) * width), "B", "S"), "", ""]
    else:
        operands = [s.input(s.reals(batch, tokens, count * width), "B", "S") for count in (heads, key_heads, key_heads)]
    # What the cache holds beyond a sequence's end is left open, so it holds zeros here.
    is_past = (np.arange(room) < np.array(pasts)[:, None])[:, None, :, None]
    cache = [s.input(s.reals(batch, key_heads, room, width) * is_past, "B", None, "P") for _ in range(2)]
    lengths = [s.input(np.array(pasts, np.int32) + tokens - 1, "B"), s.input(np.array(total, np.int32))]
    rotates = s.flip()
    rotary = angles(s, width // 2) if rotates else ["", ""]
    bias = s.maybe(lambda: s.input(s.reals(1, heads, tokens, total), None, None, "S", "T"))
    sinks = s.pick("", "", s.weight(s.reals(heads)))
    attributes: dict[str, Any] = {
        "num_heads": heads,
        "kv_num_heads": key_heads,
        "do_rotary": rotates,
        "rotary_interleaved": s.flip(),
    }
    attributes |= s.pick({}, {"local_window_size": 3}, {"softcap": 2.0}, {"smooth_softmax": 1}, {"scale": 0.4})
    inputs = [*operands, *cache, *lengths, *rotary, "", bias, sinks]
    s.gives(*s.microsoft("GroupQueryAttention", *inputs, outputs=3, **attributes))


DRAWERS = (
    *(activations, fused_matmul, fused_layers, residual_block, skip_norms, embed_norm),
    *(attention, multi_head_attention, rotary_embedding, group_query_attention),
)


def cases(batch: Batch) -> Iterator[Case]:
    return cases_of(DRAWERS, batch)
