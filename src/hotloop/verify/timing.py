"""Work out a gain in speed from the timed intervals of two scripts that ran in turns."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import msgspec

from hotloop.verify.messages import Interval
from hotloop.verify.noise import Ratio, doubt_of, over_pairs

LONG_INTERVAL_SECONDS = 4.0  # one this long has averaged the machine's load out by itself

_FEWEST_EPISODES = 4
_OUTLIER = 5.0  # times as long as any other
_BURSTS = 2.0  # times as many updates to a cycle
_DOUBT_OF_ONE_ROUND = 1.5

Round = tuple[Interval, Interval]  # before and after


@dataclass(frozen=True)
class Timing:
    """The speeds of two versions in steps per second, and the bounds between which the gain lies."""

    before: float
    after: float
    low: float
    high: float
    rounds: int
    updates_per_step: tuple[float, float]
    is_rough: bool = False  # one interval, such as an evaluation, took most of the time and so decides the figure
    pairs: int = 1  # of processes

    @property
    def gain(self) -> float:
        return self.after / self.before

    @property
    def is_faster(self) -> bool:
        """Whether the gain is beyond the noise."""
        return self.low > 1


def timing_of(pairs: Sequence[Sequence[Round]], same_updates: bool = False) -> Timing:
    """Combine the rounds of each pair of processes. `same_updates` says that the two were checked to make them."""
    ratio = over_pairs([gain_within_pair(rounds, same_updates) for rounds in pairs])
    speeds = [_speed([before for before, _ in rounds]) for rounds in pairs]
    speed = statistics.geometric_mean(speeds)
    before, after = _sides([each for rounds in pairs for each in rounds])
    rates = _updates_per_step(before), _updates_per_step(after)
    if _counts_updates(before, after, same_updates):
        rates = statistics.fmean(rates), statistics.fmean(rates)
    is_rough = len(before) > 1 and (_has_one_long_interval(before) or _has_one_long_interval(after))
    return Timing(speed, speed * ratio.value, ratio.low, ratio.high, len(before), rates, is_rough, len(pairs))


def gain_within_pair(rounds: Sequence[Round], same_updates: bool) -> Ratio:
    """Return the ratio of the two overall speeds, with a doubt from leaving out one round at a time (a jackknife)."""
    before, after = _sides(rounds)
    if _counts_updates(before, after, same_updates):
        before, after = (
            [msgspec.structs.replace(each, work=each.updates) for each in side] for side in (before, after)
        )
    is_long = max(interval.seconds for interval in before) >= LONG_INTERVAL_SECONDS
    doubt = _DOUBT_OF_ONE_ROUND if is_long else math.inf
    if len(rounds) > 1:
        without_one = [
            math.log(_gain(before[:index] + before[index + 1 :], after[:index] + after[index + 1 :]))
            for index in range(len(rounds))
        ]
        standard_error = statistics.pstdev(without_one) * math.sqrt(len(rounds) - 1)
        doubt = min(doubt, doubt_of(standard_error, len(rounds) - 1))
    return Ratio(_gain(before, after), doubt)


def _sides(rounds: Sequence[Round]) -> tuple[list[Interval], list[Interval]]:
    return [before for before, _ in rounds], [after for _, after in rounds]


def _has_one_long_interval(intervals: Sequence[Interval]) -> bool:
    *others, longest = sorted(interval.seconds for interval in intervals)
    return longest > max(LONG_INTERVAL_SECONDS, sum(others), _OUTLIER * others[-1])


def _counts_updates(before: Sequence[Interval], after: Sequence[Interval], same_updates: bool) -> bool:
    """Whether updates measure the work better than steps do."""
    return _share_an_update_rate(before, after) or (same_updates and _met_more_bursts(before, after))


def _share_an_update_rate(before: Sequence[Interval], after: Sequence[Interval]) -> bool:
    """Whether both sides mostly make the same number of updates per step.

    A game may begin with thirty idle steps, which cost next to nothing and fall to one side or the other by chance.
    """
    rates = [[Fraction(interval.updates, interval.work) for interval in side] for side in (before, after)]
    usual = statistics.mode(rates[0])
    return len(before) > 2 and all(all(side) and side.count(usual) > len(side) / 2 for side in rates)


def _met_more_bursts(before: Sequence[Interval], after: Sequence[Interval]) -> bool:
    """Some scripts make hundreds of updates when a game ends. By steps, meeting fewer such bursts would be a gain."""

    def updates_per_cycle(side: Sequence[Interval]) -> float:
        return sum(interval.updates for interval in side) / max(1, sum(interval.cycles for interval in side))

    return updates_per_cycle(before) > _BURSTS * updates_per_cycle(after) > 0


def _gain(before: Sequence[Interval], after: Sequence[Interval]) -> float:
    """Compare the speeds as if both sides had played episodes of one length.

    Where an episode's end is costly, the side that happened to meet fewer would otherwise look faster.
    """
    if min(sum(interval.resets > 0 for interval in side) for side in (before, after)) < _FEWEST_EPISODES:
        return _speed(after) / _speed(before)
    both = [*before, *after]
    resets_per_step = sum(interval.resets for interval in both) / sum(interval.work for interval in both)
    return _seconds_per_step(before, resets_per_step) / _seconds_per_step(after, resets_per_step)


def _seconds_per_step(intervals: Sequence[Interval], resets_per_step: float) -> float:
    """Fit seconds = a × steps + b × resets by least squares, and return the cost of a step at this rate of resets."""
    seconds = [interval.seconds for interval in intervals]
    work = [interval.work for interval in intervals]
    resets = [interval.resets for interval in intervals]

    determinant = _dot(work, work) * _dot(resets, resets) - _dot(work, resets) ** 2
    numerator = _dot(work, work) * _dot(resets, seconds) - _dot(work, resets) * _dot(work, seconds)
    fitted = numerator / determinant if determinant else 0.0
    per_reset = min(max(0.0, fitted), sum(seconds) / sum(resets))
    return (sum(seconds) - per_reset * sum(resets)) / sum(work) + per_reset * resets_per_step


def _dot(first: Sequence[float], second: Sequence[float]) -> float:
    return sum(a * b for a, b in zip(first, second, strict=True))


def _speed(intervals: Sequence[Interval]) -> float:
    return sum(interval.work for interval in intervals) / sum(interval.seconds for interval in intervals)


def _updates_per_step(intervals: Sequence[Interval]) -> float:
    return sum(interval.updates for interval in intervals) / sum(interval.work for interval in intervals)
