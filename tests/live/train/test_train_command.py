"""`hotloop train` in a process of its own."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import hotloop
from hotloop.errors import UsageError
from hotloop.train.files.run_folder import RunFolder
from training.commands import SAMPLES, call

QUICK = ["cartpole-dqn", "--steps", "2e3", "--set", "final_eval_episodes=2"]


def command(*arguments, without=()):
    """A module that is None in `sys.modules` cannot be found or imported, as if it were not installed."""
    program = f"import sys; sys.modules.update(dict.fromkeys({without!r})); from hotloop.cli import main; main()"
    return [sys.executable, "-c", program, "train", *arguments]


def train(folder, *arguments, without=()):
    return subprocess.run(command(*arguments, without=without), cwd=folder, capture_output=True, text=True)


def test_a_run_without_torch_is_repeated_by_its_saved_settings(tmp_path):
    first = train(tmp_path, *QUICK, "--seed", "7", "--json", "reports/first.json", without=["torch"])
    assert first.returncode == 0, first.stderr
    assert "2 fresh episodes" in first.stdout
    assert "step 2,000 of 2,000" in first.stderr
    result = json.loads((tmp_path / "reports/first.json").read_text())
    assert (result["format"], result["steps"], result["seed"], result["ended"]) == (1, 2000, 7, "finished")
    assert result["updates"] > 0 and result["eval_return"] > 0
    assert result["steps_per_second"] == pytest.approx(2000 / result["seconds"])
    folder = tmp_path / "runs" / "cartpole-dqn-1"
    assert {"checkpoint.npz", "policy.safetensors", "result.json", "settings.toml"} <= set(os.listdir(folder))

    again = train(tmp_path, str(folder / "settings.toml"), "--out", "[bold]again")
    assert "[bold]again" in again.stdout
    assert (tmp_path / "[bold]again/policy.safetensors").read_bytes() == (folder / "policy.safetensors").read_bytes()

    refused = train(tmp_path, *QUICK, "--out", str(folder))
    assert refused.returncode == 2
    assert "already holds a run" in refused.stderr
    assert json.loads((folder / "result.json").read_text()) == result


def test_two_runs_never_share_a_folder(tmp_path):
    winner, loser = RunFolder(tmp_path / "run"), RunFolder(tmp_path / "run")
    with winner.locked():
        (winner.path / "settings.toml").touch()
        with pytest.raises(UsageError, match="Another run is using"), RunFolder(winner.path, resume=True).locked():
            pass
    with pytest.raises(UsageError, match="already holds a run"), loser.locked():
        pass
    numbered = [RunFolder(tmp_path / "run", numbered=True) for _ in range(2)]
    for folder in numbered:
        with folder.locked():
            pass
    assert RunFolder(tmp_path / "run", numbered=True, resume=True).path.name == "run-2"
    assert [folder.path.name for folder in numbered] == ["run-1", "run-2"]


def test_a_name_of_digits_is_not_taken_for_a_runs_number(tmp_path):
    for name in ("2048", "2048-1"):
        (tmp_path / name).mkdir()
    assert RunFolder(tmp_path / "2048", numbered=True, resume=True).path.name == "2048-1"


@pytest.mark.parametrize(
    ("arguments", "without", "message"),
    [
        (["cartpole-dqn"], ["numba", "filelock"], "pip install filelock numba"),
        (["cartpole-dqn", "--set", "learner=torch"], ["torch"], "pip install torch"),
        (["lunar-dqn"], ["Box2D"], 'pip install "gymnasium[box2d]"'),
        (["lunar-dqn", "--set", "batchsize=64"], [], "Did you mean batch_size?"),
        (["lunar-dqn", "--set", "env=LunarLander-v2"], [], "--set env=LunarLander-v3"),
        (["missing.toml"], [], "The presets are: breakout-dqn, cartpole-dqn"),
        (["cartpole-dqn", "--json", "."], [], "Give --json a file"),
    ],
)
def test_bad_input_gets_one_line_with_the_way_out(arguments, without, message, tmp_path):
    process = train(tmp_path, *arguments, without=without)
    assert process.returncode == 2
    [line] = process.stderr.splitlines()
    assert message in line
    assert not os.listdir(tmp_path)


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_and_sigterm_save_first(number, tmp_path):
    arguments = command("lunar-dqn", "--steps", "1e7", "--set", "eval_freq=1500", "--out", ".", "--json", "out.json")
    with subprocess.Popen(
        arguments, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background shell would have it ignored
    ) as process:  # fmt: skip
        try:
            while not (tmp_path / "policy.safetensors").exists() and process.poll() is None:
                time.sleep(0.02)
            process.send_signal(number)
            output, _ = process.communicate(timeout=30)
        finally:
            process.kill()
    assert process.returncode == 128 + number, output
    assert "Interrupted" in output and "Traceback" not in output
    result = json.loads((tmp_path / "out.json").read_text())
    assert result["ended"] == "interrupted"
    assert result["best_step"] % 1500 == 0
    assert hotloop.load(tmp_path).act([0.0] * 8) in range(4)
    assert "--resume" in output
    assert hotloop.learn(out=tmp_path, resume=True, steps=1, final_eval_episodes=0).resumed_at == result["steps"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_progress_bar(tmp_path):
    controller, terminal = os.openpty()
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "80"}
    with subprocess.Popen(command(*QUICK), cwd=tmp_path, stderr=terminal, stdout=terminal, env=environment) as process:
        os.close(terminal)
        screen = b""
        with open(controller, "rb", buffering=0) as reader:
            try:
                while chunk := reader.read(4096):
                    screen += chunk
            except OSError:  # how Linux says that the other end has closed
                pass
    assert process.returncode == 0
    assert any(all(part in frame for part in (b"100%", b"return", b"steps/s")) for frame in screen.split(b"\r"))


def test_importing_and_asking_for_help_load_nothing_heavy(tmp_path):
    assert train(tmp_path, "--help", without=["numpy", "numba", "torch", "gymnasium"]).returncode == 0


def test_a_policy_loads_with_only_numpy_and_safetensors():
    sample = SAMPLES / "policy-format-1.safetensors"
    program = f"import sys; sys.modules.update(numba=None, gymnasium=None, torch=None); import hotloop; hotloop.load({str(sample)!r})"  # noqa: E501
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_zoo_file_trains_and_what_it_leaves_out_is_kept_in_the_result(capsys):
    Path("dqn.yml").write_text("CartPole-v1:\n  n_timesteps: 200\n  gamma: 0.5\n  frame_stack: 2\n")
    assert call("train", "--zoo", "dqn.yml", "CartPole-v1", "--set", "gamma=0.7", "--json", "out.json") == 0
    result = json.loads(Path("out.json").read_text())
    [notice] = result["notices"]
    assert result["steps"] == 200 and notice.endswith("frame_stack: 2") and notice in capsys.readouterr().err
    assert "gamma = 0.7" in Path("runs/cartpole-v1-dqn-1/settings.toml").read_text()
