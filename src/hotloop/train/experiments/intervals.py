"""Confidence intervals for a mean, by Student's t."""

import math
import statistics
from collections.abc import Sequence

from hotloop.students_t import t_factor
from hotloop.train.run.display import format_return

CONFIDENCE = 0.95

Interval = tuple[float, float]


def mean_interval(values: Sequence[float]) -> Interval | None:
    """Return the mean's confidence interval, or None for a single value, which says nothing of the spread."""
    if len(values) < 2:
        return None
    mean = statistics.fmean(values)
    margin = t_factor(len(values) - 1, CONFIDENCE) * statistics.stdev(values) / math.sqrt(len(values))
    return mean - margin, mean + margin


def format_interval(interval: Interval) -> str:
    return " to ".join(map(format_return, interval))
