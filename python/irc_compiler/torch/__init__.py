"""irc as a back end of `torch.compile`, and as a planner for PyTorch's modules."""

from .compiler import FallbackWarning, backend
from .dtensor import LayoutWarning, distribute
from .exported import from_exported
from .module import from_torch

__all__ = ["FallbackWarning", "LayoutWarning", "backend", "distribute", "from_exported", "from_torch"]
