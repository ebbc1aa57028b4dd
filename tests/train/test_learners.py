"""The fused learner against its reference, the torch learner."""

import os
import subprocess
import sys
from pathlib import Path

import msgspec
import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from hotloop.train.learners import make_dqn_learner
from hotloop.train.network import Network
from hotloop.train.replay import Replay
from hotloop.train.settings import DqnSettings

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


def random_replay(feature_count, action_count, seed, scale=1.0):
    generator = np.random.default_rng(seed)
    replay = Replay(50, feature_count)
    for _ in range(70):
        features, next_features = scale * generator.normal(size=(2, feature_count))
        terminated, truncated = generator.random(2) < 0.15
        reward = generator.normal(scale=1.5)  # errors fall on both sides of Huber's corner
        replay.add(features, generator.integers(action_count), reward, next_features, terminated, truncated)
    return replay


def new_learner(dqn_settings, replay, action_count, seed=0, **changes):
    """Its target network differs from its online one, so that mixing them up shows."""
    network = Network(
        (replay.transitions.observations.shape[1], *dqn_settings.net_arch, action_count), dqn_settings.activation
    )
    generator = np.random.default_rng(seed)
    target, online = network.initial_parameters(generator), network.initial_parameters(generator)
    learner = make_dqn_learner(msgspec.structs.replace(dqn_settings, **changes), network, target, replay, generator)
    learner.set_parameters(online)
    return learner


def assert_same_updates(learner, reference, learning_rate):
    for update in range(6):
        before = reference.parameters()
        learner.set_parameters(before)  # so that rounding cannot build up and flip a ReLU
        for each in (learner, reference):
            each.update(1, learning_rate)
            if update % 2:
                each.update_target()
        assert learner.take_loss() == pytest.approx(reference.take_loss(), rel=1e-4, abs=1e-7)
        gradients = reference.gradients()
        np.testing.assert_allclose(learner.gradients(), gradients, rtol=1e-3, atol=2e-6 + 1e-5 * abs(gradients).max())
        changes = reference.parameters() - before
        np.testing.assert_allclose(learner.parameters() - before, changes, rtol=1e-3, atol=2e-3 * learning_rate)


widths = st.integers(1, 40) | st.sampled_from([16, 32, 48, 272])  # multiples of 16 are tiled, up to a size


@st.composite
def any_settings(draw):
    optimizer = draw(st.sampled_from(["adam", "adamw", "rmsprop"]))
    return DqnSettings(
        env="unused",
        net_arch=tuple(draw(st.lists(widths, max_size=4))),
        activation=draw(st.sampled_from(["relu", "tanh"])),
        batch_size=draw(st.integers(1, 40)),
        loss=draw(st.sampled_from(["huber", "mse"])),
        double_q=draw(st.booleans()),
        n_steps=draw(st.integers(1, 4)),
        gamma=draw(st.sampled_from([0.0, 0.9, 1.0])),
        tau=draw(st.sampled_from([0.1, 1.0])),
        optimizer=optimizer,
        amsgrad=optimizer != "rmsprop" and draw(st.booleans()),
        weight_decay=draw(st.sampled_from([None, 0.0, 0.3])),
        # With eps at 1e-8, Adam turns the rounding error of a gradient that is nearly zero into a whole step.
        optimizer_eps=draw(st.sampled_from([1e-4, 1e-2])),
        rmsprop_alpha=draw(st.sampled_from([0.5, 0.99])),
        max_grad_norm=draw(st.sampled_from([0.0, 0.1, 10.0])),
        max_grad_value=draw(st.sampled_from([0.0, 0.01, 100.0])),
    )


WORKLOAD_2 = DqnSettings(
    env="unused",
    net_arch=(128, 128),
    batch_size=128,
    optimizer="adamw",
    optimizer_eps=1e-5,
    amsgrad=True,
    max_grad_norm=0.0,
    max_grad_value=100.0,
)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(any_settings(), widths, st.integers(1, 17), st.integers(0, 1000))
@example(WORKLOAD_2, 8, 4, 0)
def test_fused_updates_match_torch(dqn_settings, feature_count, action_count, seed):
    replay = random_replay(feature_count, action_count, seed)
    fused = new_learner(dqn_settings, replay, action_count, seed, learner="fused")
    reference = new_learner(dqn_settings, replay, action_count, seed, learner="torch")
    for features in replay.transitions.observations[:5]:
        assert fused.best_action(features) == reference.best_action(features)
    assert_same_updates(fused, reference, learning_rate=1e-2)


