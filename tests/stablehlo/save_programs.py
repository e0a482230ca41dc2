"""Saves what JAX lowers, with inputs and JAX's own results: `python save_programs.py FOLDER [NAME...]`.

The inputs are saved in order, as `arg0`, `arg1`, ... Most programs apply many operations and return every result.
"""

import sys
from pathlib import Path

import jax

jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_traceback_in_locations_limit", 0)

import jax.numpy as jnp  # noqa: E402
import numpy as np  # noqa: E402
from jax import export, lax, nn, random  # noqa: E402
from jax.sharding import AxisType, NamedSharding  # noqa: E402
from jax.sharding import PartitionSpec as P  # noqa: E402

MESH = jax.make_mesh((2, 2), ("dp", "tp"), axis_types=(AxisType.Auto,) * 2)
RANDOM = np.random.default_rng(0)
PROGRAMS = {}


def floats(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def integers(low, high, *shape):
    return RANDOM.integers(low, high, shape).astype(np.int32)


def program(*inputs, generic=False, sizes=None, platform="cpu", **options):
    """With `sizes`, the program is exported with those symbolic shapes."""

    def add(function):
        PROGRAMS[function.__name__] = (jax.jit(function, **options), inputs, generic, sizes, platform)
        return function

    return add


def slope(function, positions=0):
    return jax.grad(lambda *inputs: (function(*inputs) ** 2).sum(), positions)


def on(*axes):
    return NamedSharding(MESH, P(*axes))


ODD = np.array([0, -0.0, np.inf, -np.inf, np.nan, -1, 0.5, -0.5, 1.5, 2.5, 65520, 1e-6, -3, 7.25, 25, 0.75], np.float32)


@program(ODD, floats(16))
def functions(x, y):
    unary = [lax.cbrt, lax.round, lax.is_finite, lax.erfc, lax.erf_inv, lax.lgamma, lax.digamma, lax.bessel_i1e]
    narrow = [lax.reduce_precision(x, *bits) for bits in [(5, 10), (8, 7), (3, 0)]]
    bits = [lax.nextafter(x, y).view(np.int32), lax.bitcast_convert_type(x, np.uint8)]
    pairs = lax.bitcast_convert_type(y.reshape(-1, 2).astype(np.float16), np.int32)
    series = [lax.zeta(abs(y) + 1.5, abs(y[::-1]) + 0.1), lax.polygamma(jnp.floor(abs(y) * 2), abs(y[::-1]) + 1)]
    return [function(x) for function in unary], narrow, bits, pairs, series


@program(integers(-999, 999, 12), np.array([0, -1, 1, 2, 3, 7, 31, 32, 40, -5, 0, 9], np.int32))
def whole_numbers(a, b):
    unsigned = lax.shift_right_arithmetic(a.astype(np.uint16), b.astype(np.uint16))
    counts = [lax.clz(a), lax.clz(a.astype(np.uint8)), lax.population_count(a), jnp.bitwise_xor.reduce(a)]
    return lax.div(a, b), lax.rem(a, b), a << b, a >> b, lax.shift_right_logical(a, b), unsigned, counts


@program(floats(5, 6, 7), integers(-1, 6, 4, 2), floats(2, 4, 3), integers(-7, 8, 5, 2, 7), generic=True)
def windows_at_indices(x, starts, updates, along):
    numbers = lax.ScatterDimensionNumbers((0, 2), (1,), (2, 0))
    writes = [write(x, starts, updates, numbers) for write in (lax.scatter, lax.scatter_max, lax.scatter_sub)]
    read = lax.gather(x, starts, lax.GatherDimensionNumbers((0, 2), (1,), (2, 0)), (2, 1, 3), mode="clip")
    batched = jax.vmap(lambda row, at: lax.dynamic_slice(row, (at[0, 0], at[0, 1]), (2, 3)))(x, along)
    put = jax.vmap(lambda row, at: row.at[at[0]].set(9.0))(x, along)
    return writes, read, batched, put


@program(floats(5, 6), integers(-8, 8, 9), floats(9, 6))
def indexing(x, at, updates):
    writes = [x.at[at].add(updates), x.at[at].set(updates), x.at[at].apply(jnp.sin), x.at[at[0]].set(updates[0])]
    moved = [lax.dynamic_slice(x, at[:2], (2, 3)), lax.dynamic_update_slice(x, updates[:2, :3], at[2:4])]
    padded = lax.pad(x, updates[0, 0], [(1, 2, 1), (-1, 2, 2)])
    return writes, moved, padded, x[at], x[at, at], x[::-1, 1::2], slope(lambda x: x[:, at])(x)


@program(floats(19, 17), ODD.reshape(4, 4), integers(0, 3, 19, 17))
def ordering(x, odd, keys):
    running = [x.cumsum(1), lax.cumprod(x, 0, reverse=True), lax.cummax(x, 1), lax.cumlogsumexp(x, 1, reverse=True)]
    general = lax.reduce(x, -np.inf, jnp.logaddexp, (0, 1)), lax.reduce(x, 2.0, lax.max, (1,))
    sorts = jnp.argsort(odd), lax.top_k(odd, 3), lax.top_k(-odd, 3), lax.sort((keys, x), 0, num_keys=2)
    return running, general, sorts, odd.argmax(1), x.argmin(0)


def network(filters, x):
    def convolve(x, weight, strides, padding, **more):
        return lax.conv_general_dilated(x, weight, strides, padding, dimension_numbers=("NHWC", "HWIO", "NHWC"), **more)

    x = nn.relu(convolve(x, filters[0], (2, 1), "SAME"))
    x = lax.reduce_window(x, -np.inf, lax.max, (1, 3, 3, 1), (1, 1, 2, 1), "SAME")
    x = convolve(x, filters[1], (1, 1), [(1, 2), (0, 1)], rhs_dilation=(2, 1), feature_group_count=2)
    return lax.reduce_window(x, 0.0, lax.add, (1, 2, 2, 1), (1, 1, 1, 1), "VALID", base_dilation=(1, 2, 1, 1))


@program([floats(3, 2, 3, 4), floats(2, 2, 2, 6)], floats(2, 8, 9, 3))
def convolutions(filters, x):
    return network(filters, x), slope(network, (0, 1))(filters, x)


@program(floats(4, 4) / 2, floats(5, 3, 4), np.array([-1, 0, 2, 7], np.int32))
def control(w, xs, choices):
    def recur(w, xs):
        last, sums = lax.scan(lambda h, x: (jnp.tanh(h @ w + x), h.sum()), jnp.zeros_like(xs[0]), xs)
        return last + sums.mean()

    chosen = lax.map(lambda choice: lax.switch(choice, [jnp.sin, jnp.cos, jnp.exp, jnp.abs], w), choices)
    doubled = lax.while_loop(lambda x: x.max() < 90, lambda x: abs(x) * 2, w)
    return slope(recur, (0, 1))(w, xs), chosen, doubled


@program(np.array([1, 2], np.uint32))
def chance(key):
    return random.uniform(key, (3, 5))


@program(floats(2, 4, 4), floats(2, 4, 4), platform="tpu")
def triangles(a, b):
    def solved(*flags):
        options = dict(zip(["left_side", "lower", "transpose_a", "unit_diagonal"], map(bool, flags), strict=True))
        return lax.linalg.triangular_solve(a + 4 * jnp.eye(4), b, **options)

    factor = lax.linalg.cholesky(a @ a.mT + jnp.eye(4), symmetrize_input=False)
    return solved(1, 1, 0, 0), solved(1, 0, 0, 1), solved(0, 1, 0, 0), solved(0, 1, 1, 0), factor


def layer_norm(x, gain):
    return (x - x.mean(-1, keepdims=True)) * lax.rsqrt(x.var(-1, keepdims=True) + 1e-5) * gain


def one_pass_layer_norm(x, gain):
    mean, square = x.mean(-1), lax.square(x).mean(-1)
    variance = jnp.maximum(0.0, square - lax.square(mean))
    return (x - mean[..., None]) * (lax.rsqrt(variance[..., None] + 1e-6) * gain.reshape(1, 1, -1)) + gain


def loss(w, ids):
    x = w["table"][ids]
    q, k, v = jnp.einsum("bsd,dthe->tbshe", layer_norm(x, w["gain"]), w["qkv"])
    x += nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape)
    x += nn.gelu(one_pass_layer_norm(x, w["gain"]) @ w["up"], approximate=False) @ w["up"].T
    logits = x / jnp.sqrt((x**2).mean(-1, keepdims=True) + 1e-6) @ w["table"].T
    return -jnp.take_along_axis(nn.log_softmax(logits[:, :-1]), ids[:, 1:, None], -1).mean()


