"""Time one sweep, as a whole command, on one core and then on more. Linux only, as it pins the cores.

python benchmarks/sweep_scaling.py [--preset cartpole-dqn] [--seeds 8] [--cores 2]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def sweep(cores: list[int], *arguments: str) -> tuple[float, list[float]]:
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "hotloop", "sweep", *arguments, "--out", out]
        start = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True, preexec_fn=lambda: os.sched_setaffinity(0, cores))
        seconds = time.perf_counter() - start
        [entry] = json.loads(Path(out, "result.json").read_text())["ranking"]
    return seconds, [trial["eval_return"] for trial in entry["trials"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preset", default="cartpole-dqn")
    parser.add_argument("--seeds", default="8")
    parser.add_argument("--cores", type=int, default=2)
    options = parser.parse_args()
    cores = sorted(os.sched_getaffinity(0))[: options.cores]
    if len(cores) < options.cores:
        parser.error(f"only {len(cores)} cores are available")

    sweep(cores[:1], options.preset, "--seeds", "1")  # fills the compiler's cache
    alone, returns = sweep(cores[:1], options.preset, "--seeds", options.seeds)
    together, same_returns = sweep(cores, options.preset, "--seeds", options.seeds)
    print(f"{options.preset}, {options.seeds} seeds: {alone:.1f} s on 1 core, {together:.1f} s on {len(cores)}")
    print(f"That is {together / alone:.0%} of the time. The same returns: {returns == same_returns}.")


if __name__ == "__main__":
    main()
