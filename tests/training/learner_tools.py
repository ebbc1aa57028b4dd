"""Learners on made-up transitions, for the tests that hold one against another."""

import numpy as np
import pytest
import torch
from hypothesis import strategies as st

from hotloop.train.algorithms.dqn.learner import make_dqn_learner
from hotloop.train.data.replay import ReplayBuffer, ReplayShape, add_transition, begin_episode
from hotloop.train.nn.fused.model import FusedModel
from hotloop.train.nn.models import make_model
from hotloop.train.nn.network import NetworkSpec
from hotloop.train.nn.placement import DevicePlacement
from hotloop.train.nn.torch.modules import as_arrays
from hotloop.train.settings.common import Convolution

FUSED, TORCH, CUDA = DevicePlacement("fused", "cpu"), DevicePlacement("torch", "cpu"), DevicePlacement("torch", "cuda")
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")

widths = st.integers(1, 40) | st.sampled_from([16, 32, 48, 304])  # panels are 16 wide, and taken 288 rows at a time


@st.composite
def mlps(draw):
    hidden, activation = draw(st.lists(widths, max_size=3)), draw(st.sampled_from(["relu", "tanh", "none"]))
    return NetworkSpec((draw(widths),), tuple(hidden), draw(st.integers(1, 17)), activation)


@st.composite
def cnns(draw):
    small = st.integers(1, 3)
    convolutions = draw(st.lists(st.builds(Convolution, st.integers(1, 20), small, small, small), max_size=2))
    height, width = draw(small), draw(small)
    for each in reversed(convolutions):  # an image that is large enough, with some pixels to spare
        spare = draw(st.integers(0, 2))
        height, width = ((side * each.pool - 1) * each.stride + each.kernel + spare for side in (height, width))
    hidden = tuple(draw(st.lists(st.integers(1, 20), max_size=1)))
    return NetworkSpec((draw(small), height, width), hidden, draw(small), "tanh", tuple(convolutions), takes_bytes=True)


def flat(arrays):
    return np.concatenate([arrays[name].ravel() for name in sorted(arrays)])


def random_observations(network, count, generator, scale=1.0):
    size = count, np.prod(network.input_shape)
    if network.takes_bytes:
        return generator.integers(256, size=size, dtype=np.uint8)
    return (scale * generator.normal(size=size)).astype(np.float32)


def random_replay(network, seed=0, scale=1.0):
    generator = np.random.default_rng(seed)
    replay = ReplayBuffer(ReplayShape(50, 1, int(np.prod(network.input_shape)), network.takes_bytes))
    for step in range(70):
        start, observation = random_observations(network, 2, generator, scale)
        if step == 0 or generator.random() < 0.2:
            begin_episode(replay.ring, 0, start)
        reward = generator.normal(scale=1.5)  # errors fall on both sides of Huber's corner
        add_transition(
            replay.ring, 0, generator.integers(network.outputs), reward, observation, generator.random() < 0.15
        )
    return replay


def new_learner(settings, placement, network, replay, seed=0):
    """Its target network differs from its online one, so that mixing them up shows."""
    model = make_model(settings, placement, network, network.initial_weights(seed), settings.batch_size, seed)
    learner = make_dqn_learner(settings, model, replay, seed)
    model.set_weights(network.initial_weights(seed + 1))
    return learner


def update(learner, count, learning_rate, use_helpers=False):
    learner.start_updates(count, learning_rate, use_helpers)
    learner.finish_updates()


def gradients_of(model):
    """Return copies of the last update's gradients, after clipping."""
    if isinstance(model, FusedModel):
        return model.layout.read(model.arrays.gradients)
    return as_arrays({name: each.grad for name, each in model.module.named_parameters() if each.grad is not None})


def assert_same_step(model, reference, before, learning_rate):
    gradients = flat(gradients_of(reference))
    np.testing.assert_allclose(flat(gradients_of(model)), gradients, rtol=1e-3, atol=2e-6 + 1e-5 * abs(gradients).max())
    changes, expected = (flat(each.weights()) - flat(before) for each in (model, reference))
    np.testing.assert_allclose(changes, expected, rtol=1e-3, atol=2e-3 * learning_rate)


def assert_same_updates(learner, reference, learning_rate=1e-2):
    for number in range(4):
        before = reference.model.weights()
        learner.model.set_weights(before)  # so that rounding cannot build up and flip a ReLU
        for each in (learner, reference):
            update(each, 1, learning_rate)
            if number % 2:
                each.update_target()
        assert learner.take_loss() == pytest.approx(reference.take_loss(), rel=1e-4, abs=1e-7)
        assert_same_step(learner.model, reference.model, before, learning_rate)
