"""How to draw each operator, by family. What ONNX leaves undefined is not drawn."""

from conformance.graphs.operators import (  # noqa: F401 (each registers its drawers)
    attention,
    control,
    creation,
    detection,
    elementwise,
    indexing,
    layout,
    linear,
    norm,
    recurrent,
    reduction,
    resize,
    sequence,
    signal,
    window,
)
