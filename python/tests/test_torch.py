"""`torch.compile(backend="irc")` beside eager PyTorch."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch._dynamo.exc import BackendCompilerFailed
from torch.testing import assert_close

import irc_compiler
from irc_compiler.torch import FallbackWarning, from_exported


@pytest.fixture(autouse=True)
def fresh():
    torch._dynamo.reset()
    torch.manual_seed(0)


def strictly(function, **settings):
    return torch.compile(function, backend="irc", options={"strict": True}, **settings)


def with_gradients(function, inputs, parameters=()):
    result = function(*inputs)
    trained = [x for x in (*inputs, *parameters) if isinstance(x, torch.Tensor) and x.requires_grad]
    weights = torch.linspace(-1, 2, result.numel()).reshape(result.shape)
    return result, torch.autograd.grad(result, trained, weights)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.norm = nn.Embedding(11, 8, padding_idx=0), nn.LayerNorm(8)
        self.mix, self.head = nn.Linear(8, 24), nn.Linear(8, 11)

    def forward(self, ids):
        x = self.table(ids)
        q, k, v = self.mix(self.norm(x)).unflatten(-1, (3, 2, 4)).permute(2, 0, 3, 1, 4)
        x = x + F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)
        return F.cross_entropy(self.head(F.gelu(x)).flatten(0, 1), ids.flatten(), ignore_index=3)


def test_one_compile_trains_a_transformer_at_any_size():
    model = Block()
    compiled, parameters = strictly(model, dynamic=True), list(model.parameters())
    for shape, stance in [((3, 5), "default"), ((2, 19), "fail_on_recompile")]:
        inputs = [torch.randint(11, shape)]
        with torch.compiler.set_stance(stance):
            assert_close(with_gradients(compiled, inputs, parameters), with_gradients(model, inputs, parameters))


def test_training_changes_weights_and_running_statistics_as_in_eager():
    layers = [nn.Conv2d(2, 4, 3, 2, 1), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(3, 2, 1), nn.Conv2d(4, 4, 3, 1, 1)]
    eager = nn.Sequential(*layers, nn.Flatten(), nn.Linear(36, 3))
    ours, images = copy.deepcopy(eager), torch.randn(3, 4, 2, 11, 12)
    for model, forward in [(eager, eager), (ours, strictly(ours))]:
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for batch in images:
            optimizer.zero_grad()
            forward(batch).square().mean().backward()
            optimizer.step()
    assert_close(ours.state_dict(), eager.state_dict())


def test_inference_sees_weights_that_changed():
    model, x = nn.Linear(4, 3), torch.randn(2, 4)
    compiled = strictly(model)
    with torch.no_grad():
        compiled(x)
        model.weight.data.mul_(2)
        assert_close(compiled(x), model(x))


@pytest.mark.parametrize("kind", ["plain", "causal", "masked", "grouped"])
def test_attention_has_the_gradients_of_eager(kind):
    mask = torch.rand(2, 1, 5, 7) > 0.4
    mask[0, 0, 1] = False
    settings = {"causal": {"is_causal": True}, "masked": {"attn_mask": mask}, "grouped": {"enable_gqa": True}}
    heads = 2 if kind == "grouped" else 4
    inputs = [torch.randn(2, *shape, 8, requires_grad=True) for shape in [(4, 5), (heads, 7), (heads, 7)]]

    def attend(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, **settings.get(kind, {}))

    assert_close(with_gradients(strictly(attend), inputs), with_gradients(attend, inputs))


LAYOUTS = {
    "transposed": lambda x: x.permute(2, 0, 3, 1),
    "channels last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "with gaps": lambda x: x[1:, :, ::2],
    "expanded": lambda x: x[:, :1].expand(-1, 6, -1, -1),
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_results_have_the_strides_of_eager(layout, dynamic):
    def results(x):
        y = x * 2
        return y, y.transpose(1, 2), y[:, 1::2], y.sum(0).expand(2, -1, -1, -1)

    x = LAYOUTS[layout](torch.randn(3, 4, 5, 7))
    assert_close(strictly(results, dynamic=dynamic)(x), results(x), check_stride=True)


def test_a_view_after_a_graph_break_finds_its_strides():
    def broken(x):
        y = (x + 1).t()
        torch._dynamo.graph_break()
        return y.t().view(-1)

    x = torch.randn(3, 4)
    assert_close(strictly(broken)(x), broken(x))


def test_mutation_and_aliasing_are_those_of_eager():
    def change(cache, position, new):
        cache.index_copy_(1, position, new)
        cache[0].mul_(2)
        total = cache.sum(1)
        return cache[1], total, total[0], total.clone(), new.clone()

    def observed(function):
        whole, new = torch.arange(480.0).reshape(2, 6, 40), torch.ones(2, 2, 40)
        results = function(whole[:, 1:], torch.tensor([3, 0]), new)
        for amount, result in enumerate(results, 1):
            result += amount
        return whole, new, results

    assert_close(observed(strictly(change)), observed(change))


def test_a_result_can_be_changed_in_place_while_training():
    x = torch.randn(3, 4, requires_grad=True)
    strictly(lambda x: x.t() * 3)(x).mul_(2).sum().backward()
    assert_close(x.grad, torch.full((3, 4), 6.0))


def test_numbers_may_change_without_a_compile():
    def mixed(x, shift, scale):
        return (x + shift) * scale / x.shape[0] ** 0.5, torch.arange(int(x.shape[0] * 1.5))

    compiled = strictly(mixed, dynamic=True)
    for size, shift, scale, stance in [(4, 3, 0.5, "default"), (7, -5, -1.25, "fail_on_recompile")]:
        x = torch.randn(size)
        with torch.compiler.set_stance(stance):
            assert_close(compiled(x, shift, scale), mixed(x, shift, scale))


def with_spectrum(x):
    y = x.sin()
    return torch.linalg.eigvalsh(y @ y.t()).exp() + y[0]


def test_what_irc_lacks_runs_in_pytorch_with_one_warning():
    x, compiled = torch.randn(3, 3), torch.compile(with_spectrum, backend="irc")
    with pytest.warns(FallbackWarning, match="_linalg_eigh") as warned:
        results = [compiled(x), compiled(x)]
    assert [warning.category for warning in warned].count(FallbackWarning) == 1
    assert_close(results, [with_spectrum(x)] * 2)


def test_strict_raises_for_what_irc_lacks():
    with pytest.raises(BackendCompilerFailed, match="irc cannot compile _linalg_eigh") as raised:
        strictly(with_spectrum)(torch.randn(3, 3))
    assert isinstance(raised.value.inner_exception, irc_compiler.UnsupportedError)


def test_sizes_that_depend_on_data_pass_between_segments():
    def positive(x):
        return (x[x > 0] * 2).cumsum(0)

    compiled = torch.compile(positive, backend="irc", fullgraph=True)
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True), pytest.warns(FallbackWarning):
        for x in [torch.randn(9), -torch.ones(9)]:
            assert_close(compiled(x), positive(x))


def test_an_unknown_option_is_an_error():
    with pytest.raises(BackendCompilerFailed, match="stric"):
        torch.compile(torch.sin, backend="irc", options={"stric": True})(torch.ones(2))


def test_dropout_follows_the_seed_and_its_gradient_the_mask():
    x, compiled = torch.ones(10_000, requires_grad=True), strictly(lambda x: (F.dropout(x, 0.25), F.dropout(x, 0.25)))
    (first, sibling), (second, _) = compiled(x), compiled(x)
    assert_close(first.unique(), torch.tensor([0, 4 / 3]))
    for other in (sibling, second):
        assert ((first == 0) & (other == 0)).float().mean() == pytest.approx(0.25**2, abs=0.01)
    assert_close(torch.autograd.grad(first.sum(), x)[0], first)
    torch.manual_seed(0)
    assert_close(compiled(x)[0], first)


@pytest.mark.parametrize("index", [4, -1])
def test_an_index_out_of_range_is_an_error(index):
    with pytest.raises(irc_compiler.RunError, match="out of range"):
        strictly(F.embedding)(torch.tensor([index]), torch.ones(4, 2))


def exported_block(model, device="cpu"):
    sizes = {"ids": {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}}
    return torch.export.export(model, (torch.zeros(3, 5, dtype=torch.long, device=device),), dynamic_shapes=sizes)


def test_an_exported_program_keeps_its_names_and_its_whole_operators():
    model, ids = Block(), torch.randint(11, (1, 9))
    program = from_exported(exported_block(model))
    assert set(program.weights) == set(model.state_dict())
    assert all(f" {name}(" in str(program) for name in ["attention", "layer_norm", "cross_entropy"])
    assert_close(torch.from_numpy(program.compile().run({"ids": ids})["out0"]), model(ids))


def test_parameters_on_the_meta_device_are_arguments():
    with torch.device("meta"):
        model = Block()
    assert set(from_exported(exported_block(model, "meta")).arguments) == {"ids", *model.state_dict()}


def test_an_exported_program_returns_what_it_changes():
    class Counting(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.ones(3))

        def forward(self, x):
            with torch.no_grad():
                self.total += x.sum(0)
            return F.glu(x.repeat(1, 2)).relu_()

    model, x = Counting(), torch.randn(2, 3)
    results = from_exported(torch.export.export(model, (x,))).compile().run({"x": x})
    assert_close(
        {name: torch.from_numpy(y) for name, y in results.items()}, {"out0": model(x), "next_total": model.total}
    )
