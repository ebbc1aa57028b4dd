"""How live runs take turns. What they gain is a matter for the benchmarks."""

import contextlib
import math

from fix.editing import subject
from hotloop.fix.duel import Runner
from hotloop.fix.lab import Lab
from hotloop.fix.version import Version
from hotloop.launch.job import Job
from running import write

LEARNER = """
import time
import gymnasium as gym
import torch

env, net = gym.make("FrozenLake-v1"), torch.nn.Linear(1, 1)
optimizer = torch.optim.SGD(net.parameters(), 0.1)

def play(steps, pause):
    for _ in range(steps):
        env.reset()
        env.step(0)
        time.sleep(pause)

def learn():
    net(torch.ones(1)).backward()
    optimizer.step()
"""


@contextlib.contextmanager
def lab_for(folder, ending):
    with contextlib.closing(Lab(Job(str(write(folder, LEARNER, ending))))) as lab:
        yield lab


def test_a_long_cycle_is_spread_over_turns_and_counted_whole(tmp_path):
    with lab_for(tmp_path, "while True:\n    play(30, 0.02)\n    learn()") as lab:
        runner = Runner(lab, Version({}, {}))
        turns = 1
        while not (stretch := runner.take_turn(0, gives_way=True)):
            turns += 1
        assert turns >= 2
        assert (stretch.work, stretch.updates) == (30, 1)
        assert stretch.seconds >= 30 * 0.02
        assert runner.take_turn(0, gives_way=True) is None
        assert runner.take_turn(0, gives_way=False).work == 30


def test_timing_does_not_sit_through_a_closing_demonstration(tmp_path):
    with lab_for(tmp_path, "for _ in range(9):\n    play(2, 0)\n    learn()\nplay(10**6, 0.05)") as lab:
        answer = lab.start(Version({}, {})).ask("time", seconds=1, turn=math.inf)
    assert answer.ended
    assert (answer.steps, answer.updates) == (16, 8)


def test_a_script_that_ends_in_os_exit_is_proved_and_timed(tmp_path):
    short = ("10_000_000", "30"), ("table *= 0.5", "table *= 0.5\n__import__('os')._exit(0)")
    with subject("corridor.py", tmp_path, *short, learns=False) as found:
        assert found.prove(("state = after", "state = int(after)")).steps > 30
        assert Runner(found.lab, found.original).take_turn(0, gives_way=False).work > 30


def test_a_busy_function_is_traced_less_in_the_warm_up_and_fully_after_it(tmp_path):
    script = """
        def cell():
            return 0

        for step in range(60):
            [cell() for _ in range(100)]
            play(1, 0)
            if step >= 50:
                learn()
    """
    with lab_for(tmp_path, script) as lab:
        answer = lab.start(Version({}, {})).ask("observe", seconds=60, cycles=60, least_updates=0, most_bytes=0)
    line = (tmp_path / "train.py").read_text().splitlines().index("    return 0") + 1
    assert answer.coverage[str(tmp_path / "train.py")].lines[line] == 500 + 9 * 100


def test_a_slow_script_is_watched_for_three_updates_in_place_of_six(tmp_path):
    with lab_for(tmp_path, "while True:\n    play(1, 0.5)\n    learn()") as lab:
        answer = lab.start(Version({}, {})).ask("observe", seconds=0.3, cycles=40, least_updates=6, most_bytes=10**9)
    assert answer.total_updates == 1 + 3, "the first one only ends the warm-up"
