"""Faults and look-alikes that are a healthy labelled script with a few pieces of text replaced."""

import pytest

from running import ROOT

FOLDER = ROOT / "tests" / "cases" / "learning" / "one-line-bugs"
AS_A_VECTOR = {
    'env = gym.make("CartPole-v1")': 'env = gym.make("CartPole-v1")\n'
    'envs = gym.vector.SyncVectorEnv([lambda: env], autoreset_mode="SameStep")',
    "state, _ = env.reset(seed=SEED)": "(state,), _ = envs.reset(seed=SEED)",
    "next_state, reward, terminated, truncated, _ = env.step(action)": (
        "(next_state,), (reward,), (terminated,), (truncated,), _ = envs.step([action])"
    ),
    "        state, _ = env.reset()\n": "",
}
LOAD = (
    "def load(weights):\n    global target_net\n    target_net = QNet(4, 2)\n    target_net.load_state_dict(weights)\n"
)
SHARED = {"target_net = QNet(n_obs, n_actions)": "target_net = q_net"}
VARIANTS = {
    "a vector environment's state is never advanced": (
        "dqn_00.py",
        {**AS_A_VECTOR, "    state = next_state\n": ""},
        ["corrupt-transitions"],
    ),
    "a vector environment's next episode is taken for the last state": (
        "dqn_00.py",
        AS_A_VECTOR,
        ["truncation-as-terminal"],
    ),
    "the worst action is chosen, in the few steps that are not random": (
        "dqn_00.py",
        {".argmax()": ".argmin()", "< epsilon": "< 0.9"},
        ["policy-ignores-reward"],
    ),
    "the target is shared, though a loader would make another": (
        "dqn_00.py",
        {**SHARED, "def learn": f"{LOAD}def learn"},
        ["target-not-tracking"],
    ),
    "a setting chooses to share the target": (
        "dqn_00.py",
        {"target_net = QNet(n_obs, n_actions)": "target_net = q_net\nif SEED:\n    target_net = QNet(4, 2)"},
        [],
    ),
    "a policy that is sure of every action has a ratio of 1": (
        "ppo_00.py",
        {"self.actor(x))": "self.actor(x) + torch.tensor([30.0, 0.0]))"},
        [],
    ),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_the_right_faults_are_named(check, name):
    file, replacements, expected = VARIANTS[name]
    source = (FOLDER / file).read_text()
    for old, new in replacements.items():
        assert old in source
        source = source.replace(old, new)
    assert list(check(source).faults) == expected
