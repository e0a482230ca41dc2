"""The device `cuda-sim` from Python, against NumPy and PyTorch."""


import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import irc_compiler

LAYER = """func f(%x: f32[N, 8], %w: f32[8, 4]) {
  %p = matmul(%x, %w)
  %y = tanh(%p)
  return %y
}"""


def test_results_reach_numpy_and_torch():
    random = np.random.default_rng(0)
    inputs = {"x": random.standard_normal((5, 8), np.float32), "w": random.standard_normal((8, 4), np.float32)}
    executable, expected = irc_compiler.parse(LAYER).compile(device="cuda-sim"), np.tanh(inputs["x"] @ inputs["w"])
    np.testing.assert_allclose(executable.run(inputs)["y"], expected, atol=1e-5)
    np.testing.assert_allclose(torch.from_dlpack(executable.run_dlpack(inputs)["y"]), expected, atol=1e-5)


def test_the_options_of_a_gpu():
    ptx = irc_compiler.parse(LAYER).emit("ptx", target_gpu="sm_90", tf32=True)
    assert ".target sm_90" in ptx and "f32 NN tf32" in ptx
    with pytest.raises(irc_compiler.InvalidError, match="no device `gpu` among cpu, cuda, cuda-sim"):
        irc_compiler.parse(LAYER).compile(device="gpu")


def test_torch_compile_trains_on_a_gpus_kernels():
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(8, 12), torch.nn.LayerNorm(12), torch.nn.GELU())
    compiled = torch.compile(model, backend="irc", options={"device": "cuda-sim", "strict": True})
    x = torch.randn(5, 8)
    ours, theirs = (torch.autograd.grad(each(x).square().sum(), list(model.parameters())) for each in (compiled, model))
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)


ON_A_GPU = """
import numpy as np, irc_compiler
text = "func f(%x: f32[2, 2], %w: f32[2, 2]) {\\n%y = matmul(%x, %w)\\nreturn %y\\n}"
executable, w = irc_compiler.parse(text).compile(device="cuda"), np.float32([[1, 1], [0, 2]])
first = executable.run_dlpack({"x": w, "w": w})["y"]
assert first.__dlpack_device__() == (2, 0)
assert (executable.run({"x": first.__dlpack__(stream=1), "w": w})["y"] == w @ w @ w).all()
"""


def test_an_array_stays_on_the_gpu_through_dlpack(tmp_path):
    """On the stand-ins for NVIDIA's libraries, which tell of each copy."""
    for name in ("libcuda", "libcublasLt"):
        source = Path(__file__).parents[2] / f"tests/cuda/{name}.c"
        subprocess.run(["cc", "-shared", "-fPIC", source, "-o", tmp_path / f"{name}.so"], check=True)
    environment = {**os.environ, "LD_LIBRARY_PATH": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", ON_A_GPU], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert (done.stderr.count("upload"), done.stderr.count("download")) == (3, 1)
