"""Compiled kernels against NumPy and PyTorch in f64, at sizes that reach every tile, slab and tail.

Each case runs with guard pages, on one family of processors, with its sizes either bound or symbolic.
"""

import itertools
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import ml_dtypes
import numpy as np
import torch

from conformance.compare import EXACT, Tolerance
from conformance.harness import Batch, Case

T = TypeVar("T")

FLOATS: dict[str, Any] = {"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16, "f64": np.float64}
INTEGERS: dict[str, Any] = {
    f"{sign[0]}{bits}": np.dtype(f"{sign}{bits}") for sign in ("int", "uint") for bits in (8, 16, 32, 64)
}
NUMBERS = FLOATS | INTEGERS

# Around the heights of tiles (4, 6 and 8), and of the blocks that make a task.
ROWS = (1, 2, 3, 4, 5, 6, 7, 8, 9, 13, 17, 25, 33, 49, 97, 385)
# Around the vectors (4, 8 and 16) and the widths of tiles (up to 64).
COLUMNS = (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 24, 25, 31, 32, 33, 47, 48, 49, 63, 64, 65, 81, 97, 128, 129, 257)
# Around the unrolled loop, the transposed squares, the blocks of a deep sum and the slabs.
DEPTHS = (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 33, 64, 130, 768, 1024, 1025, 1540, 2051, 4096, 4097, 6147, 12292)

# So deep that a task takes one panel. With bound sizes and few columns, its last mask is then a constant.
ONE_PANEL_DEPTH = 768
# The most elements of a weight, which is written out in the program's text.
LARGEST_WEIGHT = 4000
# Of a sum, in units of the accumulator's precision times the sum of its terms' magnitudes.
SUM_ERROR = 16


def families() -> list[str]:
    """The families of processors that this one can stand in for."""
    flags = set(Path("/proc/cpuinfo").read_text().split())
    avx512 = {"avx512f", "avx512bw", "avx512dq", "avx512vl"}
    needs = {
        "avx512-bf16": avx512 | {"avx512_vnni", "avx512_bf16"},
        "avx512-vnni": avx512 | {"avx512_vnni"},
        "avx512": avx512,
        "avx2": {"avx2", "fma", "f16c"},
    }
    return [family for family, features in needs.items() if features <= flags] + ["portable"]


def precision(element: str) -> float:
    """The greatest relative error of one rounding."""
    return float(ml_dtypes.finfo(FLOATS[element]).eps) / 2


def sum_tolerance(element: str, magnitudes: np.ndarray) -> Tolerance:
    """For sums that are carried in at least f32 and rounded once."""
    accumulator = "f64" if element == "f64" else "f32"
    underflow = float(ml_dtypes.finfo(FLOATS[element]).smallest_subnormal)
    return Tolerance(precision(element), SUM_ERROR * precision(accumulator) * magnitudes + underflow)


def wide(array: np.ndarray) -> np.ndarray:
    return array.astype(np.float64)


@dataclass
class Draft:
    """A program whose arguments are being drawn."""

    rng: np.random.Generator
    element: str
    family: str
    is_symbolic: bool
    parameters: list[str] = field(default_factory=list)
    inputs: dict[str, np.ndarray] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)

    def pick(self, choices: Sequence[T]) -> T:
        return choices[self.rng.integers(len(choices))]

    def flip(self) -> bool:
        return self.pick((False, True))

    def values(self, shape: Sequence[int], low: float = -1.0) -> np.ndarray:
        if self.element in FLOATS:
            return self.rng.uniform(low, 1.0, shape).astype(FLOATS[self.element])
        limits = np.iinfo(INTEGERS[self.element])
        return self.rng.integers(limits.min, limits.max, shape, limits.dtype, endpoint=True)

    def argument(self, name: str, dims: Sequence[str | int], low: float = -1.0, is_weight: bool = False) -> np.ndarray:
        """Draws an argument. A dim is a number, or the name of one of `sizes`."""
        array = self.values([self.sizes[dim] if isinstance(dim, str) else dim for dim in dims], low)
        if is_weight and self.element in FLOATS and array.size <= LARGEST_WEIGHT:
            self.parameters.append(f"%{name}: {self.element}{list(array.shape)} = {wide(array).ravel().tolist()}")
        else:
            self.given(name, self.element, dims, array)
        return array

    def given(self, name: str, element: str, dims: Sequence[str | int], array: np.ndarray) -> None:
        written = dims if self.is_symbolic else array.shape
        self.parameters.append(f"%{name}: {element}[{', '.join(map(str, written))}]")
        self.inputs[name] = array

    def case(
        self,
        name: str,
        lines: Sequence[str],
        expected: Mapping[str, np.ndarray],
        tolerance: Tolerance | Mapping[str, Tolerance] = EXACT,
        wrt: str | None = None,
    ) -> Case:
        """With `wrt`, the program gives `%loss`, and `expected` has its gradients."""
        results = ", ".join(f"%{result}" for result in (["loss"] if wrt else expected))
        body = "".join(f"  {line}\n" for line in [*lines, f"return {results}"])
        sizes = "".join(f"{symbol}{size}" for symbol, size in self.sizes.items())
        words = (name, self.element, self.family, "symbolic" if self.is_symbolic else "bound", sizes)
        flags = ["--guard-pages", "--threads", "2", "--target-cpu", self.family, *(["--wrt", wrt] if wrt else [])]
        text = f"func f({', '.join(self.parameters)}) {{\n{body}}}\n"
        return Case("-".join(words), text, self.inputs, expected, tolerance, flags)


