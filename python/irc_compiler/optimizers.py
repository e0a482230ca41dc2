"""How a training step changes the parameters. The defaults are PyTorch's."""

from dataclasses import dataclass
from typing import Literal, TypeAlias


@dataclass(frozen=True, kw_only=True)
class Adam:
    """Adam, which is AdamW with a weight decay. Its state is `adam.steps`, and the means `NAME.m` and `NAME.v`."""

    learning_rate: float = 1e-3
    betas: tuple[float, float] = (0.9, 0.999)
    epsilon: float = 1e-8
    weight_decay: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Sgd:
    """Stochastic gradient descent. A momentum adds the state `NAME.m`."""

    learning_rate: float = 1e-3
    momentum: float = 0.0
    weight_decay: float = 0.0


Optimizer: TypeAlias = Adam | Sgd | Literal["adam", "adamw", "sgd"]
