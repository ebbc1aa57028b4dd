"""The fused DQN learner against its reference, the torch learner."""

import time

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from hotloop.kernels.jit import kernel
from hotloop.train.algorithms.dqn.settings import DqnSettings
from hotloop.train.nn.fused.passes import forward, load_input
from hotloop.train.nn.network import NetworkSpec
from hotloop.train.settings.common import NAMED_CNNS, Convolution
from training.learner_tools import (
    FUSED,
    TORCH,
    assert_same_updates,
    cnns,
    flat,
    gradients_of,
    mlps,
    new_learner,
    random_observations,
    random_replay,
    update,
)

PLAIN = DqnSettings(env="unused", optimizer_eps=1e-2, batch_size=7)
WORKLOAD_2 = DqnSettings(
    env="unused", batch_size=128, optimizer="adamw", optimizer_eps=1e-5, amsgrad=True, max_grad_norm=0.0,
    max_grad_value=100.0, untaken_actions="target",
)  # fmt: skip
WORKLOAD_4_CNN = NetworkSpec((3, 10, 10), (64,), 25, "none", NAMED_CNNS["pooled"], takes_bytes=True)
WORKLOAD_5_CNN = NetworkSpec((4, 84, 84), (256,), 4, "relu", NAMED_CNNS["dqn2013"], takes_bytes=True)


@st.composite
def any_settings(draw):
    optimizer = draw(st.sampled_from(["adam", "adamw", "rmsprop"]))
    return DqnSettings(
        env="unused",
        batch_size=draw(st.integers(1, 40)),
        loss=draw(st.sampled_from(["huber", "mse"])),
        untaken_actions=draw(st.sampled_from(["ignored", "unchanged", "target"])),
        double_q=draw(st.booleans()),
        n_steps=draw(st.integers(1, 4)),
        gamma=draw(st.sampled_from([0.0, 0.9, 1.0])),
        tau=draw(st.sampled_from([0.1, 1.0])),
        optimizer=optimizer,
        amsgrad=optimizer != "rmsprop" and draw(st.booleans()),
        weight_decay=draw(st.sampled_from([None, 0.0, 0.3])),
        # With eps at 1e-8, Adam turns the rounding error of a gradient that is nearly zero into a whole step.
        optimizer_eps=draw(st.sampled_from([1e-3, 1e-2])),
        rmsprop_alpha=draw(st.sampled_from([0.5, 0.99])),
        max_grad_norm=draw(st.sampled_from([0.0, 0.1, 10.0])),
        max_grad_value=draw(st.sampled_from([0.0, 0.01, 100.0])),
    )


def both_learners(dqn_settings, network, replay, seed=0):
    return (new_learner(dqn_settings, placement, network, replay, seed) for placement in (FUSED, TORCH))


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(any_settings(), mlps() | cnns(), st.integers(0, 1000))
@example(WORKLOAD_2, NetworkSpec((8,), (128, 128), 4, "relu"), 0)
@example(DqnSettings(env="unused", batch_size=400, optimizer_eps=1e-2), NetworkSpec((3,), (20, 20), 2, "tanh"), 0)
@example(PLAIN, WORKLOAD_4_CNN, 0)
@example(PLAIN, WORKLOAD_5_CNN, 0)
def test_fused_updates_match_torch(dqn_settings, network, seed):
    fused, reference = both_learners(dqn_settings, network, random_replay(network, seed), seed)
    observations = random_observations(network, 9, np.random.default_rng(seed))
    outputs, expected = np.zeros((2, 9, network.outputs), np.float32)
    fused.model.predict(observations, outputs)
    reference.model.predict(observations, expected)
    np.testing.assert_allclose(outputs, expected, atol=1e-5)
    assert_same_updates(fused, reference)


def test_pooling_breaks_ties_as_torch_does():
    """With equal weights, a kernel cannot tell where in its patch a dot is, though the gradient can."""
    network = NetworkSpec((1, 5, 5), (), 2, "none", (Convolution(1, 2, pool=2),), takes_bytes=True)
    replay = random_replay(network)
    replay.ring.frames[:] = 255 * (replay.ring.frames > 200)
    learners = list(both_learners(PLAIN, network, replay))
    for learner in learners:
        learner.model.set_weights(network.initial_weights(0) | {"0.weight": np.ones((1, 1, 2, 2), np.float32)})
        update(learner, 1, 0.0)
    np.testing.assert_allclose(*(flat(gradients_of(learner.model)) for learner in learners), atol=1e-6)


@kernel
def forward_with_dropout(net, parameters, observation):
    load_input(net, 0, observation)
    forward(net, parameters, 1, np.True_)


