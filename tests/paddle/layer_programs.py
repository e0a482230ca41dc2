"""Programs of the layers and functions in `paddle.nn`."""

import itertools

import paddle as p
import paddle.nn.functional as f
from catalogue import Tensor, floats, ints, program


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


@program(x=floats(-1, 1, 1, -90), fixed=floats(1, 1, 1, 90), image=floats(1, 2, -4, -7))
def resizing(x: Tensor, fixed: Tensor, image: Tensor) -> list[Tensor]:
    """At these sizes and scales, exact arithmetic and Paddle's part ways."""
    results = []
    for row in (x, fixed):
        results += [f.interpolate(row[..., :before], [1, after]) for before, after in ((26, 22), (14, 46), (2, 82))]
        results += [f.interpolate(row, scale_factor=[1, scale]) for scale in (0.2, 1 / 3, 0.6, 0.7, 1.01, 1.2, 2.3)]
    shapes = [("linear", image[:, :, 0], "NCW"), ("bilinear", image, "NCHW"), ("bicubic", image, "NCHW")]
    for mode, pixels, layout in [*shapes, ("trilinear", image.unsqueeze(0), "NCDHW")]:
        count = len(layout) - 2
        for target in ({"size": [1, 3, 1][-count:]}, {"scale_factor": [1.1] * count}, {"scale_factor": [0.6] * count}):
            results += [f.interpolate(pixels, mode=mode, data_format=layout, **target)]
        results += [f.interpolate(pixels, [5] * count, mode=mode, align_corners=True, data_format=layout)]
    results += [f.interpolate(image, [3, 9], mode=mode, antialias=True) for mode in ("bilinear", "bicubic")]
    return [*results, f.interpolate(image, scale_factor=p.abs(fixed[0, 0, 0, :2]) + 1.5)]


@program(x=floats(-1, 2, -5, -6), small=floats(1, 1, -2, -1))
def pools(x: Tensor, small: Tensor) -> list[Tensor]:
    results, steps = [], p.round(x)
    for size, stride, padding in ((2, 1, "SAME"), (3, 2, [0, 1, 2, 0]), (4, 3, 1)):
        results += [f.avg_pool2d(x, size, stride, padding, exclusive=exclusive) for exclusive in (False, True)]
    results += [f.avg_pool2d(x, 3, 4, 2, ceil_mode=True, exclusive=False), f.max_pool2d(x, 2, 3, 1, ceil_mode=True)]
    results += [f.avg_pool2d(small, [3, 2], exclusive=False), f.avg_pool2d(small, 3), f.max_pool2d(small, 3, [2, 4])]
    results += [f.avg_pool3d(x.unsqueeze(0), 2, 1, "SAME", exclusive=False), f.avg_pool2d(x, 2, divisor_override=3)]
    results += [f.lp_pool2d(x, 2, 3, 2, ceil_mode=True), f.lp_pool1d(p.abs(x[0]), 3, 2), f.lp_pool2d(x, 1, 2)]
    results += [*f.max_pool2d(steps, 2, 3, 1, True, True), *f.max_pool3d(steps.unsqueeze(0), 2, return_mask=True)]
    results += [*f.adaptive_max_pool2d(steps, [3, 4], True), f.adaptive_avg_pool2d(x, [7, 4])]
    results += [f.max_unpool2d(*f.max_pool2d(x.reshape([1, 2, 5, 6]), 2, return_mask=True), 2, output_size=[5, 6])]
    results += [
        f.max_unpool3d(*f.max_pool3d(x.reshape([1, 1, 2, 5, 6]), 2, return_mask=True), 2, output_size=[2, 5, 6])
    ]
    return [
        *results,
        f.local_response_norm(x.reshape([1, 2, 5, 6]), 3),
        f.adaptive_avg_pool3d(x.unsqueeze(0), [1, 2, 4]),
    ]


@program(x=floats(-2, 4, -4, -6), grid=floats(-2, 3, 2, 3))
def sampling(x: Tensor, grid: Tensor) -> list[Tensor]:
    results, last = [], x.transpose([0, 2, 3, 1])
    # Some of these points lie halfway between two pixels.
    points = p.concat([grid, p.round(grid * 6) / 6], 1)
    for mode, outside in itertools.product(("bilinear", "nearest"), ("zeros", "border", "reflection")):
        results += [f.grid_sample(x[:, :1], points[..., :2], mode, outside, aligns) for aligns in (False, True)]
        results += [f.grid_sample(x.unsqueeze(1), points.unsqueeze(1), mode, outside, False)]
    results += [f.affine_grid(grid[:, 0], [2, 1, 3, 4]), f.affine_grid(grid[:, 0], p.shape(x), align_corners=False)]
    columns = f.unfold(x[:, :2], [2, 3], [1, 2], [1, 0, 0, 2], [2, 1])
    results += [
        columns,
        f.fold(columns.reshape([2, 12, 9]), [3, 7], [2, 3], [1, 2], [1, 0, 1, 0], [2, 1]),
        f.maxout(x, 2),
    ]
    results += [
        f.channel_shuffle(x, 2),
        f.channel_shuffle(last, 2, "NHWC"),
        f.pixel_unshuffle(x.reshape([-1, 4, 4, 6]), 2),
    ]
    results += [
        f.pixel_unshuffle(last.reshape([-1, 4, 6, 4]), 2, "NHWC"),
        f.pixel_shuffle(last, 2, "NHWC"),
        f.temporal_shift(x, 2),
    ]
    results += [p.signal.frame(x[0], 3, 2), p.signal.frame(x[0], 2, 1, 0), p.signal.frame(x[0, 0, 0], 3, 2, 0)]
    return [*results, p.signal.overlap_add(x, 2), p.signal.overlap_add(x[0], 3, 0), p.signal.overlap_add(x[0, 0], 1)]


