"""What irc says about a program, as plain values."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self


class Text(str):
    """A report. It is a `str` that a prompt or a notebook shows as lines, with no quotes."""

    def __repr__(self) -> str:
        return str(self)


def _size(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


class Factor(NamedTuple):
    """A factor of a dim. It is cut into blocks by its first axis, each block by the next, and so on."""

    size: int | str
    axes: tuple[str, ...]


class Layout(NamedTuple):
    """How a value lies on a mesh."""

    mesh: dict[str, int]
    """The size of each axis, major first."""
    dims: tuple[tuple[Factor, ...], ...]
    """The factors of each dim, major first. A dim that is not split has none."""
    partial: tuple[str, ...]
    """The axes along which each rank holds a term that is still to be reduced."""
    subaxes: dict[str, str]
    """If completion has factored an axis of the plan, that axis for each of its two parts."""

    @classmethod
    def _from_parts(cls, mesh: list[tuple[str, int]], dims: list[Any], partial: list[str], subaxes: list[Any]) -> Self:
        factors = tuple(tuple(Factor(_size(size), tuple(axes)) for size, axes in dim) for dim in dims)
        return cls(dict(mesh), factors, tuple(partial), dict(subaxes))


@dataclass(frozen=True, repr=False)
class Type:
    """A value's type. It prints as programs write it, with its layout: `f32[B, 4@tp] on world`."""

    element: str
    """`f32`, `bf16`, `i64`, `bool` and so on."""
    shape: tuple[int | str, ...]
    """Each dim as a number, or as a formula of symbols."""
    layout: Layout | None = field(hash=False)
    """None until a plan or completion gives it one."""
    text: str

    @classmethod
    def _from_parts(cls, element: str, dims: list[str], layout: Any, text: str) -> Self:
        return cls(element, tuple(map(_size, dims)), layout and Layout._from_parts(*layout), text)

    def __repr__(self) -> str:
        return self.text


class CheckedStage(NamedTuple):
    """The results after one pass, compared with those of the input program."""

    name: str
    error: float
    """The greatest difference in any result, relative to that result's largest finite element."""
    fault: str | None
    """What is wrong, if anything is."""


@dataclass(frozen=True, repr=False)
class Check:
    """How a program fared after each pass. It is true if all was well, and prints as a table."""

    stages: tuple[CheckedStage, ...]
    """One for each pass, then `lower` for the compiled code. It ends at the first that fails."""
    _table: str = field(compare=False)

    @property
    def failure(self) -> CheckedStage | None:
        """The first pass whose results differ."""
        return next((stage for stage in self.stages if stage.fault is not None), None)

    def __bool__(self) -> bool:
        return self.failure is None

    def __repr__(self) -> str:
        return self._table + (f"{self.failure.fault}\n" if self.failure else "")


class Contender(NamedTuple):
    """A plan that a search has tried in full."""

    summary: str
    """What each axis of the mesh does, as in `dp = 8: data; tp = 8: tensor`."""
    step_seconds: float
    peak_bytes: int
    """The memory of a rank."""
    remark: str
    """For the best plan, where its time goes. For the others, why they lost."""


@dataclass(frozen=True, repr=False)
class Search:
    """What `Program.search_plan` found. It prints as a report."""

    plan: Text
    """The text of a plan file, for `Program.with_plan`."""
    best: Contender
    runners_up: tuple[Contender, ...]
    _report: str = field(compare=False)

    def __repr__(self) -> str:
        return self._report


class KernelProfile(NamedTuple):
    """The cost of all the steps that call the same kernels, summed over runs and ranks."""

    name: str
    value: str
    """The value that the first such step computes."""
    operations: list[str]
    launches: int
    seconds: float
    flops: int
    bytes: int
