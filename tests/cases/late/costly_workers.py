"""A policy gradient whose environments run in worker processes, where each step sorts a long list."""
import gymnasium as gym
import torch


class Market(gym.Wrapper):
    def step(self, action):
        prices = sorted(self.np_random.random(50_000).tolist())  # cause
        observation, reward, *rest = super().step(action)
        return observation, reward * prices[-1], *rest


if __name__ == "__main__":
    envs = gym.vector.AsyncVectorEnv([lambda: Market(gym.make("CartPole-v1"))] * 2)
    policy = torch.nn.Linear(4, 2)
    optimizer = torch.optim.Adam(policy.parameters())
    states, _ = envs.reset(seed=0)
    while True:
        choice = torch.distributions.Categorical(logits=policy(torch.from_numpy(states)))
        actions = choice.sample()
        states, rewards, *_ = envs.step(actions.numpy())
        optimizer.zero_grad()
        (-choice.log_prob(actions) * torch.from_numpy(rewards)).mean().backward()
        optimizer.step()
