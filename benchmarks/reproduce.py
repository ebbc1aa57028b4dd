"""Run the commands of docs/benchmarks.md in turn, each under its heading. Run by `make benchmarks`.

Usage: python benchmarks/reproduce.py [SECTION ...]

It exits with 1 if any of them did, as one does when it misses a target.
"""

import shlex
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs" / "benchmarks.md"


def commands(page: str) -> Iterator[tuple[list[str], list[str]]]:
    """The words of each command that runs a benchmark, after the headings that it stands under."""
    tokens, headings = MarkdownIt().parse(page), []
    for index, token in enumerate(tokens):
        if token.type == "heading_open":
            headings = [*headings[: int(token.tag[1]) - 1], tokens[index + 1].content]
        elif token.type == "fence":
            for line in token.content.splitlines():
                if "python benchmarks/" in line:
                    yield headings[1:], shlex.split(line, comments=True)


def main(sections: list[str]) -> str | None:
    found = list(commands(PAGE.read_text(encoding="utf-8")))
    known = dict.fromkeys(headings[0] for headings, _ in found)
    if unknown := set(sections) - set(known):
        return f"There is no section {min(unknown)}. Choose from: {', '.join(known)}."
    failed = []
    for headings, words in found:
        if headings[0] in (sections or known):
            print(f"\n== {': '.join(headings)}\n$ {shlex.join(words)}", flush=True)
            if subprocess.call([sys.executable if word == "python" else word for word in words], cwd=ROOT):
                failed.append(shlex.join(words))
    return "\nThese failed, or missed a target:\n" + "\n".join(failed) if failed else None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
