"""The `irc` command and the pytest plugin, as the wheel installs them."""

import subprocess
import sys
import sysconfig
from pathlib import Path

import irc_compiler

IRC = Path(sysconfig.get_path("scripts")) / "irc"
NEGATE = "func f(%x: f32[4]) { %y = neg(%x) return %y }"


def irc(*arguments):
    return subprocess.run([IRC, *arguments], capture_output=True, text=True)


def test_the_command_runs_and_fails_as_the_binary_does(tmp_path):
    (tmp_path / "f.ir").write_text(NEGATE)
    checked, missing, misused = irc("check", tmp_path / "f.ir"), irc("missing.ir"), irc("--nonsense")
    assert (checked.returncode, missing.returncode, misused.returncode) == (0, 1, 2)
    assert "lower" in checked.stdout and missing.stderr.startswith("error: cannot read missing.ir")
    version = subprocess.check_output([sys.executable, "-m", "irc_compiler", "--version"], text=True)
    assert version.split() == ["irc", irc_compiler.__version__]


def test_snapshots_are_written_only_when_asked_and_then_guard(pytester):
    pytester.makepyfile(
        test_model="""
        import irc_compiler, pytest

        @pytest.mark.parametrize("label", ["a/b"])
        def test_plan(irc_snapshot, label):
            fused = irc_compiler.load("f.ir").run_passes("fusion")
            irc_snapshot(fused)
            irc_snapshot(fused.stats())

        def test_file(irc_snapshot):
            irc_snapshot.file("f.ir")
        """
    )
    program = pytester.path / "f.ir"
    program.write_text(f"# irc: --pass=fusion\n{NEGATE}")
    pytester.runpytest().assert_outcomes(failed=2)
    pytester.runpytest("--irc-update").assert_outcomes(passed=2)
    pytester.runpytest().assert_outcomes(passed=2)
    written = sorted(path.name for path in (pytester.path / "snapshots/test_model").iterdir())
    assert written == ["test_plan[a%2Fb].2.snap", "test_plan[a%2Fb].snap"]
    assert irc("test", pytester.path).returncode == 0

    program.write_text(program.read_text().replace("neg", "exp"))
    changed = pytester.runpytest()
    changed.assert_outcomes(failed=2)
    changed.stdout.fnmatch_lines(["*-*neg(*", "*+*exp(*"])
