"""Steps/s of each trainer against its peers, at equal settings and on equal cores.

python benchmarks/train_speed.py [--races cartpole-ppo ...] [--cores 2] [--rounds 3]

Each trainer is tried on one core and on all of them, and keeps its better median. Each try has a process of its own,
pinned before any library starts a thread, and they take turns. It exits with 1 if a target is missed.
"""

import argparse
import multiprocessing
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack

import psutil
from train_peers import TRAINERS, Run
from train_races import RACES

_run: Run


def prepare(race: str, trainer: str, cores: list[int]) -> None:
    global _run
    psutil.Process().cpu_affinity(cores)
    _run = TRAINERS[trainer](RACES[race].settings, RACES[race].steps[trainer], len(cores))


def measure(seed: int) -> float:
    return _run(seed)


def hold_race(name: str, cores: list[int], rounds: int) -> bool:
    targets, context = RACES[name].targets, multiprocessing.get_context("spawn")
    tries = [(trainer, count) for trainer in ["hotloop", *targets] for count in sorted({1, len(cores)})]
    rates: dict[tuple[str, int], list[float]] = {each: [] for each in tries}
    with ExitStack() as stack:
        workers = {each: stack.enter_context(ProcessPoolExecutor(1, context)) for each in tries}
        for job in [worker.submit(prepare, name, each[0], cores[-each[1] :]) for each, worker in workers.items()]:
            job.result()
        for seed in range(rounds):
            for each, worker in workers.items():
                rates[each].append(worker.submit(measure, seed).result())

    best: dict[str, float] = {}
    for (trainer, count), values in rates.items():
        median = statistics.median(values)
        best[trainer] = max(median, best.get(trainer, 0))
        print(f"{name:14}{trainer:8} on {count}: {median:10,.1f} steps/s ({min(values):,.1f} to {max(values):,.1f})")
    leads = {peer: best["hotloop"] / best[peer] for peer in targets}
    for peer, lead in leads.items():
        print(f"{name:14}lead over {peer}: {lead:.2f}x (target: {targets[peer] or 'none'})\n", flush=True)
    return all(lead >= (targets[peer] or 0) for peer, lead in leads.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--races", nargs="+", choices=RACES, default=list(RACES))
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    cores = psutil.Process().cpu_affinity()[-options.cores :]
    missed = [name for name in options.races if not hold_race(name, cores, options.rounds)]
    print(f"Missed: {', '.join(missed)}." if missed else "Every target is met.")
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
