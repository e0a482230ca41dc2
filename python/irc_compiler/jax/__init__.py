"""JAX's functions as programs of irc, and irc's plans as XLA runs them."""

from .executable import XlaExecutable, compile_with_xla
from .function import from_jax
from .layouts import LayoutWarning, Shardings, shardings

__all__ = ["LayoutWarning", "Shardings", "XlaExecutable", "compile_with_xla", "from_jax", "shardings"]
