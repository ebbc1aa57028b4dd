"""Add up rows that share a key, separately for each kind of stretch."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Any


class Tally:
    def __init__(self) -> None:
        self._current: list[tuple[Hashable, list[Any]]] = []
        self._stretches: dict[str, list[tuple[Hashable, list[Any]]]] = {}

    def add(self, key: Hashable, *amounts: Any) -> list[Any]:
        """Returns the amounts, which the caller may still correct."""
        row = list(amounts)
        self._current.append((key, row))
        return row

    def mark(self, stretch: str) -> None:
        self._stretches.setdefault(stretch, []).extend(self._current)
        self._current = []

    def tables(self, *columns: str) -> Iterator[tuple[str, list[dict[str, Any]]]]:
        """For each stretch, its rows as dictionaries: the key's parts and then the sums, under these column names."""
        stretches, self._stretches = self._stretches, {}
        for stretch, rows in stretches.items():
            sums: dict[Any, list[Any]] = {}
            for key, amounts in rows:
                sums[key] = [a + b for a, b in zip(sums.get(key, [0] * len(amounts)), amounts)]
            yield stretch, [dict(zip(columns, (*key, *amounts))) for key, amounts in sums.items()]