def product(draft: Draft, name: str) -> Case:
    depth, columns = draft.pick(DEPTHS), draft.pick(COLUMNS)
    rows = draft.pick(ROWS if depth < 1000 else ROWS[:-3])
    draft.sizes = {"B": draft.pick((1, 3)), "M": rows, "K": depth, "N": columns}
    flip_a, flip_b = draft.flip(), draft.flip()
    batch_a = draft.pick(("", "B"))
    batch_b = draft.pick(("", batch_a))
    a = draft.argument("a", batch_a + ("KM" if flip_a else "MK"))
    b = draft.argument("b", batch_b + ("NK" if flip_b else "KN"), is_weight=draft.flip())
    a, b = (a.mT if flip_a else a), (b.mT if flip_b else b)
    flips = f"transpose_a = {str(flip_a).lower()}, transpose_b = {str(flip_b).lower()}"
    if draft.element in INTEGERS:
        return draft.case(name, [f"%y = matmul(%a, %b, {flips})"], {"y": a @ b})

    exact, magnitudes = wide(a) @ wide(b), np.abs(wide(a)) @ np.abs(wide(b))
    lines, element = [f"%y = matmul(%a, %b, {flips})"], draft.element
    if element in ("f16", "bf16") and draft.pick((True, False, False)):
        lines = ["%c = cast(%a, to = f32)", "%d = cast(%b, to = f32)", f"%y = matmul(%c, %d, {flips})"]
        element = "f32"
    expected = {"y": exact}
    if draft.flip():
        lines.append("%z = relu(%y)")
        expected["z"] = np.maximum(exact, 0)
    return draft.case(name, lines, expected, sum_tolerance(element, magnitudes))


def plain_product(draft: Draft, name: str, columns: int) -> Case:
    draft.sizes = {"M": 4, "K": ONE_PANEL_DEPTH, "N": columns}
    a, b = wide(draft.argument("a", "MK")), wide(draft.argument("b", "KN"))
    return draft.case(name, ["%y = matmul(%a, %b)"], {"y": a @ b}, sum_tolerance(draft.element, np.abs(a) @ np.abs(b)))


def narrow_product(draft: Draft, name: str) -> Case:
    """Integers over their whole range, often at its ends, summed in i32."""
    draft.sizes = {"M": draft.pick(ROWS[:-1]), "K": draft.pick(DEPTHS), "N": draft.pick(COLUMNS)}
    flip_a, flip_b, operands = draft.flip(), draft.flip(), []
    for operand, dims in ("a", "KM" if flip_a else "MK"), ("b", "NK" if flip_b else "KN"):
        element = draft.element if operand == "a" else draft.pick(("i8", "u8", "i16"))
        limits, shape = np.iinfo(INTEGERS[element]), [draft.sizes[dim] for dim in dims]
        array = draft.rng.integers(2 * limits.min, 2 * limits.max, shape).clip(limits.min, limits.max)
        draft.given(operand, element, dims, array.astype(limits.dtype))
        operands.append(array.astype(np.int32))
    flips = f"transpose_a = {str(flip_a).lower()}, transpose_b = {str(flip_b).lower()}"
    lines = ["%c = cast(%a, to = i32)", "%d = cast(%b, to = i32)", f"%y = matmul(%c, %d, {flips})"]
    a, b = operands
    return draft.case(name, lines, {"y": (a.T if flip_a else a) @ (b.T if flip_b else b)})


