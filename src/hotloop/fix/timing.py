"""What pairs of timed stretches say about a gain, and how far that can be trusted."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

LONG_STRETCH_SECONDS = 4.0  # one this long has averaged the noise out by itself
SMALLEST_GAIN = 1.02
PLAIN_DIFFERENCE = 1.15

_FEWEST_EPISODES = 4
_OUTLIER = 5.0  # times as long as any other
_BURSTS = 2.0  # times as many updates to a cycle
_LONE_ROUND_DOUBT = 1.5
# Student's t at 99%, one-sided, by degrees of freedom. It is stricter than usual because we look several times.
_T = {1: 31.8, 2: 6.96, 3: 4.54, 4: 3.75, 5: 3.36, 6: 3.14, 8: 2.9, 12: 2.68, 20: 2.53}


class Stretch(NamedTuple):
    seconds: float
    work: int  # steps, or updates where there is no environment
    updates: int
    resets: int = 0
    cycles: int = 1


@dataclass(frozen=True)
class Timing:
    before: float  # steps per second
    after: float
    low: float  # the gain lies between these
    high: float
    rounds: int
    updates_per_step: tuple[float, float]
    is_rough: bool = False  # one stretch, such as an evaluation, took most of the time and so decides the figure

    @property
    def gain(self) -> float:
        return self.after / self.before

    @property
    def beyond_noise(self) -> bool:
        return self.low > 1 and self.gain >= SMALLEST_GAIN

    @property
    def is_level(self) -> bool:
        return 1 / PLAIN_DIFFERENCE < self.gain < PLAIN_DIFFERENCE


def timing_of(rounds: Sequence[tuple[Stretch, Stretch]], same_updates: bool = False) -> Timing:
    """The ratio of the two overall speeds, with its error from leaving out one round at a time (the jackknife)."""
    measured = [[pair[side] for pair in rounds] for side in (0, 1)]
    shares = [sum(stretch.updates for stretch in side) / sum(stretch.work for stretch in side) for side in measured]
    before, after = measured
    speed = _speed(before)
    if _keep_one_rhythm(before, after) or (same_updates and _had_more_bursts(before, after)):
        before, after = ([stretch._replace(work=stretch.updates) for stretch in side] for side in measured)
        shares = [statistics.fmean(shares)] * 2
    count = len(rounds)
    gain = _gain(before, after)
    long = max(stretch.seconds for stretch in before) >= LONG_STRETCH_SECONDS
    doubt = _LONE_ROUND_DOUBT if long else math.inf
    if count > 1:
        without = [
            math.log(_gain(before[:index] + before[index + 1 :], after[:index] + after[index + 1 :]))
            for index in range(count)
        ]
        error = statistics.pstdev(without) * math.sqrt(count - 1)
        doubt = min(doubt, math.exp(min(20.0, error * _T[max(known for known in _T if known < count)])))
    is_rough = count > 1 and any(map(_has_one_long_stretch, measured))
    return Timing(speed, speed * gain, gain / doubt, gain * doubt, count, (shares[0], shares[1]), is_rough)


def _has_one_long_stretch(stretches: Sequence[Stretch]) -> bool:
    *others, longest = sorted(stretch.seconds for stretch in stretches)
    return longest > max(LONG_STRETCH_SECONDS, sum(others), _OUTLIER * others[-1])


def _keep_one_rhythm(before: Sequence[Stretch], after: Sequence[Stretch]) -> bool:
    """Whether both sides mostly make the same number of updates per step. Updates then measure the work better.

    A game may begin with thirty idle steps, which cost next to nothing and fall to one side or the other by chance.
    """
    rhythms = [[Fraction(stretch.updates, stretch.work) for stretch in side] for side in (before, after)]
    usual = statistics.mode(rhythms[0])
    return len(before) > 2 and all(all(side) and side.count(usual) > len(side) / 2 for side in rhythms)


def _had_more_bursts(before: Sequence[Stretch], after: Sequence[Stretch]) -> bool:
    """Some scripts make hundreds of updates when a game ends. By steps, meeting fewer such bursts would be a gain."""
    first, second = (sum(s.updates for s in side) / max(1, sum(s.cycles for s in side)) for side in (before, after))
    return first > _BURSTS * second > 0


def _gain(before: Sequence[Stretch], after: Sequence[Stretch]) -> float:
    """As if both sides had played episodes of one length. Where an episode's end is costly, their luck would decide."""
    if min(sum(stretch.resets > 0 for stretch in side) for side in (before, after)) < _FEWEST_EPISODES:
        return _speed(after) / _speed(before)
    both = [*before, *after]
    rate = sum(stretch.resets for stretch in both) / sum(stretch.work for stretch in both)
    return _seconds_per_step(before, rate) / _seconds_per_step(after, rate)


def _seconds_per_step(stretches: Sequence[Stretch], resets_per_step: float) -> float:
    """The cost of an episode's end comes from a least-squares fit, and is held between nothing and all of the time."""
    seconds, work, resets = (
        [getattr(stretch, name) for stretch in stretches] for name in ("seconds", "work", "resets")
    )

    def dot(first: Sequence[float], second: Sequence[float]) -> float:
        return sum(a * b for a, b in zip(first, second, strict=True))

    spread = dot(work, work) * dot(resets, resets) - dot(work, resets) ** 2
    fitted = (dot(work, work) * dot(resets, seconds) - dot(work, resets) * dot(work, seconds)) / spread if spread else 0
    each = min(max(0.0, fitted), sum(seconds) / sum(resets))
    return (sum(seconds) - each * sum(resets)) / sum(work) + each * resets_per_step


def _speed(stretches: Sequence[Stretch]) -> float:
    return sum(stretch.work for stretch in stretches) / sum(stretch.seconds for stretch in stretches)
