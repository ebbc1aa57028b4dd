"""What depends on the hardware or on chance, tested on real runs with that part made up."""

import pytest

from hotloop.analysis.profile import Profile
from hotloop.recording import files
from hotloop.recording.events import Census, Network, Operator, SwitchTrial, Tick, Trial
from hotloop.rules.attribution import findings_of
from recordings.stored import stored
from running import ROOT, rules_of

SAMPLE = ROOT / "tests" / "samples" / "recording-format-1.json.gz"


def rules_with(events):
    recording = files.load(SAMPLE)
    log = recording.processes[0]
    for event in events(log):
        log.add(event)
    return rules_of(recording)


@pytest.mark.parametrize(
    ("one_thread", "fires"),
    [([0.7, 0.6, 0.7, 1.1, 0.7], True), ([1.5, 1.6, 1.5, 1.4, 1.5], False), ([0.7, 1.2, 0.8, 1.3, 0.9], False)],
    ids=["one thread wins", "large layers", "noise"],
)
def test_too_many_threads(one_thread, fires):
    assert ("too-many-threads" in rules_with(lambda _: [SwitchTrial("one-thread", [1.0] * 5, one_thread)])) == fires


@pytest.mark.parametrize(("on_cpu", "fires"), [(0.4, True), (8.0, False)], ids=["small MLP", "CNN"])
def test_tiny_model_on_gpu(on_cpu, fires):
    def trials(log):
        return [Trial(f"on-cpu {part}", log.all(Network)[0].id, 1.0, on_cpu) for part in ("forward", "training")]

    assert ("tiny-model-on-gpu" in rules_with(trials)) == fires


@pytest.mark.parametrize("idle_steps", [1, 6])
def test_idle_steps_that_no_window_saw_hide_no_finding(idle_steps):
    """As when an Atari game starts, with its 30 no-ops, in the few seconds that are measured."""
    recording = files.load(SAMPLE)
    before, log = Profile(files.load(SAMPLE)), recording.processes[0]
    for tick in (tick for tick in log.all(Tick) if tick.stage == "steady"):
        tick.steps = tick.step_calls = tick.steps * (1 + idle_steps)
    log.last(Census).steps += round(before.units * idle_steps)
    assert rules_of(recording) == rules_of(before.recording) >= {"render-in-training"}
    assert [found.name for found in Profile(recording).memory.replays] == ["memory"]


def test_untimed_operators_share_the_backward_pass_by_their_forward_calls():
    profile = Profile(files.load(SAMPLE))
    loop, network, backward = (
        Operator(node, stage, "Mul", (), (), (), calls)
        for node, stage, calls in [(0, "", 300), (1, "", 100), (2, "backward", 900)]
    )
    profile.detail.operators[:] = loop, network, backward
    assert profile.backward_share_of([loop]) == pytest.approx(0.75)


def test_slow_cnn_layout():
    script = ROOT / "examples" / "gridworld_agents.py"
    recording = stored(script)
    trials = [trial for log in recording.processes for trial in log.all(Trial) if "channels-last" in trial.name]
    assert {trial.name for trial in trials} == {"channels-last forward", "channels-last training"}

    def findings_if(gain):
        for trial in trials:
            trial.after = trial.before / gain
        findings = findings_of(Profile(recording), ignored=["dispatch-overhead"])  # which would be mended first
        return [found for found in findings.major if found.rule.name == "slow-cnn-layout"]

    (finding,) = findings_if(gain=1.3)
    assert "nn.Conv2d(3" in script.read_text().splitlines()[finding.focus_line - 1]
    assert 1.1 < finding.gain < 1.3
    assert not findings_if(gain=1.05)
