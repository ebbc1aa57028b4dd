"""What only a real run can show about the rules. Their findings are tested in tests/recordings/rules."""

import json
import re
import shlex

from hotloop.recording import files
from hotloop.recording.events import Tick
from hotloop.rules import all_rules
from live.recorder.harness import SLEEPER
from recordings.stored import stored_run
from running import QUICK_AGENT, ROOT, hotloop, profile, rules_after, write


def test_a_script_keeps_its_own_profilers_table(tmp_path):
    run = profile(tmp_path, ROOT / "examples" / "cartpole_profiler.py", seconds=3)
    assert "Self CPU time total" in run.stdout
    output = next(tmp_path.glob(".hotloop/*/output.log")).read_text()
    assert len(re.findall(r"^.*\d% .*\d[mu]?s ", output, re.M)) == 10, "all its rows, whichever were slowest"
    assert any(row["name"] == "aten::linear" and row["shapes"][0] == [1, 4] for row in run.report["operators"])


def test_the_suggested_train_command_runs(tmp_path):
    command = stored_run("examples/lunar_dqn.py").report["estimates"]["train_command"]
    assert hotloop(tmp_path, *shlex.split(command)[1:], "--steps", 300).returncode == 0


def test_a_line_for_each_episode_is_not_blamed_when_the_watched_episodes_are_the_shorter(tmp_path):
    write(tmp_path, SLEEPER + "        print(sum(range(500_000)))\ntrain(10**9)")
    profile(tmp_path, "train.py")
    log = files.load(files.latest_run(tmp_path)).processes[0]
    sampled = [node for tick in log.all(Tick) if tick.stage == "steady" for node, _, _ in tick.samples]
    nodes = {frame.line: node for node in sampled for frame in log.stack(node)[-1:] if frame.is_users}

    def with_long_episodes_and_a_quick_print(tick):
        tick.samples = [(nodes[18], "", 0.99), (nodes[19], "", 0.01)]
        tick.resets //= 5

    assert rules_after(tmp_path, with_long_episodes_and_a_quick_print) == {"sleep-in-training"}


def test_silencing(tmp_path):
    comments = ["# hotloop: ignore[slow-env]", "# hotloop: ignore[slow-env, sleep-in-training]", "# hotloop: ignore"]
    sleeps = "".join(f"        time.sleep(0.02)  {comment}\n" for comment in comments)
    script = write(tmp_path, "import time", QUICK_AGENT + sleeps, "train(10**9)")
    heard = script.read_text().splitlines().index(sleeps.splitlines()[0]) + 1
    run = profile(tmp_path, "train.py", seconds=1)
    assert [found["line"] for found in run.findings(minor=True) if found["rule"] == "sleep-in-training"] == [heard]
    assert "2 findings silenced" in run.notes
    run = profile(tmp_path, "--ignore", "sleep-in-training", "train.py", seconds=0.2)
    assert "sleep-in-training" not in run.rules(minor=True)
    assert "silenced" in run.notes


def test_explain_lists_every_rule_and_shows_one(tmp_path):
    assert "makes [N, N]" in hotloop(tmp_path, "explain", "broadcast-loss").stdout
    listing = hotloop(tmp_path, "explain").stdout
    assert all(name in listing for name in all_rules())


ACTS_FOR_A_LIBRARY = """
import gymnasium as gym
import torch
from a_framework import improve

class Parameters(torch.nn.Module):
    def __bool__(self):
        raise RuntimeError("as a TensorDict does")

class Policy(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.extra, self.layers = Parameters(), torch.nn.Sequential(*(torch.nn.Linear(4, 4) for _ in range(30)))

    def forward(self, states):
        return self.layers(states)[..., :2]

env, policy = gym.make("CartPole-v1"), Policy()
optimizer = torch.optim.SGD(policy.parameters(), 1e-3)
while True:
    (state, _), ended = env.reset(), False
    for _ in range(100):
        with torch.no_grad():
            action = policy(torch.from_numpy(state)).argmax().item()
        state, _, ended, *_ = env.step(action)
        state = env.reset()[0] if ended else state
    improve(policy(torch.from_numpy(state)).square().sum(), optimizer)
"""


def test_the_acting_is_judged_where_a_library_makes_the_update(tmp_path):
    write(
        tmp_path / "site-packages",
        "def improve(loss, o): o.zero_grad(); loss.backward(); o.step()",
        name="a_framework.py",
    )
    write(tmp_path, "import sys; sys.path.append('site-packages')", ACTS_FOR_A_LIBRARY)
    done = hotloop(tmp_path, "profile", "--seconds", 1, "--check-seconds", 0, "--json", "report.json", "train.py")
    report = json.loads((tmp_path / "report.json").read_text())
    assert "probe failed" not in done.stdout
    (finding,) = (found for found in report["findings"] if found["rule"] == "dispatch-overhead")
    assert "action = policy(" in (tmp_path / "train.py").read_text().split("\n")[finding["line"] - 1]
