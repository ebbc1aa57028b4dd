"""Does the top finding's promised gain come true, and does `hotloop train` come near the stated limit?

Each example is profiled, and then so is a twin with only that cause mended. `fix_meter.py` covers dispatch-overhead.
Usage: python benchmarks/profile_promises.py [--rounds N] [--seconds N] [EXAMPLE ...]
"""

import argparse
import json
import shlex
import subprocess
import sys
from pathlib import Path

from profiling import EXAMPLES, recorded, scratch_folder
from twins.build import build

from hotloop.report.profile.summary import Summary

TWINS = {
    "lunar_dqn": {"per-sample-forward": "lunar_dqn_batched"},
    "cartpole_vpg": {"broadcast-loss": "cartpole_vpg_squeezed"},
    "gridworld_agents": {
        "needless-gradient": "gridworld_no_grad",
        "slow-cnn-layout": "gridworld_channels_last",
        "per-element-tensor-ops": "gridworld_vector_targets",
    },
    "breakout_keras": {"render-in-training": "breakout_no_window"},
}


def trained_speed(summary: Summary) -> float:
    words = shlex.split(summary.fast_path.command)
    command = [sys.executable, "-m", *words, "--steps", "30000", "--json", "train.json"]
    subprocess.run(command, check=True, capture_output=True)
    with open("train.json") as file:
        return json.load(file)["steps_per_second"]


def compare(example: str, rounds: int, seconds: float) -> None:
    """The two take turns, and each is credited with its best round, since noise only ever slows a run."""
    slow_runs, mended_speeds = [], []
    for _ in range(rounds):
        slow_runs.append(recorded(EXAMPLES / f"{example}.py", seconds=seconds))
        rule = next(found.rule.name for found in slow_runs[0].findings.major if found.rule.name in TWINS[example])
        twin = build(f"mended/{TWINS[example][rule]}", Path.cwd())
        mended_speeds.append(recorded(twin, seconds=seconds).speed)
    slow = max(slow_runs, key=lambda run: run.speed)
    promised = 1 / (1 - next(finding.share for finding in slow.findings.major if finding.rule.name == rule))
    gain = max(mended_speeds) / slow.speed
    print(f"| {example} | {rule} | {promised:.2f}× | {gain:.2f}× | {promised / gain:.2f} |", flush=True)
    if slow.fast_path and slow.limit:
        limit, reached = slow.limit.units_per_second, trained_speed(slow)
        print(f"| {example} | `hotloop train` | limit {limit:,.0f}/s | {reached:,.0f}/s | {limit / reached:.2f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=8)
    parser.add_argument("examples", nargs="*", default=list(TWINS))
    options = parser.parse_args()
    print("| Example | Top finding | Promised | Measured | Promised ÷ measured |\n|---|---|---|---|---|")
    for name in options.examples:
        with scratch_folder():
            compare(name, options.rounds, options.seconds)
