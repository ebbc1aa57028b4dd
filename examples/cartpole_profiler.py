# My first DQN. I want to see which operations take the most time.
import random

import gymnasium as gym
import torch
import torch.nn as nn
import torch.optim as optim
from torch.profiler import ProfilerActivity, profile

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")

# create the environment
env = gym.make("CartPole-v1")

# create the network
model = nn.Sequential(nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 2)).to(device)
optimizer = optim.Adam(model.parameters(), lr=1e-3)
loss_fn = nn.MSELoss()

activities = [ProfilerActivity.CPU]
if torch.cuda.is_available():
    activities.append(ProfilerActivity.CUDA)

with profile(activities=activities, record_shapes=True) as prof:
    for episode in range(5):
        state, info = env.reset()
        total_reward = 0

        for t in range(100):
            # pick an action
            state_tensor = torch.tensor(state, dtype=torch.float32, device=device).unsqueeze(0)
            q_values = model(state_tensor)
            if random.random() < 0.1:
                action = env.action_space.sample()
            else:
                action = q_values.argmax().item()

            next_state, reward, terminated, truncated, info = env.step(action)
            total_reward += reward

            # learn
            target = torch.tensor(reward, dtype=torch.float32, device=device)
            loss = loss_fn(q_values[0, action], target)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

            state = next_state
            if terminated or truncated:
                break

        print("Episode", episode, "reward", total_reward)

env.close()
print(prof.key_averages(group_by_input_shape=True).table(sort_by="cpu_time_total", row_limit=10))
