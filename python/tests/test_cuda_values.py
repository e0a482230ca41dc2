"""A GPU's results beside PyTorch's in `float64`. With no GPU, the simulator runs the same tests at small sizes."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

import irc_compiler

HAS_GPU = torch.cuda.is_available()
DEVICE, PLACE = ("cuda", "cuda") if HAS_GPU else ("cuda-sim", "cpu")
TYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="there is no GPU")


@pytest.fixture(autouse=True)
def fresh():
    torch._dynamo.reset()
    torch.manual_seed(0)


def program(arguments, body):
    return irc_compiler.parse(f"func f({arguments}) {{\n{body}\n}}".replace(";", "\n"))


def run(executable, **inputs):
    return {name: torch.from_dlpack(array) for name, array in executable.run_dlpack(inputs).items()}


def strictly(function, **settings):
    options = {"strict": True} if HAS_GPU else {"strict": True, "device": DEVICE}
    return torch.compile(function, backend="irc", options=options, **settings)


def error(got, want):
    return ((got.double() - want).norm() / want.norm()).item()


@pytest.mark.parametrize("width", [64, 128] if HAS_GPU else [16])
@pytest.mark.parametrize(("element", "bound"), [("f32", 3e-6), ("f16", 6e-4), ("bf16", 5e-3)])
def test_causal_attention_and_its_gradients_keep_their_types_bits(element, bound, width):
    heads = ", ".join(f"%{name}: {element}[2, S, {width}]" for name in "qkvg")
    body = f"""%all = full(shape = [S, S], value = 1, dtype = bool); %causal = tril(%all)
        %zero = full(shape = [], value = 0, dtype = {element}); %bias = where(%causal, %zero, -inf)
        %y = attention(%q, %k, %v, %bias)"""
    forward = program(heads, f"{body}; return %y").compile(device=DEVICE)
    loss = program(heads, f"{body}; %weighed = mul(%y, %g); %loss = sum(%weighed); return %loss")
    backward = loss.run_passes("grad", wrt=["q", "k", "v"]).compile(device=DEVICE)
    length = 4001 if HAS_GPU else 131
    inputs = {name: torch.randn(2, length, width, device=PLACE).to(TYPES[element]) for name in "qkvg"}
    q, k, v, g = (tensor.double().requires_grad_() for tensor in inputs.values())
    y = F.scaled_dot_product_attention(q, k, v, is_causal=True)
    want = dict(zip(["y", "grad_q", "grad_k", "grad_v"], [y, *torch.autograd.grad(y, [q, k, v], g)], strict=True))
    got = run(forward, **inputs) | run(backward, **inputs)
    errors = {name: error(got[name], want[name]) for name in want}
    assert all(each < bound for each in errors.values()), errors


@pytest.mark.parametrize(("name", "reach", "units"), [("exp", 87, 4), ("tanh", 10, 8), ("erf", 5, 8), ("log", 1e4, 3)])
def test_functions_are_right_to_a_few_units_in_the_last_place(name, reach, units):
    x = torch.linspace(-reach, reach, 4_000_000 if HAS_GPU else 2000, device=PLACE)
    x = torch.cat([x, torch.tensor([0, torch.inf, -torch.inf, torch.nan, 1e30, -1e30, -100, 1e-30], device=PLACE)])
    got = run(program("%x: f32[N]", f"%y = {name}(%x); return %y").compile(device=DEVICE), x=x)["y"]
    assert_close(got, getattr(torch, name)(x.double()).float(), rtol=units * 2**-23, atol=3e-45, equal_nan=True)


@pytest.mark.parametrize("element", TYPES)
def test_a_layers_relu_keeps_a_nan(element):
    arguments = f"%x: {element}[64, 32], %w: {element}[32, 64], %b: {element}[64]"
    layer = program(arguments, "%p = matmul(%x, %w); %s = add(%p, %b); %y = relu(%s); return %y")
    x, w, b = (torch.ones(shape, device=PLACE, dtype=TYPES[element]) for shape in [(64, 32), (32, 64), (64,)])
    x[3, 5], x[4] = torch.nan, -1
    assert_close(run(layer.compile(device=DEVICE), x=x, w=w, b=b)["y"], (x @ w + b).relu(), equal_nan=True)


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.image = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2))
        self.table, self.norm = nn.Embedding(11, 8), nn.LayerNorm(8)
        self.mix, self.head = nn.Linear(8, 48), nn.Linear(16, 11)

    def forward(self, images, ids):
        x = self.norm(self.table(ids) + self.image(images).mean((2, 3))[:, None])
        q, k, v = self.mix(x).unflatten(-1, (3, 2, 8)).permute(2, 0, 3, 1, 4)
        x = F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)
        return F.cross_entropy(self.head(F.gelu(x)).flatten(0, 1), ids.flatten())


def test_torch_compile_trains_at_any_size():
    ours = Network().to(PLACE)
    eager = copy.deepcopy(ours).double()
    compiled = strictly(ours, dynamic=True)
    optimizers = [torch.optim.SGD(model.parameters(), 0.1) for model in (ours, eager)]
    for batch, length in [(4, 5), (2, 19), (2, 19), (2, 19)]:
        images, ids = torch.randn(batch, 3, 6, 6, device=PLACE), torch.randint(11, (batch, length), device=PLACE)
        for optimizer, loss in zip(optimizers, [compiled(images, ids), eager(images.double(), ids)], strict=True):
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    assert_close(ours.state_dict(), eager.float().state_dict(), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("mask", [None, torch.bool, torch.float32])
def test_torch_compile_keeps_attention_with_groups_masks_and_autocast(mask):
    def attend(q, k, v, mask):
        return F.scaled_dot_product_attention(q, k, v, attn_mask=mask, scale=0.3, enable_gqa=True)

    def with_gradients(function, tensors, mask):
        y = function(*(tensor.requires_grad_() for tensor in tensors), mask)
        return [y, *torch.autograd.grad(y.float().square().sum(), tensors)]

    tensors = [torch.randn(2, heads, 9, 16, device=PLACE) for heads in (4, 2, 2)]
    mask = mask and torch.ones(9, 9, device=PLACE).tril(2).to(mask)
    wide_mask = mask.double() if mask is not None and mask.is_floating_point() else mask
    want = with_gradients(attend, [tensor.double() for tensor in tensors], wide_mask)
    with torch.autocast(PLACE, torch.bfloat16):
        got = with_gradients(strictly(attend), tensors, mask)
    errors = list(map(error, got, want))
    assert got[0].dtype == torch.bfloat16 and all(each < 1e-2 for each in errors), errors


def test_training_follows_pytorchs_adam():
    body = "%h = matmul(%x, %w_up); %a = tanh(%h); %logits = matmul(%a, %w_down); return %logits"
    model = program("%x: f32[B, 8], %w_up: f32[8, 32], %w_down: f32[32, 4]", body).with_loss("cross-entropy")
    weights = {"w_up": torch.randn(8, 32) / 3, "w_down": torch.randn(32, 4) / 3}
    first = {name: weight.clone() for name, weight in weights.items()}
    adam = irc_compiler.Adam(learning_rate=0.03)
    training = irc_compiler.Training(model, first, wrt=["w_*"], optimizer=adam, device=DEVICE)
    optimizer = torch.optim.Adam([weight.requires_grad_() for weight in weights.values()], 0.03)
    for _ in range(8):
        x, labels = torch.randn(16, 8), torch.randint(4, (16,))
        loss = F.cross_entropy((x @ weights["w_up"]).tanh() @ weights["w_down"], labels)
        assert training.step({"x": x.to(PLACE), "labels": labels}).loss == pytest.approx(loss.item(), rel=1e-4)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


def test_an_artefact_runs_again_and_again(tmp_path):
    body = "%p = matmul(%x, %w); %y = softmax(%p); return %y"
    program("%x: f32[N, 8], %w: f32[8, 4]", body).build(tmp_path / "layer.irc", device="cuda")
    executable = irc_compiler.Executable.open(tmp_path / "layer.irc", device=DEVICE)
    x, w = torch.empty(5, 8, device=PLACE), torch.randn(8, 4, device=PLACE)
    for _ in range(4):
        assert_close(run(executable, x=x.normal_(), w=w)["y"], (x @ w).softmax(1))


@needs_gpu
def test_results_stay_on_the_gpu_and_any_strides_are_read():
    executable, x = program("%x: f32[N, M]", "%y = neg(%x); return %y").compile(device="cuda"), torch.randn(9, 7).cuda()
    for view in (x, x.T, x[1:], x[::2, 1:3], x[:1].expand(4, 7)):
        assert_close(run(executable, x=view)["y"], -view)


@needs_gpu
def test_too_little_memory_is_an_error_after_which_runs_go_on():
    body = "%row = unsqueeze(%x, axes = [1]); %y = add(%x, %row); return %y"
    executable = program("%x: f32[N]", body).compile(device="cuda")
    with pytest.raises(irc_compiler.RunError, match="out of memory: GPU 0 cannot allocate 4000000000000 bytes"):
        run(executable, x=torch.ones(1_000_000))
    assert run(executable, x=torch.ones(2))["y"].tolist() == [[2, 2], [2, 2]]
