"""Train two scripts under several seeds, and compare how soon they reach a return, or what they reach in equal time."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from hotloop.verify.messages import Raced, RacePlan
from hotloop.verify.noise import Ratio, doubt_of
from hotloop.verify.runner import TrialRunner
from hotloop.verify.script import Script
from hotloop.verify.trial import TrialFailed

WINDOW = 20  # episodes, whose mean return must reach the goal

_LAST_SHARE = 4  # a run's final return is the mean over the last quarter of its episodes
_CONFIDENCE = 0.95


@dataclass(frozen=True)
class Race:
    """Each side's runs, one for each seed. With no `goal`, every run lasted `seconds` or ended by itself."""

    goal: float | None
    seconds: float
    first: list[Raced]
    second: list[Raced]

    @property
    def ratio(self) -> Ratio | None:
        """The second side's time to the goal over the first's, with Welch's 95% interval.

        It is None unless every run got there, since leaving out the failures would flatter the side that has them.
        """
        if not all(run.reached for run in (*self.first, *self.second)):
            return None
        logs = [[math.log(run.seconds) for run in side] for side in (self.first, self.second)]
        value = math.exp(statistics.fmean(logs[1]) - statistics.fmean(logs[0]))
        if len(self.first) < 2:
            return Ratio(value, math.inf)
        variances = [statistics.variance(side) / len(side) for side in logs]
        spread = sum(variance**2 for variance in variances) / (len(self.first) - 1)
        freedom = sum(variances) ** 2 / spread if spread else math.inf
        return Ratio(value, doubt_of(math.sqrt(sum(variances)), freedom, _CONFIDENCE))


def race(
    runner: TrialRunner,
    scripts: dict[str, Script],
    goal: float | None,
    seconds: float,
    seeds: int,
    doing: Callable[[str], None],
) -> Race:
    """Run the two named scripts one at a time, as A B B A, so that a drifting machine slows both alike."""
    runs: dict[str, list[Raced]] = {name: [] for name in scripts}
    sides = list(scripts.items())
    for seed in range(1, seeds + 1):
        for name, script in sides if seed % 2 else sides[::-1]:
            doing(f"Training {name} for up to {seconds:g} s with seed {seed} of {seeds}")
            trial = runner.start(script, RacePlan(seconds=seconds, goal=goal, window=WINDOW, seed=seed))
            run = trial.receive(Raced, seconds + 2 * script.job.wait)
            runner.discard(trial)
            if run.crash:
                raise TrialFailed(f"{run.crash} (in {name}, with seed {seed})")
            runs[name].append(run)
    return Race(goal, seconds, *runs.values())


def time_to_goal(runs: Sequence[Raced]) -> Ratio | None:
    """The geometric mean of the runs' seconds with its 95% interval, or None unless all of them reached the goal."""
    if not all(run.reached for run in runs):
        return None
    logs = [math.log(run.seconds) for run in runs]
    doubt = math.inf
    if len(logs) > 1:
        doubt = doubt_of(statistics.stdev(logs) / math.sqrt(len(logs)), len(logs) - 1, _CONFIDENCE)
    return Ratio(math.exp(statistics.fmean(logs)), doubt)


def final_return(run: Raced) -> float | None:
    """The mean return of the last quarter of a run's episodes, or None if no episode ended."""
    returns = [total for _, _, total in run.episodes]
    return statistics.fmean(returns[-max(1, len(returns) // _LAST_SHARE) :]) if returns else None


def curve_of(run: Raced) -> list[tuple[float, int, float]]:
    """The seconds and the steps at each episode's end, with the mean return of the last `WINDOW` episodes."""
    returns = [total for _, _, total in run.episodes]
    return [
        (seconds, steps, statistics.fmean(returns[max(0, index + 1 - WINDOW) : index + 1]))
        for index, (seconds, steps, _) in enumerate(run.episodes)
    ]
