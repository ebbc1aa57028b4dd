"""The settings at which `train_speed.py` races hotloop against its peers."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Race:
    settings: dict[str, Any]
    """Under hotloop's names. Each peer translates them."""
    steps: dict[str, int]
    """The length of a timed run for hotloop and for each peer: a few seconds, in whole rounds."""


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
# The network of examples/breakout_keras.py, and DQN's usual one update for every four steps
BREAKOUT = DQN | {
    "env": "ALE/Breakout-v5", "env_kwargs": {"repeat_action_probability": 0.0}, "clip_rewards": True, "cnn": "dqn2013",
    "net_arch": [256], "n_envs": 4, "batch_size": 32, "learning_starts": 8, "target_update_interval": 2000,
    "learning_rate": 2.5e-4,
}  # fmt: skip

SAC = {
    "algorithm": "sac", "env": "Pendulum-v1", "net_arch": [64, 64], "activation": "relu", "gamma": 0.99, "n_envs": 1,
    "learning_rate": 1e-3, "batch_size": 100, "buffer_size": 100_000, "learning_starts": 1, "train_freq": 1,
    "gradient_steps": 1, "tau": 0.005,
}  # fmt: skip
TD3 = SAC | {"algorithm": "td3"}
CHEETAH_SAC = SAC | {"env": "HalfCheetah-v5", "net_arch": [256, 256], "batch_size": 256, "learning_rate": 3e-4}
# Stable-Baselines3's defaults, with VecNormalize
CHEETAH_PPO = PPO | {
    "env": "HalfCheetah-v5", "n_envs": 1, "n_steps": 2048, "batch_size": 64, "n_epochs": 10, "ent_coef": 0.0,
    "learning_rate": 3e-4, "norm_obs": True, "norm_reward": True,
}  # fmt: skip
GYMNASIUM = {"compiled_env": False}

RACES = {
    "cartpole-vpg": Race(VPG | GYMNASIUM, {"hotloop": 24_000, "torch": 12_000}),
    "cartpole-ppo": Race(PPO | GYMNASIUM, {"hotloop": 102_400, "sb3": 15_360}),
    "cartpole-dqn": Race(DQN | GYMNASIUM, {"hotloop": 20_000, "sb3": 2_500}),
    "lunar-ppo": Race(LUNAR_PPO, {"hotloop": 32_768, "sb3": 16_384}),
    "lunar-dqn": Race(LUNAR_DQN, {"hotloop": 10_000, "sb3": 2_000, "sbx": 2_000}),
    "gridworld-dqn": Race(GRID, {"hotloop": 60, "torch": 30}),
    "breakout-dqn": Race(BREAKOUT, {"hotloop": 1_000, "sb3": 600}),
    "pendulum-sac": Race(SAC, {"hotloop": 5_000, "sb3": 600, "sbx": 1_500}),
    "pendulum-td3": Race(TD3, {"hotloop": 8_000, "sb3": 1_000, "sbx": 2_000}),
    "halfcheetah-sac": Race(CHEETAH_SAC, {"hotloop": 400, "sb3": 200, "sbx": 300}),
    "halfcheetah-ppo": Race(CHEETAH_PPO, {"hotloop": 16_384, "sb3": 6_144}),
    # Here each side steps a compiled CartPole of its own.
    "compiled-cartpole-ppo": Race(PPO, {"hotloop": 409_600, "rejax": 204_800}),
    "compiled-cartpole-dqn": Race(DQN, {"hotloop": 25_000, "rejax": 8_000}),
}
