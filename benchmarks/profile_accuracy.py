"""Hold hotloop's phases and rates to exact timers.

Each script in twins/timed/ runs under the recorder, so both accounts are of the same seconds and noise cancels.
Usage: python benchmarks/profile_accuracy.py [TWIN ...]
"""

import json
import os
import sys
from pathlib import Path

from profiling import recorded, scratch_folder
from twins.build import build, names

from hotloop.analysis.phases import PHASES

MOST_POINTS = 3.0
ARGUMENTS = {"timed/breakout_keras": ("--observe_step_num", "100")}


def totals_at(lines: list[dict], moment: float) -> dict[str, float]:
    """The timers' cumulative totals, interpolated between the two lines around the moment."""
    after = next((index for index, line in enumerate(lines) if line["time"] >= moment), len(lines) - 1)
    first, second = ({**line["phases"], **line} for line in (lines[max(0, after - 1)], lines[after]))
    weight = (moment - first["time"]) / ((second["time"] - first["time"]) or 1)
    keys = (*PHASES, "steps", "updates")
    return {key: first.get(key, 0) + weight * (second.get(key, 0) - first.get(key, 0)) for key in keys}


def compare(name: str) -> bool:
    with scratch_folder() as folder:
        os.environ["TIMERS_LOG"] = str(folder / "timers.jsonl")
        summary = recorded(build(name, folder), *ARGUMENTS.get(name, ()))
        log = next(Path(summary.folder).rglob("timers.jsonl"))
        lines = [json.loads(line) for line in log.read_text().splitlines()]
    profile = summary.profile
    start, end = (totals_at(lines, profile.launch.started + time) for time in (profile.span.start, profile.span.end))
    exact = {key: (end[key] - start[key]) / profile.span.seconds for key in end}
    errors = {phase: 100 * (profile.shares[phase] - exact[phase]) for phase in PHASES}
    worst = max(errors, key=lambda phase: abs(errors[phase]))
    rates = f"{profile.steps_per_second / exact['steps']:.3f} | {profile.updates_per_second / exact['updates']:.3f}"
    print(f"| {name} | {worst} {errors[worst]:+.1f} | {rates} | {profile.shares['other']:.1%} |", flush=True)
    if abs(errors[worst]) > MOST_POINTS:
        print({phase: round(error, 1) for phase, error in errors.items() if abs(error) > 0.5}, file=sys.stderr)
    return abs(errors[worst]) <= MOST_POINTS


if __name__ == "__main__":
    print("| Script | Worst phase, in points | Steps/s ÷ exact | Updates/s ÷ exact | `other` |\n|---|---|---|---|---|")
    passed = [compare(name) for name in sys.argv[1:] or names() if name.startswith("timed/")]
    sys.exit(0 if all(passed) else 1)
