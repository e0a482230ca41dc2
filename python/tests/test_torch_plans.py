"""Planning PyTorch's modules, and running the plans with DTensor."""

import copy
import warnings
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
import transformers
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Replicate, Shard
from torch.testing import assert_close

import irc_compiler
from irc_compiler.torch import LayoutWarning, distribute
from irc_compiler.torch.dtensor_layouts import translate, whole_axes
from irc_compiler.torch.sizes import Sizes

TOKENS = {"input_ids": ["B", "S"], "labels": ["B", "S"]}
PLANS = {
    "tensor parallel": '"*.o_proj.weight" = ["_", "ranks"]\n"*.up_proj.weight" = ["ranks", "_"]',
    "data parallel": 'input_ids = ["ranks", "_"]\n"*_proj.weight" = ["_", "_"]',
    "fully sharded": 'input_ids = ["ranks", "_"]\n"*_proj.weight" = ["ranks", "_"]',
}


def llama():
    torch.manual_seed(0)
    sizes = {"vocab_size": 50, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(**sizes, **heads, tie_word_embeddings=True, use_cache=False)
    return transformers.LlamaForCausalLM(config)


def program_of(model):
    ids = torch.zeros(3, 5, dtype=torch.long, device=model.device)
    return irc_compiler.from_torch(model, kwargs={"input_ids": ids, "labels": ids}, dims=TOKENS)


def batch(rows, seed):
    """The rows have different numbers of labels, so a mean of the ranks' means would be wrong."""
    ids = torch.randint(50, (rows, 6), generator=torch.Generator().manual_seed(seed))
    labels = ids.clone()
    labels[0, :4] = -100
    return {"input_ids": ids, "labels": labels}


def test_a_module_keeps_its_names_and_its_results():
    model = llama()
    program = program_of(model)
    assert {name: ty.shape for name, ty in program.arguments.items()} == dict.fromkeys(TOKENS, ("B", "S"))
    assert "model.layers.0.mlp.up_proj.weight" in program.weights
    assert program.type_of("model.layers.0.mlp.up_proj.output").shape == ("B", "S", 48)
    results = program.interpret(batch(1, seed=0))
    assert_close({name: torch.from_numpy(result) for name, result in results.items()}, dict(model(**batch(1, seed=0))))


def test_a_module_with_no_weights_is_planned():
    with torch.device("meta"):
        model = llama()
    planned = program_of(model).with_plan(f"[mesh]\nranks = 2\n[shard]\n{PLANS['tensor parallel']}")
    completed = planned.run_passes("grad", "completion", wrt="*.weight")
    assert not completed.weights
    layout = completed.results["grad_model.layers.0.mlp.down_proj.weight"].layout
    assert layout == ({"ranks": 2}, ((), ((48, ("ranks",)),)), (), {})


@pytest.mark.parametrize(
    ("dims", "words"), [({"x": ["B"]}, "inputs are input"), ({"input": "B"}, "list"), ({"input": [*"ABC"]}, "2 dims")]
)
def test_dims_that_do_not_fit_are_refused(dims, words):
    with pytest.raises(irc_compiler.InvalidError, match=words):
        irc_compiler.from_torch(nn.Linear(3, 4), (torch.ones(2, 3),), dims=dims)


def test_an_exported_program_gets_names_for_its_symbols():
    exported = torch.export.export(nn.Linear(3, 4), (torch.ones(2, 3),), dynamic_shapes=[{0: torch.export.Dim("n")}])
    assert irc_compiler.from_torch(exported, dims={"input": ["B"]}).results["out0"].shape == ("B", 4)
    with pytest.raises(irc_compiler.InvalidError, match="fixed it at 3"):
        irc_compiler.from_torch(exported, dims={"input": ["B", "K"]})


@pytest.mark.parametrize(
    ("dims", "placement", "fault"),
    [
        ("8@dp, 8", Replicate(), None),
        ("8@dp, 8@tp", Shard(1), None),
        ("8@(dp, tp), 8", Shard(0), None),
        ("8@(tp, dp), 8", Shard(0), "order"),
        ("{3, 8@tp}", Shard(0), "major factor"),
        ("{9@tp, 8}", Shard(0), "cut through"),
    ],
)
def test_layouts_as_placements(dims, placement, fault):
    program = irc_compiler.parse(f"mesh world = [dp = 2, tp = 2] func f(%x: f32[{dims}] on world) {{ return %x }}")
    translation = translate(program.arguments["x"].layout, "tp", ["dp", "tp"])
    assert translation.placement == placement
    assert translation.fault is None if fault is None else fault in translation.fault


def test_a_made_up_symbol_takes_no_name_of_the_user_s():
    class Shorter(nn.Module):
        def forward(self, x):
            return x.new_ones(torch.sym_int(x.shape[0] * 0.7))

    exported = torch.export.export(Shorter(), (torch.ones(10),), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},))
    given, *_, made, _ = exported.graph.nodes
    length, shorter = given.meta["val"].shape[0], made.meta["val"].shape[0]
    sizes = Sizes({str(length): "n1"})
    assert [sizes.text(length), sizes.text(shorter)] == ["n1", "n1_"]


