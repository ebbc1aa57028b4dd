"""hotloop's VPG against a plain PyTorch twin, at the settings of examples/cartpole_vpg.py: do they learn alike?

python benchmarks/train_vpg_curve.py [--seeds 5]

Each figure is the mean return of the last 100 training episodes. It exits with 1 if the means ever part by more than
three standard errors of their difference.
"""

import argparse
import csv
import math
import statistics
import sys
import tempfile
from pathlib import Path

import torch
from train_races import VPG
from twins import plain_vpg

import hotloop

STEPS = 200_000
MARKS = range(40_000, STEPS + 1, 40_000)


def hotloop_curve(seed: int) -> list[float]:
    with tempfile.TemporaryDirectory() as out:
        quiet = {"eval_freq": 0, "final_eval_episodes": 0, "threads": 1}
        hotloop.learn(**VPG, **quiet, steps=STEPS, seed=seed, log_interval=MARKS.step, out=out)
        rows = csv.DictReader(Path(out, "progress.csv").read_text().splitlines())
        return [float(row["rollout/ep_rew_mean"]) for row in rows]


def twin_curve(seed: int) -> list[float]:
    episodes = plain_vpg.prepare(VPG, seed)(STEPS)
    return [statistics.fmean([score for step, score in episodes if step <= mark][-100:]) for mark in MARKS]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    seeds = range(parser.parse_args().seeds)
    torch.set_num_threads(1)
    ours, twins = (zip(*map(curve, seeds), strict=True) for curve in (hotloop_curve, twin_curve))
    gaps = []
    for mark, *sides in zip(MARKS, ours, twins, strict=True):
        means = [statistics.fmean(side) for side in sides]
        errors = [statistics.stdev(side) / math.sqrt(len(side)) for side in sides]
        gaps.append(abs(means[0] - means[1]) / math.hypot(*errors))
        print(f"step {mark:7,}: hotloop {means[0]:.1f} ± {errors[0]:.1f}, twin {means[1]:.1f} ± {errors[1]:.1f}")
    print(f"The widest gap is {max(gaps):.1f} standard errors.")
    sys.exit(max(gaps) > 3)


if __name__ == "__main__":
    main()
