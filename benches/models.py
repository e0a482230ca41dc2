"""Exports the pretrained models of the comparison to ONNX, with symbolic sizes, and an input for each."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

# For each input, its data and the names of its symbolic dims.
Inputs = dict[str, tuple[torch.Tensor, dict[int, str]]]
TOKENS = {0: "B", 1: "S"}
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"


def tokens(config: Any, batch: int, length: int) -> Inputs:
    return {"input_ids": (torch.randint(0, config.vocab_size, (batch, length)), TOKENS)}


def masked_tokens(config: Any, batch: int, length: int) -> Inputs:
    return tokens(config, batch, length) | {"attention_mask": (torch.ones(batch, length).long(), TOKENS)}


def sentences(config: Any, batch: int, length: int) -> Inputs:
    return masked_tokens(config, batch, length) | {"token_type_ids": (torch.zeros(batch, length).long(), TOKENS)}


def next_token(config: Any, batch: int, past: int) -> Inputs:
    # The exporter takes a size of 1 to be fixed, so only the timed input has a single new token.
    length = 1 if batch == 1 else 3
    inputs = tokens(config, batch, length)
    inputs["attention_mask"] = (torch.ones(batch, past + length).long(), {0: "B", 1: "P + S"})
    shape = (batch, config.num_key_value_heads, past, config.head_dim)
    for layer in range(config.num_hidden_layers):
        inputs |= {f"past.{layer}.{kind}": (torch.randn(shape), {0: "B", 2: "P"}) for kind in ("key", "value")}
    return inputs


def images(config: Any, batch: int, length: int) -> Inputs:
    return {"pixel_values": (torch.randn(batch, 3, 224, 224), {0: "B"})}


MODELS: dict[str, tuple[Any, str, Callable[[Any, int, int], Inputs]]] = {
    "gpt2": (transformers.AutoModelForCausalLM, "distilbert/distilgpt2", tokens),
    "bert": (transformers.AutoModel, "google-bert/bert-base-uncased", sentences),
    "llama": (transformers.AutoModelForCausalLM, SMOLLM, masked_tokens),
    "llama_decode": (transformers.AutoModelForCausalLM, SMOLLM, next_token),
    "vit": (transformers.AutoModelForImageClassification, "google/vit-base-patch16-224", images),
    "resnet": (transformers.AutoModelForImageClassification, "microsoft/resnet-50", images),
}


class Positional(torch.nn.Module):
    """A model as a function from tensors to tensors."""

    def __init__(self, model: Any, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        named: dict[str, Any] = dict(zip(self.names, tensors, strict=True))
        past = [named.pop(name) for name in self.names if name.startswith("past.")]
        if not past:
            return tuple(value for value in self.model(**named).values() if isinstance(value, torch.Tensor))
        cache = transformers.DynamicCache(config=self.model.config)
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        result = self.model(**named, past_key_values=cache, use_cache=True)
        return result.logits, *(part for layer in result.past_key_values.layers for part in (layer.keys, layer.values))


def export(name: str, folder: Path) -> None:
    kind, source, make_inputs = MODELS[name]
    torch.manual_seed(0)
    model = kind.from_pretrained(source, dtype=torch.float32).eval()
    model.config.use_cache = False
    example = make_inputs(model.config, 5, 9)
    tensors, dims = zip(*example.values(), strict=True)
    module = Positional(model, list(example)).eval()
    program = torch.onnx.export(module, tensors, input_names=list(example), dynamic_shapes=(dims,), verbose=False)
    assert program is not None
    timed: dict[str, Any] = {key: data.numpy() for key, (data, _) in make_inputs(model.config, 1, 128).items()}
    np.savez(folder / f"{name}.0.in.npz", **timed)
    program.save(folder / f"{name}.onnx", external_data=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(MODELS))
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for name in args.names:
        if not (args.folder / f"{name}.onnx").exists():
            export(name, args.folder)


if __name__ == "__main__":
    main()
