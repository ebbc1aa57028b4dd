"""The CUDA back end: its logic on a simulated device, and the same stories on a real one where there is one."""

import copy
import math

import numpy as np
import pytest
import torch
from torch import distributions, nn

from hotloop.capture import CaptureWarning, replay
from hotloop.capture.cuda.replayer import CudaReplayer
from live.capture.simulated_gpu import SimulatedGpu
from unit.capture.harness import always, assert_replayed, assert_same, run_twins


@pytest.fixture
def simulated(monkeypatch):
    """The simulated devices that have been used, one for each build."""
    gpus = []

    def back_end_for(tape):
        gpus.append(SimulatedGpu(tape))
        return CudaReplayer(tape, gpus[-1])

    monkeypatch.setattr(replay, "back_end_for", back_end_for)
    return gpus


@pytest.fixture(params=["simulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    if request.param == "cuda":
        return "cuda"
    request.getfixturevalue("simulated")
    return "cpu"


class ActorCritic:
    def __init__(self, device, validates=True):
        self.actor = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 2)).to(device)
        self.critic = nn.Sequential(nn.Linear(5, 8), nn.ReLU(), nn.Linear(8, 2)).to(device)
        self.optimizers = [torch.optim.Adam(net.parameters(), lr=0.01, eps=1e-3) for net in (self.critic, self.actor)]
        self.device, self.validates = device, validates

    def update(self, states, rewards, weight):
        self.step(0, (self.critic(torch.cat([states, states[:, :2]], 1)) - rewards).square().mean())
        actions = distributions.Normal(self.actor(states), self.actor[2].bias.exp(), self.validates).rsample()
        loss = weight * self.critic(torch.cat([states, actions], 1)).mean()
        self.step(1, loss)
        return loss.detach()

    def step(self, index, loss):
        self.optimizers[index].zero_grad()
        loss.backward()
        self.optimizers[index].step()

    @torch.no_grad()
    def act(self, observation):
        policy = distributions.Categorical(logits=self.actor(torch.as_tensor(observation).to(self.device, copy=True)))
        return (policy.sample().to("cpu", copy=True) + 1).numpy()

    def batch(self):
        return torch.randn(6, 3, device=self.device), torch.randn(6, 1, device=self.device).expand(6, 2)

    def state(self):
        weights = [*self.actor.parameters(), *self.critic.parameters()]
        moments = [optimizer.state_dict()["state"] for optimizer in self.optimizers]
        return copy.deepcopy((weights, moments))


def test_an_update_follows_its_inputs_its_rates_and_the_random_stream(device):
    def story(decorate):
        agent, losses = ActorCritic(device), []
        update = decorate(agent.update)
        for step in range(8):
            agent.optimizers[0].param_groups[0]["lr"] = 0.02 / (1 + step)
            losses.append(update(*agent.batch(), 1 + step / 4))
        return losses, agent.state(), [weight.grad + 0 for weight in agent.critic.parameters()]

    actual, expected, reports = run_twins(story)
    assert_replayed(reports)
    assert_same(actual, expected)


def test_acting_goes_from_an_array_to_an_array(device):
    def story(decorate):
        act = decorate(ActorCritic(device).act)
        return [act(np.random.randn(5, 3).astype(np.float32)) for _ in range(8)]

    actual, expected, reports = run_twins(story)
    assert_replayed(reports)
    assert_same(actual, expected)


def test_a_tensor_may_be_made_from_an_array_or_a_literal(device):
    def scaled(array):
        return torch.FloatTensor(array).to(device, copy=True) * torch.tensor([1.0, 2.0, 3.0], device=device)

    captured = always(scaled)
    for step in range(6):
        assert captured(np.full(3, step, np.float64)).tolist() == [step, 2 * step, 3 * step]
    assert_replayed([captured.report()])


