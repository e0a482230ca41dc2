"""Reading, annotating, inspecting, compiling and storing programs."""

import ast
import html
import inspect
import pickle
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import irc_compiler
from irc_compiler import _native

MLP = """func mlp(%x: f32[B, 4], %w1: f32[4, 6], %w2: f32[6, 2]) {
  %h = matmul(%x, %w1)
  %a = relu(%h)
  %y = matmul(%a, %w2)
  return %y
}"""
PLAN = '[mesh]\ntp = 2\n[shard]\nw1 = ["_", "tp"]\n'


@pytest.fixture
def mlp():
    return irc_compiler.parse(MLP).with_plan(PLAN)


def assert_computes_the_mlp(run, program):
    inputs = program.bind_dims(B=3).random_inputs(seed=1)
    expected = np.maximum(inputs["x"] @ inputs["w1"], 0) @ inputs["w2"]
    np.testing.assert_allclose(run(inputs)["y"], expected, rtol=1e-5, atol=1e-6)


def test_a_sharded_model_agrees_with_onnx_runtime_at_any_size(repository):
    file = repository / "examples/gpt2/model.onnx"
    executable = irc_compiler.load(file).with_plan(file.with_name("plan.toml")).compile()
    reference = onnxruntime.InferenceSession(file)
    for shape in [(1, 1), (3, 7)]:
        inputs = {"input_ids": np.random.default_rng(0).integers(0, 50, shape)}
        np.testing.assert_allclose(executable.run(inputs)["logits"], reference.run(None, inputs)[0], atol=1e-5)


def test_types_and_layouts(mlp):
    assert mlp.arguments["x"].shape == ("B", 4) and mlp.results["y"].element == "f32" and not mlp.weights
    assert str(mlp.run_passes("completion").type_of("w2")) == "f32[6@tp, 2] on world"
    assert "@" not in str(mlp.without_layouts())
    assert mlp.schedule("completion") == ["shapes", "completion"]


def test_statistics_are_formulas_until_sizes_are_bound(mlp):
    assert "B" in mlp.run_passes("partition").stats()["matmul_flops"]
    assert mlp.bind_dims(B=5).run_passes("partition").stats()["matmul_flops"] == 2 * 5 * (4 * 3 + 3 * 2)


def test_a_search_finds_a_plan_that_costs_what_it_says():
    cluster = "[device]\nflops = 1e6\nmemory = 1e9\n[axis.tp]\nbandwidth = 1e9\nlatency = 0\n"
    program, stages = irc_compiler.parse(f"mesh world = [tp = 2]\n{MLP}"), []
    search = program.search_plan(stages.append, cluster=cluster, sizes={"B": 8})
    planned = program.with_plan(search.plan)
    stats = planned.bind_dims(B=8).run_passes("partition", cluster=cluster).stats(cluster=cluster)
    # The two ranks share the products, and links are nearly free.
    assert search.best.step_seconds == pytest.approx(8 * (4 * 6 + 6 * 2) / 1e6, rel=0.01)
    assert stats["step_seconds"] == pytest.approx(search.best.step_seconds)
    assert stages and search.best.summary in str(search)
    assert_computes_the_mlp(planned.compile().run, planned)


def test_reports(mlp):
    assert "of %y over tp" in mlp.explain() and "pinned" in mlp.explain("w2")
    marks = {"ir": "func mlp", "mlir": "func.func", "llvm": "define", "dot": "digraph", "plan": "[shard]"}
    assert all(mark in mlp.emit(form) for form, mark in marks.items())


@pytest.mark.parametrize("passes", [(), ("completion",), ("fusion",)])
def test_a_notebook_shows_the_report_with_names_as_text(passes):
    program = irc_compiler.parse('func f(%"<img src=x>": f32[2]) { %y = neg(%"<img src=x>") return %y }')
    shown = program.run_passes(*passes)._repr_html_()
    assert shown.startswith("<iframe") and shown.count("<") == 2
    assert "<html" in html.unescape(shown) and "<img src=x>" not in html.unescape(shown)


def test_a_check_runs_every_pass(mlp):
    check = mlp.bind_dims(B=3).check()
    assert check and check.failure is None and check.stages[-1].name == "lower" and "partition" in str(check)


