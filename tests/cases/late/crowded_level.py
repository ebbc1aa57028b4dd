"""A curriculum adds obstacles after a long first level, and the environment compares each of them with every other."""
import gymnasium as gym
import numpy as np
import torch

FIRST_LEVEL_STEPS = 50_000


class Crowd(gym.Wrapper):
    steps = 0

    def step(self, action):
        self.steps += 1
        spots = self.np_random.random(3 if self.steps < FIRST_LEVEL_STEPS else 200).tolist()
        bumps = sum(abs(one - other) < 1e-4 for one in spots for other in spots)  # cause
        observation, reward, *rest = super().step(action)
        return observation, reward - 1e-3 * bumps, *rest


env = Crowd(gym.make("CartPole-v1"))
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
