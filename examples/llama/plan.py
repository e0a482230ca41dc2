"""Finds a plan for training Llama 3 8B, from its configuration alone. No weight is loaded or allocated."""

import argparse
from pathlib import Path

import torch
import transformers

import irc_compiler

CONFIG = transformers.LlamaConfig(
    vocab_size=128256,
    hidden_size=4096,
    intermediate_size=14336,
    num_hidden_layers=32,
    num_attention_heads=32,
    num_key_value_heads=8,
    max_position_embeddings=8192,
    use_cache=False,
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plan", type=Path, help="the file to write")
    parser.add_argument("--cluster", type=Path, default=Path(__file__).parents[1] / "clusters/h100_cluster.toml")
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--length", type=int, default=4096)
    args = parser.parse_args()

    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(CONFIG, dtype=torch.bfloat16)
        ids = torch.zeros(2, 8, dtype=torch.int64)
    inputs = {"input_ids": ids, "labels": ids}
    program = irc_compiler.from_torch(model, kwargs=inputs, dims=dict.fromkeys(inputs, ["B", "S"]))
    sizes = {"B": args.batch, "S": args.length}
    search = program.search_plan(cluster=args.cluster, sizes=sizes, wrt="*.weight", optimizer="adamw")
    args.plan.write_text(search.plan)
    print(search)


if __name__ == "__main__":
    main()
