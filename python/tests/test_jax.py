"""irc reads what JAX traces, and XLA runs what irc writes."""

import importlib.util
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

import irc_compiler
from irc_compiler.jax import LayoutWarning, compile_with_xla, from_jax, shardings

RANDOM = np.random.default_rng(0)
PARAMS = {
    "layers": [{"up": RANDOM.normal(size=(8, 16)).astype("f4"), "down": RANDOM.normal(size=(16, 8)).astype("f4")}]
}
X = RANDOM.normal(size=(4, 8)).astype("f4")
PLAN = '[mesh]\ndp = 2\ntp = 4\n[shard]\nx = ["dp", "_"]\n"params.*.up" = ["_", "tp"]\n'


def step(params, x):
    def loss(params):
        return jnp.mean((jnp.tanh(x @ params["layers"][0]["up"]) @ params["layers"][0]["down"]) ** 2)

    value, gradients = jax.value_and_grad(loss)(params)
    return value, jax.tree.map(lambda param, gradient: param - 0.1 * gradient, params, gradients)


def assert_close(got, expected):
    for own, other in zip(jax.tree.leaves(got), jax.tree.leaves(expected), strict=True):
        assert own.dtype == other.dtype
        np.testing.assert_allclose(np.asarray(own, "f8"), np.asarray(other, "f8"), rtol=1e-4, atol=1e-5)


def assert_xla_agrees(program, inputs=None):
    inputs = program.random_inputs() if inputs is None else inputs
    executable = compile_with_xla(program)
    assert_close(executable.run(inputs), program.interpret(inputs))
    return executable


