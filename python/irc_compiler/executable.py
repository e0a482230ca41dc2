"""A program that is ready to run."""

from typing import TYPE_CHECKING, Unpack

from . import _native
from ._arrays import Inputs, Outputs, as_numpy, lent
from ._native import Array
from .options import Options, Path, native_options
from .records import KernelProfile
from .session import Session

if TYPE_CHECKING:
    from .program import Program


class Executable:
    """A compiled program with its weights loaded. It runs at any sizes, and from any number of threads at once."""

    def __init__(self, native: _native.Executable) -> None:
        self._native = native

    @staticmethod
    def open(path: Path, **options: Unpack[Options]) -> "Executable":
        """Loads what `Program.build` wrote. The file holds machine code, so trust it as you would a shared library."""
        return Executable(_native.Executable.open(path, native_options(options)))

    @property
    def program(self) -> "Program":
        """The program that runs, after all its passes."""
        from .program import Program

        return Program(self._native.program())

    def run(self, inputs: Inputs | None = None) -> Outputs:
        """The results by name, for arguments by name. Both are global arrays, whatever the program's layouts.

        An input is only read. It is not copied if it is row-major and has its argument's element type. Each result
        may be written to, and shares its memory with nothing else.
        """
        return as_numpy(self._native.run(lent(inputs)))

    def run_dlpack(self, inputs: Inputs | None = None) -> dict[str, Array]:
        """As `run`, with results for any framework's `from_dlpack`."""
        return dict(self._native.run(lent(inputs)))

    def session(self, state: Inputs) -> Session:
        """Starts a session from the first value of each argument `NAME` that a result `next_NAME` replaces.

        The arrays are never written to, and must not change while the session lives. Sessions share the executable's
        code and weights.
        """
        return Session(_native.Session(self._native, lent(state)))

    def profile(self, inputs: Inputs | None = None, runs: int = 10) -> list[KernelProfile]:
        """Where the time of so many runs goes, the dearest kernels first."""
        return [KernelProfile(*parts) for parts in self._native.profile(lent(inputs), runs)]
