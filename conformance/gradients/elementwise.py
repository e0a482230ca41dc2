"""Uses of the operators on each element by itself, and of the patterns that exporters make of them."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as f
from torch import Tensor

from conformance.gradients.use import Use, node, pointwise, without
from conformance.gradients.values import ABOVE_ONE, ANY, MODEST, POSITIVE, WITHIN_ONE, Real, Regime

HUGE = ANY.up_to(1e15)
# Its exponential is finite in f32.
EXPONENT = ANY.up_to(80)
ROW, SCALAR = ANY.of(6), ANY.of()
DIVISOR = POSITIVE.up_to(50)
AWAY_FROM_POLES = Real(low=-1.3, high=1.3, large=None)
MASK = np.arange(24).reshape(4, 6) % 3 == 0


def where_positive(x: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
    """The function sees only positive elements, or PyTorch's own gradient would be NaN."""
    return torch.where(x > 0, function(torch.where(x > 0, x, 1.0)), 0.0)


FUNCTIONS = [
    pointwise("Abs", torch.abs, HUGE),
    pointwise("Neg", torch.neg, HUGE),
    pointwise("Sign", torch.sign, HUGE),
    pointwise("Floor", torch.floor, ANY),
    pointwise("Ceil", torch.ceil, ANY),
    pointwise("Round", torch.round, ANY),
    pointwise("Exp", torch.exp, EXPONENT),
    pointwise("Expm1", torch.expm1, EXPONENT),
    pointwise("Log", torch.log, POSITIVE.up_to(1e30)),
    pointwise("Log1p", torch.log1p, POSITIVE.with_corners(0.0, -0.5, 1e-10).up_to(1e30)),
    pointwise("Sqrt", torch.sqrt, POSITIVE.with_corners(0.0, 1.0).up_to(1e30)),
    pointwise("Reciprocal", torch.reciprocal, POSITIVE.up_to(1e30)),
    pointwise("Erf", torch.erf, HUGE),
    pointwise("Sin", torch.sin, ANY),
    pointwise("Cos", torch.cos, ANY),
    pointwise("Tan", torch.tan, AWAY_FROM_POLES),
    pointwise("Asin", torch.asin, WITHIN_ONE.with_corners(0.0, 1.0, -1.0)),
    pointwise("Acos", torch.acos, WITHIN_ONE.with_corners(0.0, 1.0, -1.0)),
    pointwise("Atan", torch.atan, HUGE),
    pointwise("Sinh", torch.sinh, EXPONENT),
    pointwise("Cosh", torch.cosh, EXPONENT),
    pointwise("Tanh", torch.tanh, HUGE),
    pointwise("Asinh", torch.asinh, ANY.up_to(1e30)),
    pointwise("Acosh", torch.acosh, ABOVE_ONE.with_corners(1.0, 2.0).up_to(1e30)),
    pointwise("Atanh", torch.atanh, WITHIN_ONE),
    pointwise("Identity", torch.clone, ANY),
    pointwise("Dropout", torch.clone, ANY),
    pointwise("Cast <to = 11>", torch.clone, ANY),
    pointwise("CastLike", torch.clone, ANY, np.zeros(1)),
]

ARITHMETIC = [
    node("Add", torch.add, ANY, ROW),
    node("Sub", torch.sub, SCALAR, ANY),
    node("Mul", torch.mul, ANY.of(4, 1), ROW),
    node("Mul", torch.mul, ANY, SCALAR),
    node("Div", torch.div, ANY, DIVISOR.of(6)),
    node("Div", torch.div, ANY, DIVISOR.of()),
    node("Mod <fmod = 1>", torch.fmod, ANY.up_to(100), DIVISOR),
    node("Mod", torch.remainder, ANY.up_to(100), DIVISOR),
    pointwise("Pow", torch.pow, POSITIVE.with_corners(0.0, 1.0), POSITIVE.with_corners(0.0, 1.0, 2.0).up_to(None)),
    node("Pow", torch.pow, POSITIVE, Real((), low=2.0, high=2.0, corners=(), large=None)),
    node("Pow", torch.pow, POSITIVE, Real((1,), low=3.0, high=3.0, corners=(), large=None)),
    pointwise("Pow", torch.square, ANY, 2.0),
    pointwise("Pow", lambda x: x**3, ANY, 3.0),
    pointwise("Pow", lambda x: x**4, ANY, 4),
    pointwise("Pow", lambda x: x**0, ANY, 0.0),
    pointwise("Pow", lambda x: x**1.5, POSITIVE.with_corners(0.0), 1.5),
    pointwise("Pow", lambda x: 2**x, 2.0, EXPONENT),
    node("Max", torch.maximum, ANY, ANY),
    node("Min", lambda a, b, c: a.minimum(b).minimum(c), ANY, ROW, SCALAR),
    node("Sum", lambda a, b, c: a + b + c, ANY, ROW, SCALAR),
    node("Mean", lambda a, b, c: (a + b + c) / 3, ANY, ROW, SCALAR),
    node("Where", lambda a, b: torch.where(torch.tensor(MASK), a, b), MASK, ANY, SCALAR),
]

