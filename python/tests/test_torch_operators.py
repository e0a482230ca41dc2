"""PyTorch's own samples of its operators, through `torch.compile`.

`OPERATORS='*'`, or any other glob, tries those entries in place of the list here, and skips the ones that irc refuses.
"""

import fnmatch
import os
import re

import pytest
import torch
from torch._dynamo.exc import BackendCompilerFailed
from torch.testing import assert_close
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves

from irc_compiler import UnsupportedError

# Those whose translation is more than one operation of the same name.
WITH_GRADIENTS = """
    addmm addbmm cat clamp constant_pad_nd copysign cummax cumsum diagonal diagonal_scatter diff div.trunc_rounding
    erfc gather hypot __getitem__ index_put index_reduce.amax linalg.vector_norm log_softmax max.reduction_with_dim
    median pow put scatter scatter_reduce.mean select_scatter slice_scatter sort split_with_sizes topk unfold var_mean
    where nn.functional.adaptive_avg_pool2d nn.functional.adaptive_max_pool2d nn.functional.avg_pool2d
    nn.functional.batch_norm nn.functional.conv2d nn.functional.conv_transpose2d nn.functional.cross_entropy
    nn.functional.gelu nn.functional.group_norm nn.functional.layer_norm nn.functional.max_pool2d
    nn.functional.pad.reflect nn.functional.softplus
""".split()
WITHOUT = """
    arange cdist floor_divide kthvalue masked_scatter nanmedian nn.functional.pdist searchsorted sign special.erfcx
""".split()
NOT_REPEATABLE = re.compile(
    "rand|normal|uniform|bernoulli|multinomial|dropout|empty|rrelu|cauchy|exponential|geometric|fractional|resize"
    "|jiterator|sparse|scaled_dot|multi_head"
)
SAMPLES = 3

ENTRIES = {op.full_name: op for op in op_db if torch.float32 in op.supported_dtypes("cpu")}
PATTERN = os.environ.get("OPERATORS")
CHOSEN = [name for name in fnmatch.filter(ENTRIES, PATTERN or "") if not NOT_REPEATABLE.search(name)]


def results_and_gradients(function, operands):
    results = function(operands)
    trained, ends = (
        [x for x in tree_leaves(tree) if isinstance(x, torch.Tensor) and x.requires_grad]
        for tree in (operands, results)
    )
    if not ends:
        return results
    weights = [torch.linspace(-1, 2, end.numel(), dtype=end.dtype).reshape(end.shape) for end in ends]
    return results, torch.autograd.grad(ends, trained, weights, materialize_grads=True)


@pytest.mark.parametrize("name", CHOSEN if PATTERN else WITH_GRADIENTS + WITHOUT)
def test_an_operator_gives_the_results_of_eager(name):
    torch._dynamo.reset()
    torch.manual_seed(0)
    entry = ENTRIES[name]
    samples = list(entry.sample_inputs("cpu", torch.float32, requires_grad=name in WITH_GRADIENTS))
    operands = [(each.input, each.args, each.kwargs) for each in samples[:: -max(1, len(samples) // SAMPLES)][:SAMPLES]]

    def call_all(operands):
        return [entry.op(x, *args, **kwargs) for x, args, kwargs in operands]

    try:
        got = results_and_gradients(torch.compile(call_all, backend="irc", options={"strict": True}), operands)
    except BackendCompilerFailed as error:
        if PATTERN and isinstance(error.inner_exception, UnsupportedError):
            pytest.skip(str(error.inner_exception))
        raise
    assert_close(got, results_and_gradients(call_all, operands), rtol=1e-3, atol=1e-4, equal_nan=True)


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int32, torch.bfloat16, torch.float64])
def test_element_types_are_promoted_as_in_eager(dtype):
    def mixed(x, number, half):
        comparisons = [x == 1.0, x < number, x >= half, x > -1]
        return comparisons + [x + number, x * 2.5, x + True, x / 3, x * half, torch.where(x > 1, x, half), x.sum()]

    torch._dynamo.reset()
    inputs = torch.arange(6).to(dtype), torch.tensor(2.5, dtype=torch.float64), torch.full((6,), 1.5).half()
    assert_close(torch.compile(mixed, backend="irc", options={"strict": True})(*inputs), mixed(*inputs))


def test_the_inverse_of_erf_is_nan_outside_its_domain():
    torch._dynamo.reset()
    x = torch.tensor([-torch.inf, -1.5, -1.0, 0.0, 1.0, 2.0])
    got = torch.compile(lambda x: x.erfinv(), backend="irc", options={"strict": True})(x)
    assert_close(got, torch.tensor([torch.nan, torch.nan, -torch.inf, 0.0, torch.inf, torch.nan]), equal_nan=True)
