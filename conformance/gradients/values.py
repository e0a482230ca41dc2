"""The values at which gradients are taken."""

from dataclasses import dataclass, replace
from enum import Enum

import numpy as np


class Regime(Enum):
    ORDINARY = "ordinary"
    # Zeros, whole rows of them, ties, and the points at which an operator's slope jumps.
    CORNERS = "corners"
    LARGE = "large"
    # Ordinary values, stored in the model as its weights.
    WEIGHTS = "weights"
    # Ordinary values in f16.
    HALF = "half"


@dataclass(frozen=True)
class Real:
    """A float input, by which the operator is differentiated."""

    shape: tuple[int, ...] = (4, 6)
    low: float = -2.0
    high: float = 2.0
    corners: tuple[float, ...] = (0.0, 0.0, 1.0, -1.0)
    # The greatest magnitude. None keeps the input ordinary while others are large.
    large: float | None = 1e4

    def of(self, *shape: int) -> "Real":
        return replace(self, shape=shape)

    def up_to(self, large: float | None) -> "Real":
        return replace(self, large=large)

    def with_corners(self, *corners: float) -> "Real":
        return replace(self, corners=corners)

    def draw(self, regime: Regime, random: np.random.Generator) -> np.ndarray:
        values = np.asarray(random.uniform(self.low, self.high, self.shape))
        if regime is Regime.CORNERS and self.corners:
            values = np.where(random.random(self.shape) < 0.6, random.choice(self.corners, self.shape), values)
            if values.ndim > 1:
                values[0] = self.corners[0]
        if regime is Regime.LARGE and self.large is not None:
            values = np.sign(values) * np.exp(random.uniform(np.log(5.0), np.log(self.large), self.shape))
        return np.asarray(values, np.float16 if regime is Regime.HALF else np.float32)


ANY = Real()
# For a parameter that multiplies large values.
MODEST = Real(large=None)
POSITIVE = Real(low=0.3, high=3.0, corners=(1.0, 0.5))
WITHIN_ONE = Real(low=-0.95, high=0.95, corners=(0.0, 0.5, -0.5), large=None)
ABOVE_ONE = Real(low=1.1, high=4.0, corners=(2.0,))
