"""The A/B timer. It runs two scripts in turns, a moment each, so that a busy or drifting machine slows both alike."""

import math
from typing import Protocol

from hotloop.verify.messages import Interval, Timed, TimePlan, Turn
from hotloop.verify.noise import Ratio
from hotloop.verify.runner import TrialRunner
from hotloop.verify.script import Script
from hotloop.verify.timing import LONG_INTERVAL_SECONDS, Round, Timing, gain_within_pair, timing_of
from hotloop.verify.trial import Trial, TrialFailed

_MOST_PAIRS = 3
_TURN_SECONDS = 0.07  # the shorter the turns, the more of the machine's load falls on both alike
_OVERTIME_SECONDS = 0.1  # to finish a cycle, before the rival has a turn
_WARM_UP_SECONDS = 0.25
_WARM_UP_CYCLES, _LONGEST_WARM_UP_SECONDS = 20, 1.5  # a compiler or `capture` works during the first calls
_LONGER_WHEN_BEHIND, _BEHIND = 3, 0.85

_SECONDS_BETWEEN_LOOKS = 2.0
_LEAST_ROUNDS, _ENOUGH_ROUNDS = 5, 10
_ENOUGH_SECONDS, _LONGEST_SECONDS, _LONGEST_WITH_FEW_ROUNDS = 6.0, 12.0, 40.0
_LONGER_THAN_ANY = 3
_MOST_RESTARTS = 6  # of scripts that are over in a moment, and so spend their time starting
_PRECISE, _PRECISE_ENOUGH_IF_CLEAR = 1.04, 1.15


class Contestant(Protocol):
    """One side of a timing."""

    @property
    def position(self) -> int: ...

    @property
    def starts(self) -> int: ...

    def start(self) -> None:
        """Start its process if it has none. That runs up to its first cycle by itself, and then stands still."""

    def wait_until_ready(self) -> None:
        """Wait until it stands still."""

    def take_turn(self, is_behind: bool, gives_way: bool) -> Interval | None:
        """Return an interval of whole cycles, or None if it needs another turn to finish one."""

    def close(self) -> None:
        """End its process. The next turn starts a new one."""


class TimedScript:
    """A script that can be timed again and again. If it comes to its end, it is started afresh."""

    def __init__(self, runner: TrialRunner, script: Script) -> None:
        self.position = self.starts = 0
        self._runner = runner
        self._script = script
        self._trial: Trial | None = None
        self._warm_up: list[Interval] = []
        self._is_ready = self._is_warm = False

    def start(self) -> None:
        if self._trial is None:
            self._trial, self._warm_up = self._runner.start(self._script, TimePlan()), []
            self._is_ready = self._is_warm = False
            self.starts += 1

    def wait_until_ready(self) -> None:
        if not self._is_ready:
            self._is_ready = True
            self._warming_up(None, self._answer().ended)

    def take_turn(self, is_behind: bool, gives_way: bool) -> Interval | None:
        """The side that is behind takes longer turns, so that both stay at the same stage of training."""
        self.start()
        self.wait_until_ready()
        assert self._trial
        seconds = _TURN_SECONDS * (_LONGER_WHEN_BEHIND if is_behind else 1) if self._is_warm else _WARM_UP_SECONDS
        self._trial.send(Turn(seconds, seconds + _OVERTIME_SECONDS if gives_way else None))
        answer = self._answer()
        interval = answer.interval if answer.interval and answer.interval.work else None
        return interval if self._is_warm else self._warming_up(interval, answer.ended)

    def close(self) -> None:
        if self._trial:
            self._runner.discard(self._trial)
        self._trial, self.position = None, 0

    def _answer(self) -> Timed:
        assert self._trial
        answer = self._trial.receive(Timed, 2 * self._script.job.wait)
        if answer.ended:
            self.close()
        if answer.crash:
            raise TrialFailed(str(answer.crash))
        self.position = 0 if answer.ended else answer.position
        return answer

    def _warming_up(self, interval: Interval | None, has_ended: bool) -> Interval | None:
        """Discard the first intervals, which pay for lazy set-up, unless they are all that there is."""
        self._warm_up += [interval] if interval else []
        if has_ended and not self._warm_up:
            raise TrialFailed("ends before it has made one whole cycle of collecting and learning")
        cycles = sum(each.cycles for each in self._warm_up)
        seconds = sum(each.seconds for each in self._warm_up)
        self._is_warm = cycles >= _WARM_UP_CYCLES or seconds >= _LONGEST_WARM_UP_SECONDS
        is_one_long_cycle = interval and interval.cycles == 1 and interval.seconds >= LONG_INTERVAL_SECONDS
        return self._warm_up[-1] if has_ended or is_one_long_cycle else None


