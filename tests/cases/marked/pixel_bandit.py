import cv2
import gymnasium as gym
import numpy as np
import torch
import torch.nn.functional as F


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution = torch.nn.Conv2d(3, 32, 3)  # quiet: slow-cnn-layout
        self.head = torch.nn.Linear(32 * 15 * 15, 2)

    def forward(self, images):
        return self.head(F.max_pool2d(self.convolution(images), 2).view(len(images), -1))


env = gym.make("CartPole-v1", render_mode="rgb_array", max_episode_steps=1)
net = Net().double()
optimizer = torch.optim.SGD(net.parameters(), 1e-4)
while True:
    env.reset()
    frame = env.render()  # quiet: render-in-training
    small = cv2.resize(frame, (32, 32))  # quiet: slow-preprocessing
    images = np.zeros((8, 3, 32, 32))  # quiet: float64-batches
    images[:] = small.transpose(2, 0, 1) / 255
    values = net(torch.from_numpy(images))  # quiet: per-sample-update replay-of-tuples
    action = int(values[0].argmax())
    _, reward, terminated, truncated, _ = env.step(action)
    mask = F.one_hot(torch.tensor([action] * 8), 2).double()
    loss = F.mse_loss(values * mask, reward * mask)  # quiet: untaken-actions-zeroed target-without-bootstrap
    optimizer.zero_grad()
    loss.backward()  # quiet: dispatch-overhead
    optimizer.step()
