"""Training loops as people write them, for the capture rewrite. They are watched for 3 steps, and then run for 14."""

import ast
import textwrap

from hotloop.rewrites import dispatch_overhead
from unit.vectoriser.harness import Case

WATCHED, WHOLE_RUN = range(3), range(14)
SETTING = """\
import copy
import random

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.distributions import Categorical

net = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 2))
actor = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 2))
target = copy.deepcopy(net)
optimizer = torch.optim.Adam(net.parameters(), lr=0.01)
actor_optimizer = torch.optim.SGD(actor.parameters(), lr=0.1)
log = []


def sample():
    return torch.tensor(np.random.randn(6, 4), dtype=torch.float32), torch.tensor(np.random.randn(6)).float()

{definitions}

for step in ENDINGS:  # loop
{body}

results = [log, [weights.detach() for module in (net, actor, target) for weights in module.parameters()]]
"""


def case_of(folder, body, definitions="", others=None):
    body = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    source = SETTING.format(body=body, definitions=textwrap.dedent(definitions))
    return Case(folder, source, dispatch_overhead, WATCHED, others, operators=True)


def captured_code(case):
    """Return the text of the captured functions in the first proposal."""
    trees = map(ast.parse, case.texts(case.proposals[0]).values())
    functions = [node for tree in trees for node in ast.walk(tree) if getattr(node, "decorator_list", None)]
    return "\n".join(ast.unparse(node) for node in functions if "capture" in ast.unparse(node.decorator_list[0]))


AGENT = """\
import torch
import torch.nn.functional as F


class Agent:
	def __init__(self, net, optimizer):
		self.net, self.optimizer, self.updates, self.losses = net, optimizer, 0, []
		self.log_alpha = torch.zeros(1, requires_grad=True)
		self.alpha_optimizer = torch.optim.SGD([self.log_alpha], lr=0.1)
		self.alpha, self.noise = 1.0, 0.5

	def act(self, state):
		state = torch.FloatTensor(state.reshape(1, -1))
		return torch.tanh(self.net(state) + self.noise).cpu().data.numpy().flatten()

	def train(self, sample):
		states, rewards = sample()
		values = self.net(states)[:, 0]  # the first head
		loss = F.mse_loss(values, rewards) + (self.alpha * values).mean()
		self.losses.append(loss.item())
		self.optimizer.zero_grad(); loss.backward(); self.optimizer.step()
		self.updates += 1
		if self.updates % 2 == 0:
			self.alpha_optimizer.zero_grad()
			(self.log_alpha * values.detach()).mean().backward()
			self.alpha_optimizer.step()
		self.alpha = self.log_alpha.exp()
		self.noise *= 0.9
		return loss.item()
"""

