"""Calibrates this machine, and sets the cost model's time for each model beside the measured one."""

import argparse
import json
import re
import tempfile
from pathlib import Path

import numpy as np
import onnx
from compare import output_of


def sizes(file: Path, inputs: Path) -> str:
    """What the inputs make of the model's named dims, for `--dim`."""
    arrays, bound = np.load(inputs), {}
    for info in onnx.load(file).graph.input:
        for dim, size in zip(info.type.tensor_type.shape.dim, arrays[info.name].shape, strict=True):
            if re.fullmatch(r"\w+", dim.dim_param):
                bound[dim.dim_param] = size
    return ",".join(f"{name}={size}" for name, size in bound.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--irc", type=Path, default=Path("target/release/irc"))
    parser.add_argument("--models", type=Path, required=True, help="the folder that models.py filled")
    args = parser.parse_args()
    print("|  | estimated, ms | measured, ms | error |\n| --- | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as folder:
        cluster = Path(folder, "here.toml")
        output_of(args.irc, "calibrate", "-o", cluster)
        for file in sorted(args.models.glob("*.onnx")):
            inputs = file.with_suffix(".0.in.npz")
            model = [file, "--dim", sizes(file, inputs)]
            stats = json.loads(output_of(args.irc, *model, "--cluster", cluster, "--pass=fusion", "--emit=stats"))
            measured = json.loads(output_of(args.irc, "bench", *model, "--inputs", inputs, "--json"))["median_ms"]
            estimated = 1e3 * stats["step_seconds"]
            print(f"| {file.stem} | {estimated:.1f} | {measured:.1f} | {estimated / measured - 1:+.0%} |")


if __name__ == "__main__":
    main()
