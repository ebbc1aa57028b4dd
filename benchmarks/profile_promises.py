"""Does the top finding's promised gain come true, and does `hotloop train` come near the stated limit?

Each example is profiled, and then so is a twin with only that cause mended.
Usage: python benchmarks/profile_promises.py [EXAMPLE ...]
"""

import json
import shlex
import subprocess
import sys

from profiling import EXAMPLES, recorded, scratch_folder
from twins.build import build

from hotloop.report.summary import Summary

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


if __name__ == "__main__":
    print("| Example | Top finding | Promised | Measured | Promised ÷ measured |\n|---|---|---|---|---|")
    for example in sys.argv[1:] or TWINS:
        with scratch_folder() as folder:
            slow = recorded(EXAMPLES / f"{example}.py")
            top = slow.findings.major[0]
            gain = recorded(build(f"mended/{TWINS[example][top.rule.name]}", folder)).speed / slow.speed
            print(
                f"| {example} | {top.rule.name} | {top.gain:.2f}× | {gain:.2f}× | {top.gain / gain:.2f} |", flush=True
            )
            if slow.fast_path and slow.limit:
                limit, reached = slow.limit.units_per_second, trained_speed(slow)
                print(
                    f"| {example} | `hotloop train` | limit {limit:,.0f}/s | {reached:,.0f}/s | {limit / reached:.2f} |"
                )
