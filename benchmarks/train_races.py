"""The settings at which `train_speed.py` races hotloop against its peers."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Race:
    settings: dict[str, Any]
    """Under hotloop's names. Each peer translates them."""
    targets: dict[str, float | None]
    """For each peer, the lead to reach, if one is set."""
    steps: dict[str, int] = field(default_factory=dict)
    """Of a timed run: a few seconds' worth for each trainer."""


# examples/cartpole_vpg.py
VPG = {
    "algorithm": "vpg", "env": "CartPole-v0", "net_arch": [64, 64], "activation": "tanh", "gamma": 0.99,
    "n_envs": 1, "n_steps": 4000, "gae_lambda": 0.97, "learning_rate": 3e-4,
    "value_steps": 80, "value_learning_rate": 1e-3,
}  # fmt: skip
# CleanRL's
PPO = {
    "algorithm": "ppo", "env": "CartPole-v1", "net_arch": [64, 64], "activation": "tanh", "gamma": 0.99,
    "n_envs": 4, "n_steps": 128, "gae_lambda": 0.95, "learning_rate": 2.5e-4, "batch_size": 128, "n_epochs": 4,
    "ent_coef": 0.01, "max_grad_norm": 0.5,
}  # fmt: skip
# RL Zoo's
LUNAR_PPO = PPO | {
    "env": "LunarLander-v3", "gamma": 0.999, "n_envs": 16, "n_steps": 1024, "gae_lambda": 0.98, "learning_rate": 3e-4,
    "batch_size": 64,
}  # fmt: skip
DQN = {
    "algorithm": "dqn", "env": "CartPole-v1", "net_arch": [64, 64], "activation": "relu", "gamma": 0.99,
    "n_envs": 1, "learning_rate": 1e-3, "batch_size": 128, "buffer_size": 20_000, "learning_starts": 128,
    "train_freq": 1, "gradient_steps": 1, "target_update_interval": 100, "n_steps": 1,
    "exploration_initial_eps": 0.9, "exploration_final_eps": 0.05, "exploration_fraction": 0.5,
}  # fmt: skip
# examples/lunar_dqn.py
LUNAR_DQN = DQN | {
    "env": "LunarLander-v3", "net_arch": [128, 128], "optimizer": "adamw", "amsgrad": True, "max_grad_norm": 0.0,
    "max_grad_value": 100.0,
}  # fmt: skip
# examples/gridworld_agents.py
GRID = DQN | {
    "env": "gridworld", "cnn": "pooled", "dropout": 0.2, "net_arch": [64], "activation": "none", "batch_size": 64,
    "learning_starts": 1, "joint_actions": True, "team_reward": True, "loss": "mse", "max_grad_norm": 1.0,
}  # fmt: skip
# The network of examples/breakout_keras.py, and the preset's one update for every four steps
BREAKOUT = DQN | {
    "env": "ALE/Breakout-v5", "env_kwargs": {"repeat_action_probability": 0.0}, "clip_rewards": True, "cnn": "dqn2013",
    "net_arch": [256], "n_envs": 4, "batch_size": 32, "learning_starts": 8, "target_update_interval": 2000,
    "learning_rate": 2.5e-4,
}  # fmt: skip

RACES = {
    "cartpole-vpg": Race(VPG, {"torch": 6}, {"hotloop": 40_000, "torch": 8_000}),
    "cartpole-ppo": Race(PPO, {"rejax": 1.5, "sb3": 20}, {"hotloop": 307_200, "rejax": 153_600, "sb3": 7_680}),
    "lunar-ppo": Race(LUNAR_PPO, {"sb3": 4}, {"hotloop": 16_384, "sb3": 16_384}),
    "cartpole-dqn": Race(DQN, {"rejax": 3}, {"hotloop": 15_000, "rejax": 6_000}),
    "lunar-dqn": Race(LUNAR_DQN, {"sb3": 10, "sbx": None}, {"hotloop": 6_000, "sb3": 1_000, "sbx": 1_000}),
    "gridworld-dqn": Race(GRID, {"torch": 1.5}, {"hotloop": 50, "torch": 20}),
    "breakout-dqn": Race(BREAKOUT, {"sb3": 2}, {"hotloop": 800, "sb3": 400}),
}
