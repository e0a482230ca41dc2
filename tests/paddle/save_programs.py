"""Saves Paddle programs with their inputs and Paddle's own results: `python save_programs.py FOLDER [NAME...]`.

Needs `paddlepaddle` 3. Each program applies many operations to the same inputs and returns every result.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import paddle as p
import paddle.nn.functional as f

Tensor = Any
# A negative size is dynamic in the program, and has its magnitude in the saved inputs.
Inputs = dict[str, tuple[list[int], str]]
PROGRAMS: dict[str, tuple[Callable[..., list[Tensor]], Inputs]] = {}


def program(**inputs: tuple[list[int], str]) -> Callable[[Callable[..., list[Tensor]]], None]:
    return lambda body: PROGRAMS.update({body.__name__: (body, inputs)})


def floats(*shape: int) -> tuple[list[int], str]:
    return list(shape), "float32"


def ints(*shape: int) -> tuple[list[int], str]:
    """Values from 0 to 2."""
    return list(shape), "int64"


@program(x=floats(-2, 5))
def unary(x: Tensor) -> list[Tensor]:
    plain = [p.neg, p.abs, p.exp, p.tanh, p.erf, p.sin, p.cos, p.tan, p.atan, p.sinh, p.cosh, p.asinh, p.expm1, p.floor]
    plain += [p.ceil, p.round, p.trunc, p.sign, p.square, p.reciprocal, p.isnan, p.isinf, p.isfinite, p.assign]
    plain += [f.sigmoid, f.relu, f.silu, f.gelu, f.relu6, f.swish, f.mish, f.softplus, f.softsign, f.log_sigmoid, f.elu]
    plain += [
        f.selu,
        f.celu,
        f.leaky_relu,
        f.hardswish,
        f.hardsigmoid,
        f.hardtanh,
        f.tanhshrink,
        f.softshrink,
        f.hardshrink,
    ]
    positive = [p.log, p.log2, p.log10, p.log1p, p.sqrt, p.rsqrt, p.asin, p.acos, p.atanh]
    others = [f.gelu(x, approximate=True), x**2, x**3, 2.0**x, p.clip(x, -0.5, 0.25), p.clip(x, min=0.1), 3 - x / 7]
    others += [
        p.scale(x, 2.0, 1.0, bias_after_scale=False),
        f.softplus(x, 2.0, 1.0),
        p.round(x * 9, 1),
        p.round(p.floor(x * 4) / 2),
        p.acosh(x * x + 2),
    ]
    others += [f.dropout(x, 0.3, training=False), f.dropout(x, 0.3, training=False, mode="downscale_in_infer")]
    others += [(x * 3).astype(kind).astype("float32") for kind in ("float16", "bfloat16", "float64", "int32", "bool")]
    unit = f.sigmoid(x)
    return [op(x) for op in plain] + [op(unit) for op in positive] + others


@program(x=floats(-2, 1, 4), y=floats(-3, 4), i=ints(-3, 4))
def binary(x: Tensor, y: Tensor, i: Tensor) -> list[Tensor]:
    both = [p.add, p.subtract, p.multiply, p.divide, p.maximum, p.minimum, p.floor_divide, p.remainder, p.equal]
    both += [p.not_equal, p.less_than, p.less_equal, p.greater_than, p.greater_equal, p.logical_and, p.logical_or]
    a, b, mask = i * 5 - 7, p.flip(i, 1) * 3 - 2, y > 0
    results = [op(x, y) for op in both] + [op(a, b) for op in both] + [p.pow(p.abs(x), y), p.pow(a, i), a**2]
    results += [p.bitwise_and(a, b), p.bitwise_or(a, b), p.bitwise_xor(a, b), p.bitwise_not(a), p.logical_not(i)]
    results += [
        p.logical_xor(mask, x < 0),
        p.where(mask, x, y),
        p.lerp(x, y, 0.3),
        p.lerp(x, y, y),
        p.add_n([y, y * y, y]),
    ]
    return [*results, p.masked_fill(y, mask, -1.5), p.scale(a, 2.0, 1.0), p.fmax(x, y), p.fmin(x, y), p.clip(a, -3, 1)]


@program(x=floats(-2, -3, 4), i=ints(-2, 4))
def reduce(x: Tensor, i: Tensor) -> list[Tensor]:
    folds = [p.sum, p.mean, p.max, p.min, p.prod, p.amax, p.amin, p.logsumexp]
    results = [r for op in folds for r in (op(x), op(x, axis=[0, -1], keepdim=True))]
    results += [p.argmax(x), p.argmax(x, 1, keepdim=True), p.argmin(i, -1, dtype="int32"), p.argmax(x, keepdim=True)]
    results += [p.cumsum(x), p.cumsum(i, 1), p.sum(x > 0, 1), p.sum(i.astype("int32")), p.sum(x, 1, dtype="float64")]
    results += [p.any(x > 1, 2), p.all(x > -1, [0, 1]), p.var(x, 1), p.std(x), p.linalg.norm(x), f.normalize(x, axis=1)]
    results += [*p.topk(x, 2), *p.topk(x, 2, axis=1, largest=False), p.argsort(x, 1), p.sort(x, descending=True)]
    return [
        *results,
        f.softmax(x, 1),
        f.log_softmax(x),
        p.linalg.norm(x, 1, axis=2),
        p.numel(x),
        p.nonzero(i),
        p.linalg.norm(x, 3, axis=1),
    ]


@program(x=floats(-2, -3, 4), y=floats(-2, 4, 5), v=floats(4))
def products(x: Tensor, y: Tensor, v: Tensor) -> list[Tensor]:
    results = [x @ y, x @ v, p.matmul(y, x, True, True), p.matmul(v, y, transpose_x=True), p.bmm(x, y), p.dot(v, v)]
    results += [p.einsum("bsh,bhd->bsd", x, y), p.einsum("...h,h", x, v), p.einsum("bsh->hb", x), p.mv(x[0], v)]
    return [*results, p.outer(v, v), p.addmm(y[0, :1], x[0], y[0], 0.5, 2.0), p.einsum("bsh,bhd,h->sd", x, y, v)]


@program(x=floats(-2, -5, 6))
def arrange(x: Tensor) -> list[Tensor]:
    b, s = p.shape(x)[0], p.shape(x)[1]
    results = [x.transpose([2, 0, 1]), x.reshape([0, -1, 3]), x.reshape([b * s, 2, -1]), x.flatten(1), x.flatten()]
    results += [x.unsqueeze([0, -1]), x.unsqueeze([2, 0]), x[:, :, :1].squeeze(2), x.unsqueeze(1).squeeze([1, 3])]
    results += [x[:, :1].expand([3, -1, 4, -1]), p.broadcast_to(x[0, 0], [b, s, 6]), x[:1].expand_as(x), p.tile(x, [2])]
    results += [p.tile(x, [2, 1, 2, 1]), p.concat([x, x * 2], 1), p.stack([x, -x], -1), *p.split(x, 3, 2)]
    results += [*p.split(x, [1, -1, 2], 1), *p.chunk(x, 2, -1), *p.unbind(x[:, :, :2], 2), *p.unstack(x[:, :, 4:], -1)]
    results += [
        x[:, 1:-1],
        x[-1],
        x[:, ::2, 1::3],
        x[:, ::-1],
        x[:, 3:0:-2],
        x[:, : s // 2, None],
        x[..., -2],
        x[:, 9:],
    ]
    results += [p.roll(x, 2), p.roll(x, [1, -2], [1, 2]), p.flip(x, [0, 2]), p.triu(x, 1), p.tril(x, -1), x[1, ::2, -1]]
    results += [f.pad(x, [0, 1, 1, 0, 2, 3], value=0.5), f.pad(x, [1, 2], "reflect", data_format="NCL")]
    results += [f.pad(x, [2, 1], mode, data_format="NLC") for mode in ("constant", "replicate", "circular")]
    return [
        *results,
        p.repeat_interleave(x, 2, 1),
        x[:, s - 1],
        x[:, -1:-9:-1],
        x[:, 3:-1:-1],
        *p.meshgrid(x[0, 0], x[:, 0, 0]),
    ]


@program(x=floats(-3, 4), i=ints(-2, 4))
def index(x: Tensor, i: Tensor) -> list[Tensor]:
    n, row, table = p.shape(x)[0], i[0], x[0] + p.eye(3, 4)
    results = [
        f.embedding(i, table),
        f.embedding(i, table, padding_idx=1),
        p.gather(x, row),
        p.gather(x, row, 1),
        x[row],
    ]
    results += [p.gather(x, i[:, :1]), p.index_select(x, row, 1), p.gather_nd(x, i[:, :2]), p.take_along_axis(x, i, 0)]
    results += [f.one_hot(i, 5), p.full([n, 2], 1.5), p.zeros_like(x), p.ones_like(x, "int32"), p.full_like(i, 7)]
    results += [
        p.arange(n),
        p.arange(1, n * 3, 2, dtype="float32"),
        p.arange(0.5, 2.0, 0.4),
        p.eye(3, 4),
        p.full([2], x[0, 0]),
    ]
    results += [p.to_tensor([[1.5, 2.0], [3.0, -4.0]]) * x[0, 0], p.to_tensor([3, 1]) + i[0, 0], p.linspace(0, 1, 5)]
    results += [
        p.scatter_nd_add(x, i[:, :1], x[:2]),
        p.put_along_axis(x, i, x[:2], 0, "add"),
        p.masked_select(x, x > 0),
    ]
    results += [
        p.scatter(x, p.to_tensor([2, 0]), x[:2]),
        p.scatter(x, row[:3], x[:3], overwrite=False),
        p.index_sample(x[:2], i),
    ]
    return [
        *results,
        p.static.setitem(x, (slice(1, None), 2), 5.0),
        p.static.setitem(x, (slice(None), slice(0, 4, 2)), x[:, :2]),
    ]


@program(x=floats(-2, -3, 4), w=floats(4), m=floats(3, 4), i=ints(-2, -3))
def layers(x: Tensor, w: Tensor, m: Tensor, i: Tensor) -> list[Tensor]:
    soft, heads = f.softmax(x * 2), x.reshape([0, 0, 2, 2])
    results = [f.layer_norm(x, 4, w, -w), f.layer_norm(x, 4), f.layer_norm(x.reshape([0, 3, 4]), [3, 4], m.flatten())]
    results += [f.cross_entropy(x, i, reduction=how) for how in ("none", "mean", "sum")]
    results += [
        f.cross_entropy(x, i, ignore_index=1),
        f.cross_entropy(x, soft, soft_label=True),
        f.cross_entropy(x[0], i[0], w * w),
    ]
    results += [f.cross_entropy(x, i.unsqueeze(-1), reduction="none"), f.cross_entropy(soft, i, use_softmax=False)]
    results += [*f.softmax_with_cross_entropy(x, i.unsqueeze(-1), return_softmax=True), f.mse_loss(x, soft), f.glu(x)]
    results += [f.binary_cross_entropy_with_logits(x, soft), f.swiglu(x, soft), f.swiglu(x), f.prelu(x, w[:1])]
    results += [
        f.cross_entropy(x.transpose([0, 2, 1]), i.unsqueeze(1), axis=1, reduction="none"),
        f.linear(x, m.t(), w[:3]),
    ]
    return [*results, f.scaled_dot_product_attention(heads, heads, heads, is_causal=True)]


@program(x=floats(-2, 4, -7, -6), w=floats(4, 2, 3, 3), c=floats(4))
def images(x: Tensor, w: Tensor, c: Tensor) -> list[Tensor]:
    last, full = x.transpose([0, 2, 3, 1]), p.concat([w, -w], 1)
    results = [f.conv2d(x, full, c, 2, 1), f.conv2d(x, w, dilation=2, padding=[1, 0, 2, 1], groups=2)]
    results += [f.conv2d(x, full, stride=2, padding="SAME"), f.conv2d(last, full, padding="VALID", data_format="NHWC")]
    results += [f.conv2d(x, w[:, :1], groups=4), f.conv1d(x[:, :, 0], full[:, :, 0], padding=1)]
    results += [f.conv3d(x.unsqueeze(2), full.unsqueeze(2), padding=[0, 1, 1])]
    results += [f.conv2d_transpose(x, w, stride=2, padding=1, output_padding=1), f.conv2d_transpose(x, w, groups=2)]
    results += [
        f.max_pool2d(x, 3, 2, 1),
        f.max_pool2d(x, 2, ceil_mode=True),
        f.avg_pool2d(x, 3, 2, 1),
        f.avg_pool2d(x, 2),
    ]
    results += [f.avg_pool2d(x, 3, 2, 1, exclusive=False), f.avg_pool2d(last, 2, ceil_mode=True, data_format="NHWC")]
    results += [f.adaptive_avg_pool2d(x, 1), f.adaptive_avg_pool2d(x, [3, 2]), f.adaptive_max_pool2d(x, [2, 4])]
    results += [
        f.batch_norm(x, c, c * c, -c, c + 1),
        f.group_norm(x, 2, weight=c, bias=-c),
        f.instance_norm(x, weight=c, bias=c),
    ]
    results += [f.group_norm(last, 2, data_format="NHWC"), f.batch_norm(last, c, c * c, None, None, data_format="NHWC")]
    results += [
        f.interpolate(x, scale_factor=2),
        f.interpolate(x, [5, 9]),
        f.interpolate(x, scale_factor=1.5, mode="bilinear"),
    ]
    results += [f.interpolate(x, [4, 8], mode="bilinear", align_corners=True), f.interpolate(x, [9, 4], mode="bicubic")]
    results += [f.interpolate(x, [9, 4], mode="bilinear", align_mode=1), f.pad(x, [1, 2, 0, 1], "reflect")]
    results += [f.interpolate(x, [1, 2], mode="bilinear"), f.interpolate(x, [4, 8], align_corners=False)]
    results += [
        f.avg_pool2d(x, 3, 2, 1, ceil_mode=True, exclusive=False),
        f.conv2d(x, full, dilation=2, padding="SAME"),
    ]
    return [*results, f.pixel_shuffle(x, 2), f.prelu(x, c), f.pad(x, [1, 0, 2, 1], value=2.0)]


@program(x=floats(-2, 3), n=ints(2))
def control(x: Tensor, n: Tensor) -> list[Tensor]:
    def step(count: Tensor, rows: Tensor) -> list[Tensor]:
        more = p.static.nn.cond(count % 2 == 0, lambda: p.tanh(rows[:1]), lambda: rows[-2:] * 2)
        return [count + 1, p.concat([rows, more])]

    steps = p.sum(n) + 2
    loop = p.static.nn.while_loop(lambda count, _: count < steps, step, [p.full([], 0, "int64"), x])
    never = p.static.nn.while_loop(lambda total: total < 0, lambda total: [total + 1], [p.sum(x * x).reshape([1])])
    return [*loop, *never, *p.static.nn.cond(p.sum(x) > 0, lambda: (x[:1], x + 1), lambda: (x, x - 1))]


class Network(p.nn.Layer):  # type: ignore[misc]
    """Weights, buffers and Python control flow, as `paddle.jit.save` writes them."""

    def __init__(self) -> None:
        super().__init__()
        self.embed, self.norm = p.nn.Embedding(3, 4), p.nn.BatchNorm1D(4, data_format="NLC")
        self.decoder = p.nn.TransformerDecoderLayer(4, 2, 6, activation="gelu")
        self.register_buffer("positions", p.randn([16, 4]))

    def forward(self, i: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
        h = self.decoder(self.norm(self.embed(i) + self.positions[: i.shape[1]]), x)
        h += 1
        for _ in range(i.shape[0]):
            h = p.tanh(h) if h.mean() > 0.5 else h * 2
        return h, p.nn.functional.softmax(h)


def save_network(path: Path, inputs: Inputs) -> None:
    p.disable_static()
    p.seed(0)
    network = Network()
    network.eval()
    specs = [p.static.InputSpec([max(size, -1) for size in shape], kind, key) for key, (shape, kind) in inputs.items()]
    p.jit.save(p.jit.to_static(network, specs, full_graph=True), str(path))
    path.with_suffix(".pdiparams.info").unlink(missing_ok=True)


def save_operations(path: Path, body: Callable[..., list[Tensor]], inputs: Inputs) -> None:
    p.enable_static()
    main = p.static.Program()
    with p.static.program_guard(main, p.static.Program()):
        feeds = [p.static.data(key, [max(size, -1) for size in shape], kind) for key, (shape, kind) in inputs.items()]
        p.static.save_inference_model(str(path), feeds, body(*feeds), p.static.Executor(p.CPUPlace()), program=main)


def save(folder: Path, name: str) -> None:
    if name == "network":
        inputs = {"i": ints(-2, -5), "x": floats(-2, -3, 4)}
        save_network(folder / name, inputs)
    else:
        body, inputs = PROGRAMS[name]
        save_operations(folder / name, body, inputs)
    p.enable_static()
    random, executor, arrays = np.random.default_rng(0), p.static.Executor(p.CPUPlace()), {}
    for key, (shape, kind) in inputs.items():
        sizes = np.abs(shape)
        arrays[key] = (random.normal(size=sizes) if kind == "float32" else random.integers(3, size=sizes)).astype(kind)
    saved, _, fetches = p.static.load_inference_model(str(folder / name), executor)
    outputs = executor.run(saved, feed=arrays, fetch_list=fetches)
    np.savez_compressed(folder / f"{name}.in.npz", **arrays)
    np.savez_compressed(folder / f"{name}.out.npz", **{f"out{at}": array for at, array in enumerate(outputs)})


if __name__ == "__main__":
    for chosen in sys.argv[2:] or [*PROGRAMS, "network"]:
        save(Path(sys.argv[1]), chosen)
