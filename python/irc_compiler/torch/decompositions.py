"""The operators that PyTorch takes apart before irc sees them."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import _core_aten_decompositions_post_autograd, get_decompositions
from torch._ops import OpOverload

from .. import _native
from .graph import operator_name

aten = torch.ops.aten

# Beyond those that lead to Core ATen.
_FURTHER = ["dist", "upsample_bicubic2d"]


@functools.cache
def decompositions() -> dict[OpOverload, Callable[..., Any]]:
    """All that irc has no translation for.

    That leaves attention whole, as it must: PyTorch's decomposition of it does not give its backward operator the
    `logsumexp` that it needs, and the gradients would be wrong.
    """
    table = _core_aten_decompositions_post_autograd() | get_decompositions([getattr(aten, name) for name in _FURTHER])
    return {op: how for op, how in table.items() if not _native.translates_torch(operator_name(op))}
