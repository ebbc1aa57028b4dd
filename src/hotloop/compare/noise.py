"""Tell a difference in speed from the noise.

Two runs of one script differ by more than two stretches of one run do: each process has its own seed, memory layout and
neighbours. So the doubt comes from whole runs, wherever there are several.
"""

import math
import statistics
from collections.abc import Sequence

from hotloop.verify.noise import Ratio, doubt_of

_CONFIDENCE = 0.99  # stricter than usual, because we look after every round
_LEAST_DOUBT = 1.02
_LEAST_DOUBT_OF_ONE_RUN = 1.1
_DOUBT_OF_ONE_CYCLE = 1.5


def ratio_of_runs(a: Sequence[float], b: Sequence[float]) -> Ratio:
    """Return B's time over A's, from the costs in at least two runs of each."""
    return Ratio(statistics.fmean(b) / statistics.fmean(a), max(_LEAST_DOUBT, _doubt(a, b)))


def ratio_of_parts(value: float, a: Sequence[float], b: Sequence[float]) -> Ratio:
    """Where a side has one run, its stretches stand in for runs, and a small difference is never trusted."""
    doubt = _doubt(a, b) if min(len(a), len(b)) > 1 else _DOUBT_OF_ONE_CYCLE
    return Ratio(value, max(_LEAST_DOUBT_OF_ONE_RUN, doubt))


def _doubt(*samples: Sequence[float]) -> float:
    error = math.sqrt(sum(statistics.variance(map(math.log, costs)) / len(costs) for costs in samples))
    freedom = sum(len(costs) - 1 for costs in samples)
    return doubt_of(error, freedom, _CONFIDENCE)
