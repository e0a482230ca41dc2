"""A program, and what can be done to it."""

import html
import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, TypeAlias, Unpack

from . import _native
from ._arrays import Inputs, Outputs, as_numpy, lent
from .executable import Executable
from .optimizers import Optimizer
from .options import Options, Path, is_text, native_options
from .records import Check, CheckedStage, Contender, Search, Text, Type

Format: TypeAlias = Literal["ir", "mlir", "llvm", "ptx", "stablehlo", "linalg", "dot", "html", "plan", "stats"]


def parse(text: str) -> "Program":
    """Reads a program in the text format. Relative paths of weight files start from the working directory."""
    return Program(_native.Program.parse(text))


def parse_stablehlo(text: str) -> "Program":
    """Reads StableHLO, such as JAX's `lowered.as_text()`, with its `sdy` shardings as pins."""
    return Program(_native.Program.parse_stablehlo(text))


def load(path: Path, *, dims: Mapping[str, int] | None = None, inputs: Inputs | None = None) -> "Program":
    """Reads an ONNX model (`.onnx`), a Paddle program (`.json`), StableHLO (`.mlir`), or else the text format.

    Weights are mapped, so their files must not change while the program, or anything made from it, lives. `dims` fixes
    symbols before the import, which some models need. Where an ONNX operator needs the value of an input at compile
    time, the program is specialised on its value in `inputs`.
    """
    return Program(_native.Program.open(path, lent(inputs), list((dims or {}).items())))


def _types(named_parts: Iterable[tuple[str, Any]]) -> dict[str, Type]:
    return {name: Type._from_parts(*parts) for name, parts in named_parts}


