"""A run that is stopped and resumed, against an unbroken one."""

import errno
import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import hotloop
from hotloop.errors import HotloopError, UsageError
from hotloop.train.files import checkpoint
from hotloop.train.run.loop import TrainingLoop
from training import toy_envs  # noqa: F401
from training.commands import SAMPLES

SAMPLE = SAMPLES / "run-format-1"  # every later version must resume it
QUICK = {"n_eval_episodes": 1, "final_eval_episodes": 0}
SMALL_DQN = {"steps": 600, "eval_freq": 250, "learning_starts": 50, "buffer_size": 200, "net_arch": [16], **QUICK}
SMALL_ROLLOUTS = {"steps": 600, "eval_freq": 250, "n_envs": 2, "n_steps": 25, "net_arch": [16], **QUICK}
SELDOM = {"train_freq": 5, "batch_size": 8, "env_kwargs": {"max_episode_steps": 70}}
GRID_CNN = {"cnn": [{"channels": 4, "kernel": 3, "pool": 2}], "dropout": 0.2, "env_kwargs": {"max_steps": 30}}


def noisy_network(shape, outputs):
    return nn.Sequential(nn.Linear(*shape, 8), nn.BatchNorm1d(8), nn.Dropout(0.1), nn.ReLU(), nn.Linear(8, outputs))


class Jitter(nn.Module):
    def forward(self, values):
        return values + 0.1 * torch.randn_like(values)


def jittery_network(shape, outputs):
    return nn.Sequential(nn.Linear(*shape, 8), Jitter(), nn.ReLU(), nn.Linear(8, outputs))


def final_state(folder):
    """All of it, down to the replay, but for the clock."""
    with np.load(folder / "checkpoint.npz") as saved:
        return {name: saved[name].tobytes() for name in saved if name != "progress.seconds"}


def logged_steps(folder):
    return [line.partition(",")[0] for line in (folder / "progress.csv").read_text().splitlines()]


def learn_until(step, monkeypatch, *arguments, **options):
    """Press Ctrl-C once the run has passed `step`."""
    run_slice = TrainingLoop._run_slice

    def run_and_interrupt(loop, last_step, second_core):
        run_slice(loop, min(last_step, step), second_core)
        if loop.trainer.progress.steps >= step:
            signal.raise_signal(signal.SIGINT)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background shell would have it ignored
    try:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(TrainingLoop, "_run_slice", run_and_interrupt)
            hotloop.learn(*arguments, **options)
    finally:
        signal.signal(signal.SIGINT, handler)


@pytest.mark.parametrize(
    ("preset", "changes"),
    [
        ("cartpole-dqn", SMALL_DQN),
        ("cartpole-dqn", SMALL_DQN | {"network": noisy_network, "optimizer": "rmsprop"}),
        ("lunar-dqn", SMALL_DQN | {"threads": 2, "n_envs": 2, "optimizer": "adamw", "amsgrad": True}),
        ("lunar-dqn", SMALL_DQN | {"learner": "torch", "exploration_episodes": 4, "target_update_episodes": 2}),
        ("gridworld-dqn", SMALL_DQN | GRID_CNN | {"joint_actions": True, "team_reward": True}),
        ("cartpole-vpg", SMALL_ROLLOUTS),
        ("cartpole-ppo", SMALL_ROLLOUTS | {"learner": "torch"}),
        ("lunar-ppo", SMALL_ROLLOUTS),
        ("pendulum-sac", SMALL_DQN | SELDOM | {"n_envs": 3, "norm_obs": True, "norm_reward": True}),
        ("pendulum-td3", SMALL_DQN | SELDOM | {"noise_type": "ornstein-uhlenbeck"}),
        ("pendulum-td3", SMALL_DQN | SELDOM | {"network": jittery_network}),
        ("pendulum-ppo", SMALL_ROLLOUTS | {"batch_size": 30, "n_epochs": 2}),
    ],
)
def test_a_resumed_run_ends_bit_for_bit_as_an_unbroken_one(preset, changes, tmp_path, monkeypatch):
    unbroken, broken = tmp_path / "unbroken", tmp_path / "broken"
    hotloop.learn(preset, out=unbroken, **changes)
    learn_until(131, monkeypatch, preset, out=broken, **changes)
    learn_until(250, monkeypatch, preset, out=broken, resume=True)  # with an evaluation still to be made

    result = hotloop.learn(preset, out=broken, resume=True)

    assert 250 <= result.resumed_at < 300 and len(result.notices) == 1
    assert final_state(broken) == final_state(unbroken)
    assert (broken / "policy.safetensors").read_bytes() == (unbroken / "policy.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("preset", "changes", "reason"),
    [
        ("breakout-dqn", {"learning_starts": 120, "buffer_size": 500}, "ale-py cannot save"),
        (None, {"env": "Unrepeatable-v0"}, "does not repeat an episode"),
    ],
)
def test_where_episodes_cannot_go_on_it_says_so_and_restores_the_rest(preset, changes, reason, tmp_path):
    first = hotloop.learn(preset, out=tmp_path, steps=140, eval_freq=0, final_eval_episodes=0, **changes)
    before = final_state(tmp_path)
    result = hotloop.learn(out=tmp_path, resume=True)
    assert any(reason in notice for notice in result.notices)
    assert result.updates == first.updates > 0
    kept = [name for name in before if name.startswith(("algorithm", "progress")) or name.endswith("frame_rows")]
    assert all(final_state(tmp_path)[name] == before[name] for name in kept)


