"""Uses of reductions, products, norms, losses, attention, convolutions and pools."""

from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as f
from torch import Tensor

from conformance.gradients.use import Use, node, without
from conformance.gradients.values import ANY, MODEST, POSITIVE, Regime

CUBE, IMAGE = ANY.of(3, 4, 5), ANY.of(2, 4, 5, 6)
CHANNELS = MODEST.of(4)
FACTORS = ANY.up_to(100)
LABELS = np.array([2, 0, 5, 2])
PIXEL_LABELS = np.arange(15).reshape(3, 5) % 4

# Rounding a large score moves its softmax, so those that are computed stay moderate.
QUERIES, KEYS = ANY.of(2, 4, 3, 8).up_to(6), ANY.of(2, 4, 5, 8).up_to(6)
SHARED_KEYS = KEYS.of(2, 2, 5, 8)
# The second query sees no key.
VISIBLE = np.array([[1, 0, 1, 1, 0], [0, 0, 0, 0, 0], [1, 1, 1, 1, 1]], bool)
HIDDEN = -np.inf

REDUCTIONS = [
    node("ReduceSum", lambda x: x.sum((0, 2), keepdim=True), CUBE, [0, 2]),
    node("ReduceMean <keepdims = 0>", lambda x: x.mean(1), CUBE, [1]),
    node("ReduceMax", lambda x: x.amax(2, keepdim=True), CUBE, [-1]),
    node("ReduceMin <keepdims = 0>", lambda x: x.amin(), CUBE),
    node("ReduceProd <keepdims = 0>", lambda x: x.prod(1), FACTORS.of(8, 3), [1]),
    node("ReduceL1 <keepdims = 0>", lambda x: x.norm(1, 1), ANY, [1]),
    node("ReduceL2 <keepdims = 0>", lambda x: x.norm(2, (1, 2)), CUBE.up_to(1e15), [1, 2]),
    node("ReduceL2 <noop_with_empty_axes = 1>", torch.abs, ANY),
    node("ReduceSumSquare <keepdims = 0>", lambda x: x.square().sum(0), ANY, [0]),
    node("ReduceLogSum <keepdims = 0>", lambda x: x.sum(1).log(), POSITIVE, [1]),
    node("ReduceLogSumExp <keepdims = 0>", lambda x: x.logsumexp((0, 2)), CUBE.up_to(1e8), [0, 2]),
    node("CumSum <reverse = 1>", lambda x: x.flip(1).cumsum(1).flip(1), ANY, 1),
    node("CumProd", lambda x: x.cumprod(1), FACTORS.of(8, 5), 1),
    node("CumProd <exclusive = 1>", lambda x: f.pad(x, (0, 0, 1, -1), value=1).cumprod(0), FACTORS, 0),
    node("Softmax <axis = 1>", lambda x: x.softmax(1), CUBE),
    node("Softmax", lambda x: x.flatten(1).softmax(1).view_as(x), CUBE, opset=11),
    node("LogSoftmax", lambda x: x.log_softmax(-1), ANY),
    node("Hardmax", lambda x: f.one_hot(x.argmax(-1), 6) + 0 * x, ANY),
]

PRODUCTS = [
    node("MatMul", torch.matmul, CUBE, ANY.of(5, 2)),
    node("MatMul", torch.matmul, ANY.of(4), CUBE),
    node("Gemm <transB = 1>", f.linear, ANY, ANY.of(3, 6), ANY.of(3)),
    node("Gemm <alpha = 0.5, beta = 2.0, transA = 1>", lambda a, b, c: 0.5 * a.T @ b + 2 * c, ANY, ANY, ANY.of()),
    node(
        'Einsum <equation = "bij,jk,b->ik">', lambda *x: torch.einsum("bij,jk,b->ik", x), CUBE, ANY.of(5, 2), ANY.of(3)
    ),
    node('Einsum <equation = "ii->i">', torch.diag, ANY.of(3, 3)),
    node(
        "GroupedMatMul",
        lambda x, w, bias: (x[:, None, None] @ w[[1, 0, 1, 1]][:, None])[:, :, 0] + bias[[1, 0, 1, 1]][:, None],
        *(ANY, ANY.of(2, 6, 3), [[1], [0], [1], [1]], ANY.of(2, 3)),
    ),
    node("DequantizeLinear", lambda scale: torch.arange(-3, 3) * scale, np.arange(-3, 3, dtype=np.int8), ANY.of()),
]