@pytest.fixture(scope="module")
def traffic(repository):
    spec = importlib.util.spec_from_file_location("traffic", repository / "examples/jax/traffic.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.traffic


def test_a_function_keeps_its_names_and_runs_at_other_sizes():
    program = irc_compiler.from_jax(step, (PARAMS, X), results=["loss", "next_params"], dims={"x": ["B"]})
    assert list(program.arguments) == ["params.layers.0.down", "params.layers.0.up", "x"]
    assert list(program.results) == ["loss", "next_params.layers.0.down", "next_params.layers.0.up"]
    assert program.arguments["x"].shape == ("B", 8)
    args = (PARAMS, RANDOM.normal(size=(7, 8)).astype("f4"))
    outputs = program.compile().run(dict(zip(program.arguments, jax.tree.leaves(args), strict=True)))
    assert_close(list(outputs.values()), step(*args))


def test_results_are_named_by_their_keys_or_positions_and_unused_arguments_stay():
    assert list(from_jax(lambda a, *rest: {"y": a, "z": [a * 2]}, (X, X)).results) == ["y", "z.0"]
    program = from_jax(jax.jit(lambda a, *rest: (a + 1, a)), (X, jax.ShapeDtypeStruct((2,), "i4")))
    assert (list(program.arguments), list(program.results)) == (["a", "rest.0"], ["out0", "out1"])


def test_mistakes_are_named():
    with pytest.raises(irc_compiler.InvalidError, match="list of 2 names"):
        from_jax(step, (PARAMS, X), results=["loss"])
    with pytest.raises(irc_compiler.InvalidError, match="`dims` names `y`"):
        from_jax(step, (PARAMS, X), dims={"y": ["B"]})
    with pytest.raises(TypeError, match="tuple"):
        from_jax(jnp.sin, X)
    planned = from_jax(step, (PARAMS, X)).with_plan(PLAN)
    with pytest.raises(irc_compiler.InvalidError, match="8 ranks, but there are 2 devices"):
        shardings(planned, step, (PARAMS, X), devices=jax.devices()[:2])
    with pytest.raises(irc_compiler.InvalidError, match="not that of this function"):
        shardings(planned, jnp.sin, (X,))
    with pytest.raises(irc_compiler.InputError, match=r"`x` must be float32\[4, 8\]"):
        compile_with_xla(planned).run(planned.random_inputs() | {"x": X[:2]})


def test_shardings_of_the_arguments_become_pins():
    rows = NamedSharding(Mesh(np.array(jax.devices()[:4]), ("data",)), P("data"))
    for dims in (None, {"x": [None, "N"]}):
        program = from_jax(lambda x: jnp.sin(x), (jax.device_put(X, rows),), dims=dims)
        assert program.arguments["x"].layout.dims[0][0].axes == ("data",)


def test_jit_runs_a_completed_plan():
    program = from_jax(step, (PARAMS, X), results=["loss", "next_params"]).with_plan(PLAN)
    arguments, results = shardings(program, step, (PARAMS, X))
    assert arguments[0]["layers"][0]["down"].spec == P("tp", None)
    assert results[1] == arguments[0]
    assert_close(jax.jit(step, in_shardings=arguments, out_shardings=results)(PARAMS, X), step(PARAMS, X))


def test_shardings_name_the_pipeline_that_they_lose():
    staged = '[mesh]\npp = 2\n[pipeline]\naxis = "pp"\nmicro_batches = 2\nbatch = ["x"]\n'
    program = from_jax(step, (PARAMS, X)).with_plan(staged)
    with pytest.raises(irc_compiler.UnsupportedError, match="the pipeline"):
        shardings(program, step, (PARAMS, X), strict=True)


def test_uneven_blocks_are_named_and_left_whole():
    program = from_jax(step, (PARAMS, X), dims={"x": ["B"]}).with_plan(PLAN)
    with pytest.warns(LayoutWarning, match=r"x: .*only even blocks"):
        assert shardings(program, step, (PARAMS, X[:3])).arguments[1].spec == P(None, None)
    with pytest.raises(irc_compiler.UnsupportedError, match="only even blocks"):
        compile_with_xla(program.bind_dims(B=3), strict=True)
    with pytest.warns(LayoutWarning):
        assert_xla_agrees(program.bind_dims(B=3))


@pytest.mark.filterwarnings("ignore::irc_compiler.jax.LayoutWarning")
def test_xla_runs_a_planned_onnx_model_as_onnx_runtime_does(repository):
    model = repository / "examples/gpt2/model.onnx"
    program = irc_compiler.load(model).with_plan(model.with_name("plan.toml"))
    program = program.bind_dims(dict(zip(program.arguments["input_ids"].shape, (2, 8), strict=True)))
    inputs = program.random_inputs()
    outputs = compile_with_xla(program).run(inputs)
    assert_close(list(outputs.values()), onnxruntime.InferenceSession(model).run(list(outputs), inputs))


@pytest.mark.filterwarnings("ignore::irc_compiler.jax.LayoutWarning")
@pytest.mark.parametrize(
    "name", ["sequence_parallel", "fully_sharded", "expert_parallel", "vocabulary_parallel", "halo", "ring"]
)
def test_xla_runs_each_strategy(repository, name):
    program = irc_compiler.load(repository / f"snapshots/partition/{name}.ir")
    symbols = {dim for ty in program.arguments.values() for dim in ty.shape if isinstance(dim, str)}
    assert_xla_agrees(program.bind_dims(dict.fromkeys(symbols, 8)))


def test_xla_moves_what_irc_counts_under_a_layout_on_factors(traffic):
    program = irc_compiler.parse("""
        mesh world = [tp = 4]
        func gated(%x: f32[8, 16] on world, %w: f32[16, 2, 32@tp] on world, %down: f32[32, 16]) {
          %fused = reshape(%w, shape = [16, 64])
          %both = matmul(%x, %fused)
          %gate, %up = split(%both, axis = 1, parts = 2)
          %h = mul(%gate, %up)
          %y = matmul(%h, %down) : f32[8, 16] on world
          return %y
        }""")
    assert "{2, 32@tp}" in str(program.run_passes("completion"))
    moved = traffic(assert_xla_agrees(program).as_text())
    assert moved == (program.run_passes("partition").stats()["comm_bytes"], {"all-reduce": 1})


def test_xla_gives_ircs_results_where_stablehlo_leaves_them_open():
    program = irc_compiler.parse("""
        func corners(%a: i32[6], %b: i32[6], %x: f32[6], %at: i64[6]) {
          %quotient = div(%a, %b)
          %rest = rem(%a, %b)
          %power = pow(%a, %b)
          %shifted = shift_left(%a, %b)
          %bytes = cast(%x, to = i8)
          %order = argsort(%x, descending = true)
          %first = argmin(%x)
          %written = scatter(%a, %at, %b)
          return %quotient, %rest, %power, %shifted, %bytes, %order, %first, %written
        }""")
    inputs = {
        "a": np.int32([7, -(2**31), 3, -1, 2, 5]),
        "b": np.int32([0, -1, 70, -3, -2, 32]),
        "x": np.float32([-0.0, 300, np.nan, 0, -np.inf, -np.nan]),
        "at": np.int64([1, -5, 1, 4, -2, 0]),
    }
    assert_xla_agrees(program, inputs)


def test_the_example_runs(repository):
    command = [sys.executable, repository / "examples/jax/plan_step.py", "--layers=1", "--one-axis"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and "Each way gives the losses of one device" in done.stdout, done.stderr


@pytest.mark.filterwarnings("ignore::irc_compiler.jax.LayoutWarning")
def test_a_scatter_that_xla_would_partition_wrongly_is_right():
    program = irc_compiler.parse("""
        mesh world = [x = 2, y = 2]
        func f(%a: i16[12, 5], %at: i64[70@y, {2, 6@x}] on world, %updates: i16[70, 12]) {
          %b = reshape(%a, shape = [5, 12])
          %c = scatter_elements(%b, %at, %updates, axis = 0, reduce = "sum")
          return %c
        }""")
    assert_xla_agrees(program)
