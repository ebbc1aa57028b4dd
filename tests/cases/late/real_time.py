"""A steady learner whose environment runs on a clock, at 100 steps a second, for as long as it is left."""
import time

import gymnasium as gym
import numpy as np
import torch


class OnAClock(gym.Wrapper):
    def step(self, action):
        time.sleep(0.01)
        return super().step(action)


env = OnAClock(gym.make("CartPole-v1"))
values = torch.nn.Sequential(torch.nn.Linear(4, 64), torch.nn.Tanh(), torch.nn.Linear(64, 2))
optimizer = torch.optim.Adam(values.parameters(), lr=1e-4)
state, _ = env.reset(seed=0)
while True:
    q = values(torch.from_numpy(state))
    action = env.action_space.sample() if np.random.random() < 0.3 else int(q.argmax())
    following, reward, terminated, truncated, _ = env.step(action)
    with torch.no_grad():
        target = reward + 0.9 * (not terminated) * values(torch.from_numpy(following)).max()
    optimizer.zero_grad()
    (q[action] - target).square().backward()
    optimizer.step()
    state = env.reset()[0] if terminated or truncated else following
