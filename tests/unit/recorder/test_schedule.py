"""Which parts of a cycle the detail windows watch, on the made-up clock."""

import pytest

from hotloop.recording.events import End, Failure, SwitchTrial, Window


class IdleInstrument:
    """It sees nothing, so its `window` events hold only the schedule's counts."""

    def __init__(self, name):
        self.name = name

    def open(self):
        return True

    def pause(self):
        pass

    def mark(self, interval):
        pass

    def results(self):
        return {}


def record(simulation, steps, updates, cycle_seconds, **settings):
    simulation.start(seconds=1.0, check_seconds=0, **settings)
    instruments = simulation.recorder.instruments
    instruments.inspectors.append(IdleInstrument("inspector"))
    instruments.timers.append(IdleInstrument("timer"))
    instruments.switches["idle"] = lambda: lambda: None
    simulation.train(20, steps, updates, each=cycle_seconds / (steps + updates))
    log = simulation.log
    assert not log.all(Failure), log.all(Failure)[0].text
    return log


def watched_by(name, log):
    return {window.stretch: window.count for window in log.all(Window) if window.instrument == name}


def test_of_a_busy_cycle_only_a_third_of_each_run_and_each_change_are_watched(simulation):
    log = record(simulation, steps=900, updates=300, cycle_seconds=0.3)
    # The inspectors also see the last interval of each run, on their way to the change.
    assert watched_by("inspector", log) == {"update-update": 101, "update-step": 1, "step-step": 301, "step-update": 1}
    assert watched_by("timer", log) == {"update-update": 100, "step-step": 300}
    assert log.last(End).reason == "time-limit"


@pytest.mark.parametrize(("steps", "updates", "cycle_seconds"), [(700, 299, 0.3), (900, 300, 0.24)])
def test_a_cycle_with_fewer_anchors_or_a_quicker_one_is_watched_whole(simulation, steps, updates, cycle_seconds):
    watched = watched_by("inspector", record(simulation, steps, updates, cycle_seconds))
    cycles = watched["step-update"]
    assert cycles >= 2
    assert (watched["step-step"], watched["update-update"]) == (cycles * (steps - 1), cycles * (updates - 1))


@pytest.mark.parametrize(
    ("cycle_seconds", "full", "tries_switches"), [(0.3, False, True), (0.3, True, False), (1.6, False, False)]
)
def test_switches_are_tried_on_a_busy_cycle_unless_it_is_long_or_the_run_is_kept(
    simulation, cycle_seconds, full, tries_switches
):
    log = record(simulation, steps=900, updates=300, cycle_seconds=cycle_seconds, full=full)
    assert watched_by("inspector", log)["step-update"] == 1
    assert bool(log.all(SwitchTrial)) == tries_switches
