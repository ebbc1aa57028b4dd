"""Pair the lines of two programs, which may be one program before and after an edit, or two unrelated ones."""

import difflib
import itertools
import os
from collections.abc import Collection, Iterator, Sequence

from hotloop.compare.side import Place
from hotloop.source.program import Program

_ALIKE = 0.7
_MOST_LINES = 200  # of the costliest, which are searched for look-alikes


def matched_lines(a: Program, b: Program, in_a: Collection[Place], in_b: Collection[Place]) -> dict[Place, Place]:
    """Return B's line for each of A's that has one. `in_a` and `in_b` are the lines that cost time, costliest first."""
    pairs: dict[Place, Place] = {}
    for first, second in _matched_files(a, b):
        before, after = ([line.strip() for line in lines] for lines in (a.lines[first], b.lines[second]))
        for old, new, length in difflib.SequenceMatcher(None, before, after).get_matching_blocks():
            pairs.update({(first, old + shift): (second, new + shift) for shift in range(1, length + 1)})

    taken = set(pairs.values())
    left = [place for place in in_a if place not in pairs][:_MOST_LINES]
    right = [place for place in in_b if place not in taken][:_MOST_LINES]
    scored = [(_likeness(a.text(*old), b.text(*new)), old, new) for old, new in itertools.product(left, right)]
    for likeness, old_place, new_place in sorted(scored, key=lambda row: -row[0]):
        if likeness >= _ALIKE and old_place not in pairs and new_place not in taken:
            pairs[old_place] = new_place
            taken.add(new_place)
    return pairs


def _matched_files(a: Program, b: Program) -> Iterator[tuple[str, str]]:
    """Pair the files that share the most lines. A tie goes to those with the same name."""
    scored = [
        (_shared(a.lines[old], b.lines[new]), os.path.basename(old) == os.path.basename(new), old, new)
        for old, new in itertools.product(a.lines, b.lines)
    ]
    left, right = set(a.lines), set(b.lines)
    for *_, old, new in sorted(scored, reverse=True):
        if old in left and new in right:
            left.remove(old)
            right.remove(new)
            yield old, new


def _shared(first: Sequence[str], second: Sequence[str]) -> int:
    return len(set(first) & set(second))


def _likeness(first: str, second: str) -> float:
    matcher = difflib.SequenceMatcher(None, first.strip()[:200], second.strip()[:200])
    return matcher.ratio() if matcher.quick_ratio() >= _ALIKE else 0.0
