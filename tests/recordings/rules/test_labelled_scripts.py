"""Every rule fires where it should and leaves its look-alikes alone, on stored recordings of real runs."""

from pathlib import Path

import pytest

from hotloop.analysis.profile import Profile
from hotloop.report.manual import manual
from hotloop.rules import all_rules
from recordings.rules.expectations import CASES, CASES_FOLDER, EXAMPLES, SCRIPTS, SLOWDOWNS, UPDATES_PER_STEP, marked
from recordings.stored import stored, stored_run
from running import ROOT, covers, rules_of

# These depend on the hardware or on a long run, so they are tested on recordings that are built or altered.
TESTED_ON_BUILT_RECORDINGS = {
    "costly-line",
    "cost-grows",
    "memory-grows",
    "frequent-evaluation",
    "retracing",
    "cpu-contention",
    "slow-cnn-layout",
    "tiny-model-on-gpu",
    "too-many-threads",
}


def case(name):
    return stored_run(CASES_FOLDER / name / "train.py")


def example(name):
    return stored_run(f"examples/{name}")


@pytest.mark.parametrize("name", [name for name in CASES if CASES[name]["expect"]])
def test_a_cause_is_named_inside_its_lines(name):
    run = case(name)
    for expected in CASES[name]["expect"]:
        finding = next(finding for finding in run.findings() if finding["rule"] == expected["rule"])
        first, last = expected["lines"]
        assert Path(finding["file"]).name == expected["file"]
        assert first <= finding["line"] <= finding["end_line"] <= last


@pytest.mark.parametrize("name", [name for name in CASES if CASES[name]["expect"]])
def test_a_planted_cause_leads_its_kind(name):
    planted = all_rules()[CASES[name]["expect"][0]["rule"]]
    assert next(found["rule"] for found in case(name).findings() if found["kind"] == planted.kind) == planted.name


@pytest.mark.parametrize("name", [name for name in CASES if not CASES[name]["expect"]])
def test_a_clean_case_has_only_its_overhead_to_lose(name):
    findings = [finding for finding in case(name).findings() if finding["rule"] != "dispatch-overhead"]
    assert [finding["rule"] for finding in findings if finding["kind"] != "time" or finding["gain"] > 1.3] == []


@pytest.mark.parametrize("name", CASES)
def test_a_case_is_counted_and_accounted_for(name):
    run, expected = case(name), UPDATES_PER_STEP[name]
    least, most = (expected * 0.98, expected * 1.02) if expected else (1 / 500, 1 / 8)
    assert least <= run.updates_per_step <= most
    assert run.report["phases"]["other"] <= 0.1
    assert sum(finding["share"] for finding in run.findings()) < 1


@pytest.mark.parametrize("name", SLOWDOWNS)
def test_a_reported_slowdown_is_named_and_its_twin_is_not(name):
    first, last = SLOWDOWNS[name]["lines"]
    slow, mended = (stored_run(CASES_FOLDER / "speed" / name / file) for file in ("train.py", "mended/train.py"))
    named = {finding["rule"] for finding in slow.findings() if first <= finding["line"] <= last}
    assert named - {"dispatch-overhead"}
    assert named.isdisjoint(found["rule"] for found in mended.findings() if first <= found["line"] <= last)


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_examples_causes_are_named(name):
    run, lines = example(name), (ROOT / "examples" / name).read_text().splitlines()
    assert run.report["phases"]["other"] <= 0.1
    for rule, words in EXAMPLES[name][1].items():
        line = next(number for number, content in enumerate(lines, 1) if words in content)
        assert any(found["rule"] == rule and covers(found, line) for found in run.findings(minor=True)), rule


@pytest.mark.parametrize("name", [name for name in EXAMPLES if EXAMPLES[name][0]])
def test_an_examples_updates_are_counted(name):
    assert example(name).updates_per_step == pytest.approx(EXAMPLES[name][0], rel=0.02)


def test_the_broadcast_leads_the_policy_gradient_example():
    finding = example("cartpole_vpg.py").findings()[0]
    assert finding["rule"] == "broadcast-loss" and "[2000, 1] meets [2000]" in finding["evidence"]


def test_the_lander_example_is_offered_its_own_settings():
    run = example("lunar_dqn.py")
    assert run.rules()[0] == "per-sample-forward"
    for setting in ("batch_size=128", "optimizer=adamw", "target_update_interval=100", "max_grad_value=100"):
        assert setting in run.report["estimates"]["train_command"]


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_a_marked_script_fires_and_stays_quiet_as_marked(script):
    run, fires, quiet = stored_run(script), marked(script, "fires"), marked(script, "quiet")
    found = run.findings(minor=True)
    assert fires or quiet
    both = {rule for _, rule in fires} & {rule for _, rule in quiet}
    assert not both, "`# quiet:` holds for its whole script, so the look-alike needs a script of its own"
    assert [rule for line, rule in fires if not any(f["rule"] == rule and covers(f, line) for f in found)] == []
    assert [rule for _, rule in quiet if rule in run.rules(minor=True)] == []


def test_a_counted_cause_needs_no_samples():
    recording = stored(CASES_FOLDER / "marked" / "builtin_loss_faults.py")
    for tick in Profile(recording).span.ticks:
        tick.samples.clear()
    assert "distribution-checks" in rules_of(recording)


def test_workers_that_wait_for_a_core_are_not_called_cheap():
    recording = stored(CASES_FOLDER / "marked" / "costly_workers.py")
    for tick in Profile(recording).span.ticks:
        tick.steps = tick.step_calls = tick.steps // 5
    assert "subprocess-cheap-env" not in rules_of(recording)


def test_every_rule_has_both_kinds_of_test():
    firing = {rule for script in SCRIPTS for _, rule in marked(script, "fires")}
    firing |= {expected["rule"] for case in CASES.values() for expected in case["expect"]}
    firing |= {rule for _, expected in EXAMPLES.values() for rule in expected}
    quiet = {rule for script in SCRIPTS for _, rule in marked(script, "quiet")}
    faults = {rule.name for rule in all_rules().values() if rule.kind == "fault"}  # see tests/live/learning
    needed = set(all_rules()) - TESTED_ON_BUILT_RECORDINGS - faults
    assert needed - firing == set(), "mark a line in tests/cases/marked with `# fires: RULE`"
    assert needed - quiet == set(), "mark a look-alike in tests/cases/marked with `# quiet: RULE`"


def test_the_manual_is_the_rules_own_text():
    assert (ROOT / "docs" / "rules.md").read_text(encoding="utf-8") == manual(), "run: make docs"


def test_capture_is_not_promised_to_an_agent_that_keeps_the_graphs_of_its_actions():
    assert "dispatch-overhead" not in [found["rule"] for found in case("pole-policy-gradient").findings(minor=True)]


def test_a_small_cause_inside_the_captured_code_is_costed_as_if_it_were_mended_first():
    first, *others = [found for found in case("vector-ppo").findings() if found["kind"] == "time"]
    assert first["rule"] == "dispatch-overhead"
    assert others[0]["gain"] == pytest.approx(1 / (1 - others[0]["share"]), rel=0.01)
