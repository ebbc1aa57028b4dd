"""Read the pattern of a regression's targets. The values themselves never leave the script's process."""

from __future__ import annotations

from collections.abc import Sequence

_FEWEST_ROWS = 8


def zeroes_untaken_actions(predictions: Sequence[Sequence[float]], targets: Sequence[Sequence[float]]) -> bool:
    """Whether each target row is zero but for one entry, while the predictions are not masked to match."""
    if len(targets) < _FEWEST_ROWS or len(targets[0]) < 2 or not any(map(any, targets)):
        return False
    return all(sum(map(bool, row)) <= 1 for row in targets) and any(sum(map(bool, row)) > 1 for row in predictions)
