"""The capture rewrite's edits keep every result. `capture` itself is switched off here, and has tests of its own."""

import sys

import pytest

from unit.outliner.updates import CAPTURED, WHOLE_RUN, captured_code, case_of


@pytest.fixture(autouse=True)
def _plain_calls(monkeypatch):
    monkeypatch.setenv("HOTLOOP_CAPTURE", "0")


@pytest.mark.parametrize("name", CAPTURED)
def test_the_tensor_work_moves_into_a_function(tmp_path, name):
    *script, wanted = CAPTURED[name]
    case = case_of(tmp_path, *script)
    assert case.proposals, case.declined
    assert [part for part in wanted if part not in captured_code(case)] == [], case.text(case.proposals[0])
    assert case.proposals[0].safety == "safe"
    case.assert_equal(case.proposals[0], WHOLE_RUN)


def test_the_result_runs_where_hotloop_is_not_installed(tmp_path, monkeypatch):
    case = case_of(tmp_path, *CAPTURED["an agent in another file, indented with tabs"][:3])
    monkeypatch.setitem(sys.modules, "hotloop", None)
    case.assert_equal(case.proposals[0], WHOLE_RUN)
    assert "self.net(states)[:, 0]  # the first head" in case.text(case.proposals[0])


def test_a_captured_script_is_not_captured_again(tmp_path):
    definitions = "from hotloop import capture\n@capture\ndef learn(states):\n    net(states).tanh().sum().backward()"
    assert not case_of(tmp_path, "learn(sample()[0])", definitions).proposals


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_sum_of_a_tensor_and_an_array_stays_outside(tmp_path):
    body = "states, rewards = sample()\nrewards = rewards * 2 + np.ones(len(rewards), np.float32)\n"
    case = case_of(tmp_path, body + "loss = F.mse_loss(net(states)[:, 0], rewards)" + STEP, "")
    assert "optimizer.step()" in captured_code(case)
    assert "rewards * 2 +" not in captured_code(case)


STEP = """
optimizer.zero_grad()
loss.backward()
optimizer.step()
"""
LOSS = """
states, rewards = sample()
values = net(states)[:, 0]
loss = F.mse_loss(values, rewards)
"""

