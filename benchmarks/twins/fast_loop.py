"""A tabular agent on FrozenLake: about as quick as a Gymnasium loop gets, and so the hardest case for overhead."""

import random

import gymnasium as gym
import numpy as np
import timers

random.seed(0)
env = gym.make("FrozenLake-v1")
env.reset(seed=0)
table = np.zeros((16, 4))
while True:
    timers.phase("other")
    state, _ = env.reset()
    done = False
    while not done:
        action = random.randrange(4) if random.random() < 0.5 else int(table[state].argmax())
        following, reward, terminated, truncated, _ = env.step(action)
        table[state, action] += 0.1 * (reward + 0.99 * table[following].max() - table[state, action])
        state, done = following, terminated or truncated
        timers.update()
