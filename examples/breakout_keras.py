"""Playing Atari Breakout with a deep Q-network (Mnih et al., 2013).

python breakout_keras.py            train
python breakout_keras.py --resume   carry on from the saved weights
python breakout_keras.py --test     watch the saved weights play
"""

import argparse
import os
import random
from collections import deque

os.environ.setdefault("KERAS_BACKEND", "torch")

import ale_py
import gymnasium as gym
import keras
import numpy as np
from keras import layers
from skimage.color import rgb2gray
from skimage.transform import resize

gym.register_envs(ale_py)

parser = argparse.ArgumentParser()
parser.add_argument("--num_episode", type=int, default=100000, help="number of games to play")
parser.add_argument("--observe_step_num", type=int, default=5000, help="steps to observe before training")
parser.add_argument("--epsilon_step_num", type=int, default=1000000, help="steps over which to anneal epsilon")
parser.add_argument("--init_epsilon", type=float, default=1.0)
parser.add_argument("--final_epsilon", type=float, default=0.1)
parser.add_argument("--replay_memory", type=int, default=100000, help="number of transitions to remember")
parser.add_argument("--no_op_steps", type=int, default=30, help="idle steps at the start of a game")
parser.add_argument("--batch_size", type=int, default=32)
parser.add_argument("--learning_rate", type=float, default=0.00025)
parser.add_argument("--gamma", type=float, default=0.99)
parser.add_argument("--weights", default="breakout.weights.h5")
parser.add_argument("--resume", action="store_true")
parser.add_argument("--test", action="store_true")
FLAGS = parser.parse_args()

ATARI_SHAPE = (84, 84, 4)
ACTION_SIZE = 3  # fire, right, left


def make_env():
    return gym.make("ALE/Breakout-v5", frameskip=4, repeat_action_probability=0.0, render_mode="human")


# 210x160x3 (colour) --> 84x84 (grey)
def pre_processing(observe):
    return np.uint8(resize(rgb2gray(observe), (84, 84), mode="constant") * 255)


def atari_model():
    frames_input = layers.Input(ATARI_SHAPE, name="frames")
    x = layers.Rescaling(1 / 255.0)(frames_input)
    x = layers.Conv2D(16, (8, 8), strides=(4, 4), activation="relu")(x)
    x = layers.Conv2D(32, (4, 4), strides=(2, 2), activation="relu")(x)
    x = layers.Flatten()(x)
    x = layers.Dense(256, activation="relu")(x)
    output = layers.Dense(ACTION_SIZE, name="q_value")(x)

    model = keras.Model(inputs=frames_input, outputs=output)
    optimizer = keras.optimizers.RMSprop(learning_rate=FLAGS.learning_rate, rho=0.95, epsilon=0.01)
    model.compile(optimizer=optimizer, loss=keras.losses.Huber())
    return model


def get_action(history, epsilon, model):
    if np.random.rand() <= epsilon:
        return random.randrange(ACTION_SIZE)
    q_value = model.predict(history, verbose=0)
    return np.argmax(q_value[0])


def start_game(env):
    observe, info = env.reset()
    for _ in range(FLAGS.no_op_steps):
        observe, _, _, _, info = env.step(0)
    state = pre_processing(observe)
    history = np.stack((state, state, state, state), axis=2)
    return np.reshape(history, (1, 84, 84, 4)), info["lives"]


def add_frame(history, observe):
    next_state = np.reshape(pre_processing(observe), (1, 84, 84, 1))
    return np.append(next_state, history[:, :, :, :3], axis=3)


def train_memory_batch(memory, model):
    mini_batch = random.sample(memory, FLAGS.batch_size)
    history = np.zeros((FLAGS.batch_size, *ATARI_SHAPE))
    next_history = np.zeros((FLAGS.batch_size, *ATARI_SHAPE))
    action, reward, dead = [], [], []

    for idx, val in enumerate(mini_batch):
        history[idx] = val[0]
        next_history[idx] = val[3]
        action.append(val[1])
        reward.append(val[2])
        dead.append(val[4])

    next_Q_values = model.predict(next_history, verbose=0)

    target = np.zeros((FLAGS.batch_size,))
    for i in range(FLAGS.batch_size):
        if dead[i]:
            target[i] = -1
        else:
            target[i] = reward[i] + FLAGS.gamma * np.amax(next_Q_values[i])

    action_one_hot = np.eye(ACTION_SIZE)[action]
    target_one_hot = action_one_hot * target[:, None]

    h = model.fit(history, target_one_hot, epochs=1, batch_size=FLAGS.batch_size, verbose=0)
    return h.history["loss"][0]


def train():
    env = make_env()
    model = atari_model()
    memory = deque(maxlen=FLAGS.replay_memory)
    epsilon = FLAGS.init_epsilon
    epsilon_decay = (FLAGS.init_epsilon - FLAGS.final_epsilon) / FLAGS.epsilon_step_num
    global_step = 0

    if FLAGS.resume:
        model.load_weights(FLAGS.weights)
        epsilon = FLAGS.final_epsilon

    for episode_number in range(FLAGS.num_episode):
        history, start_life = start_game(env)
        step, score, loss = 0, 0.0, 0.0
        done = False

        while not done:
            env.render()
            action = get_action(history, epsilon, model)
            observe, reward, terminated, truncated, info = env.step(action + 1)
            done = terminated or truncated
            next_history = add_frame(history, observe)

            # the agent missed the ball, but the game may not be over
            dead = start_life > info["lives"]
            start_life = info["lives"]

            memory.append((history, action, reward, next_history, dead))

            if global_step >= FLAGS.observe_step_num:
                loss += train_memory_batch(memory, model)
                if epsilon > FLAGS.final_epsilon:
                    epsilon -= epsilon_decay

            history = next_history
            score += reward
            global_step += 1
            step += 1

        print(
            "episode: {}, score: {}, global_step: {}, avg loss: {:.5f}, epsilon: {:.3f}, memory length: {}".format(
                episode_number, score, global_step, loss / step, epsilon, len(memory)
            )
        )
        if episode_number % 100 == 0 or episode_number + 1 == FLAGS.num_episode:
            model.save_weights(FLAGS.weights)

    env.close()


def test():
    env = make_env()
    model = atari_model()
    model.load_weights(FLAGS.weights)

    for episode_number in range(FLAGS.num_episode):
        history, _ = start_game(env)
        score = 0.0
        done = False
        while not done:
            env.render()
            observe, reward, terminated, truncated, _ = env.step(get_action(history, 0.01, model) + 1)
            done = terminated or truncated
            history = add_frame(history, observe)
            score += reward
        print("episode: {}, score: {}".format(episode_number, score))

    env.close()


if __name__ == "__main__":
    if FLAGS.test:
        test()
    else:
        train()
