"""A critic's gradients from the actor's step are computed only if somebody looks, and are then the plain ones."""

import copy
import gc
import pickle
import weakref

import pytest
import torch
from torch import nn

from hotloop.capture.deferred import PendingWork
from unit.capture.harness import always, assert_replayed, assert_same, batch, run_twins


class Ddpg:
    def __init__(self):
        self.actor, self.critic = nn.Linear(3, 3), nn.Sequential(nn.Linear(3, 2), nn.Tanh(), nn.Linear(2, 2))
        self.optimizers = [torch.optim.SGD(net.parameters(), lr=0.1) for net in (self.critic, self.actor)]

    def update(self, states):
        for optimizer, loss_of in zip(self.optimizers, (self.critic_loss, self.actor_loss), strict=True):
            optimizer.zero_grad()
            loss_of(states).backward()
            optimizer.step()

    def critic_loss(self, states):
        return self.critic(states).square().mean()

    def actor_loss(self, states):
        return -self.critic(self.actor(states)).mean()


def accumulate(agent, decorate):
    more = decorate(lambda states: agent.critic_loss(states).backward())
    return lambda: more(batch())


USES = {
    "kept": lambda agent, decorate: lambda: None,
    "as an array": lambda agent, decorate: lambda: agent.critic[0].weight.grad.numpy().copy(),
    "pickled": lambda agent, decorate: lambda: pickle.loads(pickle.dumps(agent.critic[0].weight.grad)),
    "copied": lambda agent, decorate: lambda: copy.deepcopy(agent.critic[0].bias.grad),
    "clipped": lambda agent, decorate: lambda: nn.utils.clip_grad_norm_(agent.critic.parameters(), 0.01),
    "stepped": lambda agent, decorate: agent.optimizers[0].step,
    "added to": lambda agent, decorate: accumulate(agent, lambda function: function),
    "added to by a replay": accumulate,
}


@pytest.mark.parametrize("use", USES)
def test_a_deferred_gradient_is_the_plain_one(use):
    def story(decorate):
        agent, seen = Ddpg(), []
        update, look = decorate(agent.update), USES[use](agent, decorate)
        for _ in range(6):
            states = batch()
            update(states)
            states.zero_()
            seen.append((look(), agent.critic[0].weight.grad))
        return [(looked, gradient + 0) for looked, gradient in seen], agent.critic.state_dict()

    actual, expected, reports = run_twins(story)
    assert_replayed(reports)
    assert_same(*([[each for each in pair if each is not None] for pair in side[0][0]] for side in (actual, expected)))
    assert_same(actual[0][1], expected[0][1])


def test_nothing_is_computed_unless_somebody_looks_and_the_agent_is_still_freed(monkeypatch):
    agent = Ddpg()
    update = always(agent.update)
    for _ in range(4):
        update(batch())
    monkeypatch.setattr(PendingWork, "finish", None)
    update(batch())
    assert agent.critic[0].weight.grad.work.inputs is not None
    weight = weakref.ref(agent.critic[0].weight)
    del agent, update
    gc.collect()
    assert weight() is None


def test_an_old_gradient_that_the_tape_reads_does_not_force_the_deferred_work(monkeypatch):
    """As in SAC, where the actor's loss adds to the temperature's gradient before that is cleared."""

    def story(decorate):
        agent, log_alpha = Ddpg(), torch.zeros((), requires_grad=True)
        optimizer, actor_loss = torch.optim.SGD([log_alpha], lr=0.1), agent.actor_loss
        agent.actor_loss = lambda states: actor_loss(states) * log_alpha.exp()

        @decorate
        def update(states):
            agent.update(states)
            optimizer.zero_grad()
            (log_alpha.exp() * states.mean()).backward()
            optimizer.step()

        for _ in range(6):
            update(batch())
        with monkeypatch.context() as patch:
            patch.setattr(PendingWork, "finish", None)
            return [(update(batch()), log_alpha.grad)[1] for _ in range(3)], agent.actor.state_dict()

    actual, expected, reports = run_twins(story)
    assert_replayed(reports)
    assert_same(actual, expected)
