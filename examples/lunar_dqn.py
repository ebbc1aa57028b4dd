"""Deep Q-learning for LunarLander."""

import random
from collections import deque, namedtuple

import gymnasium as gym
import torch
import torch.nn.functional as F
from torch import nn

EPISODES = 600
BATCH_SIZE = 128
MEMORY_SIZE = 20_000
GAMMA = 0.99
LEARNING_RATE = 1e-3
TARGET_SYNC_STEPS = 100
EPS_START = 0.9
EPS_END = 0.05
EPS_EPISODES = 200
MODEL_PATH = "lander.pt"

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
torch.set_default_device(DEVICE)

Transition = namedtuple("Transition", ["state", "action", "next_state", "reward", "done"])


class DQN(nn.Module):
    def __init__(self, n_observations, n_actions):
        super().__init__()
        self.layer1 = nn.Linear(n_observations, 128)
        self.layer2 = nn.Linear(128, 128)
        self.layer3 = nn.Linear(128, n_actions)

    def forward(self, x):
        x = F.relu(self.layer1(x))
        x = F.relu(self.layer2(x))
        return self.layer3(x)


def as_tensor(state):
    return torch.tensor(state, dtype=torch.float32)


def select_action(env, policy, state, epsilon):
    if random.random() < epsilon:
        return int(env.action_space.sample())
    with torch.no_grad():
        return policy(as_tensor(state)).argmax().item()


def optimize(policy, target, optimizer, memory):
    batch = random.sample(memory, BATCH_SIZE)

    predicted = []
    expected = []
    for state, action, next_state, reward, done in batch:
        if done:
            value = reward
        else:
            value = reward + GAMMA * target(as_tensor(next_state)).max()
        q = policy(as_tensor(state))
        target_q = target(as_tensor(state))
        target_q[action] = value
        predicted.append(q)
        expected.append(target_q)

    loss = F.smooth_l1_loss(torch.stack(predicted), torch.stack(expected))
    optimizer.zero_grad()
    loss.backward()
    nn.utils.clip_grad_value_(policy.parameters(), 100)
    optimizer.step()


def main():
    env = gym.make("LunarLander-v3", render_mode="human")
    env.metadata["render_fps"] = 0

    n_observations = env.observation_space.shape[0]
    n_actions = int(env.action_space.n)
    policy = DQN(n_observations, n_actions)
    target = DQN(n_observations, n_actions)
    target.load_state_dict(policy.state_dict())
    optimizer = torch.optim.AdamW(policy.parameters(), lr=LEARNING_RATE, amsgrad=True)
    memory = deque(maxlen=MEMORY_SIZE)

    steps = 0
    for episode in range(EPISODES):
        epsilon = max(EPS_END, EPS_START - (EPS_START - EPS_END) * episode / EPS_EPISODES)
        state, _ = env.reset()
        score = 0.0
        terminated = truncated = False

        while not (terminated or truncated):
            action = select_action(env, policy, state, epsilon)
            next_state, reward, terminated, truncated, _ = env.step(action)
            memory.append(Transition(state, action, next_state, float(reward), terminated))
            state = next_state
            score += reward
            steps += 1

            if len(memory) >= BATCH_SIZE:
                optimize(policy, target, optimizer, memory)
            if steps % TARGET_SYNC_STEPS == 0:
                target.load_state_dict(policy.state_dict())

            print(f"episode {episode}  step {steps}  action {action}  reward {reward:7.2f}  score {score:8.2f}")

        print(f"=== episode {episode} finished: score {score:.1f}, epsilon {epsilon:.2f} ===")
        torch.save(policy.state_dict(), MODEL_PATH)

    env.close()


if __name__ == "__main__":
    main()
