import itertools
import os
import time
from unittest import mock

import pytest

from hotloop_recorder.detail.schedule import Rhythm, Schedule
from hotloop_recorder.recorder import Recorder
from hotloop_recorder.settings import Settings


@pytest.mark.parametrize("steps", [5, 30, 60])
def test_the_update_after_a_slow_episode_is_watched_however_long_the_episode_is(tmp_path, steps):
    with mock.patch("hotloop_recorder.sampler.replace"):
        recorder = Recorder(Settings(str(tmp_path), os.getpid(), time.time(), 1.0, False, None))
    recorder.meter.step_calls = 60
    rhythm = Rhythm()
    rhythm.on_update(30)
    rhythm.on_update(60)
    schedule = Schedule(recorder, rhythm, cycle_seconds=10.0, learning=True, glimpse=False)
    with mock.patch.object(recorder, "write") as write:
        assert not all(map(schedule.advance, itertools.islice(itertools.cycle(["update", *["step"] * steps]), 1000)))
        schedule.abandon()
    assert {call.kwargs["stretch"] for call in write.call_args_list} == {"update-step", "step-step", "step-update"}
