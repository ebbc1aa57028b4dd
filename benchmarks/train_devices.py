"""Steps/s of DQN on the CPU, on a GPU, and on a GPU with a CUDA graph, as the update grows. It sets `--device auto`.

python benchmarks/train_devices.py
"""

import statistics

from train_races import BREAKOUT, GRID, LUNAR_DQN

import hotloop

WORKLOADS = {
    "LunarLander, 128 × 128": (LUNAR_DQN, 1_200),
    "LunarLander, 256 × 256": (LUNAR_DQN | {"net_arch": [256, 256]}, 1_200),
    "LunarLander, 512 × 512": (LUNAR_DQN | {"net_arch": [512, 512]}, 800),
    "Breakout": (BREAKOUT, 1_200),
    "Grid world, pooled CNN": (GRID, 200),
}
WAYS = {"cpu": {"device": "cpu"}, "cuda": {"device": "cuda", "cuda_graph": False}, "graph": {"device": "cuda"}}
QUIET = {"eval_freq": 0, "final_eval_episodes": 0}

if __name__ == "__main__":
    for name, (settings, steps) in WORKLOADS.items():
        rates = {way: [] for way in WAYS}
        for seed in range(3):
            for way, changes in WAYS.items():
                rates[way].append(
                    hotloop.learn(**settings, **changes, **QUIET, steps=steps, seed=seed).steps_per_second
                )
        chosen = hotloop.learn(**settings, **QUIET, steps=1)
        medians = ", ".join(f"{way} {statistics.median(values):,.0f}" for way, values in rates.items())
        print(f"{name}: {medians} steps/s. auto takes {chosen.device}: {chosen.device_reason}", flush=True)