ACTIVATIONS = [
    pointwise("Relu", f.relu, HUGE),
    pointwise("LeakyRelu", f.leaky_relu, HUGE),
    pointwise("LeakyRelu <alpha = 1.5>", lambda x: f.leaky_relu(x, 1.5), HUGE),
    node("PRelu", f.prelu, ANY, MODEST.of(6)),
    node("PRelu", f.prelu, ANY, MODEST.of()),
    pointwise("ThresholdedRelu", lambda x: f.threshold(x, 1.0, 0.0), HUGE),
    pointwise("Elu <alpha = 2.0>", lambda x: f.elu(x, 2.0), HUGE),
    pointwise("Celu <alpha = 0.5>", lambda x: f.celu(x, 0.5), HUGE),
    pointwise("Selu", f.selu, HUGE),
    pointwise("Sigmoid", torch.sigmoid, HUGE),
    pointwise("Softplus", f.softplus, HUGE),
    pointwise("Softsign", f.softsign, HUGE),
    pointwise("Mish", f.mish, HUGE),
    pointwise("Gelu", f.gelu, HUGE),
    pointwise('Gelu <approximate = "tanh">', lambda x: f.gelu(x, approximate="tanh"), HUGE),
    pointwise("Swish", f.silu, HUGE),
    pointwise("Swish <alpha = 1.75>", lambda x: x * torch.sigmoid(1.75 * x), HUGE),
    pointwise("GeGLU", lambda gate, x: f.gelu(gate) * x, ANY, MODEST),
    pointwise("SwiGLU", lambda gate, x: f.silu(gate) * x, ANY, MODEST),
    pointwise("HardSigmoid <alpha = 0.16666667>", f.hardsigmoid, HUGE.with_corners(0.0, 3.0, -3.0)),
    pointwise("HardSwish", f.hardswish, HUGE.with_corners(0.0, 3.0, -3.0)),
    pointwise("Shrink", f.hardshrink, ANY.with_corners(0.0, 0.5, -0.5)),
    pointwise("Shrink <bias = 0.5>", f.softshrink, ANY.with_corners(0.0, 0.5, -0.5)),
    pointwise("Clip", lambda x: x.clamp(-1, 1), HUGE, -1.0, 1.0),
    pointwise("Clip", lambda x: x.clamp(min=0), HUGE, 0.0),
    pointwise("Clip", lambda x: x.clamp(max=1), HUGE, None, 1.0),
    pointwise("Clip <min = 0.0, max = 1.0>", lambda x: x.clamp(0, 1), HUGE, opset=9),
    # At a bound that is a tensor, PyTorch gives each side half of the gradient.
    node("Clip", torch.clamp, ANY, SCALAR, SCALAR, regimes=without(Regime.CORNERS)),
]

# Each has a branch that is NaN or infinite where it is not chosen.
PATTERNS = [
    Use("c = Greater(x0, x1) r = Sqrt(x0) y = Where(c, r, x1)", [ANY, 0.0], lambda x: where_positive(x, torch.sqrt)),
    Use(
        "c = LessOrEqual(x0, x1) l = Log(x0) p = Mul(x0, l) y = Where(c, x1, p)",
        [ANY, 0.0],
        lambda x: where_positive(x, lambda p: p * p.log()),
    ),
    Use("c = Greater(x0, x1) e = Exp(x0) m = Sub(e, x2) y = Where(c, x0, m)", [ANY, 0.0, 1.0], f.elu),
    Use(
        "c = Greater(x0, x1) e = Exp(x0) l = Log1p(e) y = Where(c, x0, l)",
        [ANY, 5.0],
        lambda x: f.softplus(x, threshold=5),
    ),
    Use(
        "q = Mul(x0, x0) s = ReduceSum(q, x1) n = Sqrt(s) m = Max(n, x2) y = Div(x0, m)",
        [ANY, [1], 0.125],
        lambda x: f.normalize(x, eps=0.125),
    ),
]

USES = FUNCTIONS + ARITHMETIC + ACTIVATIONS + PATTERNS
