"""Answers a question with the model that `export_step.py` wrote, a token at a time."""

import argparse
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import irc_compiler

Arrays = dict[str, np.ndarray]
Step = Callable[[Arrays], Arrays]


def empty_cache(program: irc_compiler.Program, capacity: int) -> Arrays:
    arguments = program.bind_dims(B=1, C=capacity).arguments
    state = {name: ty for name, ty in arguments.items() if name.startswith(("keys.", "values."))}
    return {name: np.zeros([int(size) for size in ty.shape], np.float32) for name, ty in state.items()}


def on_irc(program: irc_compiler.Program, cache: Arrays) -> Step:
    return program.assume("T <= C").compile().session(cache).step


def on_onnx_runtime(file: Path, cache: Arrays) -> Step:
    import onnxruntime

    session, state = onnxruntime.InferenceSession(file), dict(cache)

    def step(inputs: Arrays) -> Arrays:
        logits, *updated = session.run(["logits", *(f"next_{name}" for name in cache)], inputs | state)
        state.update(zip(cache, updated, strict=True))
        return {"logits": logits}

    return step


def greedy(step: Step, prompt: list[int], count: int) -> Iterator[int]:
    """The likeliest next token, so many times. The first step reads the whole prompt."""
    new = prompt
    for total in range(len(prompt), len(prompt) + count):
        logits = step({"input_ids": np.array([new]), "attention_mask": np.ones((1, total), bool)})["logits"]
        new = [int(logits[0].argmax())]
        yield new[0]


def main() -> None:
    import transformers

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("question", nargs="?", default="What is a compiler?")
    parser.add_argument("--tokens", type=int, default=64, help="the most to generate")
    parser.add_argument("--compare", action="store_true", help="run the same loop on ONNX Runtime too")
    args = parser.parse_args()
    tokenizer, file = transformers.AutoTokenizer.from_pretrained(args.folder), args.folder / "model.onnx"
    chat = [{"role": "user", "content": args.question}]
    prompt = tokenizer.encode(tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False))
    program = irc_compiler.load(file)
    cache = empty_cache(program, len(prompt) + args.tokens)

    engines: dict[str, Callable[[], Step]] = {"irc": lambda: on_irc(program, cache)}
    if args.compare:
        engines["ONNX Runtime"] = lambda: on_onnx_runtime(file, cache)
    for name, start in engines.items():
        answer, times = [], [time.perf_counter()]
        for token in greedy(start(), prompt, args.tokens):
            answer.append(token)
            times.append(time.perf_counter())
            if token == tokenizer.eos_token_id:
                break
        first, *later = np.diff(times)
        pace = f", then {1e3 * statistics.median(later):.1f} ms a token" if later else ""
        print(f"{tokenizer.decode(answer, skip_special_tokens=True)}\n[{name}: the first token in {first:.1f} s{pace}]")


if __name__ == "__main__":
    main()