def test_gradients_accumulate(device):
    def story(decorate):
        agent = ActorCritic(device)
        accumulate = decorate(lambda states: agent.actor(states).sum().backward())
        for _ in range(6):
            accumulate(agent.batch()[0])
        return [weight.grad for weight in agent.actor.parameters()]

    actual, expected, reports = run_twins(story)
    assert_replayed(reports)
    assert_same(actual, expected)


def test_a_failed_check_is_undone_and_raised_by_the_plain_function(device):
    def story(decorate):
        agent = ActorCritic(device)
        update, act = decorate(agent.update), decorate(agent.act)
        for _ in range(4):
            update(*agent.batch(), 1.0)
            act(np.ones((5, 3), np.float32))
        agent.actor[0].weight.data[0] = math.nan
        with pytest.raises(ValueError, match=r"parameter loc \(Tensor of shape"):
            update(*agent.batch(), 1.0)
        with pytest.raises(ValueError, match=r"parameter logits \(Tensor of shape"):
            act(np.ones((5, 3), np.float32))
        return agent.state()

    actual, expected, reports = run_twins(story)
    assert_replayed(reports)
    assert_same(actual, expected)


def test_a_round_trip_through_the_cpu_runs_plain(device):
    there_and_back = always(lambda x: (x.to("cpu", copy=True) + 1).to(device, copy=True))
    with pytest.warns(CaptureWarning, match="to the CPU and back"):
        for _ in range(8):
            assert_same(there_and_back(torch.ones(2, device=device)), torch.full((2,), 2.0, device=device))


NORMAL_DRAWS = {
    "sample": lambda mean, deviation: distributions.Normal(mean, deviation, validate_args=False).sample(),
    "one mean": lambda mean, deviation: torch.normal(0.5, deviation),
    "broadcast": lambda mean, deviation: torch.normal(mean.T, deviation[0].double()[:, None]),
}


@pytest.mark.parametrize("name", NORMAL_DRAWS)
def test_a_normal_draw_is_pytorchs_own_and_still_checks_its_deviation(device, name):
    def story(decorate):
        draw = decorate(NORMAL_DRAWS[name])
        drawn = [draw(torch.randn(6, 3, device=device), torch.rand(6, 3, device=device)) for _ in range(6)]
        with pytest.raises(RuntimeError, match="std >= 0"):
            draw(torch.zeros(6, 3, device=device), -torch.ones(6, 3, device=device))
        return drawn, torch.rand(1, device=device)

    actual, expected, reports = run_twins(story)
    assert_replayed(reports)
    assert_same(actual, expected)


def zero_the_positive(x):
    x = x.clone()
    x[x > 0] = 0.0
    return x


WAITING = {
    "index_put_": zero_the_positive,
    "masked_fill": lambda x: x.masked_fill(x > 0, x.min()),
    "_linalg_check_errors": lambda x: torch.linalg.cholesky(x.exp().diag()),
}


@pytest.mark.parametrize("name", WAITING)
def test_an_operator_that_waits_for_the_gpu_is_refused_before_a_graph_is_begun(device, name):
    captured, x = always(WAITING[name]), torch.tensor([-1.0, 2.0], device=device)
    with pytest.warns(CaptureWarning, match=f"`{name}` waits for the GPU"):
        for _ in range(8):
            assert_same(captured(x), WAITING[name](x))


def test_a_call_is_one_upload_and_one_launch(simulated):
    agent = ActorCritic("cpu")
    update = always(agent.update)
    for _ in range(7):
        update(*agent.batch(), 1.0)
    assert [(gpu.uploads, gpu.launches) for gpu in simulated] == [(5, 5)]


@pytest.mark.gpu
def test_an_update_with_no_checks_never_waits_for_the_gpu():
    agent = ActorCritic("cuda", validates=False)
    update = always(agent.update)
    for _ in range(4):
        update(*agent.batch(), 1.0)
    torch.cuda.set_sync_debug_mode("error")
    try:
        update(*agent.batch(), 2.0)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert update.report().replays == 3
