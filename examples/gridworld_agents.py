# Two blobs learn to collect food together and stay away from the enemies.

import random
from collections import deque

import numpy as np
import torch
import torch.nn as nn
import torch.optim as optim

DISCOUNT = 0.99
REPLAY_MEMORY_SIZE = 50_000
MIN_REPLAY_MEMORY_SIZE = 1_000
MINIBATCH_SIZE = 64
UPDATE_TARGET_EVERY = 5  # episodes
EPISODES = 20_000
EPSILON_DECAY = 0.99975
MIN_EPSILON = 0.001

device = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")


########## ENVIRONMENT ##########


class Blob:
    MOVES = [(0, 1), (0, -1), (1, 0), (-1, 0), (0, 0)]

    def __init__(self, x, y):
        self.x = torch.tensor([x], device=device)
        self.y = torch.tensor([y], device=device)

    def touches(self, other):
        if self.x == other.x and self.y == other.y:
            return True
        return False

    def move(self, choice, size):
        dx, dy = self.MOVES[choice]
        self.x = self.x + dx
        self.y = self.y + dy
        if self.x < 0:
            self.x[0] = 0
        elif self.x > size - 1:
            self.x[0] = size - 1
        if self.y < 0:
            self.y[0] = 0
        elif self.y > size - 1:
            self.y[0] = size - 1


class BlobWorld:
    SIZE = 10
    MAX_STEPS = 200
    MOVE_PENALTY = 1
    ENEMY_PENALTY = 300
    FOOD_REWARD = 25
    FOOD_CELLS = [(0, 0), (4, 4)]
    ENEMY_CELLS = [(1, 1), (5, 5), (9, 9)]

    players = []
    enemies = []

    def reset(self):
        self.food = [Blob(x, y) for x, y in self.FOOD_CELLS]
        for x, y in self.ENEMY_CELLS:
            self.enemies.append(Blob(x, y))
        taken = self.FOOD_CELLS + self.ENEMY_CELLS
        free = [(x, y) for x in range(self.SIZE) for y in range(self.SIZE) if (x, y) not in taken]
        for x, y in random.sample(free, 2):
            self.players.append(Blob(x, y))
        self.episode_step = 0
        return self.get_image()

    def step(self, actions):
        self.episode_step += 1
        rewards = []
        done = False
        for player, action in zip(self.players[-2:], actions):
            player.move(action, self.SIZE)
            reward = -self.MOVE_PENALTY
            for food in self.food:
                if player.touches(food):
                    reward = self.FOOD_REWARD
                    self.food.remove(food)
                    break
            for enemy in self.enemies:
                if player.touches(enemy):
                    reward = -self.ENEMY_PENALTY
                    done = True
            rewards.append(reward)
        if len(self.food) == 0 or self.episode_step >= self.MAX_STEPS:
            done = True
        return self.get_image(), rewards, done

    def get_image(self):
        image = torch.zeros(3, self.SIZE, self.SIZE, device=device)
        for enemy in self.enemies:
            image[0, enemy.x.item(), enemy.y.item()] = 1.0  # red
        for food in self.food:
            image[1, food.x.item(), food.y.item()] = 1.0  # green
        for player, shade in zip(self.players[-2:], (1.0, 0.5)):
            image[2, player.x.item(), player.y.item()] = shade  # blue
        return image


########## AGENT ##########


class Net(nn.Module):
    def __init__(self):
        super(Net, self).__init__()
        self.features = nn.Sequential(
            nn.Conv2d(3, 256, 3),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Dropout(0.2),
            nn.Conv2d(256, 256, 3),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Dropout(0.2),
        )
        self.fc1 = nn.Linear(256, 64)
        self.fc2 = nn.Linear(64, 25)  # 5 moves of agent 0 x 5 moves of agent 1

    def forward(self, x):
        x = torch.flatten(self.features(x), 1)
        return self.fc2(self.fc1(x))


class DQNAgent:
    def __init__(self, number):
        self.number = number
        self.model = Net().to(device)
        self.target_model = Net().to(device)
        self.target_model.eval()
        self.update_target()
        self.optimizer = optim.Adam(self.model.parameters(), lr=0.001)
        self.criterion = nn.MSELoss()
        self.replay_memory = deque(maxlen=REPLAY_MEMORY_SIZE)

    def update_target(self):
        self.target_model.load_state_dict(self.model.state_dict())

    def get_action(self, state, epsilon):
        if np.random.random() < epsilon:
            return np.random.randint(0, 5)
        with torch.no_grad():
            best = self.model(state.unsqueeze(0)).argmax().item()
        return divmod(best, 5)[self.number]

    def train(self, partner):
        minibatch = random.sample(self.replay_memory, MINIBATCH_SIZE)
        states = torch.stack([transition[0] for transition in minibatch])
        actions = torch.tensor([transition[1] for transition in minibatch], device=device)
        rewards = torch.tensor([transition[2] for transition in minibatch], dtype=torch.float32, device=device)
        new_states = torch.stack([transition[3] for transition in minibatch])
        dones = torch.tensor([transition[4] for transition in minibatch], device=device)

        current_qs = self.model(states)
        partner_qs = partner.model(states)
        with torch.no_grad():
            future_qs = self.target_model(new_states)

        targets = current_qs.detach().clone()
        for i in range(MINIBATCH_SIZE):
            if dones[i]:
                new_q = rewards[i]
            else:
                new_q = rewards[i] + DISCOUNT * torch.max(future_qs[i]) + partner_qs[i][actions[i]]
            targets[i][actions[i]] = new_q

        loss = self.criterion(current_qs, targets)
        self.optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        self.optimizer.step()
        return loss


########## TRAINING ##########

env = BlobWorld()
agents = [DQNAgent(0), DQNAgent(1)]
epsilon = 1.0
ep_rewards = []

for episode in range(1, EPISODES + 1):
    state = env.reset()
    episode_reward = 0
    episode_loss = 0
    done = False

    while not done:
        actions = [agent.get_action(state, epsilon) for agent in agents]
        new_state, rewards, done = env.step(actions)
        joint_action = actions[0] * 5 + actions[1]

        for agent, reward in zip(agents, rewards):
            agent.replay_memory.append((state, joint_action, reward, new_state, done))

        if len(agents[0].replay_memory) >= MIN_REPLAY_MEMORY_SIZE:
            episode_loss += agents[0].train(agents[1])
            episode_loss += agents[1].train(agents[0])

        episode_reward += sum(rewards)
        state = new_state

    if episode % UPDATE_TARGET_EVERY == 0:
        for agent in agents:
            agent.update_target()

    epsilon = max(MIN_EPSILON, epsilon * EPSILON_DECAY)
    ep_rewards.append(episode_reward)
    print("Episode: %d Steps: %d Reward: %d Loss: %.2f" % (episode, env.episode_step, episode_reward, episode_loss))

for agent in agents:
    torch.save(agent.model.state_dict(), "agent%d.pth" % agent.number)
