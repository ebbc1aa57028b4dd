import random

import pytest

from hotloop.verify import timing
from hotloop.verify.messages import Interval
from hotloop.verify.timer import time_in_turns


def timing_of(rounds, same_updates=False):
    return timing.timing_of([rounds], same_updates)


def rounds(gain, noise, count, rng):
    def interval(speed):
        return Interval(0.2, round(200 * speed * rng.lognormvariate(0, noise)), 0)

    return [(interval(1), interval(gain)) for _ in range(count)]


def test_noise_alone_is_seldom_called_a_gain():
    rng = random.Random(0)
    assert sum(timing_of(rounds(1.0, 0.1, 8, rng)).is_faster for _ in range(300)) < 10


def test_a_real_gain_stands_out_of_the_noise():
    rng = random.Random(0)
    timings = [timing_of(rounds(1.3, 0.1, 12, rng)) for _ in range(200)]
    assert sum(timing.is_faster for timing in timings) > 190
    assert sum(timing.low < 1.3 < timing.high for timing in timings) > 185


def test_one_round_counts_only_if_it_is_long_and_the_gain_is_large():
    assert not timing_of([(Interval(0.2, 10, 0), Interval(0.2, 100, 0))]).is_faster
    assert not timing_of([(Interval(28, 4000, 81), Interval(24, 4000, 81))]).is_faster
    assert timing_of([(Interval(28, 4000, 81), Interval(2, 4000, 81))]).is_faster


def test_idle_steps_at_the_start_of_a_game_are_no_gain_and_hide_none():
    slow, fast, starting = Interval(0.11, 1, 1), Interval(0.1, 1, 1), Interval(0.11, 31, 1)
    assert timing_of([(starting, fast), *[(slow, fast)] * 9]).gain == pytest.approx(1.1)
    assert not timing_of([(slow, starting), *[(slow, slow)] * 9]).gain > 1.001


def test_fewer_updates_per_step_are_timed_by_steps():
    timing = timing_of([(Interval(0.1, 1, 32), Interval(0.1, 20, 20))] * 5)
    assert (timing.gain, timing.updates_per_step) == (pytest.approx(20), (32, 1))


def test_missing_a_burst_of_updates_is_no_gain():
    slow, burst, fast = Interval(0.5, 100, 1), Interval(15, 100, 30), Interval(0.1, 200, 2, cycles=2)
    assert timing_of([(slow, fast), (burst, fast)], same_updates=True).gain == pytest.approx(10)


def test_a_figure_that_one_evaluation_decides_is_called_rough():
    usual, evaluating = Interval(0.1, 4, 4), Interval(14, 100, 4)
    assert timing_of([(evaluating, usual), *[(usual, usual)] * 9]).is_rough
    assert not timing_of([(evaluating, usual)] * 2).is_rough


def game(step_seconds, ending_seconds, rng):
    """One turn of a game whose episodes last 70 steps on average, and end in a long update."""
    seconds = steps = resets = 0
    while seconds < 0.07:
        ended = rng.random() < 1 / 70
        seconds, steps, resets = seconds + step_seconds + ended * ending_seconds, steps + 1, resets + ended
    return Interval(seconds * rng.lognormvariate(0, 0.1), steps, 0, resets)


@pytest.mark.parametrize(("ending", "gain"), [(0.3, 1.0), (0.2, 1.3)])
def test_the_luck_of_episode_lengths_neither_makes_nor_hides_a_gain(ending, gain):
    rng = random.Random(0)
    timings = [timing_of([(game(0.002, 0.3, rng), game(0.002, ending, rng)) for _ in range(30)]) for _ in range(40)]
    assert sum(timing.low < gain < timing.high for timing in timings) >= 37
    assert abs(sum(timing.is_faster for timing in timings) - 40 * (gain > 1)) <= 2


class Endless:
    """A script whose seventh episode never ends, so that its update never comes."""

    position = starts = 1

    def __init__(self, seed):
        self.rng, self.turns = random.Random(seed), 0

    def take_turn(self, is_behind, gives_way):
        self.turns += 1
        assert self.turns < 7 or gives_way, "this turn would never be over"
        return Interval(0.07, round(100 * self.rng.lognormvariate(0, 0.3)), 0) if self.turns < 7 else None

    def close(self):
        pass

    start = wait_until_ready = close


def test_an_episode_that_never_ends_is_not_waited_for():
    assert time_in_turns(Endless(0), Endless(1), threshold=None).rounds == 6
