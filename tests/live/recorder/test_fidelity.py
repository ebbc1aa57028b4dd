"""A profiled script sees what it sees under plain `python`."""

import ast
import json
import runpy
import subprocess
import sys
import venv

import pytest

from hotloop.recording.events import End, Trial
from live.recorder.harness import SLEEPER, profiled, recorded
from running import ENVIRONMENT, hotloop, profile, write

LOOKS_AROUND = """
import json, multiprocessing, os, pickle, random, signal, sys, threading, warnings
import sibling

class Config:
    rate = 3

def triple(config):
    return config.rate * 3

if __name__ == "__main__":
    answers = {}
    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            answers[method] = pool.apply(triple, [pickle.loads(pickle.dumps(Config()))])
    random.seed(1)
    sum(range(3_000_000))
    print("SEEN", json.dumps({
        **answers,
        "name": __name__, "file": __file__, "package": __package__, "argv": sys.argv, "path": sys.path,
        "cwd": os.getcwd(), "sibling": sibling.VALUE, "stdin": sys.stdin.read(), "random": random.random(),
        "threads": threading.active_count(), "alarm": str(signal.getsignal(signal.SIGALRM)),
        "tracer": str(sys.gettrace()), "globals": sorted(globals()), "filters": len(warnings.filters),
    }))
"""


def seen(output):
    return json.loads(next(line for line in output.splitlines() if line.startswith("SEEN"))[4:])


def plain(folder, *arguments, stdin=""):
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=folder, env=ENVIRONMENT, input=stdin, capture_output=True, text=True)


@pytest.mark.parametrize(("mode", "target"), [((), ("project/train.py",)), (("--full",), ("-m", "project.train"))])
def test_the_script_sees_the_same_world(tmp_path, mode, target):
    write(tmp_path, LOOKS_AROUND, name="project/train.py")
    for name in ("sibling.py", "project/sibling.py"):
        write(tmp_path, f"VALUE = {name!r}", name=name)
    arguments = (*target, "--seconds", "two words", "-m", "--help")
    run = profile(tmp_path, *mode, *arguments, stdin="typed\n")
    assert seen(run.stdout) == seen(plain(tmp_path, *arguments, stdin="typed\n").stdout)


def test_a_traceback_through_a_probe_is_unchanged(tmp_path):
    write(tmp_path, 'import gymnasium as gym\nenv = gym.make("CartPole-v1")\nenv.reset()\nenv.step(7)\n')
    run = profile(tmp_path, "train.py")
    assert plain(tmp_path, "train.py").stderr in run.stderr
    assert (run.status, run.report["ended"]) == (1, "crashed")


def test_the_environments_own_sitecustomize_still_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    write(tmp_path, "import builtins\nbuiltins.greeting = 'hello'", name="site/sitecustomize.py")
    write(tmp_path, "print(greeting)")
    assert "hello" in profiled("train.py").stdout


def test_the_script_keeps_its_own_alarm(tmp_path):
    ringing = """
    import signal
    rings = []
    signal.signal(signal.SIGALRM, lambda *_: rings.append(1))
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    while not rings:
        train(20)
    train(20)
    print("rang", len(rings))
    """
    run = profiled(write(tmp_path, SLEEPER, ringing), seconds=10**6, detail="never")
    assert "rang 1\n" in run.stdout and "sampled from a thread" in run.notes


def test_another_environment_needs_no_hotloop(tmp_path):
    venv.create(tmp_path / "bare")
    own_game = """
    import importlib.util
    assert importlib.util.find_spec("hotloop") is None

    class Line:
        def reset(self):
            self.place = 0
        def step(self, action):
            self.place += action
            return self.place, 1.0, self.place > 9

    game = Line()
    while True:
        game.reset()
        while not game.step(1)[2]:
            pass
    """
    write(tmp_path, own_game)
    assert profile(tmp_path, "--python", tmp_path / "bare", "train.py", seconds=0.1).report["steps"] > 0


