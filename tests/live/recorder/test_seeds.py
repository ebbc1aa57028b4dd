"""`compare --to-return` shifts the script's own seeds, so that each of its runs is a different one."""

import subprocess
import sys

SCRIPT = """
import random
import gymnasium, numpy as np, torch
from hotloop_recorder.witness.seeds import Seeds

def draws(seed, by_keyword=False):
    space = gymnasium.spaces.Discrete(10**9)
    if by_keyword:
        random.seed(a=seed), np.random.seed(seed=seed), torch.manual_seed(seed=seed), space.seed(seed=seed)
        generator = np.random.default_rng(seed=np.int64(seed))
    else:
        random.seed(seed), np.random.seed(seed), torch.manual_seed(seed), space.seed(seed)
        generator = np.random.default_rng(seed)
    own = [int(space.sample()), generator.random(), random.Random(seed).random()]
    return [random.random(), np.random.rand(), torch.rand(1).item(), *own]

print(draws(45))
Seeds(3, lambda file: file == "<string>", shifts_own_seeds=True)
print(draws(42))
print(draws(42, by_keyword=True))
"""


def test_a_seed_is_shifted_whether_it_is_given_by_position_or_by_keyword():
    printed = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=True).stdout
    expected, by_position, by_keyword = printed.splitlines()
    assert by_position == expected
    assert by_keyword == expected
