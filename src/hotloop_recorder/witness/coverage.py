"""Note which of the user's lines run, and which ways their conditions went."""

from __future__ import annotations

import os
import sys
import threading
from collections import Counter
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from hotloop_recorder.frames import stop_tracing
from hotloop_recorder.imports import hasten_large_imports, when_imported
from hotloop_recorder.patching import Function, replace
from hotloop_recorder.witness import instrument

_GENERATED = "__autograph_generated"
_MOST_WARM_UP_CALLS = 500  # of one function. Counting lines makes a game in plain Python several times slower.


class Coverage:
    """For each line, the first and the last position at which it ran."""

    def __init__(self, is_user_file: Callable[[str], bool], on_top_level_line: Callable[[], None]) -> None:
        self.is_warming_up = True
        self.position = 0
        self.outcomes: set[tuple[int, bool]] = set()  # each condition's site, with a way that it went
        self._is_user_file = is_user_file
        self._on_top_level_line = on_top_level_line
        self._first: dict[tuple[str, int], int] = {}
        self._last: dict[tuple[str, int], int] = {}
        self._calls: Counter[CodeType] = Counter()
        self._is_watched: dict[str, bool] = {}
        self._origins: dict[tuple[str, int], tuple[str, int]] = {}
        when_imported(
            "tensorflow.python.autograph.impl.api", lambda api: replace(api, "_convert_actual", self._mapping)
        )

    def start(self) -> None:
        hasten_large_imports(without_tracing=True)
        sys.settrace(self._on_call)
        threading.settrace(self._on_call)

    def stop(self) -> None:
        stop_tracing()
        threading.settrace(None)  # type: ignore[arg-type,unused-ignore]

    def results(self) -> dict[str, Any]:
        """The lines and the conditions of each file, by its real path."""
        files: dict[str, Any] = {}
        for place, first in list(self._first.items()):
            file, line = self._origins.get(place, place)
            if _GENERATED not in file:
                files.setdefault(file, {"lines": {}, "outcomes": []})["lines"][line] = (first, self._last[place])
        for index, outcome in list(self.outcomes):
            site = instrument.sites[index]
            if site.file in files:
                files[site.file]["outcomes"].append((site.line, site.column, outcome))
        return {os.path.realpath(file): covered for file, covered in files.items()}

    def _on_call(self, frame: FrameType, _event: str, _argument: Any) -> Any:
        file = frame.f_code.co_filename
        try:
            if not self._is_watched[file]:
                return None
        except KeyError:
            self._is_watched[file] = _GENERATED in file or self._is_user_file(file)
            return self._on_call(frame, _event, _argument)
        if self.is_warming_up:
            self._calls[frame.f_code] += 1
            if self._calls[frame.f_code] > _MOST_WARM_UP_CALLS:
                return None
        return self._on_event

    def _on_event(self, frame: FrameType, event: str, _argument: Any) -> Any:
        if event == "line":
            place = (frame.f_code.co_filename, frame.f_lineno)
            self._last[place] = self.position
            self._first.setdefault(place, self.position)
            if frame.f_code.co_name == "<module>":
                self._on_top_level_line()
        return self._on_event

    def _mapping(self, convert: Function) -> Function:
        """`tf.function` runs a translation of the user's function, whose lines stand for theirs."""

        def wrapper(*args: Any, **kwargs: Any) -> Any:
            converted = convert(*args, **kwargs)
            for place, origin in getattr(converted, "ag_source_map", {}).items():
                if self._is_user_file(origin.loc.filename):
                    self._origins[place.filename, place.lineno] = (origin.loc.filename, origin.loc.lineno)
            return converted

        return wrapper
