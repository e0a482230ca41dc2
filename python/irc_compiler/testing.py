"""Snapshot tests in pytest, which finds this plugin by itself.

```python
def test_plan(irc_snapshot):
    irc_snapshot(irc_compiler.load("model.onnx").with_plan("tp.toml").emit("plan"))
```

`pytest --irc-update` writes the snapshots that are missing or have changed.
"""

import difflib
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pytest

from . import _native
from .program import Program

_HEADER = "---\nsource: irc test\n---\n"


class Snapshot:
    """The fixture `irc_snapshot`. It compares what it is called with to a stored file, and fails with their diff."""

    def __init__(self, folder: Path, test: str, update: bool) -> None:
        self._folder, self._test, self._update = folder, test, update
        self._calls = 0

    def __call__(self, value: Program | str | Mapping[str, Any]) -> None:
        """Compares a program, a report or statistics with `snapshots/MODULE/TEST.snap` beside the test's file.

        A test's second snapshot is `TEST.2.snap`. Statistics are stored without their timings.
        """
        __tracebackhide__ = True
        if isinstance(value, Mapping):
            value = json.dumps({key: figure for key, figure in value.items() if key != "pass_ms"}, indent=2)
        self._calls += 1
        number = f".{self._calls}" if self._calls > 1 else ""
        self._compare(str(value), self._folder / f"{quote(self._test, safe='[]=,')}{number}.snap")

    def file(self, program: str | os.PathLike[str]) -> None:
        """As `irc test`, for one `.ir` file: its `# irc:` line has the flags, and its `.snap` lies beside it."""
        __tracebackhide__ = True
        self._compare(_native.render_snapshot(program), Path(program).with_suffix(".snap"))

    def _compare(self, text: str, path: Path) -> None:
        __tracebackhide__ = True
        now, stored = text.rstrip().splitlines(), _stored_lines(path)
        if now == stored:
            return
        if self._update:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(_HEADER + "".join(f"{line}\n" for line in now), encoding="utf-8")
        elif stored is None:
            pytest.fail(f"there is no snapshot {path}; write it with --irc-update")
        else:
            diff = "\n".join(difflib.unified_diff(stored, now, str(path), "now", lineterm=""))
            pytest.fail(f"the snapshot has changed; if that is right, accept it with --irc-update\n{diff}")


def _stored_lines(path: Path) -> list[str] | None:
    """What follows the header, which is in insta's format."""
    if not path.exists():
        return None
    return re.sub(r"\A---\n.*?^---\n", "", path.read_text("utf-8-sig"), flags=re.S | re.M).rstrip().splitlines()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--irc-update", action="store_true", help="write irc's snapshots that are missing or have changed")


@pytest.fixture
def irc_snapshot(request: pytest.FixtureRequest) -> Snapshot:
    """Compares a program, a report or statistics with a stored snapshot."""
    test = request.node.nodeid.split("::", 1)[1].replace("::", ".")
    return Snapshot(request.path.parent / "snapshots" / request.path.stem, test, request.config.getoption("irc_update"))