def time_in_turns(
    before: Contestant,
    after: Contestant,
    *,
    same_updates: bool = False,
    threshold: float | None = 1.0,
    least_seconds: float = 0.0,
) -> Timing:
    """Measure how much faster `after` is. Both are closed at the end.

    New pairs of processes are timed while that may yet show on which side of `threshold` the gain lies. With no
    threshold, one pair gives the figure.
    """
    pairs: list[list[Round]] = []
    while True:
        try:
            pairs.append(_time_one_pair(before, after, same_updates, threshold or 1.0, least_seconds))
        finally:
            before.close()
            after.close()
        timing = timing_of(pairs, same_updates)
        if threshold is None or not _could_decide(timing, threshold, len(pairs)):
            return timing


def _could_decide(timing: Timing, threshold: float, pairs: int) -> bool:
    """Whether the gain is undecided, and would be about decided if the remaining pairs gave the same."""
    distance, margin = abs(math.log(timing.gain / threshold)), math.log(timing.gain / timing.low)
    if distance > margin or pairs >= _MOST_PAIRS:
        return False
    return distance > margin * math.sqrt(pairs / _MOST_PAIRS) / 2


def _time_one_pair(
    before: Contestant, after: Contestant, same_updates: bool, threshold: float, least_seconds: float
) -> list[Round]:
    for side in (before, after):
        side.start()
    for side in (before, after):
        side.wait_until_ready()
    rounds: list[Round] = []
    starts = before.starts + after.starts
    next_look = max(least_seconds, _SECONDS_BETWEEN_LOOKS)
    while True:
        is_swapped = len(rounds) % 2 == 1
        first, second = (after, before) if is_swapped else (before, after)
        if (latest := _round(first, second, _most_turns_after(rounds))) is None:
            return rounds
        rounds.append(latest[::-1] if is_swapped else latest)
        spent = sum(interval.seconds for each in rounds for interval in each)
        if spent >= next_look:
            next_look = spent + _SECONDS_BETWEEN_LOOKS
            if _is_settled(gain_within_pair(rounds, same_updates), threshold, len(rounds), spent):
                return rounds
        if before.starts + after.starts - starts >= _MOST_RESTARTS and len(rounds) >= _LEAST_ROUNDS:
            return rounds


def _most_turns_after(rounds: list[Round]) -> float:
    """Once a few rounds are in, a cycle that runs on and on is not waited for. Its episode may never end."""
    if len(rounds) < _LEAST_ROUNDS:
        return math.inf
    longest = max(interval.seconds for each in rounds for interval in each)
    return max(_ENOUGH_SECONDS, _LONGER_THAN_ANY * longest) / (_TURN_SECONDS + _OVERTIME_SECONDS)


def _round(first: Contestant, second: Contestant, most_turns: float) -> Round | None:
    one = other = None
    turns, has_limit = 0, most_turns < math.inf
    while one is None or other is None:
        if (turns := turns + 1) > most_turns:
            return None
        one = one or first.take_turn(first.position < second.position * _BEHIND, has_limit or other is None)
        other = other or second.take_turn(second.position < first.position * _BEHIND, has_limit or one is None)
    return one, other


def _is_settled(gain: Ratio, threshold: float, rounds: int, spent: float) -> bool:
    """Whether timing this pair for longer would tell little more."""
    if spent > (_LONGEST_SECONDS if rounds >= _ENOUGH_ROUNDS else _LONGEST_WITH_FEW_ROUNDS):
        return True
    if rounds < _LEAST_ROUNDS and spent < _ENOUGH_SECONDS:
        return False
    is_clear = Ratio(gain.value, gain.doubt * _PRECISE_ENOUGH_IF_CLEAR).differs_from(threshold)
    return gain.doubt < _PRECISE or (is_clear and (gain.doubt < _PRECISE_ENOUGH_IF_CLEAR or spent > _ENOUGH_SECONDS))
