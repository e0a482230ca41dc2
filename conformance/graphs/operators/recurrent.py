import numpy as np

from conformance.graphs.draw import Draw, draws
from conformance.graphs.value import Dim, Value, least

# For each layer: its gates, and the functions that each of its activations is drawn from. All are bounded.
GATING, SQUASHING = ["Sigmoid", "HardSigmoid"], ["Tanh", "Softsign", "Sigmoid"]
LAYERS = {"RNN": (1, [SQUASHING]), "GRU": (3, [GATING, SQUASHING]), "LSTM": (4, [GATING, SQUASHING, SQUASHING])}


@draws("GRU LSTM RNN", rounds=True)
def recurrent(d: Draw) -> list[Value]:
    x, hidden, direction = d.operand([3]), d.between(1, 5), d.maybe("forward", "reverse", "bidirectional")
    (steps, batch, width), (gates, functions) = x.shape, LAYERS[d.operator]
    directions = 2 if direction == "bidirectional" else 1

    def small(*shape: Dim) -> Value:
        return d.uniform([directions, *shape], x.dtype, -0.5, 0.5)

    activations = d.maybe([d.one_of(*choices) for choices in functions * directions])
    hard = (activations or []).count("HardSigmoid")
    is_lstm = d.operator == "LSTM"
    return d.node(
        *(x, small(gates * hidden, width), small(gates * hidden, hidden)),
        B=d.maybe(small(2 * gates * hidden)),
        sequence_lens=d.maybe(d.integers([batch], np.int32, 1, least(steps))),
        initial_h=d.maybe(small(batch, hidden)),
        initial_c=d.maybe(small(batch, hidden)) if is_lstm else None,
        P=d.maybe(small(3 * hidden)) if is_lstm else None,
        hidden_size=hidden,
        direction=direction,
        activations=activations,
        activation_alpha=[0.25] * hard or None,
        activation_beta=[0.4] * hard or None,
        clip=d.one_of(None, None, 0.75),
        input_forget=d.one_of(None, None, 0, 1),
        linear_before_reset=d.flag(),
        outputs=d.between(1, len(d.schema.outputs)),
    )
