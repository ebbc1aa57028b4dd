"""A small network that is all overhead, with an optimizer that capture cannot replay."""

import gymnasium as gym
import torch

env = gym.make("CartPole-v1", max_episode_steps=1)
net = torch.nn.Sequential(torch.nn.Linear(4, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1))
optimizer = torch.optim.Adagrad(net.parameters())

while True:
    state, _ = env.reset()
    _, reward, *_ = env.step(env.action_space.sample())
    loss = (net(torch.from_numpy(state)) - reward).square().mean()
    optimizer.zero_grad()
    loss.backward()  # quiet: dispatch-overhead
    optimizer.step()
