"""What `profile --full` says of jobs that slow down late and of steady ones, and what it keeps over an hour.

Usage: python benchmarks/profile_long_runs.py trends [--minutes N]
       python benchmarks/profile_long_runs.py size [--minutes N]

`trends` runs three jobs at a time. Each job is ended by SIGTERM, as a scheduler would end it.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

import psutil
from profiling import CASES, marked_lines, scratch_folder

SLOWING = [CASES / "late" / f"{name}.py" for name in ("full_replay", "crowded_level", "growing_history")]
STEADY = [
    CASES / name / "train.py" for name in ("vector-ppo", "dueling-cartpole/mended", "pole-policy-gradient/mended")
]
MOST_RECORDING_BYTES = 10e6
MOST_GROWTH = 1.02  # of a process's memory, from the end of the run's first quarter


def start(script: Path, folder: Path) -> subprocess.Popen:
    folder.mkdir()
    command = [sys.executable, "-m", "hotloop", "profile", "--full", "--json", "report.json", script]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)


def report_of(job: subprocess.Popen, folder: Path) -> dict:
    job.terminate()
    job.wait()
    return json.loads((folder / "report.json").read_text())


def trends(scripts: list[Path], minutes: float) -> bool:
    with scratch_folder() as folder:
        folders = [folder / str(number) for number in range(len(scripts))]
        jobs = list(map(start, scripts, folders))
        time.sleep(60 * minutes)
        reports = list(map(report_of, jobs, folders))
    rights = []
    for script, report in zip(scripts, reports, strict=True):
        trend = report["trend"]
        named = {finding["line"] for finding in report["findings"] if finding["rule"].endswith("cost-grows")}
        slowed = trend["slowed_from"]
        rights.append(named == marked_lines(script) and (slowed is not None) == (script in SLOWING))
        speeds = f"{trend['first_speed']:,.0f} and {trend['last_speed']:,.0f}"
        when = "never" if slowed is None else f"{slowed:.0f} s"
        print(f"| `{script.relative_to(CASES)}` | {speeds} | {when} | {sorted(named)} | {rights[-1]} |", flush=True)
        print(report["verdict"], file=sys.stderr)
    return all(rights)


def size(minutes: float) -> bool:
    with scratch_folder() as folder:
        job, readings = start(CASES / "late" / "real_time.py", folder / "job"), []
        for _ in range(4):
            time.sleep(15 * minutes)
            launcher = psutil.Process(job.pid)
            on_disk = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
            readings.append([launcher.memory_info().rss, launcher.children()[0].memory_info().rss, on_disk])
            print(
                "| hotloop {:.1f} MB | the job {:.1f} MB | on disk {:.2f} MB |".format(*(x / 1e6 for x in readings[-1]))
            )
        recording = Path(report_of(job, folder / "job")["recording"])
        saved = sum(path.stat().st_size for path in (folder / "job" / recording).rglob("*") if path.is_file())
    print(f"The saved run takes {saved / 1e6:.2f} MB.")
    (*first, _), (*last, on_disk) = readings[0], readings[-1]
    is_flat = all(late <= MOST_GROWTH * early for early, late in zip(first, last, strict=True))
    return is_flat and max(saved, on_disk) < MOST_RECORDING_BYTES


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("subject", choices=["trends", "size"])
    parser.add_argument("--minutes", type=float)
    options = parser.parse_args()
    if options.subject == "size":
        sys.exit(not size(options.minutes or 60))
    print("| Script | Steps/s, early and late | Slowed from | Lines named | Right |\n|---|---|---|---|---|")
    results = [trends(scripts, options.minutes or 5) for scripts in (SLOWING, STEADY)]
    sys.exit(not all(results))
