"""When samples are taken, and where they are put."""

import dis
import os
import queue
import sys
from types import SimpleNamespace

import pytest

from hotloop.recording.events import Skid, Tick
from hotloop.recording.model import Log
from hotloop_recorder.bytecode import likely_sources, line_at
from hotloop_recorder.clock import Clock
from hotloop_recorder.detail.instruction_timer import InstructionTimer
from hotloop_recorder.sampling.sampler import Sampling
from hotloop_recorder.sampling.thread_sampler import ThreadSampler
from hotloop_recorder.sampling.timetable import Timetable
from running import write


@pytest.mark.parametrize(("native", "short"), [(0.06, 0.0012), (0.004, 0.001), (0.0005, 0.0005)])
def test_a_short_line_behind_a_native_call_gets_its_share(native, short):
    """On a made-up clock. A sample that falls due in the native call is taken at its end."""
    timetable, now, seen = Timetable(seconds=3, seed=0), 0.0, 0.0
    for _ in range(5000):
        now += native
        if timetable.due <= now:
            timetable.advance(now)
        now += short
        while (due := timetable.due) <= now:
            seen += timetable.advance(due) - due
    assert seen == pytest.approx(5000 * short, rel=0.1)


def test_a_late_sample_goes_back_to_the_operator_before_it():
    code = compile("start()\nproduct = a @ b\nif rare:\n    print(a)\ncopy = product\nfinish()", "script", "exec")
    last_call = max(step.offset for step in dis.get_instructions(code) if step.opname == "CALL")
    assert {line_at(code, offset) for offset in likely_sources(code, last_call, entered_call=True)} == {1, 2}
    assert likely_sources(code, last_call, entered_call=False) == [last_call]


def test_a_log_moves_the_samples_of_earlier_and_later_ticks_once():
    def tick():
        return Tick(1, 1, 1, "steady", True, 1, "signal", [(5, "", 1.0), (1, "", 0.5)], {}, 0, 0, 0, 0, 0, 0)

    log = Log([tick(), Skid([(5, [(1, 0.25), (2, 0.75)])]), tick()])
    for read in (log, Log(log.events)):
        assert [found.samples for found in read.all(Tick)] == [[(1, "", 0.75), (2, "", 0.75)]] * 2


def test_reading_a_deep_stack_again_touches_only_its_inner_end(simulation):
    class Frame:
        visits = 0

        def __init__(self, caller):
            self.f_code, self.f_lasti, self._caller = print, 0, caller

        @property
        def f_back(self):
            Frame.visits += 1
            simulation.clock.pass_time(1e-7)
            return self._caller

    frame = None
    for _ in range(900):
        frame = Frame(frame)
    simulation.recorder.stacks.read(frame)
    Frame.visits = 0
    assert len(simulation.recorder.stacks.read(frame)) == Frame.visits == 200


@pytest.mark.parametrize(("has_gil", "name"), [(True, "thread"), (False, "none")])
def test_a_thread_reads_stacks_only_while_the_gil_holds_them_still(has_gil, name, monkeypatch):
    monkeypatch.setattr(sys, "_is_gil_enabled", lambda: has_gil, raising=False)
    samples = queue.Queue()
    sampler = ThreadSampler(lambda frames, _: samples.put(frames), Timetable(seconds=1), Clock())
    sampler.start()
    frames = samples.get()
    sampler.close()
    assert (bool(frames), sampler.name) == (has_gil, name)


def test_apples_processors_get_no_signal(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(os, "uname", lambda: SimpleNamespace(machine="arm64"))
    assert Sampling(print, 1, Clock()).method == "thread"


@pytest.mark.parametrize(
    ("sampled_seconds", "lines"),
    [(1.0, {4: 0.25, 6: 0.75}), (3000.0, {3: 0.4, 4: 0.2, 5: 0.2, 6: 0.2})],
    ids=["as measured", "a window that explains next to nothing leaves the guess"],
)
@pytest.mark.parametrize("also_on_return", [False, True])
def test_a_sample_goes_to_the_operators_that_took_the_time(
    simulation, tmp_path, sampled_seconds, lines, also_on_return
):
    script = """
        def loop(slow, land):
            cheap = 1 + len("")
            found = 0.25 in slow
            cheap = cheap * 2
            found = 0.75 in slow
            land()
    """
    spent, names, recorder = [], {}, simulation.recorder
    slow = type("Slow", (), {"__contains__": spent.append})()  # native, so no sample can land inside it
    recorder.clock.now, recorder.clock.queued_seconds = lambda: sum(spent), lambda _: None
    exec(compile(write(tmp_path, script).read_text(), str(tmp_path / "train.py"), "exec"), names)

    def take_a_sample():
        stack = [(take_a_sample.__code__, -1), *recorder.stacks.read(sys._getframe(1))]
        recorder.skid.node_for(stack, sampled_seconds)
        if also_on_return:
            recorder.skid.node_for(stack[1:], 0.001)
        recorder.meter.step_calls += 1

    names["loop"](slow, take_a_sample)
    timer = InstructionTimer(recorder)
    assert timer.open()
    names["loop"](slow, lambda: None)
    timer.pause()
    timer.results()
    [shares, *_] = [shares for _, shares in recorder.skid.moves()]
    recorder.stacks.flush()
    assert {simulation.log.stack(node)[-1].line: share for node, share in shares} == pytest.approx(lines, abs=0.01)
