"""Calls of the `irc` command."""

import json
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any


class FailureError(Exception):
    """A command has failed, and this is what it said."""


def output_of(*command: object) -> str:
    """Standard output, and then standard error."""
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise FailureError((done.stdout + done.stderr).strip())
    return done.stdout + done.stderr


@dataclass
class Irc:
    binary: Path
    device: str
    scratch: Path

    def in_folder(self, name: str) -> "Irc":
        """With files of its own, for work that runs beside other work."""
        (self.scratch / name).mkdir(exist_ok=True)
        return replace(self, scratch=self.scratch / name)

    def on_host(self, *arguments: object) -> str:
        return output_of(self.binary, *arguments)

    def on_device(self, *arguments: object, under: Sequence[str] = ()) -> str:
        return output_of(*under, self.binary, *arguments, "--device", self.device)

    def bench(self, *arguments: object) -> Any:
        return json.loads(self.on_device("bench", *arguments, "--json").splitlines()[0])

    def write(self, name: str, text: str) -> Path:
        (self.scratch / name).write_text(text)
        return self.scratch / name


def sizes_of(workload: Path) -> str:
    return workload.read_text().splitlines()[0].removeprefix("# sizes: ")
