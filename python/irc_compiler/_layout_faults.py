"""Tells the user which layouts of a plan another framework cannot express."""

import re
import warnings
from collections.abc import Sequence

from .errors import UnsupportedError
from .program import Program

_MOST_LISTED = 8


def pipeline_faults(program: Program) -> list[str]:
    """Layouts alone do not make a pipeline, so a plan that has one loses it."""
    has_pipeline = re.search(r"^\s*pipeline\(", str(program), re.MULTILINE)
    return ["the pipeline: every rank holds all stages, and runs the batch in one piece"] if has_pipeline else []


def report_faults(heading: str, faults: Sequence[str], category: type[Warning], strict: bool) -> None:
    """One warning for all faults, or with `strict` an error. The warning points at the caller's caller."""
    if not faults:
        return
    more = [f"and {len(faults) - _MOST_LISTED} more"] if len(faults) > _MOST_LISTED else []
    message = "\n  ".join([heading, *faults[:_MOST_LISTED], *more])
    if strict:
        raise UnsupportedError(message)
    warnings.warn(message, category, stacklevel=3)
