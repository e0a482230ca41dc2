"""Counts the collectives in a program that XLA has compiled, and the bytes that they bring to one device.

The bytes are those of irc's `comm_bytes`. A collective in a loop counts once.
"""

import math
import re
from collections import Counter
from typing import NamedTuple

KINDS = "all-reduce|all-gather|reduce-scatter|all-to-all|collective-permute"
COLLECTIVE = re.compile(rf" = (?P<results>.*?) (?P<kind>{KINDS})(?:-start)?\((?P<rest>.*)")
ARRAY = re.compile(r"[a-z]+(?P<bits>\d*)\[(?P<dims>[\d,]*)\]")


class Traffic(NamedTuple):
    bytes: int
    counts: Counter[str]


def traffic(hlo: str) -> Traffic:
    total, counts = 0.0, Counter[str]()
    for collective in COLLECTIVE.finditer(hlo):
        kind, size = collective["kind"], _bytes(collective["results"])
        counts[kind] += 1
        if kind == "collective-permute":
            total += size
            continue
        devices = _group_size(collective["rest"])
        # A device has its own share of the result already; that of a reduce-scatter is all of it.
        total += size * (devices - 1) / devices * {"all-reduce": 2, "reduce-scatter": devices}.get(kind, 1)
    return Traffic(round(total), counts)


def _bytes(types: str) -> int:
    def of_array(array: re.Match[str]) -> int:
        return int(array["bits"] or 8) // 8 * math.prod(int(dim) for dim in array["dims"].split(",") if dim)

    return sum(map(of_array, ARRAY.finditer(types)))


def _group_size(attributes: str) -> int:
    """XLA writes groups as lists, as a reshaped range, or as axes of a mesh."""
    groups = attributes.partition("replica_groups=")[2]
    if listed := re.match(r"\{\{([\d,]+)\}", groups):
        return listed[1].count(",") + 1
    if ranged := re.match(r"\[\d+,(\d+)\]<=", groups):
        return int(ranged[1])
    if mesh := re.match(r"mesh\[(.*?)\].*?\{(.*?)\}", groups):
        sizes = dict(re.findall(r"'(\w+)'=(\d+)", mesh[1]))
        return math.prod(int(part or sizes[axis]) for axis, part in re.findall(r"'(\w+)'(?::\(\d+\)(\d+))?", mesh[2]))
    raise ValueError(f"cannot read the groups of {attributes}")
