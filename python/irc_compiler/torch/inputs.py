"""The tensors that a module is called with, under the names that `torch.export` gives them."""

import inspect
import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree


def named_inputs(module: torch.nn.Module, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, torch.Tensor]:
    """The second tensor in a list `states` is `states_1`."""
    positional = inspect.signature(module.forward).bind_partial(*args).arguments
    leaves, _ = pytree.tree_flatten_with_path({**positional, **kwargs})
    return {path_name(path).lower(): leaf for path, leaf in leaves if isinstance(leaf, torch.Tensor)}


def path_name(path: pytree.KeyPath) -> str:
    """The keys and positions on the way to a leaf, joined by underscores."""
    return "_".join(re.findall(r"\w+", pytree.keystr(path)))
