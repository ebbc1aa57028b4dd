"""The quantiles of Student's t distribution. SciPy would add 100 MB for this."""

import math
from functools import cache

_MOST_DEGREES = 10_000  # beyond which the factor changes only in its fourth digit


def t_factor(degrees: float, confidence: float) -> float:
    """Return how many standard errors a two-sided interval reaches on each side. Degrees of freedom round down."""
    return _solve(int(min(max(1, degrees), _MOST_DEGREES)), confidence)


@cache
def _solve(degrees: int, confidence: float) -> float:
    low, high = 0.0, math.pi / 2
    for _ in range(45):
        angle = (low + high) / 2
        low, high = (angle, high) if _coverage(angle, degrees) < confidence else (low, angle)
    return math.sqrt(degrees) * math.tan(low)


def _coverage(angle: float, degrees: int) -> float:
    """Return the chance that |t| < sqrt(degrees) * tan(angle), which is a finite series in the cosine."""
    cosine, total = math.cos(angle), 0.0
    term = cosine if degrees % 2 else 1.0
    for power in range(degrees % 2, degrees - 1, 2):
        total += term
        term *= cosine**2 * (power + 1) / (power + 2)
    return (angle + math.sin(angle) * total) * 2 / math.pi if degrees % 2 else math.sin(angle) * total
