"""Tells the user which layouts of a plan another framework cannot express."""

import warnings
from collections.abc import Sequence

from .errors import UnsupportedError

_MOST_LISTED = 8


def report_faults(heading: str, faults: Sequence[str], category: type[Warning], strict: bool) -> None:
    """One warning for all faults, or with `strict` an error. The warning points at the caller's caller."""
    if not faults:
        return
    more = [f"and {len(faults) - _MOST_LISTED} more"] if len(faults) > _MOST_LISTED else []
    message = "\n  ".join([heading, *faults[:_MOST_LISTED], *more])
    if strict:
        raise UnsupportedError(message)
    warnings.warn(message, category, stacklevel=3)
