"""What a default `hotloop fix` gains on any script, by a meter that shares no code with it.

Usage: python benchmarks/fix_meter.py [--python EXE] [--folder] [--keep FOLDER] --steps FIRST LAST SCRIPT

A copy of the script is fixed. Both versions then run twice with plain `python` and one thread, in turn and from the
same seeds, and each keeps its shorter time for the steps from FIRST to LAST. Choose them past the warm-up, and a whole
number of rollouts apart. `--folder` copies the files beside the script too.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

METER = Path(__file__).resolve().parent / "twins" / "step_meter.py"
ROUNDS = 2

os.environ.update(SDL_VIDEODRIVER="dummy", SDL_AUDIODRIVER="dummy", MPLBACKEND="Agg", OMP_NUM_THREADS="1")


def seconds_of(script: Path, python: str, steps: list[int]) -> float:
    with tempfile.TemporaryDirectory() as outputs:
        command = [python, "-B", METER, *map(str, steps), script]
        return float(subprocess.check_output(command, cwd=outputs, text=True).split()[-1])


def main(options: argparse.Namespace, folder: Path) -> None:
    source = options.script
    before, after = (folder / version / source.name for version in ("before", "after"))
    for copy in (before, after):
        copy.parent.mkdir(parents=True)
        if options.folder:
            shutil.copytree(source.parent, copy.parent, dirs_exist_ok=True)
        shutil.copy(source, copy)
    fix = ["fix", "--python", options.python, "--write", "--json", folder / "fix.json", source.name]
    subprocess.run([sys.executable, "-m", "hotloop", *fix], cwd=after.parent, stdout=sys.stderr, check=True)
    report = json.loads((folder / "fix.json").read_text())
    rounds = [[seconds_of(script, options.python, options.steps) for script in (before, after)] for _ in range(ROUNDS)]
    old, new = ((options.steps[1] - options.steps[0]) / min(times) for times in zip(*rounds, strict=True))
    cells = [
        source.parent.name if options.folder else source.stem,
        ", ".join(fix["rule"] for fix in report["fixes"] if fix["applied"]) or "none",
        f"{old:,.1f} → {new:,.1f}",
        f"{new / old:.3g}×",
        f"{report['speedup']:.3g}×",
        f"{report['estimated_speedup']:.3g}×",
        f"{report['seconds']:.0f} s",
    ]
    print("| Script | Fixes | Steps/s | Gain | By `fix` itself | Estimate | `fix` took |", "|---" * 7 + "|", sep="\n")
    print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("script", type=lambda path: Path(path).resolve())
    parser.add_argument("--steps", type=int, nargs=2, required=True, metavar=("FIRST", "LAST"))
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--folder", action="store_true")
    parser.add_argument("--keep", type=lambda path: Path(path).resolve(), metavar="FOLDER")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(given, given.keep or Path(scratch))
