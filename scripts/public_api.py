#!/usr/bin/env python3
"""List what `cargo doc` shows of the library, one item a line, or hold that against the lists in a folder.

In the folder, `current.txt` must equal the list, and every item of each `released-*.txt` must still be in it.
"""

import argparse
import difflib
import html
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

# What follows from other traits, for every type.
DERIVED_SECTION = '<h2 id="blanket-implementations"'
# Auto traits that are unstable, and so no promise.
UNSTABLE_TRAITS = ("Freeze", "UnsafeUnpin")

DECLARATION = re.compile(r'<pre class="rust item-decl">(.*?)</pre>', re.S)
MEMBER = re.compile(
    r'<h[34] class="code-header">(.*?)</h[34]>|<span id="(?:structfield|variant)\.[^"]*".*?<code>(.*?)</code>', re.S
)


def documentation() -> Path:
    subprocess.run(
        ["cargo", "doc", "--quiet", "--no-deps", "--all-features", "--lib", "-p", "irc-compiler"], check=True
    )
    metadata = subprocess.check_output(["cargo", "metadata", "--format-version=1", "--no-deps"])
    return Path(json.loads(metadata)["target_directory"]) / "doc" / "irc"


def plain(markup: str) -> str:
    """The text of some HTML on one line, however rustdoc wrapped it."""
    text = html.unescape(re.sub(r"<[^>]+>", "", markup.replace('<div class="where">', " ")))
    text = " ".join(text.replace("\N{CIRCLED LATIN SMALL LETTER I}", "").split())
    return text.replace("( ", "(").replace(", )", ")").replace("]pub", "] pub").removesuffix(",")


def items(page: str) -> Iterator[str]:
    """The declaration on a page, then its fields, variants, inherent items and the traits that it implements."""
    for declaration in DECLARATION.findall(page):
        yield plain(declaration).split(" {")[0]
    in_trait_implementation = False
    for heading, field in MEMBER.findall(page.split(DERIVED_SECTION)[0]):
        item = plain(heading or field)
        if item.startswith("impl"):
            in_trait_implementation = " for " in item
            is_promise = "!" not in item and not any(f" {name} for " in item for name in UNSTABLE_TRAITS)
            if in_trait_implementation and is_promise:
                yield item
        elif not in_trait_implementation:
            yield item


def public_items(folder: Path) -> list[str]:
    lines: set[str] = set()
    for link in re.findall(r'<li><a href="([^"#]+\.html)">', (folder / "all.html").read_text()):
        page = Path(link)
        name = "::".join(["irc", *page.parent.parts, page.name.split(".")[1]])
        lines.update(f"{name}: {item}" for item in items((folder / page).read_text()))
    return sorted(lines)


def faults(lines: list[str], folder: Path) -> Iterator[str]:
    for released in sorted(folder.glob("released-*.txt")):
        for line in sorted(set(released.read_text().splitlines()) - set(lines)):
            yield f"{released} promises: {line}"
    current = folder / "current.txt"
    yield from difflib.unified_diff(current.read_text().splitlines(), lines, str(current), "now", lineterm="", n=0)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", type=Path, metavar="FOLDER", help="compare instead of printing")
    arguments = parser.parse_args()
    lines = public_items(documentation())
    if arguments.check is None:
        print("\n".join(lines))
        return 0
    found = list(faults(lines, arguments.check))
    if found:
        print("\n".join(found), f"If the additions are meant: {sys.argv[0]} > {arguments.check}/current.txt", sep="\n")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
