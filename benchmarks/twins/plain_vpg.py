"""VPG with GAE as an expert writes it in plain PyTorch, on Gymnasium's environment.

It samples without `torch.distributions`, values the whole rollout in one pass, and uses fused Adam.
"""

import random

import gymnasium
import numpy as np
import torch
from torch import nn


def mlp(sizes):
    layers = [layer for pair in zip(sizes, sizes[1:]) for layer in (nn.Linear(*pair), nn.Tanh())]
    return nn.Sequential(*layers[:-1])


def networks(settings, seed, inputs, actions):
    torch.manual_seed(seed)
    return [mlp([inputs, *settings["net_arch"], outputs]) for outputs in (actions, 1)]


def prepare(settings, seed):
    """Returns `train(steps)`, which gives the step and the return of each episode that it finishes."""
    chance = random.Random(seed)
    env = gymnasium.make(settings["env"])
    inputs, size, gamma = env.observation_space.shape[0], settings["n_steps"], settings["gamma"]
    policy, value = networks(settings, seed, inputs, int(env.action_space.n))
    policy_optimizer = torch.optim.Adam(policy.parameters(), settings["learning_rate"], fused=True)
    value_optimizer = torch.optim.Adam(value.parameters(), settings["value_learning_rate"], fused=True)
    observations, next_observations = np.zeros((2, size, inputs), np.float32)

    def learn(actions, rewards, terminations, endings):
        states = torch.from_numpy(observations)
        with torch.no_grad():
            values, next_values = (
                value(torch.from_numpy(x)).ravel().tolist() for x in (observations, next_observations)
            )
        advantages, returns = [0.0] * size, [0.0] * size
        for row in reversed(range(size)):
            next_value = 0.0 if terminations[row] else next_values[row]
            if endings[row] or row == size - 1:
                advantage, total = 0.0, next_value
            advantage = rewards[row] + gamma * next_value - values[row] + gamma * settings["gae_lambda"] * advantage
            total = rewards[row] + gamma * total
            advantages[row], returns[row] = advantage, total
        advantages, returns = torch.tensor(advantages), torch.tensor(returns)

        log_probabilities = policy(states).log_softmax(1).gather(1, torch.tensor(actions)[:, None]).squeeze(1)
        policy_optimizer.zero_grad()
        (-(log_probabilities * (advantages - advantages.mean()) / advantages.std()).mean()).backward()
        policy_optimizer.step()
        for _ in range(settings["value_steps"]):
            value_optimizer.zero_grad()
            nn.functional.mse_loss(value(states).squeeze(1), returns).backward()
            value_optimizer.step()

    def train(steps):
        (observation, _), score, episodes = env.reset(seed=seed), 0.0, []
        for first in range(0, steps, size):
            outcomes = []
            with torch.inference_mode():
                for row in range(size):
                    observations[row] = observation
                    weights = policy(torch.from_numpy(observation)).softmax(0).tolist()
                    [action] = chance.choices(range(len(weights)), weights)
                    observation, reward, terminated, truncated, _ = env.step(action)
                    next_observations[row] = observation
                    outcomes.append((action, reward, terminated, terminated or truncated))
                    score += reward
                    if terminated or truncated:
                        episodes.append((first + row + 1, score))
                        (observation, _), score = env.reset(), 0.0
            learn(*zip(*outcomes))
        return episodes

    return train