def test_a_finished_run_can_be_extended_but_not_reshaped(tmp_path):
    steady = {"env": "Acrobot-v1", "exploration_episodes": 2, "eval_freq": 0, "final_eval_episodes": 0}
    hotloop.learn(out=tmp_path / "whole", steps=400, **steady)
    hotloop.learn(out=tmp_path / "halves", steps=200, **steady)
    with pytest.raises(UsageError, match=r"net_arch was \(64, 64\).*cannot become \(8,\)"):
        hotloop.learn(out=tmp_path / "halves", resume=True, net_arch=[8])
    with pytest.raises(UsageError, match="holds a dqn run, not a ppo one"):
        hotloop.learn("lunar-ppo", out=tmp_path / "halves", resume=True)
    hotloop.learn(out=tmp_path / "halves", resume=True, steps=400)
    assert final_state(tmp_path / "halves") == final_state(tmp_path / "whole")


@pytest.mark.parametrize("learner", ["fused", "torch"])
def test_the_stored_sample_resumes(learner, tmp_path):
    shutil.copytree(SAMPLE, tmp_path / "run")
    result = hotloop.learn(out=tmp_path / "run", resume=True, steps=100, learner=learner)
    assert (result.resumed_at, result.steps, len(result.notices)) == (60, 100, 1)


@pytest.fixture(scope="module")
def finished_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    hotloop.learn("cartpole-dqn", out=folder, checkpoint_interval=400, **SMALL_DQN)
    return folder


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(place=st.floats(0, 1, exclude_max=True), change=st.none() | st.integers(1, 255))
def test_a_cut_off_or_altered_checkpoint_gives_way_to_the_one_before(place, change, finished_run, tmp_path_factory):
    folder = shutil.copytree(finished_run, tmp_path_factory.mktemp("damaged") / "run")
    content = bytearray((folder / "checkpoint.npz").read_bytes())
    if change is None:
        del content[int(place * len(content)) :]
    else:
        content[int(place * len(content))] ^= change
    (folder / "checkpoint.npz").write_bytes(content)

    result = hotloop.learn(out=folder, resume=True)

    assert result.resumed_at == 400 or (change is not None and result.resumed_at == 600)  # some bytes mean nothing
    assert final_state(folder) == final_state(finished_run)
    assert logged_steps(folder) == logged_steps(finished_run)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": np.array(checkpoint.FORMAT + 1)}, "Upgrade hotloop"),
        ({"progress.steps": np.array({}, object)}, "progress.steps does not fit"),
        ({"collector.replay.0.successors": np.full(200, 10**9)}, "replay.0 is impossible"),
        ({"collector.replay.0.counts": np.array([10**12, 0, 0])}, "replay.0 is impossible"),
    ],
)
def test_a_newer_or_foreign_checkpoint_is_refused_and_left_alone(changes, message, finished_run, tmp_path):
    shutil.copy(finished_run / "settings.toml", tmp_path)
    np.savez(tmp_path / "checkpoint.npz", **{**np.load(finished_run / "checkpoint.npz"), **changes})
    content = (tmp_path / "checkpoint.npz").read_bytes()
    with pytest.raises(UsageError, match=message):
        hotloop.learn(out=tmp_path, resume=True)
    assert (tmp_path / "checkpoint.npz").read_bytes() == content


@pytest.mark.skipif(sys.platform == "win32", reason="limits the size of files")
def test_a_full_disk_costs_only_the_work_since_the_last_checkpoint(finished_run, tmp_path):
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill_the_disk(evaluation):
        if evaluation.step > 400:
            resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
        return evaluation.step > 400

    try:
        with pytest.raises(HotloopError, match=f"checkpoint.npz: {os.strerror(errno.EFBIG)}.*--resume goes on"):
            hotloop.learn("cartpole-dqn", out=tmp_path, checkpoint_interval=400, callback=fill_the_disk, **SMALL_DQN)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert hotloop.learn(out=tmp_path, resume=True).resumed_at == 400
    assert final_state(tmp_path) == final_state(finished_run)


KILLER = """
import os, random, signal, sys, time
import numpy, hotloop

def learn(folder, **more):
    return hotloop.learn(
        "cartpole-dqn", out=folder, resume=True, steps=200_000, net_arch=[8], buffer_size=2000, gradient_steps=1,
        checkpoint_interval=500, eval_freq=5000, n_eval_episodes=1, final_eval_episodes=0, threads=1, **more,
    )

def saved_step():
    for name in ("killed/checkpoint.npz", "killed/checkpoint.previous.npz"):
        if os.path.exists(name):
            return int(numpy.load(name)["progress.steps"])
    return 0

seconds = -time.monotonic()
learn("unbroken")
seconds += time.monotonic()
chance = random.Random(0)
for _ in range(50):
    before = saved_step()
    if not (child := os.fork()):
        try:
            learn("killed")
            signal.pause()
        finally:
            os._exit(1)
    time.sleep(chance.uniform(0, seconds / 30))
    os.kill(child, signal.SIGKILL)
    assert os.waitpid(child, 0)[1] == signal.SIGKILL, "the run failed by itself"
    assert saved_step() >= before
step = saved_step()
assert learn("killed").resumed_at == step > 0
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks, so that fifty starts are quick")
def test_fifty_kills_at_random_moments_lose_nothing(tmp_path):
    subprocess.run([sys.executable, "-c", KILLER], cwd=tmp_path, check=True)
    assert final_state(tmp_path / "killed") == final_state(tmp_path / "unbroken")
    assert logged_steps(tmp_path / "killed") == logged_steps(tmp_path / "unbroken")
