"""Sets the cost model beside published steps of Megatron-LM on A100s, and searches a plan for GPT-3."""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import gpt
from gpt import Model, Setup

CLUSTER = Path(__file__).with_name("selene.toml")
UNFUSED = "attention,epilogue,recompute"
GPT3 = Model(12288, 96, 96)

# Korthikanti et al., arXiv 2205.05198, table 5: the batch, and the seconds with full and with selective recomputation.
KORTHIKANTI = [
    ("22B", Model(6144, 64, 48), Setup(8, 1, 1, 1), 4, 1.42, 1.10),
    ("175B", GPT3, Setup(8, 8, 1, 64, chunks=3), 64, 18.13, 13.75),
    ("530B", Model(20480, 128, 105), Setup(8, 35, 1, 280, chunks=3), 280, 49.05, 37.83),
    ("1T", Model(25600, 160, 128), Setup(8, 64, 1, 512), 512, 94.42, 71.49),
]
# Narayanan et al., arXiv 2104.04473, table 1: tensor and pipeline degrees, GPUs, batch, and TFLOP/s on a GPU.
NARAYANAN = [
    ("1.7B", Model(2304, 24, 24), 1, 1, 32, 512, 137),
    ("3.6B", Model(3072, 32, 30), 2, 1, 64, 512, 138),
    ("7.5B", Model(4096, 32, 36), 4, 1, 128, 512, 142),
    ("18.4B", Model(6144, 48, 40), 8, 1, 256, 1024, 135),
    ("39.1B", Model(8192, 64, 48), 8, 2, 512, 1536, 138),
    ("76.1B", Model(10240, 80, 60), 8, 4, 1024, 1792, 140),
    ("145.6B", Model(12288, 96, 80), 8, 8, 1536, 2304, 148),
    ("310.1B", Model(16384, 128, 96), 8, 16, 1920, 2160, 155),
    ("529.6B", Model(20480, 128, 105), 8, 35, 2520, 2520, 163),
    ("1008B", Model(25600, 160, 128), 8, 64, 3072, 3072, 163),
]


class Runner:
    def __init__(self, irc: Path, folder: Path) -> None:
        self.irc, self.folder = irc, folder

    def saved(self, name: str, text: str) -> Path:
        (self.folder / name).write_text(text)
        return self.folder / name

    def run(self, command: list[str], program: str, batch: int, *flags: str | Path) -> str:
        step: list[str | Path] = [self.saved("gpt.ir", program), f"--dim=B={batch}", "--wrt=w.*", "--optimizer=adam"]
        return subprocess.run([self.irc, *command, *step, *flags], check=True, stdout=subprocess.PIPE, text=True).stdout

    def seconds(self, program: str, plan: str, batch: int, *flags: str | Path) -> float:
        printed = self.run(
            [], program, batch, "--plan", self.saved("plan.toml", plan), "--pass=fusion", "--emit=stats", *flags
        )
        return float(json.loads(printed)["step_seconds"])

    def as_megatron(self, model: Model, setup: Setup, batch: int) -> float:
        """In both papers, products were calls of cuBLAS, and the scores of attention went through memory."""
        program = gpt.program(model, needs_whole_layers=setup.recompute == "full")
        return self.seconds(program, gpt.plan(model, setup), batch, "--cluster", CLUSTER, "--no-fuse", UNFUSED)


def report(title: str, rows: list[tuple[str, float, float]]) -> None:
    print(f"\n| {title} | estimated, s | published, s | error |\n| --- | ---: | ---: | ---: |")
    for name, estimated, published in rows:
        print(f"| {name} | {estimated:.2f} | {published:.2f} | {estimated / published - 1:+.1%} |")
    errors = [abs(estimated / published - 1) for _, estimated, published in rows]
    print(f"\nmean error {statistics.mean(errors):.1%}, worst {max(errors):.1%}")


def korthikanti(runner: Runner) -> None:
    rows = []
    for name, model, setup, batch, full, selective in KORTHIKANTI:
        rows.append((f"{name}, full", runner.as_megatron(model, setup, batch), full))
        estimated = runner.as_megatron(model, replace(setup, recompute="selective"), batch)
        rows.append((f"{name}, selective", estimated, selective))
    report("Korthikanti et al.", rows)


def narayanan(runner: Runner) -> None:
    """The paper gives no micro-batch, so each has one sequence, under 1F1B. Seconds follow from its count of work."""
    rows = []
    for name, model, tensor, stages, gpus, batch, teraflops in NARAYANAN:
        s, h, layers, data = gpt.SEQUENCE, model.width, model.layers, gpus // (tensor * stages)
        work = 96 * batch * s * layers * h**2 * (1 + s / (6 * h) + gpt.VOCABULARY / (16 * layers * h))
        estimated = runner.as_megatron(model, Setup(tensor, stages, data, batch // data), batch)
        rows.append((name, estimated, work / (gpus * teraflops * 1e12)))
    report("Narayanan et al.", rows)


def search(runner: Runner) -> None:
    """GPT-3 on 1,024 GPUs at its batch of 1,536, beside the plan of Korthikanti et al. with 16 copies."""
    cluster = runner.saved("1024.toml", CLUSTER.read_text().replace("count = 384", "count = 128"))
    program = gpt.program(GPT3)
    found, start = runner.folder / "found.toml", time.monotonic()
    printed = runner.run(["plan"], program, 1536, "--cluster", cluster, "-o", found)
    print(f"\n{printed}\nThe search took {time.monotonic() - start:.0f} s.")
    published = gpt.plan(GPT3, Setup(8, 8, 16, 96, chunks=3, recompute="selective"))
    theirs = runner.seconds(program, published, 1536, "--cluster", cluster)
    ours = runner.seconds(program, found.read_text(), 1536, "--cluster", cluster)
    print(f"Its plan takes {ours:.2f} s a step, and the published one {theirs:.2f} s.")


def main() -> None:
    parts = {"korthikanti": korthikanti, "narayanan": narayanan, "search": search}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--irc", type=Path, default=Path("target/release/irc"))
    parser.add_argument("--only", choices=parts)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name, part in parts.items():
            if args.only in (None, name):
                part(Runner(args.irc, Path(folder)))


if __name__ == "__main__":
    main()
