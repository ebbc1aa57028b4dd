import pytest

from hotloop_recorder.sampler import Timetable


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
