"""How much slower is the steady state under `hotloop profile` than under plain `python`?

Both copies of a script are alive at once and take turns of 0.4 s, so a noisy machine slows them alike.
Run it under `taskset`; hotloop's own process then moves to a spare core, where it would be in real use.
Each copy is timed over the same range of updates.
Usage: python benchmarks/profile_overhead.py [--pairs N] [TWIN ...]
"""

import argparse
import json
import os
import shutil
import signal
import statistics
import subprocess
import sys
import time
from pathlib import Path

import psutil
from profiling import ROOT, scratch_folder
from twins.build import build

TURN_SECONDS = 0.4
# twin: (first update, last update, arguments). Each range lasts several seconds, and less than a default profile.
RANGES = {
    "fast_loop": (120_000, 1_300_000, ()),
    "timed/lunar_dqn": (10, 130, ()),
    "timed/cartpole_vpg": (2, 83, ()),
    "timed/gridworld_agents": (6, 56, ()),
    "timed/breakout_keras": (10, 80, ("--observe_step_num", "40")),
    "timed/pendulum_ddpg": (30, 230, ()),
    "timed/sb3_dqn": (500, 9000, ()),
}


class Copy:
    def __init__(self, command: list[str], log: Path) -> None:
        self._log = log
        self._turns: list[tuple[float, float]] = []
        environment = os.environ | {"TIMERS_LOG": str(log), "PYTHONHASHSEED": "0"}
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self._process = subprocess.Popen(command, env=environment, process_group=0, **quiet)
        os.killpg(self._process.pid, signal.SIGSTOP)

    def take_turn(self) -> None:
        assert self._process.poll() is None, f"{self._process.args} ended early"
        start = time.time()
        os.killpg(self._process.pid, signal.SIGCONT)
        time.sleep(TURN_SECONDS)
        os.killpg(self._process.pid, signal.SIGSTOP)
        self._turns.append((start, time.time()))

    def reached(self, updates: int) -> dict | None:
        """The first line that the timers logged at or past this update."""
        for log in self._log.parent.rglob(self._log.name):  # hotloop redirects it into the run's folder
            for line in log.read_text().splitlines():
                if (entry := json.loads(line))["updates"] >= updates:
                    return entry
        return None

    def seconds_per_update(self, first: int, last: int) -> float:
        start, end = self.reached(first), self.reached(last)
        running = sum(max(0, min(stop, end["time"]) - max(go, start["time"])) for go, stop in self._turns)
        return running / (end["updates"] - start["updates"])

    def move_to_spare_core(self) -> None:
        """The launcher's threads only. The script is already running, and stays where it is."""
        if spare := set(range(os.cpu_count())) - os.sched_getaffinity(0):
            for thread in psutil.Process(self._process.pid).threads():
                os.sched_setaffinity(thread.id, spare)

    def kill(self) -> None:
        os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()


def overhead(name: str) -> float:
    first, last, arguments = RANGES[name]
    with scratch_folder() as folder:
        if name == "fast_loop":
            script = [
                shutil.copy(ROOT / "benchmarks" / "twins" / file, folder) for file in ("timers.py", f"{name}.py")
            ][1]
        else:
            script = str(build(name, folder))
        profiler = ["-m", "hotloop", "profile", "--seconds", "9999", "--wait", "9999", "--python", sys.executable]
        copies = [
            Copy([sys.executable, *prefix, script, *arguments], folder / f"{label}.jsonl")
            for label, prefix in (("plain", []), ("profiled", profiler))
        ]
        try:
            for updates in (first, last):  # the quicker one waits at the start line
                while behind := [copy for copy in copies if not copy.reached(updates)]:
                    for copy in behind:
                        copy.take_turn()
                copies[1].move_to_spare_core()
            plain, profiled = (copy.seconds_per_update(first, last) for copy in copies)
        finally:
            for copy in copies:
                copy.kill()
    return profiled / plain - 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=3)
    parser.add_argument("twins", nargs="*", default=list(RANGES))
    options = parser.parse_args()
    print("| Script | Median overhead | Each pair |\n|---|---|---|")
    for twin in options.twins:
        found = [overhead(twin) for _ in range(options.pairs)]
        print(f"| {twin} | {statistics.median(found):+.1%} | {', '.join(f'{x:+.1%}' for x in found)} |", flush=True)
