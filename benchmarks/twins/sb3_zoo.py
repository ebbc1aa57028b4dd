"""Train Stable-Baselines3's DQN as RL Zoo does: `python sb3_zoo.py ENV SEED OUT`.

The settings are those of `hyperparams/dqn.yml` in DLR-RM/rl-baselines3-zoo at 22e3ff2. Like the Zoo's `train.py`, this
evaluates 5 episodes every 25,000 steps, and saves both the best model and the last.
"""

import sys

sys.modules["tensorflow"] = None  # where it is installed, TensorBoard would spend seconds of SB3's time importing it

import gymnasium  # noqa: E402
import torch  # noqa: E402
from stable_baselines3 import DQN  # noqa: E402
from stable_baselines3.common.callbacks import EvalCallback  # noqa: E402
from stable_baselines3.common.monitor import Monitor  # noqa: E402

STEPS = {"CartPole-v1": 50_000, "LunarLander-v3": 100_000}
SETTINGS = {
    "CartPole-v1": {
        "learning_rate": 2.3e-3,
        "batch_size": 64,
        "buffer_size": 100_000,
        "learning_starts": 1000,
        "target_update_interval": 10,
        "train_freq": 256,
        "gradient_steps": 128,
        "exploration_fraction": 0.16,
        "exploration_final_eps": 0.04,
    },
    "LunarLander-v3": {
        "learning_rate": 6.3e-4,
        "batch_size": 128,
        "buffer_size": 50_000,
        "learning_starts": 0,
        "target_update_interval": 250,
        "train_freq": 4,
        "gradient_steps": -1,
        "exploration_fraction": 0.12,
        "exploration_final_eps": 0.1,
    },
}

if __name__ == "__main__":
    env_id, seed, out = sys.argv[1:]
    torch.set_num_threads(1)
    network = {"net_arch": [256, 256]}
    model = DQN(
        "MlpPolicy", env_id, gamma=0.99, policy_kwargs=network, seed=int(seed), device="cpu", **SETTINGS[env_id]
    )
    keep_best = EvalCallback(Monitor(gymnasium.make(env_id)), eval_freq=25_000, best_model_save_path=out, verbose=0)
    model.learn(STEPS[env_id], callback=keep_best)
    model.save(f"{out}/last_model")