@pytest.mark.parametrize("options", [{}, {"engine": "interpreter"}, {"threads": 1, "target_cpu": "portable"}])
def test_options_do_not_change_results(mlp, options):
    assert_computes_the_mlp(mlp.compile(**options).run, mlp)


def test_text_and_artefacts_come_back_from_files(mlp, tmp_path):
    mlp.save(tmp_path / "mlp.ir")
    assert_computes_the_mlp(irc_compiler.load(tmp_path / "mlp.ir").interpret, mlp)
    mlp.build(tmp_path / "mlp.irc")
    assert_computes_the_mlp(irc_compiler.Executable.open(tmp_path / "mlp.irc").run, mlp)


def test_a_profile_counts_launches_and_work():
    program = irc_compiler.parse(MLP).bind_dims(B=3)
    kernels = program.compile().profile(program.random_inputs(), runs=2)
    assert sum(kernel.flops for kernel in kernels) == 2 * 2 * 3 * (4 * 6 + 6 * 2)


FAILURES = [
    (irc_compiler.InvalidError, "did you mean `completion`", lambda mlp: mlp.run_passes("complete")),
    (irc_compiler.InvalidError, "no format `png`", lambda mlp: mlp.emit("png")),
    (irc_compiler.InvalidError, "no symbol `C`", lambda mlp: mlp.bind_dims(C=2)),
    (irc_compiler.InvalidError, "B.*-1", lambda mlp: mlp.bind_dims(B=-1)),
    (irc_compiler.InvalidError, "threads", lambda mlp: mlp.compile(threads=10**9)),
    (irc_compiler.InvalidError, "threads", lambda mlp: mlp.compile(threads=0)),
    (irc_compiler.InputError, "no array for the argument %x", lambda mlp: mlp.interpret({})),
    (irc_compiler.FileError, "missing.toml", lambda mlp: mlp.with_plan("missing.toml")),
    (irc_compiler.FileError, "missing.onnx", lambda _: irc_compiler.load("missing.onnx")),
    (irc_compiler.ParseError, "expected", lambda _: irc_compiler.parse("func")),
    (irc_compiler.Error, "the least that it fits in", lambda mlp: mlp.bind_dims(B=8).compile(memory=10)),
    (irc_compiler.Error, "needs a cluster", lambda mlp: mlp.search_plan()),
    (irc_compiler.FileError, "missing.toml", lambda mlp: mlp.stats(cluster="missing.toml")),
    (TypeError, "treads", lambda mlp: mlp.compile(treads=2)),
    (TypeError, "dict by name", lambda mlp: mlp.interpret(np.zeros(3))),
]


@pytest.mark.parametrize(("kind", "words", "attempt"), FAILURES)
def test_failures_are_typed(mlp, kind, words, attempt):
    with pytest.raises(kind, match=words):
        attempt(mlp)


def test_an_error_has_its_place_and_can_leave_its_process():
    program = irc_compiler.parse("func f(%x: f32[2], %i: i64[1]) {\n  %y = gather(%x, %i)\n  return %y\n}")
    with pytest.raises(irc_compiler.RunError, match="index 5 is out of range") as raised:
        program.compile().run({"x": [1.0, 2.0], "i": [5]})
    assert pickle.loads(pickle.dumps(raised.value)).place == ("<text>", 2, 8, "  %y = gather(%x, %i)")


def public(names):
    return {name for name in names if not name.startswith("_")}


def test_the_stubs_list_what_the_native_module_has():
    stubs = ast.parse(Path(_native.__file__).with_name("_native.pyi").read_text())
    defined = {node.name: node for node in stubs.body if isinstance(node, ast.ClassDef | ast.FunctionDef)}
    assert public(defined) == public(name for name, item in vars(_native).items() if callable(item))
    for name, node in defined.items():
        if isinstance(node, ast.ClassDef):
            methods = (member.name for member in node.body if isinstance(member, ast.FunctionDef))
            assert public(methods) == public(vars(getattr(_native, name))), name


def test_all_that_is_public_has_a_docstring():
    items = [getattr(irc_compiler, name) for name in irc_compiler.__all__]
    members = [item for owner in items for name, item in vars(owner).items() if not name.startswith("_")]
    callables = [item for item in members if inspect.isfunction(item) or isinstance(item, property | staticmethod)]
    assert [item for item in items + callables if not item.__doc__] == []
