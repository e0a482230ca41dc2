"""Training beside PyTorch: the same losses, step for step, and the same weights at the end."""

import copy
import json
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import transformers
from safetensors.torch import load_file

import irc_compiler
from irc_compiler import Adam, Checkpoints, Schedule, Sgd, Training

MLP = """func mlp(%x: f32[B, 6], %w1: f32[6, H], %b1: f32[H], %w2: f32[H, 5]) {
  %product = matmul(%x, %w1)
  %h = add(%product, %b1)
  %a = tanh(%h)
  %y = matmul(%a, %w2)
  return %y
}"""
SHARDED = """[mesh]
dp = 2
tp = 2
[shard]
"{x,labels}" = ["dp", "_"]
w1 = ["dp", "tp"]
w2 = ["tp", "dp"]
"""
STAGES = """[mesh]
pp = 2
dp = 2
[shard]
"{input_ids,labels}" = ["dp", "_"]
[pipeline]
axis = "pp"
micro_batches = 2
schedule = "1f1b"
batch = ["input_ids", "labels"]
"""


def mlp(weights, x):
    return (x @ weights["w1"] + weights["b1"]).tanh() @ weights["w2"]


@pytest.fixture
def weights():
    torch.manual_seed(0)
    return {"w1": torch.randn(6, 7), "b1": torch.randn(7), "w2": torch.randn(7, 5)}


def batches(data, size, steps):
    """The epochs follow each other without a gap."""
    for step in range(steps):
        yield {name: array[torch.arange(step * size, (step + 1) * size) % len(array)] for name, array in data.items()}


def in_pytorch(loss_of, batches, optimizer, scheduler=None, clip_norm=None):
    """The loss, the learning rate and any norm of each step."""
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    rows = []
    for batch in batches:
        optimizer.zero_grad()
        (loss := loss_of(**batch)).backward()
        norm = [torch.nn.utils.clip_grad_norm_(parameters, clip_norm).item()] if clip_norm else []
        rows.append([loss.item(), optimizer.param_groups[0]["lr"], *norm])
        optimizer.step()
        if scheduler:
            scheduler.step()
    return np.array(rows)


def rows(steps):
    return np.array([[step.loss, step.learning_rate, *step.metrics.values()] for step in steps])


def trainable(weights):
    return {name: weight.clone().requires_grad_() for name, weight in weights.items()}


def assert_same_weights(ours, theirs, tolerance=2e-5):
    assert ours.keys() == theirs.keys()
    for name, weight in theirs.items():
        np.testing.assert_allclose(ours[name], weight.detach(), atol=tolerance, err_msg=name)


@pytest.mark.parametrize(
    ("optimizer", "schedule", "their_optimizer", "their_schedule"),
    [
        (
            Adam(learning_rate=0.05, betas=(0.8, 0.95), weight_decay=0.3),
            Schedule(warmup_steps=2, decay="cosine", decay_steps=8, final_learning_rate=0.01),
            partial(torch.optim.AdamW, lr=0.05, betas=(0.8, 0.95), weight_decay=0.3),
            partial(transformers.get_scheduler, "cosine_with_min_lr", scheduler_specific_kwargs={"min_lr": 0.01}),
        ),
        (
            Sgd(learning_rate=0.1, momentum=0.7, weight_decay=0.1),
            Schedule(warmup_steps=2, decay="linear", decay_steps=8),
            partial(torch.optim.SGD, lr=0.1, momentum=0.7, weight_decay=0.1),
            partial(transformers.get_scheduler, "linear"),
        ),
    ],
)
def test_schedules_decay_and_clipping_follow_pytorch(weights, optimizer, schedule, their_optimizer, their_schedule):
    data, theirs = {"x": torch.randn(13, 6), "labels": torch.randn(13, 5)}, trainable(weights)
    groups = [{"params": [theirs["w1"], theirs["w2"]]}, {"params": [theirs["b1"]], "weight_decay": 0}]
    their_optimizer = their_optimizer(groups)
    scheduler = their_schedule(their_optimizer, num_warmup_steps=2, num_training_steps=8)
    expected = in_pytorch(
        lambda x, labels: F.mse_loss(mlp(theirs, x), labels), batches(data, 5, 8), their_optimizer, scheduler, 3.5
    )
    assert expected[:, 2].min() < 3.5 < expected[:, 2].max(), "some steps are clipped and some are not"

    model = irc_compiler.parse(MLP).with_loss("mse").with_plan(SHARDED)
    recipe = {"optimizer": optimizer, "schedule": schedule, "clip_norm": 3.5, "no_weight_decay": "b*"}
    training = Training(model, weights, wrt="*", **recipe)
    np.testing.assert_allclose(rows(training.run(data, batch=5, steps=8)), expected, rtol=1e-4)
    assert_same_weights(training.weights(), theirs)


