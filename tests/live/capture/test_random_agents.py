"""Random networks, losses and optimizers: each must train the same captured as plain."""

import copy
import random
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch import distributions, nn, optim

from unit.capture.harness import assert_replayed, assert_same, run_twins

ACTIVATIONS = [nn.ReLU, nn.Tanh, nn.LeakyReLU, nn.ELU, nn.SiLU, nn.GELU, nn.Sigmoid, nn.Softplus, nn.Mish]
# A large epsilon keeps Adam from turning the rounding error of a gradient near zero into a whole step.
OPTIMIZERS = [
    partial(optim.Adam, eps=1e-3),
    partial(optim.Adam, eps=1e-3, amsgrad=True, weight_decay=0.01, betas=(0.4, 0.9)),
    partial(optim.Adam, eps=1e-3, fused=True),
    partial(optim.AdamW, eps=1e-3, weight_decay=0.1, foreach=True),
    partial(optim.AdamW, eps=1e-3, maximize=True),
    partial(optim.RMSprop, eps=1e-2),
    partial(optim.RMSprop, eps=1e-2, centered=True, momentum=0.9, weight_decay=0.01),
    partial(optim.RAdam, eps=1e-3, betas=(0.9, 0.8), weight_decay=0.01),
    optim.SGD,
    partial(optim.SGD, momentum=0.9, nesterov=True, weight_decay=0.01),
    partial(optim.SGD, momentum=0.5, dampening=0.2),
]
CLIPS = [
    lambda weights: None,
    lambda weights: nn.utils.clip_grad_norm_(weights, 0.1),
    lambda weights: nn.utils.clip_grad_value_(weights, 0.01),
    lambda weights: [weight.grad.data.clamp_(-0.01, 0.01) for weight in weights],
]
BLENDS = [
    lambda old, new: old.data.copy_(0.1 * new.data + 0.9 * old.data),
    lambda old, new: old.data.mul_(0.9).add_(new.data, alpha=0.1),
    lambda old, new: old.detach().lerp_(new.detach(), 0.1),
]


def td_loss(regression, outputs, targets, actions, rewards):
    chosen = outputs.gather(1, actions[:, None])[:, 0]
    return regression(chosen, rewards + 0.9 * targets.max(1).values)


def indexed_loss(outputs, targets, actions, rewards):
    return (outputs[torch.arange(len(actions)), actions] - rewards).abs().mean()


def clipped_policy_loss(outputs, targets, actions, rewards):
    policy, old_policy = distributions.Categorical(logits=outputs), distributions.Categorical(targets.softmax(-1))
    ratio = (policy.log_prob(actions) - old_policy.log_prob(actions)).exp()
    return -torch.min(ratio * rewards, ratio.clamp(0.8, 1.2) * rewards).mean() - 0.1 * policy.entropy().mean()


def squashed_gaussian_loss(outputs, targets, actions, rewards):
    normal = distributions.Normal(outputs, F.softplus(outputs.flip(1)) + 0.1)
    sample = normal.rsample()
    log_prob = (normal.log_prob(sample) - torch.log(1 - sample.tanh() ** 2 + 1e-2)).sum(-1)
    return (0.2 * log_prob - (sample.tanh() * targets).sum(-1)).mean()


def sampled_loss(outputs, targets, actions, rewards):
    policy = distributions.Categorical(logits=outputs)
    return -(policy.log_prob(policy.sample()) * rewards).mean() + F.cross_entropy(outputs, actions)


LOSSES = [
    *(partial(td_loss, regression) for regression in (F.mse_loss, F.smooth_l1_loss, nn.HuberLoss())),
    indexed_loss, clipped_policy_loss, squashed_gaussian_loss, sampled_loss,
]  # fmt: skip


