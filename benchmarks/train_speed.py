"""Steps/s of the LunarLander DQN against Stable-Baselines3 and SBX, and the cost of an update against the BLAS floor.

taskset -c 0 python benchmarks/train_speed.py [--only peers | floor]

Pin it to one core: JAX has no dependable switch for its thread count. It exits with 1 if a target is missed.
"""

import argparse
import statistics
import sys
from itertools import pairwise
from time import perf_counter

import numpy as np
from scipy.linalg.blas import sgemm
from threadpoolctl import threadpool_limits

import hotloop
from hotloop.train.collector import GymnasiumCollector
from hotloop.train.environment import Environment
from hotloop.train.learners import make_dqn_learner
from hotloop.train.network import Network
from hotloop.train.replay import Replay
from hotloop.train.settings import DqnSettings

sys.modules["tensorflow"] = None  # where it is installed, importing SBX fails unless tf_keras is too

PEER_TARGET = 7
FLOOR_TARGET = 0.75

ENV = "LunarLander-v3"
NET_ARCH = [128, 128]
# The settings of examples/lunar_dqn.py, under the names that all three trainers share.
SHARED = {
    "learning_rate": 1e-3,
    "gamma": 0.99,
    "batch_size": 128,
    "buffer_size": 20_000,
    "learning_starts": 128,
    "train_freq": 1,
    "gradient_steps": 1,
    "target_update_interval": 100,
    "exploration_initial_eps": 0.9,
    "exploration_final_eps": 0.05,
    "exploration_fraction": 0.5,
}
OURS = {**SHARED, "optimizer": "adamw", "amsgrad": True, "max_grad_norm": 0.0, "max_grad_value": 100.0}


def hotloop_rate(steps: int, seed: int) -> float:
    """Timed from outside, so set-up counts against hotloop, though not against its peers."""
    start = perf_counter()
    hotloop.learn(env=ENV, net_arch=NET_ARCH, steps=steps, seed=seed, eval_freq=0, final_eval_episodes=0, **OURS)
    return steps / (perf_counter() - start)


def sb3_rate(steps: int, seed: int) -> float:
    import torch
    from stable_baselines3 import DQN

    torch.set_num_threads(1)
    policy = {"net_arch": NET_ARCH, "optimizer_class": torch.optim.AdamW, "optimizer_kwargs": {"amsgrad": True}}
    return steps_per_second_of(DQN("MlpPolicy", ENV, policy_kwargs=policy, seed=seed, device="cpu", **SHARED), steps)


def sbx_rate(steps: int, seed: int) -> float:
    """Optax has no AdamW with amsgrad, and SBX does not clip, so it does a little less work."""
    import optax
    from sbx import DQN

    policy = {"net_arch": NET_ARCH, "optimizer_class": optax.adamw}
    return steps_per_second_of(DQN("MlpPolicy", ENV, policy_kwargs=policy, seed=seed, **SHARED), steps)


def steps_per_second_of(model, steps: int) -> float:
    model.learn(SHARED["learning_starts"] + 20)  # compiles, for this model, off the clock
    start = perf_counter()
    model.learn(steps)
    return steps / (perf_counter() - start)


def compare_with_peers(steps: int, rounds: int) -> bool:
    trainers = {"hotloop": hotloop_rate, "Stable-Baselines3": sb3_rate, "SBX": sbx_rate}
    for trainer in trainers.values():
        trainer(200, seed=0)  # imports and compiles
    rates = {name: [] for name in trainers}
    for seed in range(rounds):
        for name, trainer in trainers.items():
            rates[name].append(trainer(steps, seed))
    medians = {name: statistics.median(values) for name, values in rates.items()}
    for name, values in rates.items():
        ratio = "" if name == "hotloop" else f"  hotloop is {medians['hotloop'] / medians[name]:.1f}x as fast"
        print(f"{name:18} {medians[name]:6,.0f} steps/s ({min(values):,.0f} to {max(values):,.0f}){ratio}")
    return medians.pop("hotloop") >= PEER_TARGET * max(medians.values())


def update_flops(widths: tuple[int, ...], batch_size: int) -> int:
    """Two forward passes, each layer's weight gradient, and each layer's input gradient but the first's."""
    products = [2 * batch_size * inputs * outputs for inputs, outputs in pairwise(widths)]
    return 4 * sum(products) - products[0]


def sgemm_rate(size: int, repeats: int = 100) -> float:
    """FLOP/s of the learner's own BLAS at the widest layer's shape, with everything in cache."""
    left, right, out = (np.asfortranarray(np.random.default_rng(0).random((size, size), np.float32)) for _ in range(3))
    start = perf_counter()
    for _ in range(repeats):
        sgemm(1.0, left, right, 0.0, out, 0, 0, 1)
    return repeats * 2 * size**3 / (perf_counter() - start)


def compare_with_floor(steps: int, window: int = 5000, block: int = 100) -> bool:
    """Time updates one at a time inside a real run, and the floor between blocks, so that both meet the same noise."""
    settings = DqnSettings(env=ENV, net_arch=tuple(NET_ARCH), **OURS)
    env, generator = Environment(ENV, {}), np.random.default_rng(0)
    network = Network((env.encoder.size, *NET_ARCH, env.action_count), "relu")
    replay = Replay(settings.buffer_size, env.encoder.size)
    learner = make_dqn_learner(settings, network, network.initial_parameters(generator), replay, generator)
    collector = GymnasiumCollector(env, replay, learner.best_action, seed=0)
    collector.collect(settings.learning_starts, 1.0)
    flops = update_flops(network.widths, settings.batch_size)

    blocks = {"early": [], "late": []}
    for first_step in range(0, steps, block):
        seconds = 0.0
        for _ in range(block):
            collector.collect(1, max(0.05, 0.9 - first_step / 30_000))
            start = perf_counter()
            learner.update(1, settings.learning_rate)
            seconds += perf_counter() - start
        learner.update_target()
        if not window <= first_step < steps - window:
            blocks["early" if first_step < window else "late"].append((seconds / block, flops / sgemm_rate(128)))

    shares = []
    for name, pairs in blocks.items():
        update, floor = (statistics.median(column) for column in zip(*pairs, strict=True))
        shares.append(statistics.median(floor / update for update, floor in pairs))
        print(
            f"{name:5} update {update * 1e6:.0f} µs, floor {floor * 1e6:.0f} µs "
            f"({flops / 1e6:.1f} MFLOP at {flops / floor / 1e9:.0f} GFLOP/s): {shares[-1]:.0%} of the floor's speed"
        )
    return min(shares) >= FLOOR_TARGET


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["peers", "floor"])
    parser.add_argument("--steps", type=int, default=4000, help="in each run against the peers")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--floor-steps", type=int, default=150_000, help="Adam's moments turn denormal after 80,000")
    options = parser.parse_args()
    met = []
    with threadpool_limits(1):
        if options.only != "peers":
            met.append(compare_with_floor(options.floor_steps))
        if options.only != "floor":
            met.append(compare_with_peers(options.steps, options.rounds))
    print("Every target is met." if all(met) else "A target is missed.")
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