def test_ignored_labels_frozen_weights_and_batches_of_any_size(weights):
    model = irc_compiler.parse(MLP).with_loss("cross-entropy", ignored_label=3)
    training, theirs = Training(model, weights, wrt="w2"), {"w2": weights["w2"].clone().requires_grad_()}
    given = [{"x": torch.randn(len(it), 6), "labels": torch.tensor(it)} for it in ([0, 3, 4, 1], [2], [3, 3, 1])]
    expected = in_pytorch(
        lambda x, labels: F.cross_entropy(mlp(weights | theirs, x), labels, ignore_index=3),
        given,
        torch.optim.Adam(theirs.values()),
    )
    np.testing.assert_allclose(rows(map(training.step, given)), expected, rtol=1e-5)
    assert_same_weights(training.weights(), theirs, 1e-6)

    assert training.step({"x": torch.randn(2, 6), "labels": [3, 3]}).loss == 0
    with pytest.raises(irc_compiler.RunError, match="out of range"):
        training.step({"x": torch.randn(1, 6), "labels": [-1]})


@pytest.mark.parametrize("element", ["f32", "bf16"])
def test_bf16_follows_autocast_and_keeps_updates_that_bf16_would_lose(weights, element):
    weights = {name: weight.bfloat16().float() for name, weight in weights.items()}
    data, theirs = {"x": torch.randn(16, 6).bfloat16().float(), "labels": torch.randn(16, 5)}, trainable(weights)

    def loss_of(x, labels):
        with torch.autocast("cpu", torch.bfloat16):
            return F.mse_loss(mlp(theirs, x), labels)

    expected = in_pytorch(loss_of, batches(data, 8, 4), torch.optim.SGD(theirs.values(), lr=1e-4))
    model = irc_compiler.parse(MLP.replace("f32", element)).with_loss("mse").with_plan(SHARDED)
    training = Training(model, weights, wrt="*", optimizer=Sgd(learning_rate=1e-4), bf16=True)
    losses = rows(training.run(data, batch=8, steps=4))[:, 0]
    np.testing.assert_allclose(losses, expected[:, 0], rtol=1e-2)
    in_f32 = F.mse_loss(mlp(weights, data["x"][:8]), data["labels"][:8]).item()
    assert abs(losses[0] / in_f32 - 1) > 1e-5, "the products were rounded"
    for name, ours in training.weights().items():
        change, expected_change = ours - weights[name].numpy(), (theirs[name] - weights[name]).detach().numpy()
        assert ours.dtype == np.float32
        np.testing.assert_allclose(change, expected_change, atol=0.03 * np.abs(expected_change).max())


def test_a_resumed_run_goes_on_as_if_it_had_not_stopped(weights, tmp_path):
    model, data = irc_compiler.parse(MLP).with_loss("mse"), {"x": torch.randn(7, 6), "labels": torch.randn(7, 5)}
    recipe, order = {"wrt": "*", "schedule": Schedule(warmup_steps=4)}, {"batch": 3, "shuffle": True, "seed": 5}
    seen = []
    expected = Training(model, weights, **recipe).run(data, steps=6, progress=seen.append, **order)
    assert seen == expected

    first = Training(model.with_plan(SHARDED), weights, checkpoints=Checkpoints(tmp_path), **recipe)
    steps = first.run(data, steps=2, **order)
    second = Training(model, checkpoints=Checkpoints(tmp_path, resume=True), **recipe)
    assert second.steps_taken == 2
    np.testing.assert_allclose(rows(steps + second.run(data, steps=6, **order)), rows(expected), rtol=1e-5)
    with pytest.raises(irc_compiler.FileError, match="another run has written"):
        first.run(data, steps=3, **order)
    assert load_file(tmp_path / "step-6/rank-0.safetensors")["w1.m"].shape == (6, 7)


def test_the_command_trains_an_onnx_language_model_whose_weights_pytorch_loads(repository, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(repository / "examples/finetune")
    import finetune

    torch.manual_seed(0)
    config = transformers.GPT2Config(vocab_size=50, n_positions=16, n_embd=16, n_layer=2, n_head=2)
    model = transformers.GPT2LMHeadModel(config).eval()
    ours, tokens = copy.deepcopy(model), torch.randint(50, (10, 9))
    data = {"input_ids": tokens, "labels": tokens.masked_fill(torch.rand(10, 9) < 0.3, -100)}
    finetune.export(model, tmp_path / "model.onnx")
    np.savez(tmp_path / "data.npz", **data)
    (tmp_path / "plan.toml").write_text(STAGES)
    flags = "--loss next-token --optimizer sgd --learning-rate 0.5 --momentum 0.9 --clip-norm 1 --batch 4 --steps 5"
    files = "model.onnx --data data.npz --plan plan.toml -o trained.safetensors"
    command = [sys.executable, "-m", "irc_compiler", "train", *files.split(), *flags.split(), "--wrt=transformer.*"]
    printed = subprocess.check_output([*command, "--json"], cwd=tmp_path, text=True)

    optimizer = torch.optim.SGD(model.parameters(), lr=0.5, momentum=0.9)
    expected = in_pytorch(lambda **batch: model(**batch).loss, batches(data, 4, 5), optimizer, clip_norm=1)
    steps = [[step["loss"], step["gradient_norm"]] for step in map(json.loads, printed.splitlines())]
    np.testing.assert_allclose(steps, expected[:, [0, 2]], rtol=1e-4)
    missing, unexpected = ours.load_state_dict(load_file(tmp_path / "trained.safetensors"), strict=False)
    assert (missing, unexpected) == (["lm_head.weight"], []), "the head is tied to the embedding"
    assert_same_weights(ours.state_dict(), model.state_dict(), 1e-4)
