"""The exceptions that irc raises."""

from typing import NamedTuple


class Place(NamedTuple):
    """A position in a source file. Lines and columns count from 1."""

    file: str
    line: int
    column: int
    source_line: str


class Error(Exception):
    """Any failure of irc. `place` says where in a program's or a plan's text the cause lies, if it lies in one."""

    place: Place | None = None


class ParseError(Error, ValueError):
    """A file or a text is not well formed."""


class InvalidError(Error, ValueError):
    """A program, a plan or an option breaks a rule: types, shapes, layouts or names do not fit."""


class UnsupportedError(Error, NotImplementedError):
    """Valid input asks for something that irc does not do, or exceeds a stated limit."""


class InputError(Error, ValueError):
    """The arrays or sizes given to a run do not fit the program."""


class RunError(Error, RuntimeError):
    """A run failed, as when an index is out of range or memory is short."""


class FileError(Error, OSError):
    """A file could not be read or written."""


class InternalError(Error, RuntimeError):
    """A fault in irc itself."""
