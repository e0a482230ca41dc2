"""Uses of the operators that become loops."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from conformance.gradients.use import Use, node, without
from conformance.gradients.values import ANY, MODEST, Regime

STEPS, BATCH, WIDTH, HIDDEN = 5, 3, 4, 2
LENGTHS = np.array([5, 2, 3], np.int32)
SMALL = MODEST.of(3, 4)


def recurrent(
    module: type[nn.RNNBase], gates: Sequence[int], inputs: Sequence[Tensor], lengths: np.ndarray | None
) -> tuple[Tensor, ...]:
    """PyTorch's own layer, on ONNX's operands. `gates` has ONNX's position of each of PyTorch's gates."""
    x, w, r, bias, *states = inputs
    layer = module(WIDTH, HIDDEN, bidirectional=len(w) == 2).double()  # type: ignore[call-arg, arg-type]
    parameters = {}
    for direction, suffix in enumerate(["l0", "l0_reverse"][: len(w)]):
        own = [w[direction], r[direction], *bias[direction].chunk(2)]
        for name, whole in zip(["weight_ih", "weight_hh", "bias_ih", "bias_hh"], own, strict=True):
            parameters[f"{name}_{suffix}"] = torch.cat([whole.chunk(len(gates))[gate] for gate in gates])
    counts = torch.tensor([STEPS] * BATCH if lengths is None else lengths)
    packed = nn.utils.rnn.pack_padded_sequence(x, counts, enforce_sorted=False)
    y, last = torch.func.functional_call(layer, parameters, (packed, tuple(states) if states[1:] else states[0]))
    y = nn.utils.rnn.pad_packed_sequence(y)[0].unflatten(2, (len(w), HIDDEN)).transpose(1, 2)
    return (y, *last) if states[1:] else (y, last)


def layer(module: type[nn.RNNBase], gates: Sequence[int], directions: int, lengths: np.ndarray | None = None) -> Use:
    rows, states = len(gates) * HIDDEN, 2 if module is nn.LSTM else 1
    attributes = f'hidden_size = {HIDDEN}, direction = "{["forward", "bidirectional"][directions - 1]}"'
    weights = [MODEST.of(directions, rows, WIDTH), MODEST.of(directions, rows, HIDDEN), MODEST.of(directions, 2 * rows)]
    return node(
        f"{module.__name__} <{attributes}{', linear_before_reset = 1' * (module is nn.GRU)}>",
        lambda *inputs: recurrent(module, gates, inputs, lengths),
        *(MODEST.of(STEPS, BATCH, WIDTH), *weights, lengths, *[MODEST.of(directions, BATCH, HIDDEN)] * states),
        results=", ".join(["y", "y1", "y2"][: 1 + states]),
        regimes=without(Regime.LARGE, Regime.HALF),
    )


def smoothed(state: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
    shown = []
    for row in rows.flip(1).unbind(1):
        shown.append(state * row)
        state = (state + row).tanh()
    return state, torch.stack(shown)


def grown(state: Tensor) -> tuple[Tensor, Tensor]:
    shown: list[Tensor] = []
    while not shown or state.sum() < 200:
        shown.append(state.sin())
        state = 2 * state.abs() + 1
    return state, torch.stack(shown)


def linear_attention(q: Tensor, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
    q, k, v = (x.unflatten(2, (2, -1)).transpose(1, 2) for x in (q, k, v))
    return (0.5 * (q @ k.mT).tril() @ v).transpose(1, 2).flatten(2), k.mT @ v


USES = [
    layer(nn.RNN, [0], 1),
    layer(nn.GRU, [1, 0, 2], 2),
    layer(nn.LSTM, [0, 2, 3, 1], 1),
    layer(nn.LSTM, [0, 2, 3, 1], 2, LENGTHS),
    node(
        """Scan <num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1], body = step (state, row)
           => (next, shown) { shown = Mul(state, row) sum = Add(state, row) next = Tanh(sum) }>""",
        *(smoothed, MODEST.of(3), SMALL),
        results="y, y1",
    ),
    node(
        """Loop <body = step (turn, went, state) => (goes, next, shown) {
             shown = Sin(state) size = Abs(state) twice = Add(size, size) none = Sub(size, size) one = Cos(none)
             next = Add(twice, one) sum = ReduceSum <keepdims = 0> (next) wide = Cast <to = 1> (sum)
             most = Constant <value_float = 200.0> () goes = Less(wide, most) }>""",
        *(grown, None, np.array(True), SMALL),
        results="y, y1",
        regimes=without(Regime.HALF),
    ),
    node("LogCumSumExp <axis = 1>", lambda x: x.logcumsumexp(1), ANY.up_to(50)),
    node(
        'LinearAttention <q_num_heads = 2, kv_num_heads = 2, scale = 0.5, update_rule = "linear">',
        linear_attention,
        *[MODEST.of(2, 5, 6)] * 3,
        results="y, y1",
    ),
]
