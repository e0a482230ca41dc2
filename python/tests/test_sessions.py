"""State that stays in place: caches and training."""

import importlib
import resource
from functools import partial

import numpy as np
import pytest
import torch
import transformers

import irc_compiler


def test_a_cache_is_written_in_place():
    program = irc_compiler.parse(
        """func f(%cache: f32[C, 4], %at: i64[1], %row: f32[1, 4]) {
             %written = scatter(%cache, %at, %row)
             %first = slice(%written, axes = [0], starts = [0], ends = [3])
             return %first, %written
           }"""
    )
    initial = np.zeros((1 << 22, 4), np.float32)
    session = program.with_state({"cache": "written"}).compile().session({"cache": initial})
    session.step({"at": [0], "row": np.ones((1, 4))})
    faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    first = session.step({"at": [2], "row": np.full((1, 4), 3.0)})["first"]
    # A copy would touch 32 new huge pages, or many more small ones.
    assert resource.getrusage(resource.RUSAGE_SELF).ru_minflt - faults < 32
    assert first[:, 0].tolist() == [1, 0, 3] and not initial.any()
    with pytest.raises(irc_compiler.RunError, match="out of range"):
        session.step({"at": [1 << 22], "row": np.ones((1, 4))})
    assert session.state()["cache"].sum() == 16


def test_sessions_of_one_executable_keep_apart():
    program = irc_compiler.parse(
        "func f(%past: i64[P], %new: i64[S]) { %next_past = concat(%past, %new) return %next_past }"
    )
    executable = program.compile()
    sessions = [executable.session({"past": np.zeros(0, np.int64)}) for _ in range(2)]
    for token in range(5):
        assert sessions[token % 2].step({"new": [token]}) == {}
    sessions[0].state()["past"][:] = 9
    assert [session.state()["past"].tolist() for session in sessions] == [[0, 2, 4], [1, 3]]


def test_the_example_generates_what_transformers_does(repository, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(repository / "examples/generate")
    export, generate = map(importlib.import_module, ["export_step", "generate"])
    torch.manual_seed(0)
    sizes = {"vocab_size": 99, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 1}
    config = transformers.LlamaConfig(**sizes, num_attention_heads=4, num_key_value_heads=2, initializer_range=0.5)
    model, prompt = transformers.LlamaForCausalLM(config).eval(), [5, 17, 3, 40]
    expected = model.generate(torch.tensor([prompt]), max_new_tokens=12, do_sample=False, eos_token_id=None)[0, 4:]

    export.export(model, tmp_path / "model.onnx")
    program = irc_compiler.load(tmp_path / "model.onnx")
    step = generate.on_irc(program, generate.empty_cache(program, capacity=20))
    assert list(generate.greedy(step, prompt, 12)) == expected.tolist() and len(set(expected.tolist())) > 5


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (irc_compiler.Adam(learning_rate=0.1, weight_decay=0.2), partial(torch.optim.AdamW, lr=0.1, weight_decay=0.2)),
        (irc_compiler.Sgd(learning_rate=0.1, momentum=0.5), partial(torch.optim.SGD, lr=0.1, momentum=0.5)),
        ("adam", torch.optim.Adam),
    ],
)
def test_sharded_training_follows_pytorch(ours, theirs):
    model = irc_compiler.parse(
        """mesh world = [dp = 2, tp = 2]
           func f(%x: f32[B@dp, 4] on world, %w: f32[4, 3@tp] on world) {
             %y = matmul(%x, %w)
             %a = tanh(%y)
             %loss = mean(%a)
             return %loss
           }"""
    )
    torch.manual_seed(0)
    w = torch.randn(4, 3, requires_grad=True)
    step, state = model.run_passes("grad", wrt="w").with_optimizer(ours, {"w": w})
    session, optimizer = step.compile().session(state), theirs([w])
    for rows in (5, 1, 8):
        x = torch.randn(rows, 4)
        optimizer.zero_grad()
        (loss := (x @ w).tanh().mean()).backward()
        optimizer.step()
        assert session.step({"x": x})["loss"] == pytest.approx(loss.item(), abs=1e-5)
    np.testing.assert_allclose(session.state()["w"], w.detach(), atol=1e-5)