# name: (the loop's body, definitions, other files, what must end up inside a captured function)
CAPTURED = {
    "logging in the middle": (
        """
        states, rewards = sample()
        values = net(states)[:, 0]
        loss = F.mse_loss(values, rewards)
        if step % 5 == 4:
            print(step, f"{loss.item():.3f}")
        log.append((values > 0).float().mean().item())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        """,
        "",
        None,
        ["net(states)", "(values > 0)", "optimizer.step()"],
    ),
    "a delayed actor whose loss is logged later": (
        """
        states, rewards = sample()
        loss = F.mse_loss(net(states)[:, 0], rewards)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 2 == 0:
            actor_loss = -(actor(states) * net(states).detach()).mean()
            actor_optimizer.zero_grad()
            actor_loss.backward()
            actor_optimizer.step()
            for old, new in zip(target.parameters(), net.parameters()):
                old.data.copy_(0.9 * old.data + 0.1 * new.data)
        log.append(actor_loss.item())
        """,
        "",
        None,
        ["if update_actor:", "old.data.copy_"],
    ),
    "a rate that anneals, and a temperature that is learned": (
        """
        states, rewards = sample()
        clip = 1.0 - step / 20
        values = net(states)[:, 0].clamp(-clip, clip)
        loss = F.mse_loss(alpha * values, rewards)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        alpha_optimizer.zero_grad()
        (log_alpha * values.detach()).mean().backward()
        alpha_optimizer.step()
        alpha = log_alpha.exp().item()
        actor_optimizer.zero_grad()
        (alpha * actor(states)).mean().backward()
        actor_optimizer.step()
        log.append([alpha, type(alpha).__name__])
        """,
        """
        log_alpha, alpha = torch.zeros(1, requires_grad=True), 1.0
        alpha_optimizer = torch.optim.SGD([log_alpha], lr=0.1)
        """,
        None,
        ["net(states)", "actor_optimizer.step()"],
    ),
    "a Gaussian policy whose `sample` has a namesake": (
        """
        states, rewards = replay.sample()
        loss = -(policy.sample(states).sum(1) * rewards).mean()
        policy_optimizer.zero_grad()
        loss.backward()
        policy_optimizer.step()
        log.append(loss.item())
        """,
        """
        class Replay:
            def sample(self):
                return sample()


        class Policy(nn.Module):
            def __init__(self):
                super().__init__()
                self.mean, self.log_std, self.scale = actor, nn.Parameter(torch.zeros(1, 2)), torch.tensor(2.0)

            def to(self, device):
                self.scale = self.scale.to(device)
                return super().to(device)

            def sample(self, states):
                mean = self.mean(states)
                return torch.distributions.Normal(mean, self.log_std.expand_as(mean).exp()).rsample() * self.scale


        replay, policy = Replay(), Policy().to("cpu")
        policy_optimizer = torch.optim.SGD(policy.parameters(), lr=0.1)
        """,
        None,
        ["policy.sample(states)", "policy_optimizer.step()"],
    ),
    "states that are not final": (
        """
        states, rewards = sample()
        rows = [None if random.random() < 0.3 and i else state[None] for i, state in enumerate(states)]
        learn(states, rewards, rows)
        """,
        """
        def learn(states, rewards, rows):
            is_live = torch.tensor([row is not None for row in rows])
            live_states = torch.cat([row for row in rows if row is not None])
            values = net(states)[:, 0]
            ahead = torch.zeros(6)
            with torch.no_grad():
                ahead[is_live] = target(live_states).max(1).values
            loss = F.smooth_l1_loss(values, rewards + 0.9 * ahead)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        """,
        None,
        ["torch.where(is_live", "net(states)", "optimizer.step()"],
    ),
    "values that a mask zeroes": (
        """
        states, rewards = sample()
        dones = torch.tensor(np.random.rand(6) < 0.4)
        values = net(states)[:, 0]
        ahead = target(states).max(1)[0]
        ahead[dones] = 0.0
        optimizer.zero_grad()
        F.mse_loss(values, rewards + ahead.detach()).backward()
        optimizer.step()
        """,
        "",
        None,
        ["masked_fill(dones", "optimizer.step()"],
    ),
    "minibatches by slices that move": (
        """
        states, rewards = sample()
        for start in range(0, 6, 1):
            if random.random() < 2:
                loss = F.mse_loss(net(states[start : start + 1])[:, 0], rewards[start : start + 1])
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
        """,
        "",
        None,
        ["net(states_batch)", "optimizer.step()"],
    ),
    "a round trip through NumPy": (
        """
        states, rewards = sample()
        ahead = target(states).detach().numpy()
        best = torch.from_numpy(np.max(ahead, axis=1))
        loss = F.mse_loss(net(states)[:, 0], rewards + best)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        """,
        "",
        None,
        ["net(states)", "optimizer.step()"],
    ),
    "an agent in another file, indented with tabs": (
        """
        log.append(agent.act(np.random.randn(4)))
        log.append([agent.train(sample), list(agent.losses), agent.updates, agent.alpha])
        """,
        """
        from agent import Agent
        agent = Agent(net, optimizer)
        """,
        {"agent.py": AGENT},
        ["self.net(state)", "self.net(states)", "self.alpha_optimizer.step()"],
    ),
    "acting with a distribution": (
        """
        state = np.random.randn(4).astype(np.float32)
        probabilities = actor(torch.from_numpy(state)).softmax(-1)
        action = Categorical(probabilities).sample().item()
        log.append([action, probabilities[action].item()])
        """,
        "",
        None,
        ["actor(torch.from_numpy(state))", ".sample()"],
    ),
    "a policy's own `sample`, whose result has a graph": (
        """
        state = torch.from_numpy(np.random.randn(4).astype(np.float32))
        action, _ = policy.sample(state)
        if step < 0:
            action = state
        log.append(action.detach().tolist())
        """,
        """
        class Policy:
            def sample(self, state):
                means = actor(state)
                return torch.tanh(means + torch.randn_like(means)), means
        policy = Policy()
        """,
        None,
        ["policy.sample(state)", "action.detach()"],
    ),
    "a function that is all tensor work": (
        "log.append(learn(*sample()))",
        '''
        def learn(states, rewards):
            """Take one step."""
            loss = F.mse_loss(net(states)[:, 0], rewards)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            return loss.item()
        ''',
        None,
        ["def learn(states, rewards)", "return loss.item()"],
    ),
}
