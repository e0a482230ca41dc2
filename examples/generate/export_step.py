"""Exports one step of a Llama-like language model to ONNX, with a KV cache that is updated in place.

`keys.N` and `values.N` have room for `C` tokens. A step writes its `S` new tokens behind the earlier ones, and attends
to all `T` so far. `next_keys.N` and `next_values.N` are the caches after it.
"""

import argparse
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor


class Cache:
    """Stands in for the cache of `transformers`, which would grow by concatenation."""

    def __init__(self, tensors: list[Tensor], positions: Tensor, total: int) -> None:
        self.tensors, self.positions, self.total = tensors, positions, total

    def update(self, keys: Tensor, values: Tensor, layer: int, **_: Any) -> tuple[Tensor, Tensor]:
        return self.write(2 * layer, keys), self.write(2 * layer + 1, values)

    def write(self, number: int, new: Tensor) -> Tensor:
        self.tensors[number] = self.tensors[number].scatter(2, self.positions[:, None].expand_as(new), new)
        return self.tensors[number].narrow(2, 0, self.total)


class Step(torch.nn.Module):
    """The logits of the next token, and the new caches."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Tensor, attention_mask: Tensor, caches: list[Tensor]) -> tuple[Tensor, ...]:
        new, total = input_ids.shape[1], attention_mask.shape[1]
        positions = torch.arange(new) + (total - new)
        is_visible = (torch.arange(total) <= positions[:, None]) & attention_mask[:, None, None, :]
        cache = Cache(list(caches), positions, total)
        result = self.model(
            input_ids,
            attention_mask=torch.where(is_visible, 0.0, torch.finfo(torch.float32).min),
            position_ids=positions[None],
            past_key_values=cache,
            logits_to_keep=1,
        )
        return result.logits[:, 0], *cache.tensors


def export(model: Any, path: Path) -> None:
    config = model.config
    names = [f"{kind}.{layer}" for layer in range(config.num_hidden_layers) for kind in ("keys", "values")]
    # The exporter takes sizes of 1 to be fixed, and equal ones to be the same.
    batch, new, total, capacity = 2, 5, 7, 11
    caches = [torch.zeros(batch, config.num_key_value_heads, capacity, config.head_dim) for _ in names]
    torch.onnx.export(
        Step(model).eval(),
        (torch.zeros(batch, new, dtype=torch.int64), torch.ones(batch, total, dtype=torch.bool), caches),
        path,
        input_names=["input_ids", "attention_mask", *names],
        output_names=["logits", *(f"next_{name}" for name in names)],
        dynamic_shapes=({0: "B", 1: "S"}, {0: "B", 1: "T"}, [{0: "B", 2: "C"} for _ in names]),
        verbose=False,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="gets model.onnx and the tokenizer")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a name on the hub, or a folder")
    args = parser.parse_args()
    transformers.AutoTokenizer.from_pretrained(args.model).save_pretrained(args.folder)
    model = transformers.AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32)
    export(model, args.folder / "model.onnx")


if __name__ == "__main__":
    main()
