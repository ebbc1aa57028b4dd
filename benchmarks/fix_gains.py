"""What `hotloop fix` gains on the examples and the labelled cases, against twins that were mended without it.

Usage: python benchmarks/fix_gains.py [--again] [NAME ...]

Each script is fixed in a scratch folder, and then timed in turn with its twin. `--again` runs `fix` a second time,
which should find nothing. It exits with 1 if a target is missed.
"""

import argparse
import json
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import tomllib
from profiling import CASES, EXAMPLES, scratch_folder
from twins.build import build

from hotloop.launch.job import Job
from hotloop.text import figure
from hotloop.verify.runner import open_runner
from hotloop.verify.script import Script
from hotloop.verify.timer import TimedScript, time_in_turns
from hotloop.verify.timing import Timing

SHARE_OF_TWIN = 0.8


@dataclass(frozen=True)
class Subject:
    source: Path  # a case's folder, or an example
    unsafe: bool = False
    twin: str | Path | None = None  # a patch's name, or a folder
    least_gain: float = 0.0
    least_share: float = SHARE_OF_TWIN
    most_seconds: float = float("inf")
    clean: bool = False
    learns: bool = True  # through an optimizer
    arguments: tuple[str, ...] = ()


def subjects() -> dict[str, Subject]:
    found = {
        "lunar_dqn": Subject(EXAMPLES / "lunar_dqn.py", least_gain=50, most_seconds=240),
        "cartpole_vpg": Subject(EXAMPLES / "cartpole_vpg.py", True, "mended/cartpole_vpg_squeezed", least_share=0.95),
        "gridworld_agents": Subject(EXAMPLES / "gridworld_agents.py", True, "mended/gridworld_best"),
        "breakout_keras": Subject(
            EXAMPLES / "breakout_keras.py", True, "mended/breakout_best", arguments=("--observe_step_num", "200")
        ),
    }
    for name, case in tomllib.loads((CASES / "cases.toml").read_text()).items():
        if "mended_speedup" in case or not case["expect"]:
            twin = CASES / name / "mended" if "mended_speedup" in case else None
            found[name] = Subject(
                CASES / name, case["fix"] == "unsafe", twin, clean=not twin, learns=case["framework"] != "numpy"
            )
    return found


def copy_of(source: Path, folder: Path) -> Path:
    folder.mkdir(exist_ok=True)
    for file in source.glob("*.py") if source.is_dir() else [source]:
        shutil.copy(file, folder)
    return folder / ("train.py" if source.is_dir() else source.name)


def fix(script: Path, subject: Subject) -> dict:
    options = ["--write", "--json", "fix.json", *["--unsafe"] * subject.unsafe]
    command = [sys.executable, "-m", "hotloop", "fix", *options, script.name, *subject.arguments]
    subprocess.run(command, cwd=script.parent, stdout=sys.stderr, check=True)
    return json.loads((script.parent / "fix.json").read_text())


def against_twin(script: Path, subject: Subject, folder: Path) -> Timing:
    if isinstance(subject.twin, str):
        twin = build(subject.twin, folder)
    else:
        copy_of(subject.source, folder)
        twin = copy_of(subject.twin, folder)
    jobs = [Job(str(path), subject.arguments) for path in (twin, script)]
    with open_runner(*jobs) as runner:
        runner.has_optimizer = subject.learns
        return time_in_turns(*(TimedScript(runner, Script(job)) for job in jobs), threshold=None, least_seconds=12)


def applied(report: dict) -> list[dict]:
    return [found for found in report["fixes"] if found["applied"]]


def row(name: str, subject: Subject, again: bool) -> bool:
    with scratch_folder() as folder:
        script = copy_of(subject.source, folder / "fixed")
        report = fix(script, subject)
        share = against_twin(script, subject, folder / "twin").gain if subject.twin else None
        more = applied(fix(script, subject)) if again and applied(report) else None
    met = report["speedup"] >= subject.least_gain and report["seconds"] <= subject.most_seconds and not more
    met &= share is None or share >= subject.least_share
    met &= not subject.clean or all(found["proved"] for found in applied(report))
    cells = [
        f"`{name}`{' --unsafe' * subject.unsafe}",
        ", ".join(f"{found['rule']} {found['speedup']:.3g}×" for found in applied(report)) or "none",
        f"{figure(report['speedup'])}×",
        "" if share is None else f"{share:.0%}",
        f"{report['seconds']:.0f} s",
        "" if more is None else ", ".join(found["rule"] for found in more) or "nothing",
        "yes" if met else "NO",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)
    return met


if __name__ == "__main__":
    known = subjects()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(known)}")
    parser.add_argument("--again", action="store_true")
    options = parser.parse_args()
    if unknown := set(options.names) - set(known):
        parser.error(f"no example or case named {', '.join(unknown)}")
    print("| Script | Fixes | Gain | Of its twin's speed | `fix` took | A second `fix` | Target met |")
    print("|---|---|---|---|---|---|---|")
    results = [row(name, known[name], options.again) for name in options.names or known]
    sys.exit(0 if all(results) else 1)
