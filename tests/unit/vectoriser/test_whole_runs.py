"""Scripts that behave one way while they are watched and another way later. No fix may change what they compute."""

import pytest

from hotloop.rewrites import per_element_tensor_ops, per_sample_forward, per_sample_update
from unit.vectoriser.harness import Case
from unit.vectoriser.test_loops import loops_in, script

MODAL = """
    import copy
    online = nn.Sequential(nn.Linear(4, 8), nn.Dropout(0.5), nn.Unflatten(1, (2, 4)), nn.BatchNorm1d(2), nn.Flatten())
    target = copy.deepcopy(online)
    target.eval()
"""
TARGETS = """
    global target
    {before}
    targets = []
    for s, a, r, s2, d in batch:  # loop
        targets.append(r + GAMMA * target(s2.unsqueeze(0)).max().item())
    if len(results) == 2:
        {later}
    return torch.tensor(targets)
"""
NOISY = """
    class Noisy(nn.Linear):
        def forward(self, x):
            if len(results) > 2:
                x = x + torch.randn_like(x)
            return super().forward(x)
    target = Noisy(4, 3)
"""
HOOKED = """
    target = frozen
    def report(*_):
        print("called")
"""

LATE_CHANGES = {
    "a fresh copy is in training mode": (MODAL, "target = copy.deepcopy(online)", "target = copy.deepcopy(online)"),
    "training mode is switched back on": (MODAL, "target.train()", "target.train()"),
    "two networks are switched on one line": (MODAL, *["online.train(), target.train()"] * 2),
    "a holder is switched": (MODAL, "nn.ModuleList([target]).train()", "nn.ModuleList([target]).train()"),
    "noise starts late": (NOISY, "pass", "x = x + torch.randn_like(x)"),
    "a hook is added late": (HOOKED, "target.register_forward_hook(report)", "target.register_forward_hook(report)"),
}


@pytest.mark.parametrize("name", LATE_CHANGES)
def test_a_network_that_changes_late_is_not_batched(tmp_path, name):
    definitions, later, blamed = LATE_CHANGES[name]
    case = Case(tmp_path, script(TARGETS.format(before="", later=later), definitions))
    assert not case.proposals
    assert case.declined_line == blamed


STAYS_IN_EVALUATION = {
    "weights are loaded in place": ("", "target.load_state_dict(online.state_dict())"),
    "each copy is switched": ("", "target = copy.deepcopy(online).eval()"),
    "another network is switched": ("", "online.train()"),
    "it is switched before each loop": ("target.eval()", "target.train()"),
}


@pytest.mark.parametrize("name", STAYS_IN_EVALUATION)
def test_a_network_that_stays_in_evaluation_mode_is_batched(tmp_path, name):
    before, later = STAYS_IN_EVALUATION[name]
    case = Case(tmp_path, script(TARGETS.format(before=before, later=later), MODAL))
    assert case.proposals, case.declined
    for proposal in case.proposals:
        case.assert_equal(proposal)


STEP_FOR_EACH_ROW = """
    for s, a, r, s2, d in batch:  # loop
        ahead = frozen(s2).max()
        loss = (net(s)[a] - r - GAMMA * ahead.detach()) ** 2
        if len(results) > 1:
            loss = loss + frozen(s).pow(2).sum()
        both.zero_grad()
        loss.backward()
        both.step()
        {later}
"""
TRAINED_LATE = {
    "its first gradient comes late": ("both = torch.optim.SGD([*net.parameters(), *frozen.parameters()], lr=0.1)", ""),
    "it joins the optimizer late": (
        "both = torch.optim.SGD(net.parameters(), lr=0.1)",
        "if len(results) > 1 and len(both.param_groups) == 1: both.add_param_group({'params': frozen.parameters()})",
    ),
}


@pytest.mark.parametrize("name", TRAINED_LATE)
def test_a_network_that_is_trained_late_stays_in_the_loop(tmp_path, name):
    definitions, later = TRAINED_LATE[name]
    case = Case(tmp_path, script(STEP_FOR_EACH_ROW.format(later=later), definitions), per_sample_update)
    safe = [proposal for proposal in case.proposals if proposal.safety == "safe"]
    assert all("frozen(s2)" in loops_in(case.text(proposal))[0] for proposal in safe)
    for proposal in safe:
        case.assert_equal(proposal)


ADVANTAGES = """
    rewards = torch.tensor([float(row[2]) for row in batch])
    values = net(torch.stack([row[0] for row in batch]))[:, 0]
    {cut}
    advantages, ahead = torch.zeros(len(batch)), 0
    for t in reversed(range(len(batch))):  # loop
        ahead = rewards[t] - values[t] + GAMMA * ahead
        advantages[t] = ahead
    return advantages.pow(2).sum()
"""
DISCOUNTED = """
    values = net(torch.stack([row[0] for row in batch]))[:, 0]
    {cut}
    returns = torch.zeros(len(values))
    for t in range(len(values)):  # loop
        for k in range(t, len(values)):
            returns[t] += GAMMA ** (k - t) * values[k]
    return returns.sum()
"""
LATE_GRADIENTS = ["if len(results) < 2: values = values.detach()", "values = values if results else values.detach()"]


