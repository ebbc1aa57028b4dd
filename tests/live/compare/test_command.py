"""`hotloop compare` on scripts."""

import json

import pytest

from hotloop.compare.rounds import entry_for
from hotloop.errors import UsageError
from hotloop.launch.job import Job
from live.notebooks.making import SLOW_TRAINING, WORLD
from running import hotloop, write


def test_scripts_run_in_turn_and_the_difference_has_a_line_and_a_finding(tmp_path):
    training = SLOW_TRAINING.replace("time.sleep(0.002)", "if PAUSE:\n                time.sleep(PAUSE)")
    start = "import sys, numpy as np\nPAUSE = float(sys.argv[1])\nassert input() == 'go'\ntrain(10**9)"
    write(tmp_path, WORLD, training, start, name="my train.py")
    options = ("--seconds", 0.2, "--rounds", 2, "--json", "out.json")
    done = hotloop(tmp_path, "compare", *options, "'my train.py' 0", "'my train.py' 0.01", stdin="go\n")
    assert done.returncode == 0, done.stderr
    assert [line.partition("running ")[2][0] for line in done.stderr.splitlines()] == list("ABBA")
    found = json.loads((tmp_path / "out.json").read_text())
    assert found["lines"][0]["in_b"]["source"] == "time.sleep(PAUSE)"
    assert [[own["rule"] for own in found[side]["own_findings"]] for side in "ab"] == [[], ["sleep-in-training"]]
    assert len(list(tmp_path.glob(".hotloop/*/recording.json.gz"))) == 2


@pytest.mark.parametrize("is_allowed", [False, True])
def test_a_side_really_writes_only_where_it_is_allowed_to(tmp_path, is_allowed):
    (tmp_path / "cache").mkdir()
    write(tmp_path, "open('cache/map.txt', 'w').close()\n1 / 0")
    options = ["--allow-write", "cache", "--allow-network", "--no-backup"] if is_allowed else []
    assert "ZeroDivisionError" in hotloop(tmp_path, "compare", *options, "train.py", "train.py").stderr
    assert (tmp_path / "cache" / "map.txt").exists() == is_allowed


def test_a_crash_names_its_side(tmp_path):
    write(tmp_path, "1 / 0")
    done = hotloop(tmp_path, "compare", "train.py --fast", "train.py")
    assert done.returncode == 1
    assert "train.py --fast crashed (ZeroDivisionError" in done.stderr


@pytest.mark.parametrize(
    ("name", "words"),
    [("absent.py 1", "no file absent.py"), ("a 'b", "Cannot split"), (" ", "names nothing"), ("-m", "names nothing")],
)
def test_a_bad_side_is_refused_before_anything_runs(name, words):
    with pytest.raises(UsageError, match=words):
        entry_for(name, Job(""))


IMPROVING = """
import sys, time

class Ladder:
    def reset(self):
        self.steps = 0
        return 0

    def step(self, action):
        self.steps += 1
        return 0, float(action), self.steps == 5

env = Ladder()
time.sleep(0.3)  # a game of the script's own is found by a sample, and this one would be over before the first
for episode in range(int(sys.argv[2])):
    state, done = env.reset(), False
    while not done:
        state, reward, done = env.step(episode >= int(sys.argv[1]))
"""


def test_a_race_counts_the_steps_to_a_return_and_the_gate_fails_a_side_that_misses_it(tmp_path):
    write(tmp_path, IMPROVING)
    options = ("--to-return", 5, "--seeds", 2, "--fail-if-slower", 10, "--json", "out.json")
    done = hotloop(tmp_path, "compare", *options, "train.py 100 2000", "train.py 1990 2000")
    assert done.returncode == 1 and "Failed: B missed" in done.stderr, done.stderr
    found = json.loads((tmp_path / "out.json").read_text())
    assert found["a"]["to_return"]["steps"] == pytest.approx(5 * (100 + 20), abs=1)
    assert [[run["reached"] for run in found[side]["seeds"]] for side in "ab"] == [[True, True], [False, False]]
    assert "ended by themselves" in done.stdout
