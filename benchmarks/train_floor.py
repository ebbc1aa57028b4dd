"""The cost of updates against the floor: their FLOPs over the rate of SciPy's `sgemm` in cache, on one core.

python benchmarks/train_floor.py [--only dqn | vpg | sac]

Updates are timed inside a real run, and `sgemm` between blocks of them, so that both meet the same noise. It exits with
1 if a target is missed. On some processors `sgemm` is far from what the core can do, so that peak is shown too.
"""

import argparse
import statistics
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import pairwise
from time import perf_counter
from typing import Any

import numpy as np
from scipy.linalg.blas import sgemm
from train_races import CHEETAH_SAC, LUNAR_DQN, VPG

from hotloop.kernels.peak import peak_rate
from hotloop.train.run.trainer import build_trainer
from hotloop.train.settings.resuming import settings_for

DQN_TARGET, VPG_TARGET, SAC_TARGET = 0.75, 0.6, 0.75
DQN_STEPS, DQN_WINDOW, DQN_BLOCK = 150_000, 5_000, 100  # Adam's moments would turn denormal after 80,000 steps


def update_flops(widths: list[int], rows: int, forward_passes: int) -> int:
    """The forward passes, each layer's weight gradient, and each layer's input gradient but the first's."""
    products = [2 * rows * inputs * outputs for inputs, outputs in pairwise(widths)]
    return (forward_passes + 2) * sum(products) - products[0]


def sgemm_rate(rows: int, width: int) -> float:
    """FLOP/s at the widest layer's shape."""
    generator, repeats = np.random.default_rng(0), 200_000_000 // (rows * width**2)
    left, right, out = (np.asfortranarray(generator.random((width, size), np.float32)) for size in (width, rows, rows))
    start = perf_counter()
    for _ in range(repeats):
        sgemm(1.0, left, right, 0.0, out, 0, 0, 1)
    return repeats * 2 * rows * width**2 / (perf_counter() - start)


def time_method(settings: dict[str, Any], find: Callable[[Any], Any], name: str, rounds: int) -> Iterator[float]:
    """The seconds spent in one method of a trainer's part, in each block of `rounds`."""
    with ExitStack() as stack:
        trainer = build_trainer(settings_for(None, None, settings | {"threads": 1, "device": "cpu"}), stack)
        part, seconds = find(trainer.algorithm), []
        method = getattr(part, name)

        def timed(*arguments: Any) -> Any:
            start = perf_counter()
            result = method(*arguments)
            seconds.append(perf_counter() - start)
            return result

        setattr(part, name, timed)
        while trainer.progress.steps < settings["steps"]:
            seconds.clear()
            for _ in range(rounds):
                trainer.algorithm.run_round(False)
            yield sum(seconds)


def share_of_floor(name: str, flops: int, pairs: list[tuple[float, float]]) -> float:
    """`pairs` holds an update's seconds and the rate of `sgemm` beside it."""
    update, rate = (statistics.median(column) for column in zip(*pairs, strict=True))
    share = statistics.median(flops / rate / update for update, rate in pairs)
    print(
        f"{name}: {update * 1e6:,.0f} µs, floor {flops / rate * 1e6:,.0f} µs "
        f"({flops / 1e6:.1f} MFLOP at {rate / 1e9:.0f} GFLOP/s): {share:.0%} of the floor's speed, "
        f"and {flops / update / peak_rate():.0%} of the core's peak"
    )
    return share


def check_dqn() -> bool:
    flops, window = update_flops([8, *LUNAR_DQN["net_arch"], 4], 128, forward_passes=2), DQN_WINDOW // DQN_BLOCK
    blocks = time_method(LUNAR_DQN | {"steps": DQN_STEPS}, lambda dqn: dqn, "_finish_updates", DQN_BLOCK)
    pairs = [
        (seconds / DQN_BLOCK, sgemm_rate(128, 128))
        for number, seconds in enumerate(blocks)
        if 2 <= number < 2 + window or number >= DQN_STEPS // DQN_BLOCK - window
    ]
    early = share_of_floor("LunarLander DQN update, early", flops, pairs[:window])
    return min(early, share_of_floor("LunarLander DQN update, late", flops, pairs[window:])) >= DQN_TARGET


def check_vpg() -> bool:
    """`sgemm` is given whichever is faster: the whole batch, or as many rows as stay in cache."""
    rows, steps = VPG["n_steps"], VPG["value_steps"]
    blocks = time_method(VPG | {"steps": 15 * rows}, lambda vpg: vpg._value_learner, "fit", rounds=1)
    pairs = [(seconds / steps, max(sgemm_rate(count, 64) for count in (256, rows))) for seconds in blocks]
    flops = update_flops([4, *VPG["net_arch"], 1], rows, forward_passes=1)
    return share_of_floor("VPG value update", flops, pairs) >= VPG_TARGET


def check_sac() -> bool:
    """This times whole steps, with the acting and the simulator. The actor's loss goes back through both critics."""
    rows, hidden, block = CHEETAH_SAC["batch_size"], CHEETAH_SAC["net_arch"], 50
    actor, critic = [17, *hidden, 12], [23, *hidden, 1]
    critic_pass = sum(2 * rows * inputs * outputs for inputs, outputs in pairwise(critic))
    flops = update_flops(actor, rows, 2) + 2 * (update_flops(critic, rows, 2) + 2 * critic_pass)
    blocks = time_method(CHEETAH_SAC | {"steps": 60 * block}, lambda sac: sac, "run_round", block)
    pairs = [(seconds / block, sgemm_rate(rows, 256)) for seconds in blocks]
    return share_of_floor("HalfCheetah SAC step", flops, pairs[1:]) >= SAC_TARGET


def main() -> None:
    checks = {"dqn": check_dqn, "vpg": check_vpg, "sac": check_sac}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=checks)
    only = parser.parse_args().only
    met = [check() for name, check in checks.items() if only in (None, name)]
    print("Every target is met." if all(met) else "A target is missed.")
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
