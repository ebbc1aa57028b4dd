"""Tell a difference in speed from the noise, for two processes that take turns.

There are two kinds of noise. Within one pair of processes, the machine's load comes and goes. And each process has its
own luck, in its memory layout and the core that it lands on, which lasts for as long as it runs. Timing one pair for
longer removes only the first kind, so a small difference needs several pairs.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from hotloop.students_t import t_factor

_LUCK_OF_A_PAIR = 0.04  # the standard deviation of the log of the ratio, between two processes of one script
_LARGEST_LOG = 20.0
_CONFIDENCE = 0.98  # stricter than usual, because we look several times
_NORMAL_QUANTILE = 2.33  # at that confidence


@dataclass(frozen=True)
class Ratio:
    """A measured ratio of two speeds or times. The true one lies between `low` and `high`."""

    value: float
    doubt: float  # a factor of 1 or more

    @property
    def low(self) -> float:
        return self.value / self.doubt

    @property
    def high(self) -> float:
        return self.value * self.doubt

    def differs_from(self, other: float = 1.0) -> bool:
        return not self.low <= other <= self.high


def doubt_of(standard_error: float, freedom: float, confidence: float = _CONFIDENCE) -> float:
    """Turn the standard error of a logarithm, with its degrees of freedom, into a factor."""
    return math.exp(min(_LARGEST_LOG, standard_error * t_factor(freedom, confidence)))


def over_pairs(ratios: Sequence[Ratio]) -> Ratio:
    """Combine the ratios from one or more pairs of processes, each with the doubt that is due to the machine's load.

    With no such doubt, one pair is trusted to within 10%, two to within 7% and three to within 6%, or less closely if
    they disagree by more than luck usually does.
    """
    logs = [math.log(ratio.value) for ratio in ratios]
    from_load = math.hypot(*(math.log(ratio.doubt) for ratio in ratios)) / len(ratios)
    from_luck = _NORMAL_QUANTILE * _LUCK_OF_A_PAIR / math.sqrt(len(ratios))
    from_spread = _NORMAL_QUANTILE * statistics.stdev(logs) / math.sqrt(len(ratios)) if len(ratios) > 1 else 0.0
    margin = max(math.hypot(from_load, from_luck), from_spread)
    return Ratio(math.exp(statistics.fmean(logs)), math.exp(min(_LARGEST_LOG, margin)))
