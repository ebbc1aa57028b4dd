"""The proof accepts a right batching of a replay loop, and rejects each of the classic wrong ones."""

import pytest

from fix.editing import replaced, subject
from hotloop.fix.proof import NotProved

BATCHED = """
    state, action, reward, after, done = (torch.tensor(np.array(column)) for column in zip(*batch))
    chances = F.softmax(online(after).detach(), dim=1)
    goals = reward.float() + GAMMA * ~done * (chances * target(after)).sum(dim=1)
    loss = F.smooth_l1_loss(online(state)[torch.arange(16), action], goals)
    """


@pytest.fixture(scope="module")
def dqn(tmp_path_factory):
    with subject("torch_dqn.py", tmp_path_factory.mktemp("torch")) as found:
        yield found


def batching(dqn, *mistakes):
    return dqn.text.partition("# The loop begins")[2].partition("# The loop ends")[0], replaced(BATCHED, *mistakes)


def test_a_right_batching_with_a_fused_optimizer_is_proved(dqn):
    proof = dqn.prove(batching(dqn), ("lr=1e-3", "lr=1e-3, fused=True"))
    assert {"losses", "gradients", "weights", "target networks", "optimizer state"} <= set(proof.agreement.compared)
    assert proof.updates >= 6
    assert proof.forced_endings >= 3


@pytest.mark.parametrize(
    ("mistake", "symptom"),
    [
        pytest.param(("~done * ", ""), "losses", id="dropped terminal mask"),
        pytest.param(("GAMMA", "0.98"), "losses|gradients", id="changed gamma"),
        pytest.param(("goals)\n", 'goals, reduction="sum")\n'), "losses", id="rescaled loss"),
        pytest.param((".detach()", ""), "gradients", id="lost detach"),
        pytest.param(("dim=1)\n    goals", "dim=0)\n    goals"), "losses", id="softmax over axis 0"),
    ],
)
def test_a_wrong_batching_is_rejected(dqn, mistake, symptom):
    with pytest.raises(NotProved, match=f"the ({symptom}) differ"):
        dqn.prove(batching(dqn, mistake))


def test_a_skipped_target_update_is_rejected(dqn):
    with pytest.raises(NotProved, match="target networks differ"):
        dqn.prove(("target.load_state_dict(online.state_dict())", "pass"))
