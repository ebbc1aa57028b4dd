"""Whether a fixed script learns as well as its original, when both are trained to their end under five seeds.

Usage: python benchmarks/fix_learning.py ORIGINAL FIXED

A run's return is the mean over the last quarter of its episodes. `fix_meter.py --keep FOLDER` leaves both versions.
"""

import argparse
import statistics
from pathlib import Path

from profiling import scratch_folder

from hotloop.launch.job import Job
from hotloop.verify.race import final_return, race
from hotloop.verify.runner import open_runner
from hotloop.verify.script import Script

SEEDS, LONGEST_SECONDS = 5, 7200


def main(original: Path, fixed: Path) -> None:
    jobs = {"original": Job(str(original)), "fixed": Job(str(fixed))}
    with scratch_folder(), open_runner(*jobs.values()) as runner:
        scripts = {name: Script(job) for name, job in jobs.items()}
        found = race(runner, scripts, None, LONGEST_SECONDS, SEEDS, doing=lambda _: None)
    print("| Version | Mean return | Each seed | Median time |\n|---|---:|---|---:|")
    for name, runs in zip(jobs, (found.first, found.second), strict=True):
        assert all(run.ended for run in runs), f"the {name} script was cut short"
        returns = [final_return(run) for run in runs]
        mean = f"{statistics.fmean(returns):.0f} ± {statistics.stdev(returns) / SEEDS**0.5:.0f}"
        seconds = statistics.median(run.seconds for run in runs)
        print(f"| {name} | {mean} | {', '.join(f'{each:.0f}' for each in returns)} | {seconds:.0f} s |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for version in ("original", "fixed"):
        parser.add_argument(version, type=lambda path: Path(path).resolve())
    main(**vars(parser.parse_args()))