@pytest.mark.parametrize("cut", LATE_GRADIENTS)
@pytest.mark.parametrize("body", [ADVANTAGES, DISCOUNTED], ids=["sweep", "discounted sum"])
def test_a_tensor_whose_gradient_comes_late_stays_a_tensor(tmp_path, body, cut):
    assert not Case(tmp_path, script(body.format(cut=cut)), per_element_tensor_ops).proposals


@pytest.mark.parametrize("body", [ADVANTAGES, DISCOUNTED], ids=["sweep", "discounted sum"])
def test_a_tensor_that_is_always_detached_is_swept(tmp_path, body):
    case = Case(tmp_path, script(body.format(cut="values = values.detach()")), per_element_tensor_ops)
    [proposal] = case.proposals
    case.assert_equal(proposal)


@pytest.mark.parametrize("outer", ["enable_grad", "no_grad"])
def test_a_tensor_that_a_network_makes_late_stays_a_tensor(tmp_path, outer):
    cut = f"""values = values.detach()
    if len(results) > 1:
        with torch.{outer}():
            with torch.enable_grad():
                values = net(torch.stack([row[0] for row in batch]))[:, 0]"""
    case = Case(tmp_path, script(ADVANTAGES.format(cut=cut)), per_element_tensor_ops)
    assert not case.proposals
    assert case.declined_line.startswith("values = net(")


SCALED = """
    rewards = torch.tensor([float(row[2]) for row in batch])
    scales = torch.ones(len(batch)) if len(results) < 2 else torch.zeros(len(batch))
    advantages, ahead = torch.zeros(len(batch)), 0
    for t in reversed(range(len(batch))):  # loop
        ahead = rewards[t] + GAMMA * ahead
        {division}
        advantages[t] = ahead
    return advantages.nan_to_num(0.0, 0.0, 0.0).sum()
"""


@pytest.mark.parametrize("division", ["ahead = ahead / scales[t]", "ahead /= scales[t]", "ahead = ahead % scales[t]"])
def test_a_sweep_that_may_divide_by_zero_is_declined(tmp_path, division):
    case = Case(tmp_path, script(SCALED.format(division=division)), per_element_tensor_ops)
    assert not case.proposals
    assert case.declined_line == division


ENCODERS = {
    "NumPy": "vector = np.zeros(4, dtype=np.float32)\n    vector[cell] = 1.0\n    return torch.from_numpy(vector)",
    "PyTorch": "vector = torch.zeros(1, 4)\n    vector[0, cell] = 1\n    return vector",
    "a row of the identity": "return torch.eye(4)[cell]",
    "a slice of the identity": "return torch.FloatTensor(np.identity(4)[cell : cell + 1])",
}
DICTIONARY_ROWS = """
    rows = [{"state": a, "action": 2 - a, "reward": r, "next": a + 1, "done": d} for _, a, r, _, d in batch]
    loss = 0
    for row in rows:  # loop
        value = net(one_hot(row["state"])).squeeze()[row["action"]]
        target = row["reward"]
        if not row["done"]:
            with torch.no_grad():
                target += GAMMA * frozen(one_hot(row["next"])).max().item()
        loss = loss + (value - target) ** 2
    return loss / len(rows)
"""


@pytest.mark.parametrize("name", ENCODERS)
def test_rows_that_are_dictionaries_with_a_one_hot_helper(tmp_path, name):
    case = Case(tmp_path, script(DICTIONARY_ROWS, f"def one_hot(cell):\n    {ENCODERS[name]}"), per_sample_forward)
    learn = case.text(case.proposals[0]).partition("def learn")[2].partition("for endings")[0]
    assert not loops_in(case.text(case.proposals[0]))
    assert "torch.stack" not in learn and "torch.cat" not in learn
    case.assert_equal(case.proposals[0])


def test_a_string_that_holds_a_variables_name_is_left_alone(tmp_path):
    body = """
        labels = []
        for s, a, r, s2, d in batch:  # loop
            labels.append(NAMES["the a of batch[i] _row_"] * net(s)[a])
        return torch.stack(labels).sum()
    """
    case = Case(tmp_path, script(body, 'NAMES = {"the a of batch[i] _row_": 2.0}'))
    assert '"the a of batch[i] _row_"' in case.text(case.proposals[0]).partition("def learn")[2]
    case.assert_equal(case.proposals[0])
