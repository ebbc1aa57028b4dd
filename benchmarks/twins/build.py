"""Build a twin: a script of this repository with one of the patches in `timed/` or `mended/` applied.

Usage: python benchmarks/twins/build.py NAME FOLDER
"""

import re
import shutil
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]


def names() -> list[str]:
    """Every twin, as in `timed/lunar_dqn` or `mended/lunar_dqn_batched`."""
    return sorted(f"{patch.parent.name}/{patch.stem}" for patch in HERE.glob("*/*.patch"))


def original(name: str) -> Path:
    """The script that a twin is made from, which the first line of its patch names."""
    return ROOT / _read_patch(name).splitlines()[0].removeprefix("--- a/")


def build(name: str, folder: Path) -> Path:
    """Write the twin into `folder`, with `timers.py` beside it, and return its path."""
    source = _apply(name, original(name).read_text(encoding="utf-8"))
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(HERE / "timers.py", folder)
    script = folder / f"{Path(name).name}.py"
    script.write_text(source, encoding="utf-8")
    return script


def _read_patch(name: str) -> str:
    if name not in names():
        raise ValueError(f"no twin named {name!r}; choose from {', '.join(names())}")
    return (HERE / f"{name}.patch").read_text(encoding="utf-8")


def _apply(name: str, source: str) -> str:
    """Hunks are placed by their text, not their line numbers, so edits elsewhere in the original do no harm."""
    source = "\n" + source
    for number, hunk in enumerate(re.split(r"^@@.*\n", _read_patch(name), flags=re.MULTILINE)[1:], start=1):
        lines = hunk.splitlines()
        before = "\n" + "".join(line[1:] + "\n" for line in lines if not line.startswith("+"))
        after = "\n" + "".join(line[1:] + "\n" for line in lines if not line.startswith("-"))
        if source.count(before) != 1:
            raise ValueError(f"hunk {number} of {name}.patch matches {source.count(before)} places in {original(name)}")
        source = source.replace(before, after)
    return source[1:]


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__ + "Names: " + ", ".join(names()))
    print(build(sys.argv[1], Path(sys.argv[2])))
