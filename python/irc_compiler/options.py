"""The keywords that passes and compiling take."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

from . import _native
from .optimizers import Optimizer

Path: TypeAlias = str | os.PathLike[str]


class Options(TypedDict, total=False):
    """Settings for passes and for compiling, given as keywords."""

    engine: Literal["jit", "interpreter"]
    """Machine code, which is the default, or the reference interpreter."""
    device: Literal["cpu", "cuda", "cuda-sim"]
    """Where compiled code computes. `cuda-sim` runs a GPU's kernels on the host, as a test."""
    threads: int | None
    """The threads that compiled code uses; all cores by default."""
    target_cpu: Literal["native", "avx512-bf16", "avx512-vnni", "avx512", "avx2", "portable"] | None
    """The processor to generate code for; this machine's by default."""
    target_gpu: Literal["sm_80", "sm_90"] | None
    """The GPU to generate code for; by default `sm_80`, which all later ones run too."""
    tf32: bool
    """Whether a GPU may round the operands of `f32` products to TF32."""
    cache: bool | Path
    """The folder that keeps machine code for later compiles, or `False` for none.

    By default it is `$IRC_CACHE_DIR`, where an empty one means none, or else `irc` in the user's cache folder.
    """
    wrt: str | Sequence[str]
    """Glob patterns for the arguments and weights that the pass `grad` differentiates by."""
    optimizer: Optimizer | None
    """What the pass `grad` appends to the gradients."""
    cluster: Path | None
    """A cluster file, or a `str` of TOML that has a line break. Plans are then priced in seconds, and fitted to it."""
    memory: int | str | None
    """The bytes that a rank may take, as in `"50GiB"`, in place of the cluster's figure."""
    sizes: Mapping[str, int]
    """The sizes at which unbound symbols count in costs and in memory. The program still runs at any others."""
    disabled_stages: str | Sequence[str]
    """The names of fusion stages to switch off."""
    tolerance: float | None
    """How far `check` lets floats differ, as a share of a result's largest element; by default set by the types."""


def native_options(options: Options) -> _native.Options:
    """The options as the native module takes them."""
    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"there is no option `{min(unknown)}` among {', '.join(Options.__annotations__)}")
    given: dict[str, Any] = dict(options)
    for name in ("wrt", "disabled_stages"):
        if isinstance(given.get(name), str):
            given[name] = [given[name]]
    if is_text(given.get("cluster")):
        given["cluster_text"] = given.pop("cluster")
    if given.get("memory") is not None:
        given["memory"] = str(given["memory"])
    given["sizes"] = list(given.get("sizes", {}).items())
    cache = given.get("cache", True)
    given["cache"] = (_default_cache() if cache is True else cache) or None
    return _native.Options(**given)


def is_text(source: object) -> bool:
    """Whether a plan or a cluster is given as its TOML, and not as the name of a file."""
    return isinstance(source, str) and "\n" in source


def _default_cache() -> str:
    all_caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.environ.get("IRC_CACHE_DIR", os.path.join(all_caches, "irc"))