SEEDED = """
import hashlib, os, pathlib, random, sys
import gymnasium as gym, numpy as np, torch

def train(is_over):
    random.seed(0), np.random.seed(0), torch.manual_seed(0)
    env = gym.make("CartPole-v1")
    net = torch.nn.Sequential(torch.nn.Linear(4, 32), torch.nn.Dropout(0.1), torch.nn.ReLU(), torch.nn.Linear(32, 2))
    optimizer = torch.optim.Adam(net.parameters())
    state, memory = env.reset(seed=0)[0], []
    while not is_over(len(memory)):
        action = int(torch.distributions.Categorical(logits=net(torch.tensor(state))).sample())
        following, reward, terminated, truncated, _ = env.step(action)
        memory.append((state, reward + np.random.rand()))
        state = env.reset()[0] if terminated or truncated else following
        states, rewards = zip(*random.choices(memory, k=16))
        loss = (net(torch.tensor(np.array(states))).amax(1) - torch.tensor(rewards)).pow(2).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    weights = b"".join(part.detach().numpy().tobytes() for part in net.parameters())
    return len(memory), hashlib.sha256(weights).hexdigest(), random.random()

def windows_have_closed(steps):
    spools = pathlib.Path().glob(".hotloop/*/process-*")
    return steps % 20 == 0 and any('"window"' in path.read_text() for path in spools)

if __name__ == "__main__":
    pathlib.Path("result.txt").write_text(repr(train(windows_have_closed)))
"""


def test_a_seeded_script_ends_with_the_same_weights(tmp_path):
    script = write(tmp_path, SEEDED)
    run = profiled(script, full=True, seconds=0.1, variables=(("OMP_NUM_THREADS", "1"),))
    assert run.report["operators"] and run.report["gpu"]["launches"], "the detail windows must have been open"
    result = ast.literal_eval((tmp_path / "result.txt").read_text())
    assert runpy.run_path(str(script))["train"](lambda steps: steps == result[0]) == result


def test_a_trial_that_crashes_or_writes_costs_only_the_trial(tmp_path):
    fragile = """
    import ctypes, torch

    class Fragile(torch.nn.Linear):
        def forward(self, rows):
            if len(rows) > 1:  # only in the trial of a batch
                open("precious.txt", "w").close()
                ctypes.string_at(0)
            return super().forward(rows)

    net = Fragile(4, 1)
    optimizer = torch.optim.Adam(net.parameters())
    while True:
        net(torch.ones(1, 4)).sum().backward()
        optimizer.step()
    """
    precious = write(tmp_path, "kept", name="precious.txt")
    run = profiled(write(tmp_path, fragile), seconds=0.05)
    [log] = run.recording.processes
    assert (run.report["ended"], log.last(End).trials_follow) == ("time-limit", True)
    assert "fused" in [trial.name for trial in log.all(Trial)]
    assert precious.read_text() == "kept" and "Segmentation" not in run.stdout
    assert "No environment was found" in run.notes and run.report["updates"] > 0


def test_a_flood_of_output_does_not_bury_the_report(tmp_path):
    write(tmp_path, "for line in range(20_000):\n    print('line', line)")
    done = hotloop(tmp_path, "profile", "train.py")
    assert len(done.stdout.splitlines()) < 60
    assert next(tmp_path.glob(".hotloop/*/output.log")).read_text().endswith("line 19999\n")


@pytest.mark.parametrize(("switch", "collections"), [("enable", 1), ("disable", 0)])
def test_the_full_collection_that_a_large_import_skipped_comes_before_the_measuring(tmp_path, switch, collections):
    write(tmp_path, "", name="pandas.py")
    ending = f"""
import gc, pandas
gc.set_threshold(0)  # no collection comes by itself
gc.{switch}()
before = gc.get_stats()[2]["collections"]
train(100)
assert gc.get_stats()[2]["collections"] - before == {collections}
"""
    [log] = recorded(write(tmp_path, SLEEPER + ending)).processes
    assert log.last(End).reason == "finished"
