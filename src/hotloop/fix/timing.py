"""Time two versions in turn, a short stretch each, so that a busy or drifting machine slows both alike."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from hotloop.fix.lab import Lab
from hotloop.fix.trial import Trial, TrialFailed
from hotloop.fix.version import Version

_STRETCH_SECONDS = 0.07  # the shorter the turns, the more of the noise falls on both alike
_SETTLING_SECONDS = 0.25
_LONG_STRETCH_SECONDS = 4.0  # one this long has averaged the noise out by itself
_SECONDS_BETWEEN_LOOKS = 2.0
_LEAST_ROUNDS, _ENOUGH_ROUNDS = 5, 10
_ENOUGH_SECONDS, _DOUBTFUL_SECONDS, _PROMISING_SECONDS, _MOST_SECONDS = 6.0, 10.0, 24.0, 40.0
_PLAIN_DIFFERENCE = 1.15
_TURNS_WHEN_BEHIND = 3
_CATCH_UP_SECONDS, _NEARLY = 3.0, 0.85
_GAIN_BEYOND_DRIFT = 2.0
_MOST_RESTARTS = 8  # of scripts that are over in a moment, and so spend their time starting
_SMALLEST_GAIN = 1.02
_FEWEST_EPISODES = 4
_WANTED_PRECISION = 0.15
_LONE_ROUND_DOUBT = 1.5
# Student's t at 99%, one-sided, by degrees of freedom. It is stricter than usual because we look several times.
_T = {1: 31.8, 2: 6.96, 3: 4.54, 4: 3.75, 5: 3.36, 6: 3.14, 8: 2.9, 12: 2.68, 20: 2.53}


class Stretch(NamedTuple):
    seconds: float
    work: int  # steps, or updates where there is no environment
    updates: int
    resets: int = 0


@dataclass(frozen=True)
class Timing:
    before: float  # steps per second
    after: float
    low: float  # the gain lies between these
    high: float
    rounds: int
    updates_per_step: tuple[float, float]

    @property
    def gain(self) -> float:
        return self.after / self.before

    @property
    def beyond_noise(self) -> bool:
        return self.low > 1 and self.gain >= _SMALLEST_GAIN

    @property
    def is_level(self) -> bool:
        return 1 / _PLAIN_DIFFERENCE < self.gain < _PLAIN_DIFFERENCE


class Runner:
    """A version that can be timed again and again. A script that comes to its end is started afresh."""

    def __init__(self, lab: Lab, version: Version, trial: Trial | None = None) -> None:
        self.position = self.starts = 0
        self._lab = lab
        self._version = version
        self._trial = trial
        self._settled = False

    @property
    def has_started(self) -> bool:
        return self._trial is not None

    def take_over(self, trial: Trial) -> None:
        self._trial = trial

    def stretch(self, rival_position: int = 0) -> Stretch:
        """The one that is behind takes longer turns, so that both stay at the same stage of training."""
        seconds = _STRETCH_SECONDS * (_TURNS_WHEN_BEHIND if self.position < rival_position * _NEARLY else 1)
        while True:
            fresh = self._trial is None or self._trial.ended
            if self._trial is None or self._trial.ended:
                self._trial, self._settled = self._lab.start(self._version), False
                self.starts += 1
            stretch = self._time(self._trial, seconds if self._settled else _SETTLING_SECONDS)
            if stretch and not self._settled and stretch.seconds < _LONG_STRETCH_SECONDS and not self._trial.ended:
                stretch = self._time(self._trial, _STRETCH_SECONDS) or stretch  # the first pays for lazy set-up
            self._settled = True
            if stretch:
                return stretch
            if fresh:
                raise TrialFailed("ends before it has made one whole cycle of collecting and learning")

    def catch_up(self, position: int) -> None:
        """Costs drift as a run goes on: exploration decays, episodes lengthen, a buffer fills."""
        spent = 0.0
        while self._trial and not self._trial.ended and spent < _CATCH_UP_SECONDS:
            stretch = self._time(self._trial, _SETTLING_SECONDS) if self.position < position * _NEARLY else None
            spent += stretch.seconds if stretch else math.inf

    def close(self) -> None:
        """Its next stretch would start the script afresh."""
        self.position = 0
        if self._trial:
            self._trial.close()

    def _time(self, trial: Trial, seconds: float) -> Stretch | None:
        answer = trial.ask("time", seconds=seconds)
        self.position = answer.position
        work = answer.steps if self._lab.has_steps else answer.updates
        return Stretch(answer.seconds, work, answer.updates, answer.resets) if work else None


def duel(before: Runner, after: Runner, least_seconds: float = 0.0, must_decide: bool = True) -> Timing:
    """Without `must_decide`, a rough figure will do."""
    rounds = [(before.stretch(), after.stretch())]
    if timing_of(rounds).gain < _GAIN_BEYOND_DRIFT and rounds[0][0].seconds < _CATCH_UP_SECONDS / 2:
        before.catch_up(after.position)
        after.catch_up(before.position)
        rounds = [(before.stretch(), after.stretch())]
    starts = before.starts + after.starts
    next_look = max(least_seconds, _SECONDS_BETWEEN_LOOKS)
    while True:
        spent = sum(stretch.seconds for pair in rounds for stretch in pair)
        if spent >= next_look:
            next_look = spent + _SECONDS_BETWEEN_LOOKS
            timing = timing_of(rounds)
            if not must_decide or _is_settled(timing, spent):
                return timing
        if len(rounds) % 2:
            second, first = after.stretch(before.position), before.stretch(after.position)
        else:
            first, second = before.stretch(after.position), after.stretch(before.position)
        rounds.append((first, second))
        if before.starts + after.starts - starts >= _MOST_RESTARTS and len(rounds) >= _LEAST_ROUNDS:
            return timing_of(rounds)


def _is_settled(timing: Timing, spent: float) -> bool:
    patience = _PROMISING_SECONDS if timing.gain > _PLAIN_DIFFERENCE else _DOUBTFUL_SECONDS
    if spent > _MOST_SECONDS or (spent > patience and timing.rounds >= _ENOUGH_ROUNDS):
        return True
    if timing.rounds < _LEAST_ROUNDS and spent < _ENOUGH_SECONDS:
        return False
    precise = timing.high / timing.gain < 1 + _WANTED_PRECISION or spent > _ENOUGH_SECONDS
    return (timing.beyond_noise and precise) or timing.high < _SMALLEST_GAIN


def timing_of(rounds: Sequence[tuple[Stretch, Stretch]]) -> Timing:
    """The ratio of the two overall speeds, with its error from leaving out one round at a time (the jackknife)."""
    measured = [[pair[side] for pair in rounds] for side in (0, 1)]
    shares = [sum(stretch.updates for stretch in side) / sum(stretch.work for stretch in side) for side in measured]
    before, after = measured
    speed = _speed(before)
    if _keep_one_rhythm(before, after):
        before, after = ([stretch._replace(work=stretch.updates) for stretch in side] for side in measured)
        shares = [statistics.fmean(shares)] * 2
    count = len(rounds)
    gain = _gain(before, after)
    long = max(stretch.seconds for stretch in before) >= _LONG_STRETCH_SECONDS
    doubt = _LONE_ROUND_DOUBT if long else math.inf
    if count > 1:
        without = [
            math.log(_gain(before[:index] + before[index + 1 :], after[:index] + after[index + 1 :]))
            for index in range(count)
        ]
        error = statistics.pstdev(without) * math.sqrt(count - 1)
        doubt = min(doubt, math.exp(min(20.0, error * _T[max(known for known in _T if known < count)])))
    return Timing(speed, speed * gain, gain / doubt, gain * doubt, count, (shares[0], shares[1]))


def _keep_one_rhythm(before: Sequence[Stretch], after: Sequence[Stretch]) -> bool:
    """Whether both sides mostly make the same number of updates per step. Updates then measure the work better.

    A game may begin with thirty idle steps, which cost next to nothing and fall to one side or the other by chance.
    """
    rhythms = [[Fraction(stretch.updates, stretch.work) for stretch in side] for side in (before, after)]
    usual = statistics.mode(rhythms[0])
    return len(before) > 2 and all(all(side) and side.count(usual) > len(side) / 2 for side in rhythms)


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
