"""Time each whole training command, then judge its policy on 100 fresh episodes of Gymnasium's own environment.

taskset -c 0 python benchmarks/train_presets.py [--presets ...] [--trainers hotloop sb3] [--seeds 0 1 2 3 4]
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import gymnasium

GOALS = {"cartpole-dqn": ("CartPole-v1", 475), "lunar-dqn": ("LunarLander-v3", 200)}
EPISODES = 100


def judge(env_id: str, act: Callable) -> float:
    env = gymnasium.make(env_id)
    total = 0.0
    for episode in range(EPISODES):
        observation, _ = env.reset(seed=1_000_000 + episode)
        finished = False
        while not finished:
            observation, reward, terminated, truncated, _ = env.step(act(observation))
            total += float(reward)
            finished = terminated or truncated
    return total / EPISODES


def timed(*arguments: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return time.perf_counter() - start


def run_hotloop(preset: str, seed: int, out: str) -> tuple[float, dict[str, float]]:
    import hotloop

    seconds = timed("-m", "hotloop", "train", preset, "--seed", str(seed), "--threads", "1", "--out", out)
    return seconds, {"best": judge(GOALS[preset][0], hotloop.load(out).act)}


def run_sb3(preset: str, seed: int, out: str) -> tuple[float, dict[str, float]]:
    from stable_baselines3 import DQN

    def judge_saved(name: str) -> float:
        model = DQN.load(f"{out}/{name}_model", device="cpu")
        return judge(env_id, lambda observation: int(model.predict(observation, deterministic=True)[0]))

    env_id = GOALS[preset][0]
    seconds = timed(str(Path(__file__).with_name("train_sb3_zoo.py")), env_id, str(seed), out)
    return seconds, {name: judge_saved(name) for name in ("best", "last")}


TRAINERS = {"hotloop": run_hotloop, "sb3": run_sb3}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--presets", nargs="+", choices=GOALS, default=list(GOALS))
    parser.add_argument("--trainers", nargs="+", choices=TRAINERS, default=list(TRAINERS))
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    options = parser.parse_args()
    for preset in options.presets:
        goal = GOALS[preset][1]
        for trainer in options.trainers:
            times, reached = [], 0
            for seed in options.seeds:
                with tempfile.TemporaryDirectory() as out:
                    seconds, returns = TRAINERS[trainer](preset, seed, out)
                times.append(seconds)
                reached += max(returns.values()) >= goal
                scores = ", ".join(f"{name} policy {value:.1f}" for name, value in returns.items())
                print(f"{preset} {trainer} seed {seed}: {seconds:.1f} s, {scores}", flush=True)
            median = statistics.median(times)
            print(f"{preset} {trainer}: median {median:.1f} s, {reached} of {len(times)} reach {goal}\n", flush=True)


if __name__ == "__main__":
    main()
