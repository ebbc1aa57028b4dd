"""Compare how well two versions learn, over several seeds, in equal wall time."""

import statistics
from collections.abc import Callable

from hotloop.fix.lab import Lab
from hotloop.fix.results import Learning
from hotloop.fix.version import Version

_LAST_SHARE = 4  # the mean is over the last quarter of the episodes


def compare_learning(lab: Lab, version: Version, seeds: int, seconds: float, doing: Callable[[str], None]) -> Learning:
    learning = Learning(seconds, [], [])
    original = Version(version.originals, version.originals)
    for seed in range(1, seeds + 1):
        for name, contender, scores in (("original", original, learning.before), ("result", version, learning.after)):
            doing(f"Training the {name} for {seconds:g} s with seed {seed} of {seeds}")
            trial = lab.start(contender, seed=seed)
            returns = [value for value in trial.ask("play", seconds=seconds).returns if value is not None]
            trial.close()
            scores.append(statistics.fmean(returns[-max(1, len(returns) // _LAST_SHARE) :]) if returns else None)
    return learning
