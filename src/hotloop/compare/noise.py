"""Tell a difference in speed from the noise.

Two runs of one script differ by more than two stretches of one run do: each process has its own seed, memory layout and
neighbours. So the doubt comes from whole runs, wherever there are several.
"""

import math
import statistics
from collections.abc import Sequence

from hotloop.verify.noise import Ratio

# Student's t at 99%, two-sided, by degrees of freedom. It is stricter than usual because we look after every round.
_T = {1: 63.7, 2: 9.92, 3: 5.84, 4: 4.6, 5: 4.03, 6: 3.71, 8: 3.36, 10: 3.17, 14: 2.98, 20: 2.85, 40: 2.7}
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
    return math.exp(min(20.0, error * _T[max(known for known in _T if known <= freedom)]))
