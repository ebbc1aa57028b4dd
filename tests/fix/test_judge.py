"""Verdicts on an agent with no framework, whose runs start in a fraction of a second."""

import sys

import pytest

from fix.editing import subject
from hotloop.fix import proof
from hotloop.fix.judge import Judge
from hotloop.fix.proof import NotProved
from hotloop.fix.trial import TrialFailed

UPDATE = "table[state, action] += 0.1 * (goal - table[state, action])"
SAME_UPDATE = (UPDATE, "table[state, action] = 0.9 * table[state, action] + 0.1 * goal")


@pytest.fixture(scope="module")
def corridor(tmp_path_factory):
    with subject("corridor.py", tmp_path_factory.mktemp("numpy"), learns=False) as found:
        yield found


@pytest.fixture(autouse=True)
def _little_patience(monkeypatch):
    monkeypatch.setattr(proof, "_MOST_SECONDS", 0.5)


def test_an_unseeded_table_is_compared(corridor):
    found = corridor.prove(SAME_UPDATE)
    assert {"arrays", "actions"} <= set(found.agreement.compared)
    assert found.forced_endings > 10


def test_a_changed_table_is_rejected(corridor):
    with pytest.raises(NotProved, match=r"arrays differ .* table"):
        corridor.prove(("GAMMA = 0.9", "GAMMA = 0.899"))


def test_a_removed_line_that_never_ran_is_not_proved(corridor):
    with pytest.raises(NotProved, match=r"never reached `table \*= 0.5` in the original"):
        corridor.prove(("table *= 0.5", "pass"))


def test_an_added_branch_that_never_ran_is_not_proved(corridor):
    with pytest.raises(NotProved, match="never reached `goal = 0` in the rewrite"):
        corridor.prove((UPDATE, f"if goal > 1000:\n            goal = 0\n        {UPDATE}"))


@pytest.mark.skipif(sys.version_info < (3, 11), reason="older code objects have no columns")
def test_an_arm_that_never_ran_is_not_proved(corridor):
    with pytest.raises(NotProved, match="never reached `-goal` in the rewrite"):
        corridor.prove(("(goal -", "((-goal if goal > 1000 else goal) -"))


def test_a_print_may_go_unreached(corridor):
    corridor.prove((UPDATE, f"if goal > 1000:\n            print(goal)\n        {UPDATE}"))


def test_a_crash_names_its_line(corridor):
    with pytest.raises(TrialFailed, match="crashed at `state = afterwards`: NameError"):
        corridor.prove(("state = after", "state = afterwards"))


def test_a_slower_rewrite_is_proved_and_dropped(corridor):
    slower = corridor.version(("state = after", "state = after + 0 * sum(range(20_000))"))
    verdict = Judge(corridor.lab, corridor.original).hear(slower, "safe", must_be_faster=True)
    assert verdict.proof
    assert verdict.objection == "no gain beyond the noise"


def test_a_script_that_follows_the_clock_is_called_unrepeatable(tmp_path):
    clock = ("0.1 * (goal", "__import__('time').perf_counter() % 1e-3 * 100 * (goal")
    with subject("corridor.py", tmp_path, clock, learns=False) as found:
        judge = Judge(found.lab, found.original)
        verdict = judge.hear(found.version(("state = after", "state = int(after)")), "safe", must_be_faster=False)
    assert verdict.proof is None
    assert "cannot be made repeatable" in verdict.objection
    assert judge.unrepeatable


def test_a_script_that_forced_endings_break_is_proved_without_them(tmp_path):
    strict = ("state = after", "state = after\n        assert not done or state == 5")
    with subject("corridor.py", tmp_path, strict, learns=False) as found:
        assert found.prove(SAME_UPDATE).forced_endings == 0


def test_an_unsafe_fix_must_keep_its_numbers_finite(corridor):
    broken = corridor.version(("GAMMA = 0.9", "GAMMA = float('nan')"))
    verdict = Judge(corridor.lab, corridor.original).hear(broken, "unsafe", must_be_faster=False)
    assert "finite" in verdict.objection


def test_a_table_of_plain_lists_is_compared(tmp_path):
    lists = [
        ("np.random.rand(6, 2)", "np.random.rand(6, 2).tolist()"),
        ("table[state].argmax()", "np.argmax(table[state])"),
        ("table[after].max()", "max(table[after])"),
        (UPDATE, "table[state][action] += 0.1 * (goal - table[state][action])"),
    ]
    with subject("corridor.py", tmp_path, *lists, learns=False) as found, pytest.raises(NotProved, match="arrays"):
        found.prove(("GAMMA = 0.9", "GAMMA = 0.899"))


def test_an_untouched_twin_of_an_edited_line_need_not_run(tmp_path):
    unused = ("class Corridor:", "def demonstrate():\n    env = Corridor()\n\n\nclass Corridor:")
    with subject("corridor.py", tmp_path, unused, learns=False) as found:
        found.prove(("\nenv = Corridor()", "\n(env,) = [Corridor()]"))


def test_a_reference_that_has_been_outrun_gives_way_for_a_rare_branch(tmp_path):
    pause = ("state = after", "state = after\n        __import__('time').sleep(0.02)")
    with subject("corridor.py", tmp_path, pause, ("9_999_999", "100"), learns=False) as found:
        judge = Judge(found.lab, found.original)
        judge.adopt(judge.hear(found.version(pause[::-1]), "safe", must_be_faster=True))
        verdict = judge.hear(found.version(pause[::-1], ("*= 0.5", "/= 2")), "safe", must_be_faster=False)
    assert verdict.proof, verdict.objection


def test_the_greedy_branch_is_reached_while_epsilon_is_still_near_one(tmp_path):
    with subject(
        "corridor.py", tmp_path, ("coin.random() < 0.5", "np.random.rand() < 0.999999"), learns=False
    ) as found:
        found.prove(("table[state].argmax()", "np.argmax(table[state])"))
        with pytest.raises(NotProved, match="differ"):
            found.prove(("table[state].argmax()", "table[state].argmin()"))


def test_code_behind_a_new_timer_is_reached_and_the_scripts_own_timer_is_left_alone(tmp_path):
    own = ("env = Corridor()", "import time\nbegan = time.monotonic()\nenv = Corridor()")
    limit = ("    if episode ==", "    if time.monotonic() - began > 3600:\n        break\n    if episode ==")
    timer = "        state = after\n        if time.monotonic() - began >= 600:\n            {}"
    with subject("corridor.py", tmp_path, own, limit, learns=False) as found:
        assert found.prove(("        state = after", timer.format("best = table.max()"))).steps > 100
        with pytest.raises(NotProved, match="differ"):
            found.prove(("        state = after", timer.format("table += 1")))


def test_a_switch_that_is_passed_beside_the_action_may_change(tmp_path):
    switch = ("step(self, action)", "step(self, action, draw)"), ("env.step(action)", "env.step(action, draw=True)")
    with subject("corridor.py", tmp_path, *switch, learns=False) as found:
        assert found.prove(("draw=True", "draw=False")).steps > 100
