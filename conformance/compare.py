"""Says how a result differs from the expected one."""

from collections.abc import Mapping
from dataclasses import dataclass

import ml_dtypes
import numpy as np

Arrays = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Tolerance:
    """A float may be off by `absolute + relative * |expected|`. `absolute` may give each element its own bound."""

    relative: float = 0.0
    absolute: float | np.ndarray = 0.0


EXACT = Tolerance()


def as_irc_writes(array: np.ndarray) -> np.ndarray:
    """NumPy's files have no bf16, so irc reads and writes it as f32."""
    return array.astype(np.float32) if array.dtype == ml_dtypes.bfloat16 else array


def difference(got: np.ndarray, expected: np.ndarray, tolerance: Tolerance = EXACT) -> str | None:
    """None if the arrays agree. Shapes, integers, infinities and NaN must be the same.

    Element types must be the same too, but an `expected` of f64 stands for the exact value of any float type.
    """
    expected = as_irc_writes(np.asarray(expected))
    is_float = got.dtype.kind == "f"
    if got.dtype != expected.dtype and not (is_float and expected.dtype == np.float64):
        return f"has the type {got.dtype}, not {expected.dtype}"
    if got.shape != expected.shape:
        return f"has the shape {list(got.shape)}, not {list(expected.shape)}"

    agrees = got == expected
    if is_float:
        wide = expected.astype(np.float64)
        with np.errstate(invalid="ignore", over="ignore"):
            is_close = np.abs(got - wide) <= tolerance.absolute + tolerance.relative * np.abs(wide)
        agrees = agrees | (np.isnan(got) & np.isnan(wide)) | (is_close & np.isfinite(got) & np.isfinite(wide))
    if agrees.all():
        return None
    wrong = np.argwhere(~agrees)
    first = tuple(wrong[0])
    return f"differs in {len(wrong)} of {got.size} elements: {wrong[0].tolist()} is {got[first]}, not {expected[first]}"


def differences(got: Arrays, expected: Arrays, tolerance: Tolerance | Mapping[str, Tolerance] = EXACT) -> list[str]:
    """One line for each expected result that is wrong or missing. One that `tolerance` does not name must be exact."""
    lines = []
    for name, array in expected.items():
        allowed = tolerance if isinstance(tolerance, Tolerance) else tolerance.get(name, EXACT)
        fault = difference(got[name], array, allowed) if name in got else "is missing"
        if fault:
            lines.append(f"{name} {fault}")
    return lines
