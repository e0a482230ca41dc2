"""Programs of the functions in `paddle`."""

import paddle as p
import paddle.nn.functional as f
from catalogue import Tensor, floats, ints, program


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


@program(x=floats(-2, 3), n=ints(2))
def control(x: Tensor, n: Tensor) -> list[Tensor]:
    def step(count: Tensor, rows: Tensor) -> list[Tensor]:
        more = p.static.nn.cond(count % 2 == 0, lambda: p.tanh(rows[:1]), lambda: rows[-2:] * 2)
        return [count + 1, p.concat([rows, more])]

    steps = p.sum(n) + 2
    loop = p.static.nn.while_loop(lambda count, _: count < steps, step, [p.full([], 0, "int64"), x])
    never = p.static.nn.while_loop(lambda total: total < 0, lambda total: [total + 1], [p.sum(x * x).reshape([1])])
    return [*loop, *never, *p.static.nn.cond(p.sum(x) > 0, lambda: (x[:1], x + 1), lambda: (x, x - 1))]


@program(x=floats(-3, 4), y=floats(4), i=ints(-3, 4))
def comparisons(x: Tensor, y: Tensor, i: Tensor) -> list[Tensor]:
    whole, signed, unit = p.round(x), i * 5 - 7, f.sigmoid(x * 3)
    results = [p.atan2(x, y.expand_as(x)), p.atan2(whole, whole.flip(0)), p.atan2(signed, i), p.heaviside(whole, y)]
    results += [p.copysign(y, whole), p.logit(unit), p.logit(unit, 0.2), p.stanh(x), f.thresholded_relu(x, 0.5, -2.0)]
    results += [(x > 0) * (y < 0), (x > 0) + (y < 0), p.bitwise_left_shift(signed, i), p.conj(x), p.is_empty(x)]
    results += [p.bitwise_right_shift(signed, i), p.bitwise_right_shift(signed, i + 1, is_arithmetic=False) % 1000]
    results += [p.isclose(x, whole, 0.1, 0.1), p.isclose(x / whole, 1 / whole), p.allclose(x, x + 1e-9)]
    results += [p.isclose(p.log(x), p.log(x), equal_nan=True), p.equal_all(x, x), p.equal_all(x, x[1:])]
    return [*results, f.rrelu(x, training=False), p.nan_to_num(p.log(x)), p.hypot(x, y)]


@program(x=floats(-2, -5, 4), i=ints(-3, 6))
def ordering(x: Tensor, i: Tensor) -> list[Tensor]:
    holed, line, row = p.sqrt(x + 1), p.sort(x[0, :, 0]), i.flatten()
    results = [p.cumprod(x, 1), p.cumprod(i + 1, -1), p.logcumsumexp(x, 1), p.logcumsumexp(x), *p.cummax(i, 1)]
    results += [*p.cummin(holed, 1, "int32"), *p.kthvalue(x, 2, 1), *p.kthvalue(x, 4, keepdim=True), *p.mode(i)]
    results += [p.median(x), p.median(holed, 2, True), *p.median(x, 2, mode="min"), p.nanmedian(holed, [0, 2])]
    results += [p.searchsorted(line, x), p.bucketize(i, p.sort(i[0]), True, True), p.quantile(x, 0.3, 1)]
    results += [p.searchsorted(p.sort(i), i, right=True), *p.unique(i, True, True, True), p.unique(i[:, :1], axis=0)]
    results += [*p.unique_consecutive(row, True, True, dtype="int32"), p.unique_consecutive(i[:1], axis=1)]
    results += [p.bincount(row), p.bincount(i[0, :4], x[0, 0], 5), p.repeat_interleave(x, i[0, :4], 2)]
    return [*results, f.sequence_mask(i), f.sequence_mask(row, 4, "float32"), p.dist(x, x[0], 3)]


