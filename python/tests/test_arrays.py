"""Arrays on their way in and out."""

import gc
import mmap
import weakref

import ml_dtypes
import numpy as np
import pytest
import torch

import irc_compiler

ELEMENTS = {"f64": np.float64, "f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16, "bool": np.bool_}
ELEMENTS |= {f"{kind}{bits}": np.dtype(f"{kind}{bits // 8}") for kind in "iu" for bits in (8, 16, 32, 64)}


@pytest.fixture(scope="module")
def twice():
    return irc_compiler.parse("func f(%x: f32[A, B, C]) { %y = add(%x, %x) return %y }").compile(cache=False)


def cube():
    return np.arange(4 * 5 * 6, dtype=np.float32).reshape(4, 5, 6)


def field_of_records(x):
    records = np.zeros(x.shape, [("flag", "u1"), ("value", "f4")])
    records["value"] = x
    return records["value"]


VIEWS = {
    "row-major": lambda x: x,
    "column-major": np.asfortranarray,
    "permuted": lambda x: x.transpose(1, 2, 0),
    "stepped": lambda x: x[::2, 1:, ::3],
    "reversed": lambda x: x[::-1, :, ::-1],
    "offset": lambda x: x[2:],
    "broadcast and read-only": lambda x: np.broadcast_to(x[:1, :, :1], x.shape),
    "overlapping": lambda x: np.lib.stride_tricks.sliding_window_view(x[0], 3, axis=1),
    "empty": lambda x: x[:, :0],
    "big-endian": lambda x: x.astype(">f4"),
    "unaligned": field_of_records,
    "wider": lambda x: x.astype(np.float64),
    "nested lists": lambda x: x.tolist(),
    "torch": torch.from_numpy,
    "torch, permuted": lambda x: torch.from_numpy(x).permute(2, 0, 1)[1:],
    "torch, expanded": lambda x: torch.from_numpy(x)[:, :1].expand(4, 7, 6),
    "torch, with a gradient": lambda x: torch.from_numpy(x).requires_grad_(),
    "torch, negated lazily": lambda x: torch.from_numpy(x)._neg_view(),
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_any_layout_in_memory_gives_the_same_result(twice, view):
    x = view(cube())
    plain = x.numpy(force=True) if isinstance(x, torch.Tensor) else np.asarray(x)
    np.testing.assert_array_equal(twice.run({"x": x})["y"], (2 * plain).astype(np.float32), strict=True)


@pytest.mark.parametrize("element", ELEMENTS)
def test_every_element_type_passes_both_ways(element):
    program = irc_compiler.parse(f"func f(%x: {element}[M, N]) {{ %y = transpose(%x, perm = [1, 0]) return %y }}")
    x = (np.arange(12) % 5).astype(ELEMENTS[element]).reshape(3, 4)[:, ::2]
    np.testing.assert_array_equal(program.interpret({"x": x})["y"], x.T, strict=True)


def test_results_go_to_pytorch_without_a_copy():
    executable = irc_compiler.parse("func f(%x: bf16[N]) { %y = neg(%x) return %y }").compile()
    x = torch.arange(1000, dtype=torch.bfloat16)
    result = executable.run_dlpack({"x": x})["y"]
    first, second = torch.from_dlpack(result), torch.from_dlpack(result)
    assert torch.equal(first, -x) and first.data_ptr() == second.data_ptr()
    assert torch.equal(torch.from_dlpack(executable.run_dlpack({"x": result})["y"]), x)


def test_an_input_is_read_where_it_lies(tmp_path):
    with open(tmp_path / "array", "w+b") as file:
        file.write(np.float32(7).tobytes())
        # No copy of a terabyte could be made.
        file.truncate(1 << 40)
        x = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.float32)
    first = irc_compiler.parse("func f(%x: f32[N]) { %y = slice(%x, axes = [0], starts = [0], ends = [1]) return %y }")
    assert first.compile().run({"x": x})["y"].tolist() == [7]


def test_results_share_memory_with_nothing():
    program = irc_compiler.parse(
        "func f(%x: f32[N], %w: f32[2] = [1.0, 2.0]) { %y = neg(%x) return %x as same, %w as weight, %y, %y as again }"
    )
    executable, x = program.compile(), np.ones(1000, np.float32)
    for _ in range(2):
        results = executable.run({"x": x})
        for result, first in zip(results.values(), [1, 1, -1, -1], strict=True):
            assert result[0] == first
            result[:] = 9
    assert (x == 1).all()


def test_results_outlive_their_executable_and_later_runs():
    executable = irc_compiler.parse("func f(%x: f32[N]) { %y = neg(%x) return %y }").compile()
    results = [executable.run({"x": np.full(1000, value, np.float32)})["y"] for value in range(3)]
    del executable
    gc.collect()
    assert [set(result) for result in results] == [{0}, {-1}, {-2}]


def test_an_array_is_held_for_just_as_long_as_irc_needs_it(twice):
    x, w = cube(), np.float32([3, 4])
    references = weakref.ref(x), weakref.ref(w)
    twice.run({"x": x})
    program = irc_compiler.parse("func f(%w: f32[2] = [1.0, 2.0]) { %y = neg(%w) return %y }").with_weights({"w": w})
    del x, w
    assert references[0]() is None and program.interpret()["y"].tolist() == [-3, -4]
    del program
    assert references[1]() is None


def test_scalars_and_bytes_that_are_viewed_as_bools():
    program = irc_compiler.parse(
        "func f(%on: bool[N], %x: f32[]) { %c = cast(%on, to = f32) %y = mul(%c, %x) return %y }"
    )
    assert program.compile().run({"on": np.uint8([0, 1, 200]).view(bool), "x": 1.5})["y"].tolist() == [0, 1.5, 1.5]


@pytest.mark.parametrize(
    "x",
    [np.zeros((1, 1, 1), np.complex64), np.array([[["a"]]]), None, [[1], [1, 2]], torch.zeros(1, 1, 1, device="meta")],
    ids=["complex", "text", "none", "ragged", "meta"],
)
def test_what_is_no_array_of_numbers_is_refused_by_name(twice, x):
    with pytest.raises(irc_compiler.InputError, match="`x`"):
        twice.run({"x": x})


def test_a_mask_is_not_dropped_silently(twice):
    with pytest.raises(irc_compiler.InputError, match="mask"):
        twice.run({"x": np.ma.masked_less(cube(), 3)})