def test_dropout_drops_its_share_afresh_and_keeps_the_mean():
    network = NetworkSpec((1, 50, 50), (), 1, "none", (Convolution(16, 1),), dropout=0.2, takes_bytes=True)
    model = new_learner(PLAIN, FUSED, network, random_replay(network)).model
    model.set_weights({name: np.full(shape, 0.5, np.float32) for name, shape in network.shapes.items()})
    net, start = model.arrays.net, model.arrays.net.layers[0]["outputs_at"]
    passes = []
    for _ in range(2):
        forward_with_dropout(net, model.arrays.parameters, np.full(2500, 255, np.uint8))
        passes.append(net.values[start : start + 40_000].copy())
    assert set(passes[0].round(5)) == {0, 1.25}
    assert np.mean(passes[0] == 0) == pytest.approx(0.2, abs=0.01)
    assert np.mean((passes[0] == 0) & (passes[1] == 0)) == pytest.approx(0.04, abs=0.005)


def test_the_gradient_with_dropout_is_the_slope_of_the_loss():
    network = NetworkSpec((2, 6, 6), (5,), 2, "tanh", (Convolution(4, 3, pool=2),), dropout=0.4, takes_bytes=True)
    replay, weights = random_replay(network), network.initial_weights(5)

    def loss_and_gradient(shift):
        learner = new_learner(DqnSettings(env="unused", loss="mse", max_grad_norm=0.0), FUSED, network, replay)
        learner.model.set_weights(weights | {"0.weight": weights["0.weight"] + shift})
        update(learner, 1, 0.0)
        return learner.take_loss(), gradients_of(learner.model)["0.weight"]

    gradient = loss_and_gradient(0)[1]
    step = 1e-3 * gradient / np.linalg.norm(gradient)
    slope = (loss_and_gradient(step)[0] - loss_and_gradient(-step)[0]) / 2e-3
    assert slope == pytest.approx(np.linalg.norm(gradient), rel=0.02)


@pytest.mark.parametrize("optimizer", ["adam", "adamw", "rmsprop"])
def test_weights_stay_together_over_many_updates(optimizer):
    """Long enough for AMSGrad's peak to matter, with the default eps, and many updates in each call."""
    dqn_settings = DqnSettings(env="unused", optimizer=optimizer, amsgrad=optimizer == "adamw", loss="mse")
    network = NetworkSpec((3,), (16,), 2, "tanh")
    replay = random_replay(network)
    fused, reference = both_learners(dqn_settings, network, replay)
    for learner in (fused, reference):
        update(learner, 30, 3e-3)
    replay.ring.rewards[:] = 0  # the gradients shrink, so the second moments fall from their peak
    for learner in (fused, reference):
        update(learner, 300, 3e-3)
    np.testing.assert_allclose(flat(fused.model.weights()), flat(reference.model.weights()), atol=2e-5)


def test_saturated_tanh_matches_torch():
    network = NetworkSpec((4,), (32,), 2, "tanh")
    assert_same_updates(*both_learners(PLAIN, network, random_replay(network, scale=10)))


def test_dead_units_leave_no_denormals():
    network = NetworkSpec((3,), (8,), 2, "relu")
    for optimizer in ("adam", "rmsprop"):
        replay = random_replay(network)
        dqn_settings = DqnSettings(env="unused", optimizer=optimizer, rmsprop_alpha=0.9, batch_size=4)
        learner = new_learner(dqn_settings, FUSED, network, replay)
        update(learner, 10, 1e-3)
        replay.ring.frames[:] = 0  # the first layer's weights get no more gradient
        update(learner, 900, 1e-3)
        moments = flat({name: array for name, array in learner.state().items() if "moment" in name})
        assert not ((moments != 0) & (abs(moments) < np.finfo(np.float32).tiny)).any()


def test_the_helper_takes_a_job_without_being_waited_for_and_wakes_again():
    network = NetworkSpec((3,), (8,), 2, "relu")
    helped, alone = (new_learner(PLAIN, FUSED, network, random_replay(network)) for _ in range(2))
    for round_number in (1, 2):
        helped.start_updates(5, 1e-2, use_helpers=True)
        while helped.model.arrays.optimizer.steps_taken[0] < 5 * round_number:
            time.sleep(0.001)
        helped.finish_updates()
        while helped._helper._wanted.is_set():  # it has gone to sleep
            time.sleep(0.001)
    update(alone, 10, 1e-2)
    helped.close()
    assert flat(helped.model.weights()).tobytes() == flat(alone.model.weights()).tobytes()


@pytest.mark.parametrize(("kernel_size", "stride", "is_channels_last"), [(3, 2, True), (1, 1, True), (1, 2, False)])
def test_a_strided_one_by_one_convolution_keeps_clear_of_channels_last(kernel_size, stride, is_channels_last):
    """In that layout, its backward pass corrupts the heap of PyTorch 2.13."""
    convolutions = Convolution(8, kernel_size, stride), Convolution(8, 2)
    network = NetworkSpec((4, 12, 12), (), 2, "relu", convolutions, takes_bytes=True)
    learner = new_learner(PLAIN, TORCH, network, random_replay(network))
    assert learner.model.module[2].weight.is_contiguous() != is_channels_last
    update(learner, 3, 1e-3)
