"""Decide whether two runs made the same updates, within rounding.

Each quantity has two bounds. Rounding now and then tips a ReLU or a maximum the other way, which moves one update's
gradient far more than it moves a number, so most updates must keep to the tight bound and all of them to the loose one.
"""

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hotloop.fix.answers import Mark
from hotloop.text import plural


class _Bounds(NamedTuple):
    name: str
    usual: float
    worst: float


_BOUNDS = {
    "losses": _Bounds("losses", 2e-5, 1e-3),
    "gradients": _Bounds("gradients", 1e-4, 5e-2),
    "optimizer": _Bounds("optimizer state", 1e-4, 5e-2),
    "counters": _Bounds("optimizer state", 1e-6, 1e-6),
    # These two are relative to the update, not to the weights. Adam magnifies rounding where a gradient is near zero.
    "weights": _Bounds("weights", 1e-2, 0.3),
    "targets": _Bounds("target networks", 1e-3, 5e-2),
    "arrays": _Bounds("arrays", 1e-5, 1e-3),
}
_STORAGE_ROUNDING = 2e-7  # of a weight's own size, which float32 loses whatever the update
_LOSS_ROUNDING = 3e-7  # a loss made of terms that cancel is known no better than this
_TRAJECTORY_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Agreement:
    compared: tuple[str, ...]  # the quantities that both runs showed
    largest_loss_error: float | None


class Different(Exception):
    """The message says what differs, and where."""


class _Error(NamedTuple):
    relative: float
    mark: Mark
    detail: str


def check_equal(
    marks: Sequence[Mark],
    expected_marks: Sequence[Mark],
    trajectory: Sequence[list[float]],
    expected_trajectory: Sequence[list[float]],
) -> Agreement:
    parted_at, parting = min(
        [*_first_other_step(trajectory, expected_trajectory), *_first_other_count(marks, expected_marks)],
        default=(math.inf, ""),
    )
    errors = _errors([mark for mark in marks if mark.gaps is not None and mark.steps < parted_at])
    problems = [problem for kind in _BOUNDS for problem in _beyond_bounds(_BOUNDS[kind], errors.get(kind, []))]
    if problems or parting:
        raise Different(min(problems, key=lambda problem: problem[0])[1] if problems else parting)
    names = [_BOUNDS[kind].name for kind in _BOUNDS if kind in errors] + ["actions", "observations"] * bool(trajectory)
    largest = max((error.relative for error in errors.get("losses", ())), default=None)
    return Agreement(tuple(dict.fromkeys(names)), largest)


def _first_other_step(ours: Sequence[list[float]], theirs: Sequence[list[float]]) -> Iterator[tuple[float, str]]:
    for step, (one, other) in enumerate(zip(ours, theirs, strict=False), start=1):
        if one != other and (len(one) != len(other) or not all(map(_close, one, other))):
            yield step, f"the action or the observation differs at step {step:,}"
            return
    if len(ours) < len(theirs):
        yield len(ours) + 1, f"it ends after {len(ours):,} steps, where the original goes on"


def _close(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=_TRAJECTORY_TOLERANCE, abs_tol=_TRAJECTORY_TOLERANCE)


def _first_other_count(marks: Sequence[Mark], expected: Sequence[Mark]) -> Iterator[tuple[float, str]]:
    ours, theirs = ({mark.steps: mark.updates for mark in run if mark.after == "step"} for run in (marks, expected))
    made = wanted = 0
    for step in sorted(ours.keys() | theirs.keys()):
        made, wanted = ours.get(step, made), theirs.get(step, wanted)
        if made != wanted and step <= max(theirs, default=0):
            yield step, f"it has made {plural(made, 'update')} by step {step:,}, where the original has made {wanted:,}"
            return


def _errors(marks: Sequence[Mark]) -> dict[str, list[_Error]]:
    errors: dict[str, list[_Error]] = {}
    usual_loss = statistics.median([abs(loss) for mark in marks for loss in mark.expected] or [0.0])
    sizes = [mark.gaps["gradients"].size for mark in marks if mark.gaps and "gradients" in mark.gaps]
    usual_gradient = statistics.median(sizes or [0.0])
    for mark in marks:
        for ours, theirs in _paired_losses(mark):
            relative = _ratio(abs(ours - theirs) - _LOSS_ROUNDING, max(abs(theirs), usual_loss))
            errors.setdefault("losses", []).append(_Error(relative, mark, f"{ours:.7g} against {theirs:.7g}"))
        for kind, gap in (mark.gaps or {}).items():
            rounding = _STORAGE_ROUNDING * gap.size if kind in ("weights", "targets") else 0.0
            relative = _ratio(gap.gap - rounding, max(gap.change, usual_gradient if kind == "gradients" else 0.0))
            errors.setdefault(kind, []).append(_Error(relative, mark, f"most in {gap.widest}"))
    return errors


def _paired_losses(mark: Mark) -> list[tuple[float, float]]:
    """Several backward passes that add to one gradient are the same as one pass through their sum."""
    if len(mark.losses) == len(mark.expected):
        return list(zip(mark.losses, mark.expected, strict=True))
    return [(sum(mark.losses), sum(mark.expected))]


def _ratio(gap: float, scale: float) -> float:
    return 0.0 if gap <= 0 else gap / max(scale, gap)


def _beyond_bounds(bounds: _Bounds, errors: list[_Error]) -> Iterator[tuple[tuple[int, int], str]]:
    usually_beyond = 2 * sum(error.relative > bounds.usual for error in errors) > len(errors)
    for error in errors:
        if error.relative > (bounds.usual if usually_beyond else bounds.worst):
            mark = error.mark
            where = f"update {mark.updates:,}" if mark.updates else f"step {mark.steps:,}"
            verb = "differ" if bounds.name.endswith("s") else "differs"
            amount = f"{100 * error.relative:.2g}%" if error.relative < 0.99 else "100%"
            yield (mark.steps, mark.updates), f"the {bounds.name} {verb} by {amount} at {where} ({error.detail})"
            return