WEIGHTS = {"table": floats(11, 16), "gain": floats(16), "qkv": floats(16, 3, 2, 8) / 4, "up": floats(16, 12) / 4}
LAYOUTS = {"table": on(), "gain": on(), "qkv": on(None, None, "tp"), "up": on(None, "tp")}


@program(WEIGHTS, integers(0, 11, 4, 20), sizes=(None, "2*b, s+1"))
def transformer(w, ids):
    return {"loss": loss(w, ids)}


@program(WEIGHTS, integers(0, 11, 4, 20), in_shardings=(LAYOUTS, on("dp")), out_shardings=(on(), LAYOUTS))
def training_step(w, ids):
    return jax.value_and_grad(loss)(w, ids)


@program(floats(5, 6), floats(5), np.int32(3), sizes=("a+2, b+3", "a+2", None))
def open_sizes(x, y, at):
    moved = lax.dynamic_slice_in_dim(x, at, 2, 1), jnp.pad(x[1:, ::2], 1), x.reshape(-1), x * y[:, None]
    return moved, x.cumsum(0), lax.cummax(x, 1), x.argmax(0), lax.top_k(x, x.shape[1] - 1), x.mean()


@program(floats(8, 8))
@jax.shard_map(mesh=MESH, in_specs=P("dp", "tp"), out_specs=P("dp", "tp"), check_vma=False)
def collectives(x):
    own = lax.axis_index("tp")
    gathered = lax.all_gather(x, ("tp", "dp"), axis=1, tiled=True)
    dealt = lax.psum_scatter(x, "dp", tiled=True), lax.all_to_all(x, "tp", 0, 1, tiled=True)
    turns = lax.while_loop(lambda x: x.sum() < 200, lambda x: abs(x) * 1.5, x)
    by_place = lax.dynamic_slice_in_dim(x, own, 3), lax.cond(own > 0, jnp.sin, jnp.cos, x)
    return lax.pmax(x, "tp"), gathered, dealt, lax.ppermute(x, "dp", [(0, 1)]), turns, by_place


@program(floats(8, 16), floats(16, 32), floats(32, 16))
@jax.shard_map(mesh=MESH, in_specs=(P("dp"), P(None, "tp"), P("tp")), out_specs=P("dp"))
def manual_mlp(x, up, down):
    return lax.psum(nn.relu(x @ up) @ down, "tp")


def save(folder, name):
    function, inputs, generic, sizes, platform = PROGRAMS[name]
    if sizes:
        text = export.export(function)(*export.symbolic_args_specs(inputs, sizes)).mlir_module()
    else:
        lowered = function.trace(*inputs).lower(lowering_platforms=(platform,))
        text = lowered.compiler_ir().operation.get_asm(print_generic_op_form=generic)
    (folder / f"{name}.mlir").write_text(text)
    for suffix, prefix, arrays in [("in", "arg", inputs), ("out", "out", function(*inputs))]:
        named = {f"{prefix}{at}": array for at, array in enumerate(jax.tree.leaves(arrays))}
        np.savez_compressed(folder / f"{name}.{suffix}.npz", **named)


if __name__ == "__main__":
    for chosen in sys.argv[2:] or PROGRAMS:
        save(Path(sys.argv[1]), chosen)
