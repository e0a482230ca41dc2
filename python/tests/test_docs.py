"""The manual's Python runs.

The `pycon` blocks of a page are one doctest. As in `tests/docs.rs`, a block fenced as `ir NAME` or `toml NAME` is
saved under that name, and `...` stands for any text.
"""

import doctest
import re
from pathlib import Path

import pytest

import irc_compiler

ROOT = Path(__file__).parents[2]
PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```pycon" in page.read_text()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_as_shown(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(ROOT / "examples")
    runner, names = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE), {}
    text = page.read_text()
    for block in re.finditer(r"^```(\w+) ?(\S*)\n(.*?)^```", text, re.M | re.S):
        language, name, body = block.groups()
        if name:
            Path(name).write_text(body)
        elif language == "pycon":
            line = text.count("\n", 0, block.start(3))
            test = doctest.DocTestParser().get_doctest(body, names, page.name, str(page), line)
            runner.run(test, clear_globs=False)
            names = test.globs
    assert runner.tries > 0 and runner.failures == 0


def test_the_packages_own_example_runs():
    failed, attempted = doctest.testmod(irc_compiler)
    assert attempted > 0 and failed == 0