def batch_norm(x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
    """PyTorch's own has no gradient by the statistics."""
    return ((x.movedim(1, -1) - mean) / (variance + 1e-5).sqrt() * scale + bias).movedim(-1, 1)


def standardised(x: Tensor) -> Tensor:
    return (x - x.mean((0, 2, 3), keepdim=True)) / (x.std((0, 2, 3), correction=0, keepdim=True) + 1e-9)


STATISTICS = (CHANNELS, CHANNELS, CHANNELS, POSITIVE.of(4))

NORMS = [
    node("LayerNormalization", lambda x, *p: f.layer_norm(x, [6], *p), ANY, MODEST.of(6), MODEST.of(6)),
    node("LayerNormalization", lambda x, scale: f.layer_norm(x, [6]) * scale, ANY, MODEST),
    node("LayerNormalization <axis = 1>", lambda x, a, b: f.layer_norm(x, [4, 5]) * a + b, CUBE, *[MODEST.of()] * 2),
    node("RMSNormalization", lambda x, scale: f.rms_norm(x, [6], scale, 1e-5), ANY, MODEST.of(6)),
    node("BatchNormalization", batch_norm, IMAGE, *STATISTICS),
    node(
        "BatchNormalization <training_mode = 1>",
        lambda x, scale, bias, mean, variance: (
            f.batch_norm(x, None, None, scale, bias, training=True),
            x.mean((0, 2, 3)).lerp(mean, 0.9),
            x.var((0, 2, 3), correction=0).lerp(variance, 0.9),
        ),
        *(IMAGE, *STATISTICS),
        results="y, y1, y2",
    ),
    node("InstanceNormalization", lambda x, a, b: f.instance_norm(x, weight=a, bias=b), IMAGE, CHANNELS, CHANNELS),
    node("GroupNormalization <num_groups = 2>", lambda x, *p: f.group_norm(x, 2, *p), IMAGE, CHANNELS, CHANNELS),
    node("MeanVarianceNormalization", standardised, IMAGE),
    node("MeanVarianceNormalization", standardised, IMAGE.of(1, 2, 2, 2), regimes=[Regime.CORNERS]),
    # A vector of zeros stays zeros, and gets no gradient.
    node("LpNormalization", lambda x: f.normalize(x) * x.any(1, keepdim=True), ANY),
    node("LpNormalization <p = 1>", lambda x: f.normalize(x, 1) * x.any(1, keepdim=True), ANY),
    Use("n = ReduceL2(x0, x1) m = Clip(n, x2) y = Div(x0, m)", [ANY, [1], 0.125], lambda x: f.normalize(x, eps=0.125)),
    node("LRN <size = 3, alpha = 0.5>", lambda x: f.local_response_norm(x, 3, 0.5), IMAGE),
]


def weighted_loss(scores: Tensor, weights: Tensor) -> Tensor:
    """PyTorch's own has no gradient by the weights of the classes."""
    labels = torch.tensor(LABELS)
    return (f.cross_entropy(scores, labels, reduction="none") * weights[labels]).sum() / weights[labels].sum()


LOSSES = [
    node("SoftmaxCrossEntropyLoss", lambda x: f.cross_entropy(x, torch.tensor(LABELS)), ANY, LABELS),
    node("SoftmaxCrossEntropyLoss", weighted_loss, ANY, LABELS, POSITIVE.of(6).up_to(None)),
    node(
        'SoftmaxCrossEntropyLoss <ignore_index = 1, reduction = "sum">',
        lambda x: (f.cross_entropy(x, torch.tensor(PIXEL_LABELS), ignore_index=1, reduction="sum"), x.log_softmax(1)),
        *(CUBE, PIXEL_LABELS),
        results="y, y1",
    ),
    node(
        'NegativeLogLikelihoodLoss <ignore_index = 2, reduction = "none">',
        lambda x: f.nll_loss(x, torch.tensor(LABELS), ignore_index=2, reduction="none"),
        *(ANY, LABELS),
    ),
]


def masked_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return f.scaled_dot_product_attention(q, k, v, torch.tensor(VISIBLE))


def capped_attention(q: Tensor, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
    weights = (2 * (0.25 * q @ k.mT / 2).tanh()).softmax(-1)
    return weights @ v, weights


def rotated(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    (real, imaginary), cos, sin = x.chunk(2, -1), cos[:, None], sin[:, None]
    return torch.cat([real * cos - imaginary * sin, real * sin + imaginary * cos], -1)


ATTENTION = [
    node("Attention", masked_attention, QUERIES, KEYS, KEYS, VISIBLE),
    node("Attention", f.scaled_dot_product_attention, QUERIES, KEYS, KEYS, ANY.of(3, 5).up_to(20)),
    node(
        "Attention <is_causal = 1>",
        lambda *x: f.scaled_dot_product_attention(*x, is_causal=True, enable_gqa=True),
        *(QUERIES, SHARED_KEYS, SHARED_KEYS),
    ),
    node(
        "Attention <scale = 0.25, softcap = 2.0, qk_matmul_output_mode = 3>",
        *(capped_attention, QUERIES, KEYS, KEYS),
        results="y, keys, values, y1",
    ),
    # As PyTorch exports it for the opsets that have no `Attention`.
    Use(
        """k = Transpose <perm = [0, 1, 3, 2]> (x1) p = MatMul(x0, k) s = Mul(p, x4) bias = Where(x3, x5, x6)
           b = Add(s, bias) w = Softmax(b) blind = IsNaN(w) safe = Where(blind, x5, w) y = MatMul(safe, x2)""",
        [QUERIES, KEYS, KEYS, VISIBLE, 8**-0.5, 0.0, HIDDEN],
        masked_attention,
        regimes=without(Regime.HALF),
    ),
    node("RotaryEmbedding", rotated, QUERIES, MODEST.of(2, 3, 4), MODEST.of(2, 3, 4)),
]

WINDOWS = [
    node(
        "Conv <strides = [2, 1], pads = [1, 0, 1, 0], group = 2>",
        lambda *x: f.conv2d(*x, stride=(2, 1), padding=(1, 0), groups=2),
        *(IMAGE, ANY.of(6, 2, 3, 2), ANY.of(6)),
    ),
    node("Conv <dilations = [2]>", lambda *x: f.conv1d(*x, dilation=2), CUBE, ANY.of(1, 4, 2), ANY.of(1)),
    node(
        "ConvTranspose <strides = [2, 3], pads = [1, 0, 1, 0], output_padding = [1, 0]>",
        lambda *x: f.conv_transpose2d(*x, stride=(2, 3), padding=(1, 0), output_padding=(1, 0)),
        *(IMAGE, ANY.of(4, 2, 3, 2), ANY.of(2)),
    ),
    node(
        "CausalConvWithState",
        lambda x, w, bias: f.conv1d(f.pad(x, (2, 0)), w, bias, groups=4),
        *(CUBE, ANY.of(4, 1, 3), CHANNELS),
    ),
    node("MaxPool <kernel_shape = [2, 3], strides = [2, 1]>", lambda x: f.max_pool2d(x, (2, 3), (2, 1)), IMAGE),
    node("MaxPool <kernel_shape = [3], strides = [2], pads = [1, 1]>", lambda x: f.max_pool1d(x, 3, 2, 1), CUBE),
    node(
        "AveragePool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1>",
        lambda x: f.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False),
        IMAGE,
    ),
    node("LpPool <kernel_shape = [2], p = 3>", lambda x: x.unfold(2, 2, 1).norm(3, -1), CUBE),
    node("GlobalAveragePool", lambda x: x.mean((2, 3), keepdim=True), IMAGE),
    node("GlobalMaxPool", lambda x: f.adaptive_max_pool2d(x, 1), IMAGE),
    node("GlobalLpPool", lambda x: x.norm(2, (2, 3), keepdim=True), IMAGE),
    node(
        "MaxUnpool <kernel_shape = [2], strides = [2]>",
        lambda x: f.max_unpool1d(x, torch.tensor([[[1, 2, 5]]]), 2),
        *(ANY.of(1, 1, 3), [[[1, 2, 5]]]),
    ),
    node("Col2Im", lambda x: f.fold(x, (3, 4), (2, 2)), ANY.of(1, 8, 6), [3, 4], [2, 2]),
]

# Interpolation has a corner wherever a position is whole, and rounding decides its side.
GRID = replace(MODEST.of(2, 3, 2, 2), low=-1.2, high=1.2, corners=())
SAMPLING = [
    node(
        'Resize <mode = "linear">',
        lambda x: f.interpolate(x, (7, 4), mode="bilinear"),
        *(IMAGE, None, None, [2, 4, 7, 4]),
    ),
    node(
        'Resize <mode = "cubic", coordinate_transformation_mode = "align_corners">',
        lambda x: f.interpolate(x, (3, 8), mode="bicubic", align_corners=True),
        *(IMAGE, None, None, [2, 4, 3, 8]),
    ),
    node("Upsample", lambda x: f.interpolate(x, scale_factor=2), IMAGE, np.array([1, 1, 2, 2], np.float32), opset=9),
    node("GridSample", lambda *x: f.grid_sample(*x, align_corners=False), IMAGE, GRID),
    node(
        'GridSample <mode = "cubic", padding_mode = "reflection", align_corners = 1>',
        lambda *x: f.grid_sample(*x, "bicubic", "reflection", align_corners=True),
        *(IMAGE, GRID),
    ),
    node(
        'GridSample <padding_mode = "border">',
        lambda *x: f.grid_sample(*x, padding_mode="border", align_corners=False),
        *(IMAGE, GRID),
    ),
    node("AffineGrid", lambda x: f.affine_grid(x, [2, 1, 3, 4], align_corners=False), ANY.of(2, 2, 3), [2, 1, 3, 4]),
    node(
        "RoiAlign <output_height = 2, output_width = 2, sampling_ratio = 2>",
        *(None, ANY.of(1, 1, 4, 5), np.array([[0.5, 0.75, 3.5, 2.5]], np.float32), [0]),
        regimes=without(Regime.HALF),
    ),
]

SIGNALS = [
    node("DFT", lambda x: torch.view_as_real(torch.fft.fft(torch.view_as_complex(x))), ANY.of(2, 5, 2)),
    node(
        "STFT",
        lambda x, window: torch.view_as_real(torch.fft.rfft(x[..., 0].unfold(1, 4, 2) * window)),
        *(ANY.of(2, 10, 1), 2, MODEST.of(4)),
    ),
]

USES = REDUCTIONS + PRODUCTS + NORMS + LOSSES + ATTENTION + WINDOWS + SAMPLING + SIGNALS
