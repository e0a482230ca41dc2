"""Runs cases through an irc binary, and reports and keeps those that fail."""

import re
import shlex
import shutil
import subprocess
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnx

from conformance.compare import EXACT, Arrays, Tolerance, as_irc_writes, differences

# An ONNX model, or a program in irc's text format.
Model: TypeAlias = onnx.ModelProto | str

# No case takes nearly so long, even on a loaded machine: this only ends a hang.
HANG_SECONDS = 900


@dataclass(frozen=True)
class Batch:
    """How much of a part to run."""

    quick: bool
    chosen_seeds: range | None = None

    def seeds(self, quick: int, full: int) -> range:
        """The seeds of `--seeds`, or else the first `quick` or `full` ones."""
        if self.chosen_seeds is not None:
            return self.chosen_seeds
        return range(quick if self.quick else full)


class RunError(Exception):
    """irc refused a model, crashed or hung."""


@dataclass(frozen=True)
class Irc:
    path: Path

    def run(self, model: Model, inputs: Arrays, flags: Sequence[str] = ()) -> Arrays:
        """The results of `irc run`, which compiles the model unless `flags` choose the interpreter."""
        with tempfile.TemporaryDirectory(prefix="irc-conformance-") as temporary:
            folder = Path(temporary)
            command = self.prepare(folder, model, inputs, flags)
            try:
                process = subprocess.run(command, capture_output=True, text=True, timeout=HANG_SECONDS)
            except subprocess.TimeoutExpired:
                raise RunError("hung") from None
            if process.returncode != 0:
                how = "refused" if process.returncode == 1 else f"ended with status {process.returncode}"
                raise RunError(f"{how}: {process.stderr.replace(temporary + '/', '').strip()}")
            with np.load(folder / "out.npz") as results:
                return dict(results)

    def prepare(self, folder: Path, model: Model, inputs: Arrays, flags: Sequence[str]) -> list[str]:
        """Writes the files of a run into `folder`, and gives its command."""
        if isinstance(model, str):
            file = folder / "model.ir"
            file.write_text(model)
        else:
            file = folder / "model.onnx"
            onnx.save(model, file)
        save_arrays(folder / "in.npz", inputs)
        files = [file, "--inputs", folder / "in.npz", "-o", folder / "out.npz"]
        return [str(word) for word in (self.path, "run", *files, *flags)]


@dataclass(frozen=True)
class Case:
    """One run of irc, and the results that it must give. Other results are ignored."""

    name: str
    model: Model
    inputs: Arrays
    expected: Arrays
    tolerance: Tolerance | Mapping[str, Tolerance] = EXACT
    flags: Sequence[str] = ()
    # Called after a wrong result, to say more about it. It may run irc again.
    diagnose: Callable[[Irc], str] | None = None


@dataclass
class Tally:
    passed: int = 0
    failed: int = 0


def save_arrays(path: Path, arrays: Arrays) -> None:
    plain: dict[str, Any] = {name: as_irc_writes(np.asarray(array)) for name, array in arrays.items()}
    np.savez(path, **plain)


def faults_of(irc: Irc, case: Case) -> list[str]:
    try:
        faults = differences(irc.run(case.model, case.inputs, case.flags), case.expected, case.tolerance)
        if faults and case.diagnose:
            faults.append(case.diagnose(irc))
    except RunError as error:
        return str(error).splitlines()
    return faults


def keep(irc: Irc, case: Case, part_folder: Path) -> str:
    """Stores a case with its expected results, and gives the command that runs it again."""
    folder = part_folder / re.sub(r"[^\w.=-]+", "_", case.name)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    save_arrays(folder / "expected.npz", case.expected)
    return shlex.join(irc.prepare(folder, case.model, case.inputs, case.flags))


def run_part(irc: Irc, part: str, cases: Iterable[Case], keep_in: Path, jobs: int) -> Tally:
    """Runs `jobs` cases at a time, and reports them in order. Only a few cases are in memory at once."""
    tally = Tally()
    running: deque[tuple[Case, Future[list[str]]]] = deque()

    def report_oldest() -> None:
        case, future = running.popleft()
        faults = future.result()
        if not faults:
            tally.passed += 1
            return
        tally.failed += 1
        print(f"FAILED {part} {case.name}", *faults, f"$ {keep(irc, case, keep_in / part)}", sep="\n  ", flush=True)

    with ThreadPoolExecutor(jobs) as pool:
        for case in cases:
            running.append((case, pool.submit(faults_of, irc, case)))
            if len(running) > 2 * jobs:
                report_oldest()
        while running:
            report_oldest()
    print(f"{part}: {tally.passed} passed, {tally.failed} failed", flush=True)
    return tally