class Program:
    """A function with its meshes and weights, from `load` or `parse`.

    It is immutable: each change gives a new program. It prints as its text, and a notebook shows its report.
    """

    def __init__(self, native: _native.Program) -> None:
        self._native = native

    @property
    def arguments(self) -> dict[str, Type]:
        """The global type of each argument. Weights are not arguments."""
        return _types(self._native.arguments())

    @property
    def weights(self) -> dict[str, Type]:
        """The global type of each weight."""
        return _types(self._native.weights())

    @property
    def results(self) -> dict[str, Type]:
        """The global type of each result."""
        return _types(self._native.results())

    @property
    def values(self) -> dict[str, Type]:
        """The type of each argument, weight and computed value. After `partition` that is one rank's."""
        return _types(self._native.values())

    @property
    def warnings(self) -> list[str]:
        """What the passes so far have warned of, such as a tensor that has to be gathered whole."""
        return self._native.warnings()

    def type_of(self, name: str) -> Type:
        """The type of the value that prints with this name. After `partition` that is one rank's."""
        return Type._from_parts(*self._native.type_of(name))

    def with_plan(self, plan: Path) -> "Program":
        """Annotates the program with a plan: a TOML file, or a `str` of TOML that has a line break."""
        if is_text(plan):
            return Program(self._native.with_plan(str(plan)))
        return Program(self._native.with_plan_file(plan))

    def without_layouts(self) -> "Program":
        """The same program for one rank: with no mesh and no pin."""
        return Program(self._native.without_layouts())

    def bind_dims(self, sizes: Mapping[str, int] | None = None, /, **more: int) -> "Program":
        """Fixes symbols at compile time, as in `bind_dims(B=2, S=128)`."""
        return Program(self._native.bind_dims(list({**(sizes or {}), **more}.items())))

    def assume(self, constraint: str) -> "Program":
        """Adds a fact such as `S <= 1024`, which the compiler may use and each run checks."""
        return Program(self._native.assume(constraint))

    def with_weights(self, weights: Inputs) -> "Program":
        """The program with other data for the weights of these names.

        The arrays are not copied, so they must not change while the program, or anything made from it, lives.
        """
        return Program(self._native.with_weights(lent(weights)))

    def weight_arrays(self) -> Outputs:
        """The global array of each weight, which the forms `stablehlo` and `linalg` take after the arguments."""
        return as_numpy(self._native.weight_arrays())

    def with_state(self, results: Mapping[str, str]) -> "Program":
        """Says which result replaces each of these arguments in a `Session`, and calls it `next_ARGUMENT`."""
        return Program(self._native.with_state(list(results.items())))

    def with_loss(
        self,
        loss: Literal["cross-entropy", "next-token", "mse"],
        *,
        prediction: str | None = None,
        labels: str = "labels",
        ignored_label: int = -100,
    ) -> "Program":
        """The program with a new first result, `loss`, which judges the result `prediction`, or else the first.

        The argument `labels` is added unless the program has it, so attach the loss before a plan that names it.
        """
        return Program(self._native.with_loss(loss, prediction, labels, ignored_label))

    def with_optimizer(self, optimizer: Optimizer, initial: Inputs | None = None) -> tuple["Program", Outputs]:
        """A whole training step for a program that has been through `grad`, and the state to start a `Session` from.

        A trained weight starts from its data, and a trained argument from its array in `initial`.
        """
        step, state = self._native.with_optimizer(optimizer, lent(initial))
        return Program(step), as_numpy(state)

    def search_plan(self, progress: Callable[[str], object] | None = None, **options: Unpack[Options]) -> Search:
        """Searches the layouts, and what to recompute, that make a step fastest on `cluster` within its memory.

        The step is the program with the gradients of `wrt` and the `optimizer`, at `sizes`. Pins are kept, and the mesh
        is chosen too if there is none. `progress` is told of each stage in a few words, on another thread.
        """
        plan, contenders, report = self._native.search_plan(native_options(options), progress)
        best, *runners_up = (Contender(*parts) for parts in contenders)
        return Search(Text(plan), best, tuple(runners_up), report)

    def schedule(self, *passes: str) -> list[str]:
        """The passes that `run_passes` would run: those named, each after what it requires that has not run yet."""
        return self._native.schedule(passes)

    def run_passes(self, *passes: str, **options: Unpack[Options]) -> "Program":
        """The program after the passes of `schedule`, as in `run_passes("grad", "partition", wrt="w*")`."""
        return Program(self._native.run_passes(passes, native_options(options)))

    def stats(self, **options: Unpack[Options]) -> dict[str, Any]:
        """What the program costs as it stands, under the keys of `--emit=stats`.

        A figure is a formula, in a `str`, while its symbols are unbound. There are no collectives before `partition`.
        """
        stats: dict[str, Any] = json.loads(self.emit("stats", **options))
        return stats

    def explain(self, value: str | None = None, **options: Unpack[Options]) -> Text:
        """Why the program, or one value, has its layouts and costs. Ask before any pass but `grad`."""
        return Text(self._native.explain(value, native_options(options)))

    def emit(self, format: Format = "ir", **options: Unpack[Options]) -> Text:
        """The program in a form of `--emit`. Where the form needs passes that have not run, they run first."""
        return Text(self._native.emit(format, native_options(options)))

    def save(self, path: Path) -> None:
        """Writes the text to `path`. Weights that are not in its folder already go to `PATH.weights`."""
        self._native.save(path)

    def random_inputs(self, seed: int = 0) -> Outputs:
        """Seeded inputs with indices in range. The arguments' symbols must be bound."""
        return as_numpy(self._native.random_inputs(seed))

    def interpret(self, inputs: Inputs | None = None) -> Outputs:
        """Runs the program as it stands, with no further pass, in the reference interpreter."""
        return as_numpy(self._native.interpret(lent(inputs)))

    def check(self, inputs: Inputs | None = None, *passes: str, **options: Unpack[Options]) -> Check:
        """Runs the program in the interpreter, again after each pass, and last as compiled code.

        With no `inputs`, it uses `random_inputs`. Results that differ make the check false; they raise nothing.
        """
        given = lent(self.random_inputs() if inputs is None else inputs)
        stages, table = self._native.check(passes, given, native_options(options))
        return Check(tuple(CheckedStage(*stage) for stage in stages), table)

    def compile(self, **options: Unpack[Options]) -> Executable:
        """Runs what is left of the pipeline, generates code for all sizes, and loads the weights."""
        return Executable(self._native.compile(native_options(options)))

    def build(self, path: Path, **options: Unpack[Options]) -> None:
        """Compiles ahead of time, to one file with the code and the weights, for `Executable.open`."""
        self._native.build(path, native_options(options))

    def __str__(self) -> str:
        return str(self.emit())

    def __repr__(self) -> str:
        return repr(self._native)

    def _repr_html_(self) -> str:
        page = html.escape(self.emit("html"))
        return f'<iframe srcdoc="{page}" sandbox="allow-scripts" style="width: 100%; height: 40em; border: 0"></iframe>'
