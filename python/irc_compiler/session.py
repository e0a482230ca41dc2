"""State that stays in place from one call to the next."""

from . import _native
from ._arrays import Inputs, Outputs, as_numpy, lent
from ._native import Array


class Session:
    """An executable that runs step after step, with each result `next_NAME` as the next step's argument `NAME`.

    That state, such as trained weights or a KV cache, stays on its ranks, where compiled code updates it in place.
    `Executable.session` starts one. It serves one thread at a time.
    """

    def __init__(self, native: _native.Session) -> None:
        self._native = native

    def step(self, inputs: Inputs | None = None) -> Outputs:
        """One step on the arguments that are not state. It gives the results that are not state.

        A step that fails leaves the state as it was, unless it had begun to update it. Then the state is lost, and
        every later call is an error. So Ctrl-C takes effect once the step is over, unless it is pressed twice.
        """
        return as_numpy(self._native.step(lent(inputs)))

    def step_dlpack(self, inputs: Inputs | None = None) -> dict[str, Array]:
        """As `step`, with results for any framework's `from_dlpack`."""
        return dict(self._native.step(lent(inputs)))

    def state(self) -> Outputs:
        """A copy of the state as global arrays, to save or to start another session from."""
        return as_numpy(self._native.state())
