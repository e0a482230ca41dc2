"""Machine code that is kept on disk."""

import subprocess
import sys

import numpy as np
import pytest

import irc_compiler

SCALE = "func f(%x: f32[N], %w: f32[2] = [1.0, 2.0]) { %s = sum(%w) %p = mul(%x, %s) %y = add(%p, 0.5) return %y }"


def entries(folder):
    """An entry that is written again is another file."""
    return {path: path.stat().st_ino for path in folder.rglob("*") if path.is_file()}


def result(program, **options):
    return program.compile(**options).run({"x": np.float32([2])})["y"].item()


def test_the_same_program_is_compiled_once_whatever_its_weights(tmp_path):
    assert result(irc_compiler.parse(SCALE), cache=tmp_path) == 6.5
    first = entries(tmp_path)
    assert result(irc_compiler.parse(SCALE).with_weights({"w": [3.0, 4.0]}), cache=tmp_path) == 14.5
    assert len(first) == 1 and entries(tmp_path) == first


def test_another_constant_or_number_of_threads_is_another_entry(tmp_path):
    assert result(irc_compiler.parse(SCALE), cache=tmp_path, threads=1) == 6.5
    assert result(irc_compiler.parse(SCALE), cache=tmp_path, threads=2) == 6.5
    assert result(irc_compiler.parse(SCALE.replace("0.5", "1.5")), cache=tmp_path, threads=1) == 7.5
    assert len(entries(tmp_path)) == 3


def test_a_damaged_or_misplaced_entry_is_made_again(tmp_path):
    result(irc_compiler.parse(SCALE.replace("0.5", "1.5")), cache=tmp_path / "other")
    result(irc_compiler.parse(SCALE), cache=tmp_path / "own")
    [other], [own] = entries(tmp_path / "other"), entries(tmp_path / "own")
    good = own.read_bytes()
    for bad in [b"", good[:-100], good[:-100] + bytes([good[-100] ^ 1]) + good[-99:], other.read_bytes()]:
        own.write_bytes(bad)
        assert result(irc_compiler.parse(SCALE), cache=tmp_path / "own") == 6.5
        assert own.read_bytes() != bad


def test_cached_code_still_points_at_the_source(tmp_path):
    for line in (1, 1, 3, 3):
        text = "\n" * (line - 1) + "func f(%x: f32[2], %i: i64[1]) { %y = gather(%x, %i) return %y }"
        with pytest.raises(irc_compiler.RunError) as raised:
            irc_compiler.parse(text).compile(cache=tmp_path).run({"x": [1.0, 2.0], "i": [5]})
        assert raised.value.place.line == line


def test_where_the_cache_lies(tmp_path, monkeypatch):
    program = irc_compiler.parse(SCALE)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    program.compile()
    monkeypatch.delenv("IRC_CACHE_DIR")
    program.compile(cache=False)
    assert not entries(tmp_path)
    program.compile()
    monkeypatch.setenv("IRC_CACHE_DIR", str(tmp_path / "chosen"))
    program.compile()
    assert len(entries(tmp_path / "irc")) == len(entries(tmp_path / "chosen")) == 1
    assert (tmp_path / "irc").stat().st_mode & 0o077 == 0


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    (tmp_path / "file").touch()
    assert result(irc_compiler.parse(SCALE), cache=tmp_path / "file") == 6.5


def test_processes_share_a_cache_that_is_being_emptied(tmp_path):
    script = f"""
import irc_compiler, pathlib
for turn in range(12):
    program = irc_compiler.parse({SCALE!r}.replace("0.5", f"{{turn % 3}}.0"))
    assert program.compile(cache={str(tmp_path)!r}).run({{"x": [2.0]}})["y"] == 6 + turn % 3
    if turn % 5 == 4:
        for entry in pathlib.Path({str(tmp_path)!r}).glob("*/*.code"):
            entry.unlink(missing_ok=True)
"""
    processes = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