@program(x=floats(-2, 3, 3), m=floats(-3, -4), v=floats(3))
def matrices(x: Tensor, m: Tensor, v: Tensor) -> list[Tensor]:
    results = [p.diag(v), p.diag(v, -1, 0.5), p.diag(m, 2), p.diagonal(x, -1, 2, 0), p.trace(x, 1, 1, 2), p.diagflat(m)]
    results += [p.diag_embed(m), p.diag_embed(m, 1, 2, 0), p.diagonal_scatter(x[0], v[:2], 1), p.kron(m, x)]
    results += [p.cross(x, x * x, 2), p.cross(x[0], x[1]), p.linalg.multi_dot([x[1], x[0], v]), p.linalg.inv(x)]
    results += [p.linalg.matrix_power(x[0], power) for power in (0, 5, -2)]
    results += [
        p.linalg.det(x),
        p.baddbmm(x, x, x, 0.5, 2.0),
        f.bilinear(x[0], x[1], x.reshape([2, 3, 3]), v[None, :2]),
    ]
    results += [p.renorm(x, 2, 1, 1.0), p.reduce_as(x, x[0, :, :1]), p.tril_indices(3, 4, -1), p.triu_indices(4, 3, 1)]
    return [*results, p.logspace(0, 2, 5, 3), p.crop(x, [1, -1, 2], [1, 1, 0]), *p.broadcast_tensors([m[:, :1], x])]


@program(x=floats(-3, 4, 2), i=ints(-2, 3))
def assignments(x: Tensor, i: Tensor) -> list[Tensor]:
    rows, back, last, m = i[0], -1 - i[1], i[0, 0] * 0 - 1, x[:, :, 0]
    everything, order = slice(None), p.argsort(m, 0)
    results = [x[rows, back], x[:, rows, back % 2], x[m > 0], x[back], x[last], x[:, last, :1], x[None, ..., rows % 2]]
    places: list[tuple[object, object]] = [(x > 0, 0.0), (m > 0, x[0, 0]), (m > 0, x[m > 0] * 2), (last, x[0])]
    places += [((order[:, 0], back), x[:, 0]), ((everything, back), 1.5), ((last - 1, slice(None, None, 2)), x[0, :2])]
    places += [((None, 1), x[0]), ((0, None, slice(1, 3)), 1.0), ((everything, None, 1), x[:, :1]), (Ellipsis, x[0])]
    places += [((slice(1, None), last), 7.0), ((everything, slice(None, None, -1)), x), ((m[:, 0] > 0, 1), 3.0)]
    results += [p.static.setitem(x * 1, place, values) for place, values in places]
    results += [p.index_put(x, (rows, back), x[0, 0], True), p.index_put(x, (m > 0,), x[0, 0], True)]
    results += [p.index_fill(x, rows, 1, 2.0), p.masked_scatter(x, x > 0, -x), p.select_scatter(x, x[0] * 2, 0, -1)]
    results += [p.put_along_axis(m, i, m, 0, how, False, False) for how in ("add", "mul", "mean", "amax", "amin")]
    results += [
        p.multiplex([m[:3].reshape([3, 4]) * k for k in (1, -1, 2)], rows[:, None].astype("int32")),
        p.shard_index(i.reshape([-1, 1]) * 3, 7, 2, 1),
    ]
    return [*results, p.take(x, i - 1), f.gather_tree(p.stack([i * 7, i + 3, -i]), p.stack([i, i.flip(1), 2 - i]))]


@program(x=floats(-3, 4), i=ints(2))
def in_place(x: Tensor, i: Tensor) -> list[Tensor]:
    """Each result is read through the name that the tensor had before it was changed."""
    chosen, twice, copied, raised = x * 2, x * 3, x * 4, x * 5
    # Paddle saves only the operations whose own results are returned.
    changes = [
        p._C_ops.where_(x > 0, chosen, x),
        p._C_ops.cumprod_(twice, 1, False, False),
        p.assign(x + 1, copied),
        p._C_ops.index_put_(raised, [i], x[0], True),
    ]
    return [chosen + 0, twice + 0, copied + 0, raised + 0, *changes]


@program(x=floats(-4, 2), i=ints(2, -5))
def graphs(x: Tensor, i: Tensor) -> list[Tensor]:
    g, source, target, edges = p.geometric, i[0], i[1], x[i[0], :1]
    results = [pool(x, p.sort(source[:4]) * 2) for pool in (g.segment_sum, g.segment_mean, g.segment_max)]
    results += [g.send_u_recv(x, source, target, how) for how in ("sum", "mean", "max", "min")]
    results += [g.send_u_recv(x, source, target, out_size=6), g.send_ue_recv(x, edges, source, target, "mul", "mean")]
    return [*results, g.send_uv(x, x * x, source, target, "sub")]


@program(x=floats(-6, 5))
def special(x: Tensor) -> list[Tensor]:
    arguments = [x * 3, x * 1e-3, p.exp(x * 9), p.round(x * 2)]
    results = [function(argument) for function in (p.lgamma, p.digamma) for argument in arguments]
    return [*results, p.erfinv(x), p.erfinv(p.tanh(x * 1.5)), p.erfinv(p.round(x))]