@program(x=floats(-2, 4, -5, -6), moves=floats(-2, 24, 3, 4), w=floats(2, 2, 2, 3), corners=floats(-9, 4))
def detection(x: Tensor, moves: Tensor, w: Tensor, corners: Tensor) -> list[Tensor]:
    ops, counts, sizes = p.vision.ops, p.to_tensor([2, 7], "int32"), p.to_tensor([[40, 64], [33, 20]], "int32")
    boxes = p.concat([corners[:, :2], corners[:, :2] + p.abs(corners[:, 2:]) * 4 + 1], 1)
    results = [ops.roi_align(x, boxes, counts, (2, 3)), ops.roi_align(x, boxes, counts, 2, 0.5, 2, False)]
    results += [ops.deform_conv2d(x, moves, w, None, (2, 1), 1, (1, 2), 2, 2, mask) for mask in (None, moves[:, :12])]
    results += [*ops.yolo_box(moves[:, :21], sizes, [3, 4, 9, 5, 6, 7], 2, 0.4, 8, scale_x_y=1.05)]
    results += [*ops.yolo_box(moves, sizes, [3, 4, 9, 5, 6, 7], 2, 0.4, 8, False, iou_aware=True, iou_aware_factor=0.3)]
    return [*results, ops.nms(boxes, 0.2)]


@program(x=floats(-4, 3), w=floats(3), i=ints(-4))
def losses(x: Tensor, w: Tensor, i: Tensor) -> list[Tensor]:
    chances, other = f.softmax(x), f.relu(x.flip(0))
    results = [f.nll_loss(x, i, w * w, 1, how) for how in ("none", "mean", "sum")]
    results += [f.nll_loss(x.reshape([1, 3, 2, 2]), i.reshape([1, 2, 2])), f.smooth_l1_loss(x, other, "none", 0.7)]
    results += [f.kl_div(x, other, "batchmean"), f.kl_div(x, -other, "none", True), f.label_smooth(chances, w[None])]
    results += [f.binary_cross_entropy(p.clip(x, 0, 1), chances, reduction="none"), f.label_smooth(chances)]
    return [*results, f.log_loss(chances[:, :1], other[:, :1])]


@program(x=floats(-3, -4, 2), lengths=ints(-3))
class Recurrent(p.nn.Layer):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.lstm, self.gru = p.nn.LSTM(2, 3, 2, "bidirect", dropout=0.5), p.nn.GRU(2, 2, 2, "bidirect")
        self.tanh, self.relu = p.nn.SimpleRNN(2, 2, time_major=True), p.nn.SimpleRNN(2, 2, 3, activation="relu")
        self.normed = p.nn.utils.weight_norm(p.nn.Linear(2, 3))
        self.spectral = p.nn.SpectralNorm([4, 2], dim=1, power_iters=2)

    def forward(self, x: Tensor, lengths: Tensor) -> list[Tensor]:
        hidden, states = self.lstm(x)
        shortened, last = self.lstm(x, states, lengths * 2)
        results = [hidden, *states, shortened, *last, *self.gru(x), *self.gru(x, None, lengths + 1), *self.tanh(x)]
        return [*results, *self.relu(x), self.normed(x), self.spectral(x[0, :4].reshape([4, 2]))]


@program(x=floats(-3, -4, 2), lengths=ints(-3))
class Cells(p.nn.Layer):  # type: ignore[misc]
    """Loops that change counters and tensor arrays in place."""

    def __init__(self) -> None:
        super().__init__()
        self.backward_gru = p.nn.RNN(p.nn.GRUCell(2, 3), is_reverse=True)
        self.both, self.projected = p.nn.BiRNN(p.nn.LSTMCell(2, 2), p.nn.LSTMCell(2, 2)), p.nn.LSTM(2, 3, proj_size=2)

    def forward(self, x: Tensor, lengths: Tensor) -> list[Tensor]:
        steps = []
        for time in range(x.shape[1]):
            steps.append(x[:, time] * 2)
            if x[0, time, 0] > 0:
                steps.append(-x[:, time])
        steps.append(x[:, 0])
        popped = steps.pop(1)
        results = [p.concat(steps, 1), p.stack(steps, 1), steps[-1], popped, p.concat(steps[1:3])]
        return [*results, *self.backward_gru(x, None, lengths + 1), self.both(x)[0], self.projected(x)[0]]


@program(i=ints(-2, -5), x=floats(-2, -3, 4))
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
