"""How a live run takes its turns. What a fix gains is a matter for the benchmarks."""

import time

from hotloop.verify.messages import Timed, TimePlan, Turn
from hotloop.verify.script import Script
from live.verify.editing import subject


def test_a_script_stands_still_between_turns_and_counts_every_step(tmp_path):
    with subject("corridor.py", tmp_path, has_optimizer=False) as found:
        trial = found.runner.start(Script(found.job), TimePlan())
        assert trial.receive(Timed, 200) == Timed(position=1)
        answers = []
        for _ in range(3):
            trial.send(Turn(0.01))
            answers.append(trial.receive(Timed, 200))
    assert answers[-1].position == 1 + sum(answer.interval.work for answer in answers), "the first step is not timed"


def test_a_script_that_ends_gives_the_cycles_that_it_made(tmp_path):
    with subject("corridor.py", tmp_path, ("10_000_000", "3"), has_optimizer=False) as found:
        trial = found.runner.start(Script(found.job), TimePlan())
        trial.receive(Timed, 200)
        trial.send(Turn(1000))
        answer = trial.receive(Timed, 200)
    assert answer.ended
    assert (answer.interval.work, answer.interval.resets) == (answer.position - 1, 2)


def test_the_time_that_capture_spends_building_is_left_out(tmp_path):
    building = """    if episode == 1:
        import time
        from hotloop import hooks

        with hooks.captures.preparing(Corridor.step.__code__):
            time.sleep(1)
    if episode == 9_999_999:"""
    changes = ("10_000_000", "3"), ("    if episode == 9_999_999:", building)
    with subject("corridor.py", tmp_path, *changes, has_optimizer=False) as found:
        trial = found.runner.start(Script(found.job), TimePlan())
        trial.receive(Timed, 200)
        began = time.perf_counter()
        trial.send(Turn(1000))
        answer = trial.receive(Timed, 200)
        assert 0 < answer.interval.seconds <= time.perf_counter() - began - 1