def random_network(inputs, outputs):
    layers = []
    for _ in range(random.randint(1, 2)):
        width = random.choice([2, 5, 16, 33, 70])
        extra = random.choice([nn.Identity(), nn.Identity(), nn.Dropout(0.2), nn.LayerNorm(width, eps=0.1)])
        layers += [nn.Linear(inputs, width, bias=random.random() < 0.8), extra, random.choice(ACTIVATIONS)()]
        inputs = width
    return nn.Sequential(*layers, nn.Linear(inputs, outputs))


def random_agent(decorate):
    rows, inputs, outputs = random.choice([1, 3, 8, 37]), random.randint(1, 20), random.randint(2, 6)
    online = random_network(inputs, outputs)
    target = copy.deepcopy(online)
    optimizer = random.choice(OPTIMIZERS)(online.parameters(), lr=0.01)
    loss_of, clip, blend = random.choice(LOSSES), random.choice(CLIPS), random.choice(BLENDS)
    sets_to_none = random.random() < 0.7

    @decorate
    def update(states, actions, rewards, weight):
        with torch.no_grad():
            targets = target(states)
        loss = weight * loss_of(online(states), targets, actions, rewards)
        optimizer.zero_grad(set_to_none=sets_to_none)
        loss.backward()
        clip(list(online.parameters()))
        optimizer.step()
        for old, new in zip(target.parameters(), online.parameters(), strict=True):
            blend(old, new)
        return loss.detach()

    losses = []
    for step in range(7):
        optimizer.param_groups[0]["lr"] = 0.01 / (1 + step)
        losses.append(
            update(torch.randn(rows, inputs), torch.randint(outputs, (rows,)), torch.randn(rows), 1 + step / 9)
        )
    gradients = [weight.grad for weight in online.parameters()]
    return losses, online.state_dict(), target.state_dict(), optimizer.state_dict()["state"], gradients


@pytest.mark.parametrize("seed", range(30))
def test_a_random_agent_trains_as_it_does_plain(seed):
    actual, expected, reports = run_twins(random_agent, seed)
    assert_replayed(reports)
    assert_same(actual, expected, tolerance=2e-4)


class Recurrent(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.core = kind(6, 5, batch_first=True)

    def forward(self, frames):
        return self.core(frames[:, 0])[0][:, -1]


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.Sequential(
            nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(12, 2)
        ),
        lambda: nn.Sequential(
            nn.Conv2d(2, 20, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Dropout(), nn.Conv2d(20, 300, 2), nn.ReLU(),
            nn.Flatten(), nn.Linear(1200, 2),
        ),
        lambda: nn.Sequential(nn.Conv2d(2, 4, 3, groups=2), nn.ReLU(), nn.Conv2d(4, 3, 1), nn.MaxPool2d(3, 2, 1)),
        lambda: Recurrent(nn.LSTM),
        lambda: Recurrent(nn.GRU),
    ],
    ids=["batch norm", "dropout and a long sum", "groups", "lstm", "gru"],
)  # fmt: skip
def test_layers_that_are_partly_left_to_pytorch_train_as_they_do_plain(make):
    def story(decorate):
        network = make()
        optimizer = optim.SGD(network.parameters(), lr=0.1)

        @decorate
        def update(frames):
            loss = network(frames).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            return loss.item()

        return [update(torch.randn(4, 2, 6, 6)) for _ in range(6)], network.state_dict()

    actual, expected, reports = run_twins(story)
    assert_replayed(reports)
    assert_same(actual, expected)


@pytest.mark.parametrize("decoupled", [False, True])
def test_radam_is_replayed_on_both_sides_of_its_switch_to_adaptive_steps(decoupled):
    def story(decorate):
        network = nn.Linear(3, 2)
        options = {"betas": (0.9, 0.72), "weight_decay": 0.1, "decoupled_weight_decay": decoupled}
        optimizer = optim.RAdam(network.parameters(), lr=0.1, **options)

        @decorate
        def update(states):
            optimizer.zero_grad()
            network(states).square().mean().backward()
            optimizer.step()

        for _ in range(20):
            update(torch.randn(4, 3))
        return network.state_dict()

    actual, expected, reports = run_twins(story)
    assert_replayed(reports)
    assert_same(actual, expected)
