"""The account, the verdict and the general rules, on runs that are built with exact numbers."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hotloop.recording import events
from hotloop.report.profile import words
from hotloop.report.profile.history import history_of
from hotloop.report.profile.notes import notes
from hotloop.report.profile.verdict import verdict
from recordings.built import SCRIPT, built, found, process

SOURCE = """\
for step in range(steps):
    action = net(state)
    state = env.step(action)
    history.append(state)
    low = lowest(history)
    loss.backward()
    time.sleep(pause)
    picture = env.render()
    score = play(net)
def play(net):
    while playing:
        game.step(net(state))
"""
ACT = "2 > torch/nn/modules/module.py:Module._call_impl"
ENV, WALK, BACKWARD, SLEEP, RENDER = "3 > gymnasium/core.py:step @env", "5", "6 @backward", "7", "8 @render"
PLAY = "9 > 12 > gymnasium/core.py:step @env"
PLAY_NETWORK = "9 > 12 > torch/nn/modules/module.py:Module._call_impl"
USUAL = {ACT: 0.1, ENV: 0.005, BACKWARD: 0.3}


def watched(stacks, **fields):
    log = process(SOURCE, stacks, **fields)
    log.add_lines(dict.fromkeys(range(1, 9), 1), {5: {"history": events.Value("list", length=5000)}})
    return log


def run(stacks, **fields):
    return built(watched(stacks, **fields))


# The account


@given(st.lists(st.floats(0, 1), min_size=6, max_size=6).filter(lambda seconds: sum(seconds) > 0.01))
@settings(max_examples=25, derandomize=True, deadline=None)
def test_the_account_adds_up(seconds):
    summary = run(dict(zip((ACT, ENV, WALK, BACKWARD, SLEEP, RENDER), seconds, strict=True)))
    account = summary.account
    assert account.simulator + account.arithmetic + account.named + account.unexplained == pytest.approx(1)
    assert sum(account.unexplained_phases.values()) == pytest.approx(account.unexplained, abs=0.002)
    shares = [finding.share for finding in summary.findings.major]
    assert shares == sorted(shares, reverse=True)


def test_time_that_no_rule_explains_is_admitted():
    sentence = verdict(run(USUAL))
    assert "99% of the time is unexplained, mostly in `backward`" in sentence
    assert "healthy" not in sentence and "near" not in sentence


def test_a_script_is_near_its_limit_only_if_every_probe_worked():
    log = watched({ENV: 0.9, BACKWARD: 0.1})
    assert "near this computer's limit" in verdict(built(log, cores=1))
    log.add(events.Failure("KeyError: 'shape'", node=-1))
    sentence = verdict(built(log, cores=1))
    assert "near" not in sentence and "a probe failed" in sentence


# costly-line


def test_a_costly_line_says_how_often_it_runs_and_on_how_much():
    summary = run(USUAL | {WALK: 0.6})
    (finding,) = summary.findings.major
    assert (finding.rule.name, finding.line) == ("costly-line", 5)
    assert finding.evidence == "it takes 6 ms each time, once per step, on `history` (5,000 items)"
    assert "could be up to 2.2× as fast" in verdict(summary)


def test_a_specific_rule_replaces_the_general_one_even_when_silenced():
    assert found(run(USUAL | {SLEEP: 1.0})) == [("sleep-in-training", 7)]
    assert not found(built(watched(USUAL | {SLEEP: 1.0}), ignored=["sleep-in-training"]))


def test_a_render_whose_picture_is_used_is_left_to_the_general_rule():
    assert found(run(USUAL | {RENDER: 1.0})) == [("costly-line", 8)]


# cost-grows, and early against late


def test_a_rising_cost_is_named_with_its_projection():
    (finding,) = run(lambda tick: USUAL | {WALK: 0.03 * (tick + 1)}, ticks=24).findings.major
    assert (finding.rule.name, finding.line) == ("cost-grows", 5)
    assert "on `history` (5,000 items); at this rate, 24,000 more steps will slow the run to" in finding.evidence


STEADY_RUNS = {
    "nothing changes": {"stacks": USUAL | {WALK: 0.08}},
    "the machine gets slower": {"stacks": lambda n: {s: x * (1 + n / 100) for s, x in (USUAL | {WALK: 0.08}).items()}},
    "exploration decays": {"stacks": lambda n: USUAL | {ACT: 0.002 * (n + 1)}},
    "episodes lengthen": {"stacks": USUAL | {WALK: 0.08}, "updates": lambda n: 400 - n, "resets": lambda n: 400 - n},
    "updates get more frequent": {
        "stacks": lambda n: USUAL | {BACKWARD: 0.003 * (n + 50)},
        "updates": lambda n: n + 50,
    },
    "one pause": {"stacks": lambda n: USUAL | {WALK: 10.0 if n == 290 else 0.05}},
}


@pytest.mark.parametrize("name", STEADY_RUNS)
def test_no_line_is_said_to_rise_in_a_steady_run(name):
    assert not run(ticks=300, **STEADY_RUNS[name]).profile.trend.rising


@pytest.mark.parametrize("name", ["nothing changes", "exploration decays", "episodes lengthen", "one pause"])
def test_a_long_steady_run_is_said_not_to_have_slowed(name):
    assert "no sign that its own work got slower" in verdict(run(ticks=300, **STEADY_RUNS[name]))


def test_a_long_run_says_when_it_slowed_and_where():
    summary = run(lambda tick: USUAL | {WALK: 0.4 * (tick >= 400)}, ticks=600)
    assert "It slowed from 247 to 124 steps/s, beginning about 2.7 min into the run" in verdict(summary)
    assert "The cost rose at train.py:5" in verdict(summary)


def test_a_late_slowdown_leads_a_cause_that_costs_more_on_average():
    summary = run(lambda tick: USUAL | {SLEEP: 0.5, WALK: 0.9 * (tick >= 450)}, ticks=600)
    assert found(summary)[0] == ("sleep-in-training", 7)
    assert "The main cause is at train.py:5" in verdict(summary)


def test_a_small_slowdown_counts_when_a_line_explains_it():
    summary = run(lambda tick: USUAL | {WALK: 0.08 * tick / 600}, ticks=600)
    assert "It slowed from" in verdict(summary) and "The cost rose at train.py:5" in verdict(summary)


def test_a_rising_line_is_named_though_a_faster_machine_hides_it():
    summary = run(
        lambda tick: {stack: seconds * (1 - tick / 2000) for stack, seconds in USUAL.items()} | {WALK: tick / 6000},
        ticks=600,
    )
    assert "but the cost rose at train.py:5" in verdict(summary)
    assert "no sign" not in verdict(summary)


@pytest.mark.parametrize(("queued_share", "is_blamed"), [(0.0, True), (0.6, False)])
def test_lines_that_all_slow_alike_are_not_blamed_on_crowded_cores(queued_share, is_blamed):
    def slowdown(tick):
        return 1 + 0.5 * (tick >= 150)

    summary = run(
        lambda tick: {stack: seconds * slowdown(tick) for stack, seconds in USUAL.items()},
        ticks=300,
        queued_seconds=lambda tick: queued_share * sum(USUAL.values()) * slowdown(tick),
    )
    assert (summary.profile.trend.speed.slowed_from is not None) == is_blamed


def test_a_run_that_lost_its_core_does_not_blame_a_line():
    summary = run(
        lambda tick: {stack: seconds * (1 + (tick >= 200)) for stack, seconds in USUAL.items()},
        ticks=300,
        queued_seconds=lambda tick: 0.405 * (tick >= 200),
    )
    assert "because it got less of a core" in verdict(summary)
    assert not summary.profile.trend.rising


# frequent-evaluation


def test_an_evaluations_steps_are_not_training_steps():
    summary = run(USUAL | {PLAY: 0.2, PLAY_NETWORK: 0.395}, steps=1000, sites={ENV: (100, 100), PLAY: (900, 0)})
    assert found(summary) == [("frequent-evaluation", 9)]
    assert summary.speed == pytest.approx(100)
    assert "9 steps of evaluation for each step of training" in summary.findings.major[0].evidence


def test_one_closing_evaluation_is_left_out_of_the_speed_and_is_no_finding():
    summary = run(
        lambda tick: USUAL | ({PLAY: 2.0, PLAY_NETWORK: 4.0} if tick == 11 else {}),
        steps=lambda tick: 100 + 5000 * (tick == 11),
        sites=lambda tick: {ENV: (100, 100)} | ({PLAY: (5000, 0)} if tick == 11 else {}),
    )
    assert not found(summary)
    assert summary.profile.span.steps == 1200
    assert any("5,000 steps are not counted" in note for note in notes(summary))


def test_a_second_loop_that_is_learned_from_is_no_evaluation():
    summary = run(USUAL | {PLAY: 0.2, PLAY_NETWORK: 0.4}, steps=1000, sites={ENV: (100, 50), PLAY: (900, 50)})
    assert summary.profile.evaluation is None


# retracing


@pytest.mark.parametrize(("last_tick_with_builds", "fires"), [(11, True), (3, False)], ids=["for ever", "at first"])
def test_only_builds_that_go_on_are_reported(last_tick_with_builds, fires):
    def builds(tick):
        return 5 * (tick <= last_tick_with_builds)

    log = watched(USUAL | {ACT: 0.6}, compilations=builds, compile_seconds=lambda tick: builds(tick) / 10)
    for _ in range(20):
        log.add(events.Compilation("tensorflow", "net", 0.1, ["rate: 0.5 -> 0.49"], node=log.node(ACT)))
    assert found(built(log)) == ([("retracing", 2)] if fires else [])


# cpu-contention


def test_a_crowded_machine_is_named_and_is_not_promised_as_a_gain():
    summary = run(USUAL, queued_seconds=0.3, cpu_seconds=0.1)
    assert found(summary) == [("cpu-contention", 1)]
    assert "waited for a core 74% of the time, because other programs" in verdict(summary)
    assert summary.mended_speed == summary.speed


def test_waiting_on_a_clock_is_no_contention():
    assert found(run(USUAL | {SLEEP: 2.0}, queued_seconds=0.01, cpu_seconds=0.4)) == [("sleep-in-training", 7)]


# Memory


def with_memory(size_at, *more):
    log = watched({ACT: 0.25, ENV: 0.005, BACKWARD: 0.745})
    for event in more:
        log.add(event)
    return built(log, launcher=[events.Usage(second, int(size_at(second))) for second in range(14)])


def leaking(second):
    return 3e8 + 1e7 * second


RETAINED = events.Retained(100, 100, [events.RetainedMemory(SCRIPT, 3, 10**7, 100)])


def test_a_leak_is_put_on_the_object_that_grows():
    grown = events.Grown(100, 100, [events.GrownHolder("history", "list", 1000, 1100, 1e5)])
    summary = with_memory(leaking, grown, RETAINED)
    assert found(summary) == [("memory-grows", 4)]
    assert (
        "`history` has reached 1,100 items; memory grows 100 MB per 1,000 steps" in summary.findings.major[0].evidence
    )
    assert words.memory(summary) == "420 MB at most, growing 100 MB per 1,000 steps."


def test_a_leak_with_no_object_is_put_on_the_line_that_allocates():
    assert found(with_memory(leaking, RETAINED)) == [("memory-grows", 3)]


def test_a_leak_with_no_line_is_admitted():
    assert "memory grows steadily, and hotloop could not find where" in verdict(with_memory(leaking))


def test_a_replay_that_is_filling_is_no_leak():
    ring = events.Holder(1, 20_000, "ring", kind="array", capacity=20_000, item_bytes=1e5)
    summary = with_memory(leaking, events.Census(1200, 1200, [ring]), RETAINED)
    assert not found(summary) and "memory" not in verdict(summary).lower()


def test_an_allocator_that_settles_is_no_leak():
    assert not found(with_memory(lambda second: leaking(min(second, 5)), RETAINED))


def test_hotloops_own_memory_is_left_out():
    summary = with_memory(lambda second: 3e8 + 4e8 * (second >= 6), events.OwnMemory(6, 4 * 10**8))
    assert words.memory(summary) == "300 MB at most, and level."


def test_the_peak_is_the_charts_highest_point():
    profile = with_memory(lambda second: 9e8 if second == 13 else leaking(second)).profile
    assert profile.memory.peak_bytes == max(size for _, size in history_of(profile, 4).memory) == 4.2e8
