"""Times a training step through `torch.compile` with irc, beside eager PyTorch and Inductor, and prints a table.

Each runs in a process of its own, on all cores, with static shapes and no cache.
"""

import argparse
import json
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers
from compare import KEEP_MEMORY, Race, output_of, table
from peer import timed

VOCABULARY = 8000
Step = tuple[torch.nn.Module, dict[str, torch.Tensor]]


def text(batch: int, length: int) -> dict[str, torch.Tensor]:
    ids = torch.randint(3, VOCABULARY, (batch, length))
    mask = torch.ones_like(ids)
    mask[0, -2:] = 0
    return {"input_ids": ids, "attention_mask": mask, "labels": ids.roll(1)}


def llama() -> Step:
    config = transformers.LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=512,
        intermediate_size=1408,
        num_hidden_layers=2,
        num_attention_heads=8,
        num_key_value_heads=4,
        use_cache=False,
    )
    return transformers.LlamaForCausalLM(config), text(2, 512)


def bert() -> Step:
    config = transformers.BertConfig(
        vocab_size=VOCABULARY, hidden_size=384, intermediate_size=1536, num_hidden_layers=2, num_attention_heads=12
    )
    return transformers.BertForMaskedLM(config), text(8, 128)


def resnet() -> Step:
    config = transformers.ResNetConfig(hidden_sizes=[64, 128, 256], depths=[1, 1, 1], layer_type="basic")
    images = {"pixel_values": torch.randn(8, 3, 128, 128), "labels": torch.randint(2, (8,))}
    return transformers.ResNetForImageClassification(config), images


STEPS: dict[str, Callable[[], Step]] = {step.__name__: step for step in (llama, bert, resnet)}
ENGINES: dict[str, Callable[[Any], Any]] = {
    "irc": lambda model: torch.compile(model, backend="irc", options={"strict": True, "cache": False}),
    "eager": lambda model: model,
    "inductor": torch.compile,
}


def measure(name: str, engine: str) -> dict[str, float]:
    torch.manual_seed(0)
    model, inputs = STEPS[name]()
    forward = ENGINES[engine](model.train())
    ENGINES[engine](lambda x: x + 1)(torch.ones(64, requires_grad=True))  # start-up is not compile time

    def step() -> None:
        model.zero_grad()
        forward(**inputs).loss.backward()

    times = [timed(step)[0] for _ in range(14)]
    gradients = [parameter.grad.norm() for parameter in model.parameters() if parameter.grad is not None]
    norm = torch.stack(gradients).norm().item()
    return {"compile_ms": times[0], "median_ms": statistics.median(times[4:]), "gradient_norm": norm}


def race(name: str) -> Race:
    times = {}
    for engine in ENGINES:
        with tempfile.TemporaryDirectory() as cache:
            environment = KEEP_MEMORY | {"TORCHINDUCTOR_CACHE_DIR": cache}
            times[engine] = json.loads(output_of(sys.executable, Path(__file__), name, engine, environment=environment))
    ours, eager = times.pop("irc"), times["eager"]
    # Dropout's masks differ, so the gradients agree only roughly.
    if not abs(ours["gradient_norm"] / eager["gradient_norm"] - 1) < 0.05:
        sys.exit(f"{name}: irc and eager PyTorch disagree on the gradients")
    # Only Inductor has anything to get ready.
    eager["compile_ms"] = float("inf")
    return Race(name, ours, times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", nargs="?", choices=STEPS, help="by default, all")
    parser.add_argument("engine", nargs="?", choices=ENGINES, help="times only this one, and prints JSON")
    args = parser.parse_args()
    if args.engine:
        print(json.dumps(measure(args.step, args.engine)))
    else:
        print(table([race(name) for name in ([args.step] if args.step else STEPS)]))


if __name__ == "__main__":
    main()
