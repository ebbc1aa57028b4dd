"""The torch learner away from the CPU: on the `meta` device everywhere, and on CUDA where there is one."""

import contextlib
import dataclasses

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import hotloop
from hotloop.train.algorithms.dqn.learner import make_dqn_learner
from hotloop.train.algorithms.dqn.settings import DqnSettings
from hotloop.train.algorithms.policy_gradient.algorithm import policy_loss, value_loss
from hotloop.train.algorithms.policy_gradient.learner import make_rollout_learner
from hotloop.train.algorithms.policy_gradient.objective import Objective
from hotloop.train.algorithms.policy_gradient.settings import PpoSettings
from hotloop.train.data.rollout import RolloutSamples
from hotloop.train.nn import placement
from hotloop.train.nn.network import NetworkSpec
from hotloop.train.nn.torch import model as torch_model
from hotloop.train.nn.torch.model import TorchModel
from hotloop.train.settings.common import Convolution
from training.learner_tools import CUDA, FUSED, assert_same_updates, needs_cuda, new_learner, random_replay, update

CNN = NetworkSpec((2, 9, 9), (8,), 3, "relu", (Convolution(4, 3, pool=2),), takes_bytes=True)
OPTIMIZERS = ["adam", "adamw", "rmsprop"]
on_cuda = [pytest.mark.gpu, needs_cuda]
devices = pytest.mark.parametrize("device", ["meta", pytest.param("cuda", marks=on_cuda)])


class Transfers(TorchDispatchMode):
    """Notes what is sent to the device, and rejects mixed devices. Reading a meta tensor's value fails by itself."""

    def __init__(self):
        super().__init__()
        self.sent = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        tensors = [each for each in tree_leaves((args, kwargs, result)) if torch.is_tensor(each) and each.dim()]
        if len({tensor.device.type for tensor in tensors}) > 1:
            assert function is torch.ops.aten._to_copy.default and args[0].device.type == "cpu", function
            self.sent.append((args[0].dtype, result.dtype, args[0].dim()))
        return result


@contextlib.contextmanager
def no_waiting(device):
    if device == "cuda":
        torch.cuda.set_sync_debug_mode("error")
    try:
        with Transfers() as transfers:
            yield transfers
    finally:
        if device == "cuda":
            torch.cuda.set_sync_debug_mode("default")


@devices
def test_the_watch_notices_a_wait(device):
    tensor = torch.zeros(2, device=device)
    with pytest.raises(RuntimeError), no_waiting(device):
        tensor.sum().item()


@devices
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_a_dqn_update_sends_bytes_and_never_waits(optimizer, device):
    settings = DqnSettings(env="unused", optimizer=optimizer, double_q=True, untaken_actions="target", max_grad_value=1)
    model = TorchModel(settings, CNN, CNN.initial_weights(0), torch.device(device))
    learner = make_dqn_learner(settings, model, random_replay(CNN), seed=0)
    update(learner, 1, 1e-3)  # on CUDA this checks and captures the graph
    with no_waiting(device) as transfers:
        update(learner, 1, 1e-3)
        learner.update_target()
    assert len(transfers.sent) == 5
    assert [(before, after) for before, after, axes in transfers.sent if axes == 2] == [(torch.uint8, torch.uint8)] * 2


@devices
@pytest.mark.parametrize("is_value", [False, True])
def test_a_rollout_is_sent_once_and_its_updates_never_wait(is_value, device):
    network = NetworkSpec((3,), (8,), 1 if is_value else 2, "tanh")
    model = TorchModel(PpoSettings(env="unused"), network, network.initial_weights(0), torch.device(device))
    samples = RolloutSamples(np.ones((12, 3), np.float32), np.zeros(12, np.int64), *np.ones((3, 12), np.float32))
    loss = value_loss if is_value else policy_loss
    learner = make_rollout_learner(model, loss, Objective(is_value, 3, 4, clip_range=0.2, normalizes=True), samples)
    with no_waiting(device) as transfers:
        learner.queue_updates(np.arange(12)[None], 1e-3)
    assert len(transfers.sent) == len(samples) + 1


