"""Every episode ends with the mean of all the errors so far, which costs next to nothing in the first seconds."""
import gymnasium as gym
import numpy as np
import torch

env, errors = gym.make("MountainCar-v0"), []
values = torch.nn.Sequential(torch.nn.Linear(2, 64), torch.nn.Tanh(), torch.nn.Linear(64, 3))
optimizer = torch.optim.Adam(values.parameters(), lr=1e-4)
for episode in range(10**6):
    (state, _), done = env.reset(), False
    while not done:
        q = values(torch.from_numpy(state))
        action = env.action_space.sample() if np.random.random() < 0.3 else int(q.argmax())
        state, reward, terminated, truncated, _ = env.step(action)
        with torch.no_grad():
            target = reward + 0.9 * (not terminated) * values(torch.from_numpy(state)).max()
        error = q[action] - target
        optimizer.zero_grad()
        error.square().backward()
        optimizer.step()
        errors.append({"episode": episode, "error": error.item()})
        done = terminated or truncated
    mean = np.mean([np.clip(entry["error"], -1, 1) for entry in errors])  # cause
    if episode % 50 == 0:
        print(episode, mean)
