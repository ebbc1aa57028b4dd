"""Steps are counted wherever the environment is defined and wherever it runs. See also unit/recorder/test_steps.py."""

import pytest

from hotloop.recording.events import Environment, Hurried, Tick
from hotloop.recording.model import lead_of
from live.recorder.harness import FINDING, SLEEPER, profiled, recorded
from running import write

IN_WORKERS = """
import sys
import gymnasium as gym

class Walk(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return action, 1.0, False, False, {}

if __name__ == "__main__":
    envs = gym.vector.AsyncVectorEnv([Walk] * 2, context=sys.argv[1])
    envs.reset()
    for _ in range(50):
        envs.step([0, 1])
    envs.close()
"""
HANDWRITTEN = """
import time
from world import Court, Maze, feedback

class Agent:
    def step(self, state, action, reward):
        return state, reward

time.sleep(0.3)
maze, agent = Maze(), Agent()
for _ in range(300):
    agent.step(0, 0, 0)
    {}
"""
WORLD = """
class Maze:
    def new_game(self):
        self.place = 0
    def play_turn(self, move):
        reward, over = move, False
        return reward, over
    def jump(self):
        pass

class Court:
    def step(self, key):
        self.paddle = key

def feedback(state, action):
    reward = 1
    return state + action, reward
"""


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_the_scripts_own_environment_in_worker_processes(tmp_path, method):
    processes = recorded(write(tmp_path, IN_WORKERS), method).processes
    assert sorted((log.is_root, log.steps) for log in processes if log.steps) == [(False, 50), (False, 50), (True, 100)]


@pytest.mark.parametrize(
    ("call", "step_function", "name"),
    [
        ("maze.play_turn(1)", None, "Maze.play_turn"),
        ("feedback(0, 1)", None, "feedback"),
        ("Court().step(1)", None, "Court.step"),
        ("maze.play_turn(1), maze.play_turn(1), maze.jump()", "Maze.jump", "Maze.jump"),
    ],
)
def test_a_handwritten_environment(tmp_path, call, step_function, name):
    write(tmp_path, WORLD, name="world.py")
    [log] = recorded(write(tmp_path, HANDWRITTEN.format(call)), step_function=step_function).processes
    assert (log.last(Environment).name, log.steps) == (name, 300)


def test_probes_that_come_back_in_the_middle_of_a_reset_take_no_inner_layer_for_an_environment(tmp_path):
    dawdling = """
    import gymnasium as gym

    class Dawdling(gym.Wrapper):
        def reset(self):
            sum(range(10_000))
            return self.env.reset()

        def step(self, action):
            return self.env.step(action)

    env = Dawdling(gym.make("FrozenLake-v1"))
    while True:
        env.reset()
        while not any(env.step(1)[2:4]):
            pass
    """
    [log] = recorded(write(tmp_path, dawdling), seconds=0.8).processes
    assert len(log.all(Environment)) == 1


def test_a_source_that_cannot_be_read_at_first_is_searched_later(tmp_path):
    """As a Latin-1 script cannot while Python loads that codec."""
    late = """
    import os, pathlib, sys, time, types
    world = types.ModuleType("world")
    world.__file__ = os.path.abspath("world.py")
    sys.modules["world"] = world  # only once it names its file, as in a real import
    time.sleep(0.1)
    os.rename("later.txt", "world.py")
    exec(compile(pathlib.Path("world.py").read_text(), world.__file__, "exec"), vars(world))
    while not hasattr(world.Court.step, "__wrapped__"):
        time.sleep(0.01)
    while True:
        world.Court().step(1)
    """
    write(tmp_path, WORLD, name="later.txt")
    [log] = recorded(write(tmp_path, late), seconds=0.05).processes
    assert log.last(Environment).name == "Court.step"


@pytest.mark.parametrize(
    ("start", "sampler", "is_root"),
    [
        ("threading.Thread(target=train, args=[10**9]).start()", "thread", True),
        ("multiprocessing.get_context('fork').Process(target=train, args=[10**9]).start()", "signal", False),
        ("multiprocessing.get_context('spawn').Process(target=train, args=[10**9]).start()", "signal", False),
    ],
    ids=["thread", "fork", "spawn"],
)
def test_training_away_from_the_main_thread(tmp_path, start, sampler, is_root):
    starting = f"import multiprocessing, threading\nif __name__ == '__main__':\n    time.sleep(0.1)\n    {start}"
    run = profiled(write(tmp_path, SLEEPER, starting))
    log = lead_of(run.recording.processes)
    assert (log.last(Tick).sampler, log.is_root) == (sampler, is_root)
    assert run.report["lines"][0]["line"] == FINDING[1]


def test_a_warm_up_behind_a_frame_cap_runs_on_without_it(tmp_path):
    watched = """
    import gymnasium as gym
    from hotloop import hooks

    hooks.profiler.count_updates(0)  # there is a learner to wait for
    env = gym.make("CartPole-v1", render_mode="human")
    env.reset()
    for step in range(20_000):  # 400 s at the cap
        if any(env.step(step % 2)[2:4]):
            env.reset()
    """
    [log] = recorded(write(tmp_path, watched)).processes
    [hurried] = log.all(Hurried)
    assert hurried.steps < log.steps == 20_000