def dqn_updates(model, settings):
    learner = make_dqn_learner(settings, model, random_replay(model.network), seed=0)
    for rate in (1e-3, 5e-4, 2e-4):
        update(learner, 2, rate)
        learner.update_target()
        model.predict(np.zeros((1, 162), np.uint8), np.zeros((1, 3), np.float32))
    return learner.take_loss()


def ppo_updates(model, settings):
    generator = np.random.default_rng(0)
    observations, actions = generator.integers(256, size=(10, 162), dtype=np.uint8), generator.integers(3, size=10)
    samples = RolloutSamples(observations, actions, *-generator.random((3, 10), np.float32))
    learner = make_rollout_learner(model, policy_loss, Objective(False, 2, 4, clip_range=0.2, normalizes=True), samples)
    return learner.fit(np.arange(10)[None], 1e-3)


@pytest.mark.filterwarnings("error::hotloop.capture.CaptureWarning")
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=on_cuda)])
@pytest.mark.parametrize(
    ("updates", "settings"),
    [
        (dqn_updates, DqnSettings(env="unused", optimizer_eps=1e-3, double_q=True, tau=0.5)),
        (dqn_updates, DqnSettings(env="unused", optimizer_eps=1e-3, optimizer="rmsprop", untaken_actions="target")),
        (ppo_updates, PpoSettings(env="unused", optimizer_eps=1e-3)),
    ],
)
def test_captured_updates_are_all_replayed_and_match_the_plain_ones(updates, settings, device, monkeypatch):
    made, results = [], []
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    monkeypatch.setattr(
        torch_model, "capture", lambda f, always: made.append(hotloop.capture(f, always=always)) or made[-1]
    )
    network = dataclasses.replace(CNN, dropout=0.2)
    for captures in (False, True):
        torch.manual_seed(0)
        model = TorchModel(settings, network, network.initial_weights(0), torch.device(device))
        model.captures_updates = captures
        results.append((updates(model, settings), model.weights()))
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-5)
    [report] = [function.report() for function in made]
    assert report.replays == 6 + len(report.variants)  # each variant's warm-up ends with a replay


@pytest.mark.parametrize(
    ("flops", "has_cuda", "device", "words"),
    [(18e6, True, "cpu", "18.0 MFLOP"), (7e8, True, "cuda", "700 MFLOP"), (7e8, False, "cpu", "finds none")],
)
def test_auto_goes_by_the_size_of_the_work_and_says_why(flops, has_cuda, device, words, monkeypatch):
    monkeypatch.setattr(placement, "_has_cuda", lambda: has_cuda)
    chosen = placement.place(DqnSettings(env="unused"), flops)
    assert (chosen.device, chosen.learner) == (device, "fused" if device == "cpu" else "torch")
    assert words in chosen.reason


@pytest.mark.gpu
@needs_cuda
class TestOnCuda:
    @pytest.mark.parametrize("cuda_graph", [False, True])
    @pytest.mark.parametrize("optimizer", OPTIMIZERS)
    def test_updates_match_fused(self, optimizer, cuda_graph, monkeypatch):
        monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
        settings = DqnSettings(
            env="unused", optimizer=optimizer, amsgrad=optimizer == "adamw", optimizer_eps=1e-3, double_q=True,
            tau=0.5, cuda_graph=cuda_graph,
        )  # fmt: skip
        replay = random_replay(CNN)
        assert_same_updates(new_learner(settings, CUDA, CNN, replay), new_learner(settings, FUSED, CNN, replay))

    @pytest.mark.parametrize(
        ("preset", "changes"),
        [
            ("cartpole-ppo", {"steps": 1024}),
            ("gridworld-dqn", {"steps": 1200, "cnn": "pooled", "dropout": 0.2}),
            ("breakout-dqn", {"steps": 400, "learning_starts": 200, "buffer_size": 1000, "device": "auto"}),
        ],
    )
    def test_a_run_goes_on_on_the_cpu(self, preset, changes, tmp_path):
        quick = {"eval_freq": 0, "final_eval_episodes": 0, "out": tmp_path}
        first = hotloop.learn(preset, **{"device": "cuda", **changes}, **quick)
        second = hotloop.learn(resume=True, device="cpu", steps=first.steps + 40, **quick)
        assert (first.device, second.learner, second.resumed_at) == ("cuda", "fused", first.steps)
        assert second.updates > first.updates > 0
