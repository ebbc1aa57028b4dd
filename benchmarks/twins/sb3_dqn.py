"""Stable-Baselines3's DQN on LunarLander, with one update per step."""

from stable_baselines3 import DQN

model = DQN(
    "MlpPolicy",
    "LunarLander-v3",
    learning_rate=1e-3,
    buffer_size=20_000,
    learning_starts=128,
    batch_size=128,
    train_freq=1,
    target_update_interval=100,
    exploration_fraction=0.001,
    policy_kwargs={"net_arch": [128, 128]},
    seed=0,
    verbose=1,
)
model.learn(total_timesteps=500_000)
model.save("dqn_lunar")
