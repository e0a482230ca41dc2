"""Arrays as the native module takes and gives them."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from ._native import Array
from .errors import InputError

Inputs: TypeAlias = Mapping[str, Any]
"""Arrays by name: NumPy's, whatever has `__dlpack__`, DLPack capsules, or what `numpy.asarray` takes."""

Outputs: TypeAlias = dict[str, NDArray[Any]]
"""NumPy arrays by name."""

_Capsule = type(np.empty(0).__dlpack__())


def lent(arrays: Inputs | None) -> dict[str, object]:
    """Each array as a capsule or an `Array`, which keeps its memory alive for as long as irc uses it."""
    if arrays is None:
        return {}
    if not isinstance(arrays, Mapping):
        raise TypeError(f"arrays are passed as a dict by name, not as {type(arrays).__name__}")
    loans = {}
    for name, array in arrays.items():
        try:
            loans[name] = _lend(array)
        except (BufferError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(f"the array `{name}`: {error}") from error
    return loans


def _lend(array: Any) -> object:
    if isinstance(array, (Array, _Capsule)):
        return array
    if type(array) is not np.ndarray and np.ma.is_masked(array):
        raise ValueError("irc would ignore its mask; fill it first")
    if isinstance(array, np.ndarray) or not hasattr(array, "__dlpack__"):
        return _lend_numpy(np.asarray(array))
    # PyTorch may put off a negation, and DLPack has no way to say so.
    if hasattr(array, "resolve_neg"):
        array = array.detach().resolve_neg()
    try:
        return array.__dlpack__(max_version=(1, 0))
    except TypeError:
        return array.__dlpack__()


def _lend_numpy(array: NDArray[Any]) -> object:
    # DLPack knows only this machine's byte order, and strides of whole elements.
    if not (array.dtype.isnative and array.flags.aligned):
        array = array.astype(array.dtype.newbyteorder("="))
    if array.dtype == ml_dtypes.bfloat16:
        return Array._bf16_from_bits(_lend_numpy(array.view(np.uint16)))
    return array.__dlpack__(max_version=(1, 0))


def as_numpy(arrays: Iterable[tuple[str, Array]]) -> Outputs:
    """NumPy's views of the arrays, or of copies of those that lie on a GPU."""
    return {name: _view(array._on_host()) for name, array in arrays}


def _view(array: Array) -> NDArray[Any]:
    if array.element == "bf16":
        return np.from_dlpack(array._bits_of_bf16()).view(ml_dtypes.bfloat16)
    return np.from_dlpack(array)
