"""Exports a Hugging Face GPT-2 to ONNX, with a symbolic batch size and sequence length.

    pip install torch transformers onnx onnxscript
    python export.py distilbert/distilgpt2 gpt2.onnx
"""

import argparse

import torch
from transformers import AutoModelForCausalLM


class Logits(torch.nn.Module):
    """The model as a function from tokens to logits, with no cache."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: torch.Tensor) -> torch.Tensor:
        return self.model(input_ids=input_ids, use_cache=False).logits


def main() -> None:
    parser = argparse.ArgumentParser(description="Export a GPT-2 to ONNX.")
    parser.add_argument("model", help="a name on the model hub, or a folder")
    parser.add_argument("output", help="the .onnx file to write")
    arguments = parser.parse_args()

    model = AutoModelForCausalLM.from_pretrained(arguments.model)
    batch, length = torch.export.Dim("B"), torch.export.Dim("S", max=model.config.n_positions)
    torch.onnx.export(
        Logits(model).eval(),
        (torch.zeros(2, 8, dtype=torch.int64),),
        arguments.output,
        input_names=["input_ids"],
        output_names=["logits"],
        dynamic_shapes=[{0: batch, 1: length}],
    )


if __name__ == "__main__":
    main()