# Each of these would give other results if a line were moved, a variable left behind, or a graph cut.
HOSTILE = {
    "a weight is logged before the step": (LOSS + "log.append(net[0].weight.sum().item())" + STEP, ""),
    "a weight is logged late": (
        LOSS + "if step > 8:\n    log.append(first.sum().item())" + STEP,
        "first = net[0].weight",
    ),
    "a view of a weight is logged": (
        LOSS + "row = first.detach()[0]\nlog.append(row.tolist())" + STEP,
        "first = net[0].weight",
    ),
    "a helper logs the weights": (
        LOSS + "if step > 8:\n    report()" + STEP,
        "def report():\n    log.append([weights.sum().item() for weights in net.parameters()])",
    ),
    "the network is evaluated late": (LOSS + "if step > 8:\n    log.append(net(states).sum().item())" + STEP, ""),
    "gradients are logged": (
        LOSS
        + STEP.replace(
            "optimizer.step()", "log.append(net[0].bias.grad.tolist())\noptimizer.step()\noptimizer.zero_grad()"
        ),
        "",
    ),
    "the learning rate is set in the middle": (LOSS + "optimizer.param_groups[0]['lr'] = 0.1 / (1 + step)" + STEP, ""),
    "a scheduler steps in the middle": (
        LOSS + "if step > 4:\n    scheduler.step()" + STEP,
        "scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)",
    ),
    "a late step is skipped": (LOSS + "if step > 8:\n    continue" + STEP, ""),
    "a step is skipped by its loss": (LOSS + "if loss > 1:\n    loss = loss * 0" + STEP, ""),
    "the logged loss is then changed in place": (LOSS + "print(f'{loss:.3f}')\nloss += values.mean()" + STEP, ""),
    "the log draws from PyTorch's generator": (
        LOSS + "if step > 4:\n    log.append(torch.rand(1).item())\nloss = loss * torch.rand(())" + STEP,
        "",
    ),
    "a counter is logged before it is raised": (
        LOSS + "log.append(count)\ncount += 1\nif count % 2:\n    loss = 2 * loss" + STEP,
        "count = 0",
    ),
    "a function reads the loss as a global": (
        LOSS + STEP + "if step > 8:\n    report()",
        "def report():\n    log.append(values.sum().item())",
    ),
    "the loss reads a global that the loop has just set": (
        LOSS + "loss = loss + penalty()" + STEP,
        "def penalty():\n    return values.pow(2).mean()",
    ),
    "a running mean is carried": (
        LOSS + "mean = 0.9 * mean + 0.1 * values.detach().mean()\nloss = loss * mean" + STEP,
        "mean = torch.ones(())",
    ),
    "a value is carried from a rare branch": (
        LOSS + "if step % 3 == 0:\n    scale = values.detach().abs().mean()\nloss = loss / scale" + STEP,
        "",
    ),
    "an inner condition would fail where the outer is false": (
        LOSS + "every = max(0, 5 - step)\nif every:\n    if step % every == 0:\n        loss = 2 * loss" + STEP,
        "",
    ),
    "a variable is first set late": (
        "if step > 8:\n    extra = sample()[1]"
        + LOSS
        + "if step > 8:\n    loss = loss + (values * extra).mean()"
        + STEP,
        "",
    ),
    "the acting's graph is differentiated late": (
        "logits = actor(sample()[0]).tanh().exp()\nlog.append(logits.sum().item())\n"
        "if random.random() < step / 8 - 0.5:\n    logits.sum().backward()\n    actor_optimizer.step()",
        "",
    ),
    "the masked network has batch norm": (
        LOSS + "mask = torch.tensor(np.arange(6) > step % 3)\nahead = torch.zeros(6)\nwith torch.no_grad():\n"
        "    ahead[mask] = normed(states[mask]).max(1)[0]\nloss = loss + (ahead * values).mean()" + STEP,
        "normed = nn.Sequential(nn.Linear(4, 2), nn.BatchNorm1d(2))",
    ),
    "the masked tensor is a view of another": (
        "dones = torch.tensor(np.random.rand(6) < 0.5)" + LOSS + "both = target(states).detach()\nahead = both[:, 0]\n"
        "ahead[dones] = 0.0\nloss = loss + (both.sum(1) * values).mean()" + STEP,
        "",
    ),
    "a list that the loss reads grows": (
        LOSS + "bonuses.append(float(step))\nloss = loss * sum(bonuses)" + STEP,
        "bonuses = [1.0]",
    ),
    "an input is changed through another name": (
        LOSS + "other[:] = step\nloss = loss + (values * torch.from_numpy(table[np.arange(6)]).float()).mean()" + STEP,
        "table = np.zeros(8)\nother = table[:6]",
    ),
    "a property reads a weight": (
        LOSS + "log.append(float(watcher.norm))" + STEP,
        "class Watcher:\n    @property\n    def norm(self):\n        return net[0].weight.norm().item()\n"
        "watcher = Watcher()",
    ),
    "a learned number is read after its step": (
        LOSS + "loss = loss * scale\nscale_optimizer.zero_grad()\nloss.backward()\nscale_optimizer.step()\n"
        "now = float(scale.detach())\n(now * actor(states)).sum().backward()\nactor_optimizer.step()",
        "scale = torch.ones((), requires_grad=True)\nscale_optimizer = torch.optim.SGD([scale], lr=0.1)",
    ),
    "a logged tensor is changed through another name": (
        LOSS + "shown = loss.detach()\nprint(f'{shown:.3f}')\nloss += values.mean()" + STEP,
        "",
    ),
    "the name capture is taken": (LOSS + STEP + "log.append(capture)", "capture = 3"),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", HOSTILE)
def test_no_result_changes(tmp_path, name):
    case = case_of(tmp_path, *HOSTILE[name])
    assert case.proposals or case.declined
    for proposal in case.proposals:
        case.assert_equal(proposal, WHOLE_RUN)
