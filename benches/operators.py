"""Times each ONNX operator alone, at a size that models use, beside ONNX Runtime. Prints those that are far behind."""

import argparse
import fnmatch
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from operator_cases import CASES, Case, untimed

FAR_BEHIND = 1.5
SECONDS_EACH = 0.2


def time_peer(file: Path, case: Case) -> tuple[float, list[Any]]:
    session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    times: list[float] = []
    while len(times) < 5 or sum(times) < SECONDS_EACH:
        start = time.perf_counter()
        results = session.run(None, case.feeds)
        times.append(time.perf_counter() - start)
    return 1e3 * min(times), results


def race(irc: Path, case: Case, scratch: Path) -> tuple[float, float]:
    """The best times of irc and of ONNX Runtime, in milliseconds."""
    file, inputs, outputs = scratch / "model.onnx", scratch / "in.npz", scratch / "out.npz"
    onnx.save(case.model, file)
    feeds: dict[str, Any] = case.feeds
    np.savez(inputs, **feeds)
    theirs, expected = time_peer(file, case)
    subprocess.run([irc, "run", file, "--inputs", inputs, "-o", outputs], check=True, stdout=subprocess.DEVNULL)
    for got, want in zip(np.load(outputs).values(), expected, strict=True):
        error = np.abs(got.astype(np.float64) - want).max(initial=0) if got.shape == want.shape else np.inf
        allowed = 1e-3 * np.abs(want.astype(np.float64)).max(initial=0) if want.dtype.kind == "f" else case.steps
        if not (case.is_random or error <= allowed):
            sys.exit(f"{case.name}: irc and ONNX Runtime disagree")
    runs = str(int(np.clip(1e3 * SECONDS_EACH / theirs, 5, 200)))
    ours = json.loads(subprocess.check_output([irc, "bench", file, "--inputs", inputs, "--json", "--runs", runs]))
    return ours["min_ms"], theirs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--irc", type=Path, default=Path("target/release/irc"))
    parser.add_argument("--only", nargs="+", default=["*"], metavar="GLOB", help="the cases to time")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="where the last case's files stay")
    args = parser.parse_args()
    onnxruntime.set_default_logger_severity(3)
    times = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, make in CASES.items():
            if any(fnmatch.fnmatch(name, pattern) for pattern in args.only):
                times[name] = ours, theirs = race(args.irc, make(), args.keep or Path(folder))
                print(f"{name}: {ours:.3f} ms, {ours / theirs:.2f}x ONNX Runtime's time", file=sys.stderr)
    if not times:
        sys.exit("no case matches")
    print("|  | irc, ms | onnxruntime, ms | behind |\n| --- | ---: | ---: | ---: |")
    for name, (ours, theirs) in sorted(times.items(), key=lambda entry: entry[1][1] / entry[1][0]):
        if ours > FAR_BEHIND * theirs:
            print(f"| {name} | {ours:.2f} | {theirs:.2f} | {ours / theirs:.1f}x |")
    lead = statistics.geometric_mean(theirs / ours for ours, theirs in times.values())
    print(f"\nOver all {len(times)} cases, irc runs {lead:.2f}x as fast. Not timed: {', '.join(untimed())}.")


if __name__ == "__main__":
    main()
