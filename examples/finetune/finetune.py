"""Fine-tunes pretrained distilgpt2 under a pipeline, and shows that each step's loss is PyTorch's.

    pip install torch transformers onnx onnxscript
    python finetune.py out

The folder gets the exported model and the trained weights, some 330 MB each.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import load_file

import irc_compiler

HERE = Path(__file__).parent
LEARNING_RATE, CLIP_NORM, WARMUP_STEPS = 1e-4, 1.0, 1
TOLERANCE = 1e-3


class Logits(torch.nn.Module):
    """GPT-2 from tokens to logits, with the names that its parameters have in `transformers`."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.transformer = model.transformer

    def forward(self, input_ids: torch.Tensor) -> torch.Tensor:
        hidden = self.transformer(input_ids=input_ids, use_cache=False).last_hidden_state
        return hidden @ self.transformer.wte.weight.T


def export(model: Any, path: Path) -> None:
    # The exporter's optimiser would merge equal parameters and fold others, and then they could not be trained.
    torch.onnx.export(
        Logits(model).eval(),
        (torch.zeros(2, 8, dtype=torch.int64),),
        path,
        input_names=["input_ids"],
        output_names=["logits"],
        dynamic_shapes=[{0: "B", 1: "S"}],
        optimize=False,
        verbose=False,
    )


def losses_in_pytorch(model: Any, batches: list[torch.Tensor]) -> Iterator[float]:
    optimizer = torch.optim.AdamW(model.parameters(), lr=LEARNING_RATE)
    schedule = transformers.get_constant_schedule_with_warmup(optimizer, WARMUP_STEPS)
    for batch in batches:
        optimizer.zero_grad()
        loss = model(input_ids=batch, labels=batch).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), CLIP_NORM)
        optimizer.step()
        schedule.step()
        yield loss.item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a GPT-2 on the hub, or a folder")
    parser.add_argument("--text", type=Path, default=HERE.parents[1] / "LICENSE", help="what to train on")
    parser.add_argument("--plan", type=Path, default=HERE / "pipeline.toml")
    parser.add_argument("--steps", type=int, default=8)
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--length", type=int, default=32, help="the tokens of an example")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)

    # Without dropout, so that the two can agree.
    model = transformers.GPT2LMHeadModel.from_pretrained(args.model).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(args.model)
    tokens = torch.tensor(tokenizer.encode(" ".join(args.text.read_text().split()), verbose=False))
    examples = tokens.unfold(0, args.length, args.length)
    batches = list(examples[torch.arange(args.steps * args.batch) % len(examples)].split(args.batch))

    export(model, args.folder / "model.onnx")
    program = irc_compiler.load(args.folder / "model.onnx", dims={"B": args.batch, "S": args.length})
    training = irc_compiler.Training(
        program.with_loss("next-token", labels="input_ids").with_plan(args.plan),
        wrt="transformer.*",
        optimizer=irc_compiler.Adam(learning_rate=LEARNING_RATE, weight_decay=0.01),
        schedule=irc_compiler.Schedule(warmup_steps=WARMUP_STEPS),
        clip_norm=CLIP_NORM,
    )

    print("step  irc      PyTorch")
    for batch, theirs in zip(batches, losses_in_pytorch(model, batches), strict=True):
        step = training.step({"input_ids": batch})
        print(f"{step.number:4}  {step.loss:.5f}  {theirs:.5f}", flush=True)
        if abs(step.loss / theirs - 1) > TOLERANCE:
            sys.exit("the losses differ")

    training.write_weights(args.folder / "trained.safetensors")
    tuned = transformers.GPT2LMHeadModel.from_pretrained(args.model).eval()
    # The head is the embedding, and so is not in the file.
    tuned.load_state_dict(load_file(args.folder / "trained.safetensors"), strict=False)
    ours, theirs = (each(input_ids=batches[0], labels=batches[0]).loss.item() for each in (tuned, model))
    print(f"PyTorch's loss on the first batch is {ours:.5f} with irc's weights, and {theirs:.5f} with its own")
    if abs(ours / theirs - 1) > TOLERANCE:
        sys.exit("the weights differ")


if __name__ == "__main__":
    main()
