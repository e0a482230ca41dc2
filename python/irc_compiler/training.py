"""A training run, with its schedule and its checkpoints."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Unpack

from . import _native
from ._arrays import Inputs, Outputs, as_numpy, lent
from .options import Options, Path, native_options
from .program import Program


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """A warm-up of the learning rate from 0 and then a decay, as Hugging Face's `transformers` has them."""

    warmup_steps: int = 0
    decay: Literal["constant", "linear", "cosine"] = "constant"
    decay_steps: int = 0
    """The step after which the rate has fallen all the way. The warm-up counts."""
    final_learning_rate: float = 0.0


@dataclass(frozen=True)
class Checkpoints:
    """Where the state of a run is saved, after how many steps each time, and how many of the latest are kept."""

    folder: Path
    every: int = 100
    keep: int = 1
    resume: bool = False
    """Whether to go on from the last checkpoint, if there is one. Otherwise the folder must have none."""


@dataclass(frozen=True)
class Step:
    """What a step reports. Steps count from 1, and `metrics` has the other results that are single numbers."""

    number: int
    loss: float
    learning_rate: float
    metrics: dict[str, float]

    @staticmethod
    def _from_parts(number: int, loss: float, learning_rate: float, metrics: list[tuple[str, float]]) -> "Step":
        return Step(number, loss, learning_rate, dict(metrics))


class Training:
    """Trains what `wrt` matches in a program whose first result is its loss, with `optimizer` or else Adam.

    `initial` has the first values of arguments, and may replace weights. An argument that is in it but is not trained
    keeps its value; one that is not in it comes with each batch. Its arrays are never written to, and must not change
    while the run lives. A run serves one thread at a time.
    """

    def __init__(
        self,
        model: Program,
        initial: Inputs | None = None,
        *,
        schedule: Schedule | None = None,
        clip_norm: float | None = None,
        no_weight_decay: str | Sequence[str] = (),
        bf16: bool = False,
        checkpoints: Checkpoints | None = None,
        **options: Unpack[Options],
    ) -> None:
        undecayed = [no_weight_decay] if isinstance(no_weight_decay, str) else no_weight_decay
        recipe = (schedule or Schedule(), clip_norm, undecayed, bf16, checkpoints)
        self._native = _native.Training(model._native, lent(initial), *recipe, native_options(options))
        self._has_checkpoints = checkpoints is not None

    @property
    def steps_taken(self) -> int:
        """How many steps have been taken, those before a checkpoint that was resumed from included."""
        return self._native.steps_taken()

    def step(self, batch: Inputs) -> Step:
        """Takes a step on a batch, and then saves a checkpoint if one is due.

        A loss that is NaN or infinite raises `RunError`, and so does every later call. The last checkpoint stays.
        """
        return Step._from_parts(*self._native.step(lent(batch)))

    def run(
        self,
        data: Inputs,
        *,
        batch: int,
        steps: int,
        shuffle: bool = False,
        seed: int = 0,
        progress: Callable[[Step], object] | None = None,
    ) -> list[Step]:
        """Trains until step `steps` on the examples along dim 0 of `data`, as `irc train` does, and saves a checkpoint.

        It goes on at the place in the examples where the run, or its checkpoint, left off. `progress` is told of each
        step. Ctrl-C takes effect once a step is over, so the run can still be saved.
        """
        examples, taken = _native.Examples(lent(data), batch, seed if shuffle else None), []
        while self.steps_taken < steps:
            taken.append(Step._from_parts(*self._native.step_through(examples)))
            if progress:
                progress(taken[-1])
        if self._has_checkpoints:
            self.save()
        return taken

    def save(self) -> None:
        """Saves a checkpoint now, unless this step has one."""
        self._native.save()

    def weights(self) -> Outputs:
        """A copy of the trained parameters as global arrays, under the model's names."""
        return as_numpy(self._native.weights())

    def write_weights(self, path: Path) -> None:
        """Writes the trained parameters as one safetensors file, or as NumPy's if the name ends in `.npz`."""
        self._native.write_weights(path)
