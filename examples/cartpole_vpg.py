"""Vanilla policy gradient with GAE-lambda (Schulman et al., 2016), using the reference hyperparameters."""

import argparse
import time

import gymnasium as gym
import numpy as np
import torch
import torch.nn as nn
from torch.distributions import Categorical
from torch.optim import Adam

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def mlp(sizes: list[int]) -> nn.Sequential:
    layers = []
    for n_in, n_out in zip(sizes[:-1], sizes[1:]):
        layers += [nn.Linear(n_in, n_out), nn.Tanh()]
    return nn.Sequential(*layers[:-1])


def discount_cumsum(x: np.ndarray, discount: float) -> np.ndarray:
    """Return y with y[t] = sum over k of discount**k * x[t + k]."""
    y = np.zeros(len(x))
    running = 0.0
    for t in reversed(range(len(x))):
        running = x[t] + discount * running
        y[t] = running
    return y


class Buffer:
    """One epoch of experience."""

    def __init__(self, obs_dim: int, size: int, gamma: float, lam: float):
        self.obs = np.zeros((size, obs_dim), dtype=np.float32)
        self.act = np.zeros(size, dtype=np.int64)
        self.rew = np.zeros(size, dtype=np.float32)
        self.val = np.zeros(size, dtype=np.float32)
        self.adv = np.zeros(size, dtype=np.float32)
        self.ret = np.zeros(size, dtype=np.float32)
        self.gamma, self.lam = gamma, lam
        self.ptr = self.start = 0

    def store(self, obs: np.ndarray, act: int, rew: float, val: float) -> None:
        self.obs[self.ptr] = obs
        self.act[self.ptr] = act
        self.rew[self.ptr] = rew
        self.val[self.ptr] = val
        self.ptr += 1

    def finish_path(self, last_val: float) -> None:
        path = slice(self.start, self.ptr)
        rew = np.append(self.rew[path], last_val)
        val = np.append(self.val[path], last_val)
        deltas = rew[:-1] + self.gamma * val[1:] - val[:-1]
        self.adv[path] = discount_cumsum(deltas, self.gamma * self.lam)
        self.ret[path] = discount_cumsum(rew, self.gamma)[:-1]
        self.start = self.ptr

    def get(self) -> list[torch.Tensor]:
        self.ptr = self.start = 0
        adv = (self.adv - self.adv.mean()) / self.adv.std()
        return [torch.as_tensor(x, device=device) for x in (self.obs, self.act, adv, self.ret)]


class VPG:
    def __init__(self, obs_dim: int, n_acts: int, args: argparse.Namespace):
        self.pi = mlp([obs_dim, args.hid, args.hid, n_acts]).to(device)
        self.v = mlp([obs_dim, args.hid, args.hid, 1]).to(device)
        self.pi_optimizer = Adam(self.pi.parameters(), lr=args.pi_lr)
        self.v_optimizer = Adam(self.v.parameters(), lr=args.vf_lr)
        self.train_v_iters = args.train_v_iters

    @torch.no_grad()
    def step(self, obs: np.ndarray) -> tuple[int, float]:
        x = torch.as_tensor(obs, dtype=torch.float32, device=device)
        act = Categorical(logits=self.pi(x)).sample()
        return act.item(), self.v(x).item()

    @torch.no_grad()
    def value(self, obs: np.ndarray) -> float:
        return self.v(torch.as_tensor(obs, dtype=torch.float32, device=device)).item()

    def update(self, buf: Buffer) -> tuple[float, float]:
        obs, act, adv, ret = buf.get()

        self.pi_optimizer.zero_grad()
        logp = Categorical(logits=self.pi(obs)).log_prob(act)
        loss_pi = -(logp * adv).mean()
        loss_pi.backward()
        self.pi_optimizer.step()

        for _ in range(self.train_v_iters):
            self.v_optimizer.zero_grad()
            loss_v = ((self.v(obs) - ret) ** 2).mean()
            loss_v.backward()
            self.v_optimizer.step()

        return loss_pi.item(), loss_v.item()


def train(args: argparse.Namespace) -> None:
    torch.manual_seed(args.seed)
    np.random.seed(args.seed)

    env = gym.make(args.env)
    obs_dim, n_acts = env.observation_space.shape[0], int(env.action_space.n)
    agent = VPG(obs_dim, n_acts, args)
    buf = Buffer(obs_dim, args.steps, args.gamma, args.lam)
    n_pi, n_v = (sum(p.numel() for p in net.parameters()) for net in (agent.pi, agent.v))
    print(f"Number of parameters: pi {n_pi}, v {n_v}")

    start_time = time.time()
    obs, _ = env.reset(seed=args.seed)
    ep_ret = 0.0
    for epoch in range(args.epochs):
        ep_rets = []
        for t in range(args.steps):
            act, val = agent.step(obs)
            next_obs, rew, terminated, truncated, _ = env.step(act)
            buf.store(obs, act, rew, val)
            obs = next_obs
            ep_ret += rew

            if terminated or truncated or t == args.steps - 1:
                buf.finish_path(0.0 if terminated else agent.value(obs))
                if terminated or truncated:
                    ep_rets.append(ep_ret)
                obs, _ = env.reset()
                ep_ret = 0.0

        loss_pi, loss_v = agent.update(buf)
        print(
            f"epoch {epoch:3d} | return {np.mean(ep_rets):6.1f} | loss_pi {loss_pi:8.4f} | "
            f"loss_v {loss_v:8.2f} | time {time.time() - start_time:6.1f}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env", default="CartPole-v0")
    parser.add_argument("--hid", type=int, default=64)
    parser.add_argument("--epochs", type=int, default=50)
    parser.add_argument("--steps", type=int, default=4000)
    parser.add_argument("--gamma", type=float, default=0.99)
    parser.add_argument("--lam", type=float, default=0.97)
    parser.add_argument("--pi_lr", type=float, default=3e-4)
    parser.add_argument("--vf_lr", type=float, default=1e-3)
    parser.add_argument("--train_v_iters", type=int, default=80)
    parser.add_argument("--seed", type=int, default=0)
    train(parser.parse_args())
