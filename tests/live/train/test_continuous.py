"""Whole runs of the algorithms in plain PyTorch."""

import json
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from torch import nn

import hotloop
from hotloop.errors import HotloopError, UsageError
from hotloop.train.run.trainer import build_trainer
from hotloop.train.settings.toml_files import read_settings
from training import toy_envs
from training.commands import SAMPLES, call

pytestmark = pytest.mark.filterwarnings("error::hotloop.capture.CaptureWarning")

SMALL = {"net_arch": [16], "learning_rate": 1e-2, "batch_size": 32, "eval_freq": 0, "final_eval_episodes": 20}
OFF_POLICY = SMALL | {"steps": 500, "n_envs": 2}
PPO = SMALL | {"algorithm": "ppo", "steps": 1280, "n_steps": 32, "n_envs": 4, "n_epochs": 4}


each_algorithm = pytest.mark.parametrize(
    "settings",
    [OFF_POLICY | {"algorithm": "sac", "ent_coef": "auto_0.05"}, OFF_POLICY | {"algorithm": "td3"}, PPO],
    ids=["sac", "td3", "ppo"],
)


@each_algorithm
def test_uneven_bounds_and_normalised_dictionaries_are_learned_and_saved(settings):
    """A policy that cannot tell the two targets apart scores -0.5."""
    assert hotloop.learn(env="Archery-v0", norm_obs=True, out="run", **settings).eval_return > -0.2
    env = toy_envs.Archery()
    assert env.step(hotloop.load("run").act(env.reset(seed=0)[0]))[1] > -0.25


@pytest.mark.parametrize(("env", "options"), [("Switches-v0", {}), ("Echo-v0", {"norm_obs": True})])
def test_ppo_learns_several_discrete_actions_or_one_with_normalisation(env, options):
    assert hotloop.learn(env=env, **PPO, **options).eval_return == 1


def test_the_critics_bootstrap_through_a_time_limit():
    """Bootstrapping from the next episode's start would give about 3.6, and not at all, 1.7."""
    changes = {"steps": 700, "gamma": 0.8, "tau": 0.2, "net_arch": [], "learning_rate": 0.05, "n_envs": 1}
    hotloop.learn(
        algorithm="ddpg", env="SteeredTreadmill-v0", learning_rate_schedule="linear", out="run", **SMALL | changes
    )
    with np.load("run/checkpoint.npz") as saved:
        weight, bias = (saved[f"algorithm.tensors.critic.0.0.{name}"] for name in ("weight", "bias"))
    assert (weight @ [0, 1, 0] + bias).item() == pytest.approx(1 / (1 - 0.8), rel=0.05)


def test_a_lost_life_ends_the_bootstrap_of_a_ppo_that_normalises(uncaptured):
    game = {"env": "ALE/Breakout-v5", "cnn": "none", "norm_reward": True, "device": "cpu"}
    with ExitStack() as stack:
        ppo = build_trainer(read_settings(None, PPO | game | {"n_envs": 1, "n_steps": 128}), stack).algorithm
        ppo.run_round(use_helpers=False)
        returns, steps = ppo.prepare_rollout().returns.numpy(), ppo.rollout.columns
    lost_life = (steps.terminated > 0) & ~ppo.restarted.ravel()
    assert lost_life.any()
    assert returns[lost_life] == pytest.approx(steps.rewards[lost_life], abs=1e-4)


def with_layer_norm(shape, outputs):
    return nn.Sequential(nn.Linear(*shape, 8), nn.LayerNorm(8), nn.ReLU(), nn.Linear(8, outputs))


def test_a_network_of_ones_own_serves_as_actor_and_critics(uncaptured):
    settings = OFF_POLICY | {"steps": 120, "final_eval_episodes": 0}
    result = hotloop.learn(algorithm="sac", env="Pendulum-v1", network=with_layer_norm, out="run", **settings)
    assert result.updates == 10
    assert hotloop.load("run", network=with_layer_norm).act([1, 0, 0]) == result.policy.act([1, 0, 0])


def test_the_stored_sample_resumes(uncaptured):
    shutil.copytree(SAMPLES / "run-sac", "run")
    result = hotloop.learn(out="run", resume=True, steps=510)
    assert (result.resumed_at, result.updates, len(result.notices)) == (500, 410, 1) and result.eval_return > -0.1


def test_eval_play_and_plot_take_a_continuous_run(uncaptured):
    quick = {"steps": 110, "learning_starts": 100, "env_kwargs": {"max_episode_steps": 5}}
    hotloop.learn("pendulum-sac", out="run", **quick)
    assert call("eval", "run", "--episodes", 2, "--json", "out.json") == 0
    assert json.loads(Path("out.json").read_text())["lengths"] == [5, 5]
    assert call("play", "run", "--episodes", 1, "--output", "out.gif") == 0
    assert call("plot", "run", "--metric", "train/critic_loss") == 0
    with pytest.raises(UsageError, match=r"from -2 to 2.*MountainCarContinuous-v0 takes Box"):
        call("eval", "run", "--env", "MountainCarContinuous-v0")


def test_the_stored_sample_acts_with_numpy_alone():
    program = (
        "import sys; sys.modules.update(numba=None, gymnasium=None, torch=None); import hotloop; "
        "print(hotloop.load(sys.argv[1]).act({'target': [1000.5], 'wind': [0, 0]})[0, 0])"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, SAMPLES / "run-sac"], text=True)
    assert float(printed) == pytest.approx(250, abs=20)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"env": "Archery-v0", "env_kwargs": {"high": np.inf}}, "no finite bounds"),
        ({"env": "Archery-v0", "env_kwargs": {"high": 3.4e38}}, "no finite bounds"),
        ({"env": "Archery-v0", "env_kwargs": {"dtype": "int64"}}, "floating-point Box"),
        ({"env": "CartPole-v1"}, "has Discrete actions, which sac does not take. Use dqn or ppo"),
        ({"env": "SteeredSpotlight-v0"}, "learns from vectors"),
        ({"learner": "fused"}, "Set learner=auto"),
        ({"ent_coef": "auto_x"}, "such as auto_0.1"),
        ({"buffer_size": 1e13, "steps": 1e13}, "Lower buffer_size"),
        ({"network": lambda shape, outputs: nn.Sequential(nn.Dropout(), nn.LazyLinear(outputs))}, "nn.LayerNorm"),
    ],
)
def test_a_run_that_cannot_start_gets_a_short_error(changes, message):
    with pytest.raises(UsageError, match=message):
        hotloop.learn("pendulum-sac", out="run", **changes)
    assert not Path("run").exists()


@each_algorithm
def test_a_run_that_diverges_says_so_and_keeps_its_last_good_checkpoint(settings):
    settings = settings | {"steps": 128, "final_eval_episodes": 0}
    hotloop.learn(env="Archery-v0", out="run", **settings)
    with pytest.raises(HotloopError, match=r"diverged.*Lower learning_rate.*--resume goes on"):
        hotloop.learn(out="run", resume=True, steps=10_000, learning_rate=1e37, checkpoint_interval=2)
    with np.load("run/checkpoint.npz") as saved:
        assert all(np.isfinite(saved[name]).all() for name in saved)