@pytest.mark.parametrize("optimizer", ["adam", "adamw", "rmsprop"])
def test_weights_stay_together_over_many_updates(optimizer):
    """Long enough for AMSGrad's peak to matter, with the default eps, and many updates in each call."""
    dqn_settings = DqnSettings(
        env="unused", net_arch=(16,), activation="tanh", optimizer=optimizer, amsgrad=optimizer == "adamw", loss="mse"
    )
    replay = random_replay(3, 2, seed=0)
    fused, reference = (new_learner(dqn_settings, replay, 2, learner=name) for name in ("fused", "torch"))
    for learner in (fused, reference):
        learner.update(30, 3e-3)
    replay.transitions.rewards[:] = 0  # the gradients shrink, so the second moments fall from their peak
    for learner in (fused, reference):
        learner.update(300, 3e-3)
    np.testing.assert_allclose(fused.parameters(), reference.parameters(), atol=2e-5)


def test_saturated_tanh_matches_torch():
    dqn_settings = DqnSettings(env="unused", net_arch=(32,), activation="tanh", optimizer_eps=1e-2)
    replay = random_replay(4, 2, seed=0, scale=10)
    fused, reference = (new_learner(dqn_settings, replay, 2, learner=name) for name in ("fused", "torch"))
    assert_same_updates(fused, reference, learning_rate=1e-2)


@pytest.mark.gpu
@needs_cuda
@pytest.mark.parametrize("optimizer", ["adam", "adamw", "rmsprop"])
@pytest.mark.parametrize("double_q", [False, True])
def test_cuda_updates_match_fused(optimizer, double_q):
    dqn_settings = DqnSettings(
        env="unused", optimizer=optimizer, amsgrad=optimizer == "adamw", optimizer_eps=1e-4, double_q=double_q, tau=0.5
    )
    replay = random_replay(8, 4, seed=0)
    on_gpu = new_learner(dqn_settings, replay, 4, device="cuda")
    assert torch.cuda.memory_allocated() > 0
    assert_same_updates(on_gpu, new_learner(dqn_settings, replay, 4), learning_rate=1e-2)


def test_dead_units_leave_no_denormals():
    dqn_settings = DqnSettings(env="unused", net_arch=(8,), optimizer="rmsprop", rmsprop_alpha=0.9, batch_size=4)
    for optimizer in ("adam", "rmsprop"):
        replay = random_replay(3, 2, seed=0)
        learner = new_learner(dqn_settings, replay, 2, optimizer=optimizer)
        learner.update(10, 1e-3)
        replay.transitions.observations[:] = 0  # the first layer's weights get no more gradient
        learner.update(900, 1e-3)
        moments = np.concatenate([learner._optimizer.first_moment, learner._optimizer.second_moment])
        assert not ((moments != 0) & (abs(moments) < np.finfo(np.float32).tiny)).any()


def test_fused_updates_allocate_nothing():
    """Each call wraps its array arguments, which Numba counts; the count must not grow with the updates."""
    program = """
import numpy as np
from numba.core.runtime import rtsys
from hotloop.train.learners import make_dqn_learner
from hotloop.train.network import Network
from hotloop.train.replay import Replay
from hotloop.train.settings import DqnSettings

network, generator, replay = Network((3, 8, 8, 2), "relu"), np.random.default_rng(0), Replay(5, 3)
replay.add(np.ones(3), 1, 1.0, np.ones(3), False, False)
settings = DqnSettings(env="unused", double_q=True)
learner = make_dqn_learner(settings, network, network.initial_parameters(generator), replay, generator)
for count in (0, 100):
    before = rtsys.get_allocation_stats().alloc
    learner.update(count, 1e-3)
    print(rtsys.get_allocation_stats().alloc - before)
"""
    environment = {**os.environ, "NUMBA_NRT_STATS": "1"}
    output = subprocess.check_output([sys.executable, "-c", program], env=environment, cwd=Path(__file__).parent)
    for_none, for_many = map(int, output.split())
    assert for_many == for_none > 0
