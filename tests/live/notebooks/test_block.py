"""`with hotloop.profile()` and `%%hotloop`."""

import gzip
import html
import json
import subprocess
import sys

from live.notebooks.making import SLEEP_LINE, SLOW_TRAINING, WORLD, printed, run_in_kernel, write_notebook
from running import ENVIRONMENT, profile, write

AGENT = """
import contextlib, gc, hashlib, json, os, random, signal, sys, threading
import gymnasium as gym, numpy as np, torch
import hotloop

torch.set_default_device("cpu")

def build():
    random.seed(0), torch.manual_seed(0)
    net = torch.nn.Sequential(torch.nn.Linear(4, 16), torch.nn.Dropout(0.1), torch.nn.Linear(16, 1))
    return gym.make("CartPole-v1"), net, torch.optim.SGD(net.parameters(), lr=1e-3)

def train(env, net, optimizer, steps=150):
    state, memory = env.reset(seed=0)[0], []
    for _ in range(steps):
        following, reward, terminated, truncated, _ = env.step(random.randrange(2))
        memory.append(state)
        state = env.reset()[0] if terminated or truncated else following
        values = []
        for seen in random.choices(memory, k=16):
            values.append(net(torch.tensor(seen)))
        optimizer.zero_grad()
        (torch.stack(values) - reward).pow(2).mean().backward()
        optimizer.step()
    return net[0].weight.tolist()

def hooks():
    threads = len(sys._current_frames())
    return [sys.gettrace(), signal.getsignal(signal.SIGALRM), signal.getitimer(0), sys.getswitchinterval(), threads,
            list(sys.meta_path), torch._C._len_torch_dispatch_stack(), torch._C._len_torch_function_stack()]

def recorder_calls(*parts):
    calls = []
    sys.setprofile(lambda frame, *_: "hotloop_recorder" in frame.f_code.co_filename and calls.append(frame))
    type("Later", (gym.Env,), {"step": lambda self, action: 0})().step(0)
    train(*parts, steps=30)
    sys.setprofile(None)
    return len(calls)

plain = train(*build()), torch.rand(1).item()
before, parts, seen = hooks(), build(), {}
with hotloop.profile() as run:
    from gymnasium import make
    weights = train(*parts)
seen["same"] = plain == (weights, torch.rand(1).item())
seen["first"] = run.report

with contextlib.suppress(KeyboardInterrupt), hotloop.profile(show=False) as run:
    parts = make("CartPole-v1"), parts[1], torch.optim.Adam(parts[1].parameters())
    train(*parts, steps=20)
    raise KeyboardInterrupt
seen["second"] = run.report
with hotloop.profile(show=False) as run:
    train(*parts, steps=20)
seen["third"] = run.report

seen["hooks"] = hooks() == before
seen["calls"] = recorder_calls(make("CartPole-v1"), *parts[1:])
gc.collect()
seen["recorders"] = sum(type(found).__name__ == "Recorder" for found in gc.get_objects())
json.dump(seen, open("seen.json", "w"))
"""


def python(folder, *parts):
    script = write(folder, *parts)
    done = subprocess.run([sys.executable, script], cwd=folder, env=ENVIRONMENT, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_block_is_reported_and_leaves_nothing_behind(tmp_path):
    assert "train.py runs at" in python(tmp_path, AGENT)
    seen = json.loads((tmp_path / "seen.json").read_text())
    top = seen["first"]["findings"][0]
    assert (top["rule"], AGENT.split("\n")[top["line"] - 1].split()[:2]) == ("per-sample-forward", ["for", "seen"])
    assert [seen[run]["ended"] for run in ("first", "second", "third")] == ["finished", "interrupted", "finished"]
    for run in ("first", "second", "third"):
        assert seen[run]["updates"] == seen[run]["steps"] > 0
        assert "failed" not in " ".join(seen[run]["notes"])
    assert seen["same"], "the weights, and the generator afterwards, are those of a plain run"
    assert (seen["hooks"], seen["calls"], seen["recorders"]) == (True, 0, 0)


AWKWARD = """
import os, signal, threading
import numpy as np
import hotloop

def profiled():
    with hotloop.profile(show=False) as run:
        train(10)
    print(run.report["steps"] > 0)

thread = threading.Thread(target=profiled)
thread.start(), thread.join()

signal.signal(signal.SIGALRM, lambda *_: None)
signal.alarm(1000)
profiled()
print(signal.alarm(0) > 0)

with hotloop.profile(show=False) as run:
    if os.fork() == 0:
        os._exit(hasattr(Corridor.step, "__wrapped__"))
    print(os.wait()[1] == 0 and hasattr(Corridor.step, "__wrapped__"))
    for mistake in (hotloop.profile().__enter__, lambda: run.report, lambda: hotloop.profile(ignore="slow-evn")):
        try:
            mistake()
        except Exception as error:
            print(error)
"""


def test_a_block_in_a_thread_beside_an_alarm_around_a_fork_and_misused(tmp_path):
    *checks, nested, early, misspelt = python(tmp_path, WORLD, SLOW_TRAINING, AWKWARD).splitlines()
    assert checks == ["True"] * 4
    assert "Another block" in nested and "no report yet" in early and "Did you mean slow-env?" in misspelt


def test_a_blocks_saved_recording_holds_no_secret(tmp_path):
    block = 'import hotloop, numpy as np\nPASSWORD = "open-sesame"\nwith hotloop.profile():\n    train(10)'
    python(tmp_path, WORLD, SLOW_TRAINING, block)
    saved = gzip.decompress(next(tmp_path.glob(".hotloop/*/recording.json.gz")).read_bytes())
    assert b"PASSWORD" in saved and b"open-sesame" not in saved


def test_a_block_gives_way_when_the_whole_script_is_profiled(tmp_path):
    write(tmp_path, WORLD, SLOW_TRAINING, "import hotloop, numpy as np\nwith hotloop.profile():\n    train(10**9)")
    assert profile(tmp_path, "train.py").rules() == ["sleep-in-training"]


def test_the_magic_points_into_the_cell_that_defined_the_function(tmp_path):
    cells = (
        "%load_ext hotloop\nimport numpy as np",
        WORLD,
        "def train(episodes): pass",
        SLOW_TRAINING,
        "%%hotloop --name run\n!echo hello\ntable = train(20)\ntable.shape",
        "print(run)",
        "%%hotloop --sconds 3\npass",
        "%%hotloop\ntrain(3)\n1 / 0",
        "import hotloop\nwith hotloop.profile() as run:\n    train(20)\nprint(run.report['lines'][0]['file'])",
    )
    *_, magic, text, misspelt, crash, block = run_in_kernel(write_notebook(tmp_path / "a.ipynb", *cells), True)
    shown = {output.output_type: output.get("data") for output in magic}
    assert f"In[4]:{SLEEP_LINE}" in html.unescape(shown["display_data"]["text/html"])
    assert shown["execute_result"]["text/plain"] == "(6, 2)"
    assert "In[5] runs at" in printed(text) and f"sleep-in-training  In[4]:{SLEEP_LINE}" in printed(text)
    assert "It takes --step NAME" in printed(misspelt)
    assert "crashed with ZeroDivisionError" in crash[0].data["text/plain"] and crash[1].ename == "ZeroDivisionError"
    assert "text/html" in block[0].data and printed(block) == "<cells>\n"