def convolution(draft: Draft, name: str) -> Case:
    """A convolution, or the gradients of one. It may be grouped or depthwise."""
    spatial = draft.pick(("W", "HW"))
    groups, inward, outward = draft.pick(
        (
            (1, draft.pick((1, 3, 16, 19, 200, 520)), draft.pick(COLUMNS[:22])),
            (draft.pick((2, 3)), draft.pick((2, 5)), draft.pick((3, 16, 17))),
            (draft.pick((4, 5, 9, 16, 17, 33)), 1, 1),
        )
    )
    window = [draft.pick((1, 2, 3, 3, 5, 8)) for _ in spatial]
    strides, dilations = ([draft.pick((1, 1, 2)) for _ in spatial] for _ in range(2))
    padding = [draft.pick((0, size // 2)) for size in window]
    spare = (0, 1, 4, 7, 16) if inward > 100 else (0, 1, 4, 7, 16, 33, 70)
    draft.sizes = {"N": draft.pick((1, 2))}
    for dim, size, dilation in zip(spatial, window, dilations, strict=True):
        draft.sizes[dim] = (size - 1) * dilation + 1 + draft.pick(spare)
    # The gradient of a 16-bit convolution is several operations, each of which rounds.
    differentiates = draft.element in ("f32", "f64") and draft.flip()
    x = draft.argument("x", ["N", groups * inward, *spatial])
    w = draft.argument("w", [groups * outward, inward, *window], is_weight=draft.flip())
    attributes = f"strides = {strides}, dilations = {dilations}, low = {padding}, high = {padding}, groups = {groups}"
    lines = [f"%y = conv(%x, %w, {attributes})"]

    def convolved(x: np.ndarray, w: np.ndarray) -> tuple[torch.Tensor, list[torch.Tensor]]:
        operands = [torch.tensor(array, requires_grad=True) for array in (x, w)]
        convolve = torch.conv1d if len(spatial) == 1 else torch.conv2d
        return convolve(operands[0], operands[1], None, strides, padding, dilations, groups), operands

    y, operands = convolved(wide(x), wide(w))
    bound, magnitudes = convolved(np.abs(wide(x)), np.abs(wide(w)))
    if not differentiates:
        return draft.case(name, lines, {"y": y.detach().numpy()}, sum_tolerance(draft.element, bound.detach().numpy()))

    seed = torch.tensor(wide(draft.argument("g", list(y.shape))))
    lines += ["%weighted = mul(%y, %g)", "%loss = sum(%weighted)"]
    names = ("grad_x", "grad_w")
    expected = {name: g.numpy() for name, g in zip(names, torch.autograd.grad(y, operands, seed), strict=True)}
    bounds = torch.autograd.grad(bound, magnitudes, seed.abs())
    tolerance = {name: sum_tolerance(draft.element, g.numpy()) for name, g in zip(names, bounds, strict=True)}
    return draft.case(f"{name}-gradient", lines, expected, tolerance, wrt="x,w")


def attention(draft: Draft, name: str) -> Case:
    draft.sizes = {"B": draft.pick((1, 3)), "S": draft.pick(ROWS[:-1]), "T": draft.pick((*COLUMNS, 1025, 4100))}
    head, width = draft.pick(DEPTHS[:13]), draft.pick(COLUMNS[:22])
    q, keys = draft.argument("q", ["B", "S", head]), draft.argument("k", ["B", "T", head])
    v, mask = draft.argument("v", ["B", "T", width]), draft.argument("mask", "ST")
    lines = [
        "%scores = matmul(%q, %k, transpose_b = true)",
        "%scaled = mul(%scores, 0.25)",
        "%masked = add(%scaled, %mask)",
        "%weights = softmax(%masked)",
        "%y = matmul(%weights, %v)",
    ]
    scores = wide(q) @ wide(keys).mT / 4 + wide(mask)
    weights = torch.softmax(torch.tensor(scores), -1).numpy()
    # A score's absolute error is its weight's relative error, and each operation between the products rounds.
    roundings = 4 * (1 + np.abs(scores).max())
    magnitudes = weights @ np.abs(wide(v))
    slack = sum_tolerance(draft.element, magnitudes).absolute + roundings * precision(draft.element) * magnitudes
    return draft.case(name, lines, {"y": weights @ wide(v)}, Tolerance(absolute=slack))


def narrowing(draft: Draft, name: str, length: int) -> Case:
    """Casts to every narrower type, in the epilogue of a product."""
    draft.sizes = {"M": 3, "N": length}
    a, b = (draft.rng.random(shape) < 0.1 for shape in ((3, ONE_PANEL_DEPTH), (ONE_PANEL_DEPTH, length)))
    x = draft.rng.integers(0, 50, (3, length)).astype(NUMBERS[draft.element])
    draft.given("a", "f32", ["M", ONE_PANEL_DEPTH], a.astype(np.float32))
    draft.given("b", "f32", [ONE_PANEL_DEPTH, "N"], b.astype(np.float32))
    draft.given("x", draft.element, "MN", x)
    types = {to: dtype for to, dtype in (NUMBERS | {"bool": np.bool_}).items() if np.dtype(dtype).itemsize < x.itemsize}
    lines = ["%p = matmul(%a, %b)", f"%q = cast(%p, to = {draft.element})", "%y = add(%q, %x)"]
    lines += [f"%as_{to} = cast(%y, to = {to})" for to in types]
    y = wide(a) @ wide(b) + x
    return draft.case(name, lines, {f"as_{to}": y.astype(dtype) for to, dtype in types.items()})


def integer_arithmetic(draft: Draft, name: str) -> Case:
    """The operations that tell signed from unsigned, over the whole range of a type."""
    draft.sizes = {"M": draft.pick(ROWS[:8]), "N": draft.pick(COLUMNS[6:])}
    a = draft.argument("a", "MN")
    b = (draft.values(a.shape) >> draft.rng.integers(0, 8 * a.itemsize, a.shape).astype(a.dtype)) | 1
    draft.given("b", draft.element, "MN", b)
    rest = np.fmod(a, b)
    with np.errstate(over="ignore"):
        results = {
            "div(%a, %b)": (a - rest) // b,
            "rem(%a, %b)": rest,
            "less(%a, %b)": a < b,
            "maximum(%a, %b)": np.maximum(a, b),
            "abs(%a)": np.abs(a),
            "cast(%a, to = f32)": a.astype(np.float32),
            "cast(%a, to = f64)": a.astype(np.float64),
            "cast(%a, to = i64)": a.astype(np.int64),
            "min(%a, axes = [1])": a.min(1),
            "max(%a, axes = [0])": a.max(0),
            "sum(%a, axes = [1])": a.sum(1, a.dtype),
            "argmax(%a, axis = 1)": a.argmax(1),
        }
    names = [re.sub(r"\W+", "_", call) for call in results]
    lines = [f"%{result} = {call}" for result, call in zip(names, results, strict=True)]
    return draft.case(name, lines, dict(zip(names, results.values(), strict=True)))


def deep_sums(draft: Draft, depth: int) -> Iterator[Case]:
    """Sums of positive terms, in which a single running sum would be far less exact than NumPy's."""

    def case(name: str, dims: Sequence[str | int], call: str, exact: Callable[[np.ndarray], np.ndarray]) -> Case:
        fresh = Draft(draft.rng, draft.element, draft.family, draft.is_symbolic, sizes={"N": depth, "H": depth // 500})
        y = exact(wide(fresh.argument("x", dims, low=0.0)))
        return fresh.case(f"deep-{name}", [f"%y = {call}"], {"y": y}, sum_tolerance(draft.element, y / 2))

    def image_product(x: np.ndarray) -> np.ndarray:
        return np.einsum("nchw,ndhw->cd", x, x)

    yield case("gram", ["N", 8], "matmul(%x, %x, transpose_a = true)", lambda x: x.T @ x)
    yield case("wide-gram", [13, "N"], "matmul(%x, %x, transpose_b = true)", lambda x: x @ x.T)
    yield case("images", [2, 3, "H", 500], 'einsum(%x, %x, equation = "nchw,ndhw->cd")', image_product)
    yield case("dot", ["N"], "matmul(%x, %x)", lambda x: x @ x)
    yield case("rows", [9, "N"], "sum(%x, axes = [1])", lambda x: x.sum(1))
    yield case("columns", ["N", 5], "sum(%x, axes = [0])", lambda x: x.sum(0))
    yield case("middle", [2, "N", 4], "sum(%x, axes = [1])", lambda x: x.sum(1))
    yield case("scan", ["N"], "cumsum(%x, axis = 0)", np.cumsum)


def deep_filter_gradient(draft: Draft, name: str, groups: int) -> Case:
    """The gradient of a filter sums over a whole image."""
    draft.sizes = {"N": 1, "H": 500, "W": 600}
    x, w = draft.argument("x", ["N", 4, "H", "W"], low=0.0), draft.argument("w", [4, 4 // groups, 3, 3])
    seed = draft.argument("g", ["N", 4, "H", "W"], low=0.0)
    lines = [f"%y = conv2d(%x, %w, padding = [1, 1], groups = {groups})", "%z = mul(%y, %g)", "%loss = sum(%z)"]
    weight = torch.tensor(wide(w), requires_grad=True)
    torch.conv2d(torch.tensor(wide(x)), weight, padding=1, groups=groups).backward(torch.tensor(wide(seed)))
    assert weight.grad is not None
    exact = weight.grad.numpy()
    return draft.case(name, lines, {"grad_w": exact}, sum_tolerance(draft.element, exact / 2), wrt="w")


def scatter(draft: Draft, name: str) -> Case:
    """Many updates of each row, which must be rounded only once."""
    draft.sizes = {"R": draft.pick((1, 3, 600)), "C": draft.pick(COLUMNS[:22]), "U": draft.pick((1, 7, 900))}
    table, updates = draft.argument("table", "RC"), draft.argument("updates", "UC", low=0.0)
    rows = draft.rng.integers(0, draft.sizes["R"], draft.sizes["U"])
    draft.given("rows", "i64", "U", rows)
    exact, magnitudes = wide(table), np.abs(wide(table))
    np.add.at(exact, rows, wide(updates))
    np.add.at(magnitudes, rows, wide(updates))
    line = '%y = scatter(%table, %rows, %updates, axis = 0, reduce = "sum")'
    # The updates are added in order, and so not in blocks.
    return draft.case(name, [line], {"y": exact}, sum_tolerance(draft.element, magnitudes * math.sqrt(len(rows))))


def concat(draft: Draft, name: str) -> Case:
    """Few enough pieces for one loop nest, or too many."""
    draft.sizes = {"M": draft.pick((1, 5, 17)), "N": draft.pick((1, 9, 33))}
    axis, pieces = draft.pick((0, 1, 2)), []
    for number in range(draft.pick((3, 32, 33, 70))):
        dims: list[str | int] = ["M", "N"]
        dims.insert(axis, draft.pick((0, 1, 1, 3, 17)))
        pieces.append(draft.argument(f"p{number}", dims))
    operands = ", ".join(f"%p{number}" for number in range(len(pieces)))
    return draft.case(name, [f"%y = concat({operands}, axis = {axis})"], {"y": np.concatenate(pieces, axis)})


# How to draw a case of each kind, its element types, and the seeds of a quick and of a full batch.
RANDOM_KINDS: Sequence[tuple[str, Callable[[Draft, str], Case], Sequence[str], int, int]] = (
    ("product", product, ("f32", "f16", "bf16", "f32"), 24, 2400),
    ("other-product", product, ("f64", *INTEGERS), 9, 540),
    ("narrow-product", narrow_product, ("u8", "i8", "i16"), 15, 900),
    ("convolution", convolution, tuple(FLOATS), 24, 1200),
    ("attention", attention, tuple(FLOATS), 12, 600),
    ("integers", integer_arithmetic, tuple(INTEGERS), 8, 96),
    ("scatter", scatter, tuple(FLOATS), 4, 96),
    ("concat", concat, ("f32", "bf16", "u8", "i64"), 4, 96),
)


def cases(batch: Batch) -> Iterator[Case]:
    available = families()
    for kind, draw, elements, quick, full in RANDOM_KINDS:
        # Consecutive seeds go through every element type, then every family, with bound and then symbolic sizes.
        settings = list(itertools.product((False, True), available, elements))
        for seed in batch.seeds(quick=quick, full=full):
            is_symbolic, family, element = settings[seed % len(settings)]
            rng = np.random.default_rng([seed, *kind.encode()])
            if quick < len(settings):
                is_symbolic = bool(rng.integers(2))
            yield draw(Draft(rng, element, family, is_symbolic), f"{kind}-{seed}")

    rng = np.random.default_rng(0)
    for family in available[:1] if batch.quick else available:
        # In the quick batch, some register of the last vector has just one lane.
        for element, columns in itertools.product(("f16", "bf16"), (17, 49) if batch.quick else COLUMNS):
            yield plain_product(Draft(rng, element, family, False), "tail", columns)
        for element, length in itertools.product(("i64", "i32", "i16"), (17, 25) if batch.quick else COLUMNS):
            yield narrowing(Draft(rng, element, family, False), "narrowing", length)
        for is_symbolic in (True,) if batch.quick else (True, False):
            yield from deep_sums(Draft(rng, "f32", family, is_symbolic), 1_000_000)
            for groups in (1, 4):
                yield deep_filter_gradient(Draft(rng, "f32", family, is_symbolic), f"deep-filter-{groups}", groups)