def test_a_part_of_an_axis_has_no_placement():
    program = irc_compiler.parse(
        """mesh world = [tp = 8]
           func heads(%q: f32[S, 256@tp] on world, %k: f32[S, 2, 16]) {
             %grouped = reshape(%q, shape = [S, 2, 8, 16])
             %dots = einsum(%grouped, %k, equation = "skgd,tkd->kgst")
             return %dots
           }"""
    )
    layout = program.run_passes("completion").type_of("grouped").layout
    assert whole_axes(layout) == {"tp": 8} and "part of an axis" in translate(layout, "tp", ["tp"]).fault


def losses(model):
    optimizer, all_losses = torch.optim.AdamW(model.parameters(), lr=0.01), []
    for step, rows in enumerate([4, 2, 3, 4]):
        optimizer.zero_grad()
        (loss := model(**batch(rows, step)).loss).backward()
        optimizer.step()
        all_losses.append(loss.item())
    return all_losses


def trains_as_one_process_does(mesh):
    program, expected = program_of(llama()), losses(llama())
    stored = {"tensor parallel": Shard(1), "data parallel": Replicate(), "fully sharded": Shard(0)}
    for name, pins in PLANS.items():
        model = llama()
        distribute(model, program.with_plan(f"[mesh]\nranks = 2\n[shard]\n{pins}"), mesh, strict=True)
        assert model.model.layers[0].mlp.down_proj.weight.placements == (stored[name],), name
        assert model.lm_head.weight is model.model.embed_tokens.weight
        with pytest.warns(LayoutWarning, match="a size of 3"):
            assert losses(model) == pytest.approx(expected, rel=1e-5), name


def says_what_it_cannot_express(mesh):
    torch.manual_seed(0)
    model, x = nn.Sequential(nn.Linear(4, 12), nn.Tanh(), nn.Linear(12, 4)), torch.randn(2, 4)
    original, program = copy.deepcopy(model), irc_compiler.from_torch(model, (x,))
    with pytest.raises(irc_compiler.InvalidError, match="axes {'tp': 2}"):
        distribute(model, program.with_plan('[mesh]\ntp = 2\n[shard]\n"0.weight" = ["tp", "_"]'), mesh)
    staged = program.with_plan('[mesh]\nranks = 2\n[pipeline]\naxis = "ranks"\nmicro_batches = 2\nbatch = ["input"]')
    with pytest.raises(irc_compiler.UnsupportedError, match="every rank holds all stages"):
        distribute(model, staged, mesh, strict=True)
    planned = program.with_plan('[mesh]\nranks = 2\n[shard]\n"0.weight" = ["{3, *@ranks}", "_"]')
    with pytest.raises(irc_compiler.UnsupportedError, match="0.weight: .* only the major factor"):
        distribute(model, planned, mesh, strict=True)
    with pytest.warns(LayoutWarning, match="0.weight"):
        assert distribute(model, planned, mesh)["0.weight"] == (Shard(0),)
    assert_close(model(x).full_tensor(), original(x))


def on_rank(rank, store):
    warnings.simplefilter("error", LayoutWarning)
    dist.init_process_group("gloo", f"file://{store}", timedelta(seconds=300), world_size=2, rank=rank)
    mesh = init_device_mesh("cpu", (2,), mesh_dim_names=("ranks",))
    says_what_it_cannot_express(mesh)
    trains_as_one_process_does(mesh)
    dist.destroy_process_group()


def test_plans_run_on_two_processes(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    torch.multiprocessing.spawn(on_rank, (tmp_path / "store",), nprocs=2)
