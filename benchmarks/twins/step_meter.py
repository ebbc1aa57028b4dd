"""Run a script from fixed seeds, from one of its environment's steps to another. It imports no hotloop.

Usage: python step_meter.py FIRST LAST SCRIPT

At step FIRST the process stops itself, until it is sent SIGCONT. At step LAST it prints `time.monotonic()` and ends.
The environment is the first object whose `step` is called and that also has a `reset`.
"""

import itertools
import os
import random
import runpy
import signal
import sys
import time

import numpy
import torch
from gymnasium.utils import seeding

FIRST, LAST, SCRIPT = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]


def time_steps_of(environment_class: type) -> None:
    step, numbers = environment_class.step, itertools.count(1)

    def timed_step(*args, **kwargs):
        number = next(numbers)
        if number == FIRST:
            signal.raise_signal(signal.SIGSTOP)
        elif number == LAST:
            print(f"\n{time.monotonic()}", flush=True)
            os._exit(0)
        return step(*args, **kwargs)

    environment_class.step = timed_step


def look_for_environment(frame, event, _argument) -> None:
    if event == "call" and frame.f_code.co_name == "step" and hasattr(frame.f_locals.get("self"), "reset"):
        sys.setprofile(None)
        time_steps_of(type(frame.f_locals["self"]))


random.seed(0)
numpy.random.seed(0)
torch.manual_seed(0)
make_generator, seeds = seeding.np_random, itertools.count()
seeding.np_random = lambda seed=None: make_generator(next(seeds) if seed is None else seed)
sys.argv, sys.path[0] = [SCRIPT], os.path.dirname(os.path.abspath(SCRIPT))
torch.optim.SGD([torch.zeros(1, requires_grad=True)])  # its lazy imports would crawl under the search
sys.setprofile(look_for_environment)
runpy.run_path(SCRIPT, run_name="__main__")
sys.exit(f"{SCRIPT} ended before step {LAST}.")
