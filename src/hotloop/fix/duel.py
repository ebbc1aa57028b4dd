"""Run two versions in turn, a moment each, so that a busy or drifting machine slows both alike."""

import math

from hotloop.fix.lab import Lab
from hotloop.fix.timing import LONG_STRETCH_SECONDS, PLAIN_DIFFERENCE, SMALLEST_GAIN, Stretch, Timing, timing_of
from hotloop.fix.trial import Trial, TrialFailed
from hotloop.fix.version import Version

_STRETCH_SECONDS = 0.07  # the shorter the turns, the more of the noise falls on both alike
_OVERTIME_SECONDS = 0.1  # to finish a cycle, before the rival has a turn
_SETTLING_SECONDS = 0.25
_SECONDS_BETWEEN_LOOKS = 2.0
_LEAST_ROUNDS, _ENOUGH_ROUNDS = 5, 10
_ENOUGH_SECONDS, _DOUBTFUL_SECONDS, _PROMISING_SECONDS, _MOST_SECONDS = 6.0, 10.0, 24.0, 40.0
_TURNS_WHEN_BEHIND = 3
_CATCH_UP_SECONDS, _NEARLY = 3.0, 0.85
_GAIN_BEYOND_DRIFT = 2.0
_MOST_RESTARTS = 8  # of scripts that are over in a moment, and so spend their time starting
_WANTED_PRECISION = 0.15


class Runner:
    """A version that can be timed again and again. A script that comes to its end is started afresh."""

    def __init__(self, lab: Lab, version: Version, trial: Trial | None = None) -> None:
        self.position = self.starts = 0
        self._lab = lab
        self._version = version
        self._trial = trial
        self._settled = False
        self._spare: Stretch | None = None  # the first pays for lazy set-up, so it counts only if it is the last too

    @property
    def has_started(self) -> bool:
        return self._trial is not None

    def take_over(self, trial: Trial) -> None:
        self._trial = trial

    def take_turn(self, rival_position: int, gives_way: bool) -> Stretch | None:
        """A stretch of whole cycles, or None if it needs another turn to finish one.

        The one that is behind makes longer stretches, so that both stay at the same stage of training.
        """
        if self._trial is None or self._trial.ended:
            self._trial, self._settled = self._lab.start(self._version), False
            self.starts += 1
        trial = self._trial
        seconds = _STRETCH_SECONDS * (_TURNS_WHEN_BEHIND if self.position < rival_position * _NEARLY else 1)
        seconds = seconds if self._settled else _SETTLING_SECONDS
        stretch = self._time(trial, seconds, turn=seconds + _OVERTIME_SECONDS if gives_way else math.inf)
        if stretch is None and not trial.ended:
            return None
        if stretch is None and self.starts and not self._settled:  # one that was taken over may just be at its end
            raise TrialFailed("ends before it has made one whole cycle of collecting and learning")
        is_first, self._settled = not self._settled, True
        if is_first and stretch and stretch.seconds < LONG_STRETCH_SECONDS and not trial.ended:
            self._spare = stretch
            return None
        spare, self._spare = self._spare, None
        return stretch or spare

    def catch_up(self, position: int) -> None:
        """Costs drift as a run goes on: exploration decays, episodes lengthen, a buffer fills."""
        spent = 0.0
        while self._trial and not self._trial.ended and spent < _CATCH_UP_SECONDS:
            stretch = self._time(self._trial, _SETTLING_SECONDS) if self.position < position * _NEARLY else None
            spent += stretch.seconds if stretch else math.inf

    def close(self) -> None:
        """Its next turn would start the script afresh."""
        self.position = 0
        if self._trial:
            self._trial.close()

    def _time(self, trial: Trial, seconds: float, turn: float = math.inf) -> Stretch | None:
        answer = trial.ask("time", seconds=seconds, turn=turn)
        self.position = answer.position
        work = answer.steps if self._lab.has_steps else answer.updates
        return Stretch(answer.seconds, work, answer.updates, answer.resets, answer.cycles) if work else None


def duel(
    before: Runner, after: Runner, *, same_updates: bool, least_seconds: float = 0.0, must_decide: bool = True
) -> Timing:
    """`same_updates` says that they were proved to make them. Without `must_decide`, a rough figure will do."""
    rounds = [_round(before, after)]
    if timing_of(rounds).gain < _GAIN_BEYOND_DRIFT and rounds[0][0].seconds < _CATCH_UP_SECONDS / 2:
        before.catch_up(after.position)
        after.catch_up(before.position)
        rounds = [_round(before, after)]
    starts = before.starts + after.starts
    next_look = max(least_seconds, _SECONDS_BETWEEN_LOOKS)
    while True:
        spent = sum(stretch.seconds for pair in rounds for stretch in pair)
        if spent >= next_look:
            next_look = spent + _SECONDS_BETWEEN_LOOKS
            timing = timing_of(rounds, same_updates)
            if not must_decide or _is_settled(timing, spent):
                return timing
        rounds.append(_round(after, before)[::-1] if len(rounds) % 2 else _round(before, after))
        if before.starts + after.starts - starts >= _MOST_RESTARTS and len(rounds) >= _LEAST_ROUNDS:
            return timing_of(rounds, same_updates)


def _round(first: Runner, second: Runner) -> tuple[Stretch, Stretch]:
    one = other = None
    while one is None or other is None:
        one = one or first.take_turn(second.position, gives_way=other is None)
        other = other or second.take_turn(first.position, gives_way=one is None)
    return one, other


def _is_settled(timing: Timing, spent: float) -> bool:
    patience = _PROMISING_SECONDS if timing.gain > PLAIN_DIFFERENCE else _DOUBTFUL_SECONDS
    if spent > _MOST_SECONDS or (spent > patience and timing.rounds >= _ENOUGH_ROUNDS):
        return True
    if timing.rounds < _LEAST_ROUNDS and spent < _ENOUGH_SECONDS:
        return False
    precise = timing.high / timing.gain < 1 + _WANTED_PRECISION or spent > _ENOUGH_SECONDS
    return (timing.beyond_noise and precise) or timing.high < SMALLEST_GAIN
