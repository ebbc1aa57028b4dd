"""What a default `hotloop fix` gains on any script, by a meter that shares no code with it.

Usage: python benchmarks/fix_meter.py [--python EXE] [--folder] [--keep FOLDER] --steps FIRST LAST SCRIPT

A copy of the script is fixed. Both versions then run twice with plain `python` and one thread, from the same seeds.
They take short turns, so that a drifting machine slows both alike, and are timed from step FIRST to step LAST. Choose
those past the warm-up, and a whole number of rollouts apart. `--folder` copies the files beside the script too.
A `--keep` folder that already holds a fixed copy is only timed again.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

METER = Path(__file__).resolve().parent / "twins" / "step_meter.py"
VERSIONS = ("before", "after")
PAIRS, TURN_SECONDS = 2, 0.1

os.environ.update(SDL_VIDEODRIVER="dummy", SDL_AUDIODRIVER="dummy", MPLBACKEND="Agg", OMP_NUM_THREADS="1")


class Run:
    """One version, which stands still between its turns."""

    def __init__(self, script: Path, python: str, steps: list[int], folder: Path) -> None:
        folder.mkdir()
        self._printed, self._turns = folder / "printed.txt", []
        with self._printed.open("w") as printed:
            command = [python, "-B", METER, *map(str, steps), script]
            self.process = subprocess.Popen(command, cwd=folder, stdout=printed)

    def wait_at_the_start_line(self) -> None:
        assert os.WIFSTOPPED(os.waitpid(self.process.pid, os.WUNTRACED)[1]), "it ended before the first timed step"

    def take_turn(self, seconds: float) -> None:
        start = time.monotonic()
        self.process.send_signal(signal.SIGCONT)
        time.sleep(seconds)
        self.process.send_signal(signal.SIGSTOP)
        self._turns.append((start, time.monotonic()))

    def seconds(self) -> float:
        assert self.process.returncode == 0, "it failed before the last timed step"
        end = float(self._printed.read_text().split()[-1])
        return sum(max(0.0, min(stop, end) - start) for start, stop in self._turns)


def time_in_turns(scripts: list[Path], options: argparse.Namespace, expected_gain: float) -> list[float]:
    """The faster version gets shorter turns, so that both reach the last step at about the same moment."""
    with tempfile.TemporaryDirectory() as outputs:
        runs = [Run(script, options.python, options.steps, Path(outputs, script.parent.name)) for script in scripts]
        for run in runs:
            run.wait_at_the_start_line()
        while any(run.process.poll() is None for run in runs):
            for run, seconds in zip(runs, (TURN_SECONDS * expected_gain, TURN_SECONDS), strict=True):
                if run.process.poll() is None:
                    run.take_turn(seconds)
        return [run.seconds() for run in runs]


def fix_a_copy(options: argparse.Namespace, folder: Path) -> None:
    for version in VERSIONS:
        (folder / version).mkdir(parents=True)
        if options.folder:
            shutil.copytree(options.script.parent, folder / version, dirs_exist_ok=True)
        shutil.copy(options.script, folder / version)
    fix = ["fix", "--python", options.python, "--write", "--json", folder / "fix.json", options.script.name]
    subprocess.run([sys.executable, "-m", "hotloop", *fix], cwd=folder / "after", stdout=sys.stderr, check=True)


def main(options: argparse.Namespace, folder: Path) -> None:
    source = options.script
    if not (folder / "fix.json").exists():
        fix_a_copy(options, folder)
    report = json.loads((folder / "fix.json").read_text())
    scripts = [folder / version / source.name for version in VERSIONS]
    pairs = [time_in_turns(scripts, options, report["speedup"]) for _ in range(PAIRS)]
    old, new = (PAIRS * (options.steps[1] - options.steps[0]) / sum(times) for times in zip(*pairs, strict=True))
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
