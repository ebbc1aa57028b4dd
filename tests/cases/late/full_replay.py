"""Dyna-style Q-learning. Its memory is a list, which is quick until it is full."""
import random

import gymnasium as gym
import numpy as np

CAPACITY = 500_000
env, table, memory = gym.make("FrozenLake8x8-v1"), np.zeros((64, 4)), []
state, _ = env.reset(seed=0)
while True:
    action = env.action_space.sample() if random.random() < 0.5 else int(table[state].argmax())
    following, reward, terminated, truncated, _ = env.step(action)
    memory.append((state, action, reward, following, terminated))
    if len(memory) > CAPACITY:
        memory.pop(0)  # cause
    for s, a, r, s2, ended in random.choices(memory, k=20):
        table[s, a] += 0.1 * (r + 0.99 * (not ended) * table[s2].max() - table[s, a])
    state = env.reset()[0] if terminated or truncated else following
