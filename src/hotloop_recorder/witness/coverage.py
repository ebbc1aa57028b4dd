"""Count the user's lines as they run, and note which arms of their conditional expressions were taken."""

from __future__ import annotations

import ast
import linecache
import os
import sys
import threading
from collections import Counter
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from hotloop_recorder.imports import hasten_large_imports, when_imported
from hotloop_recorder.patching import Function, replace

_HAS_COLUMNS = hasattr(CodeType, "co_positions")
_GENERATED = "__autograph_generated"
_MOST_WARM_UP_CALLS = 500  # of one function. Counting lines makes a game in plain Python several times slower.


class Coverage:
    def __init__(self, is_user_file: Callable[[str], bool], on_top_level_line: Callable[[], None]) -> None:
        self.warming_up = True
        self._is_user_file = is_user_file
        self._on_top_level_line = on_top_level_line
        self._lines: Counter[tuple[str, int]] = Counter()
        self._calls: Counter[CodeType] = Counter()
        self._instructions: set[tuple[CodeType, str, int]] = set()
        self._choices: dict[str, set[int] | None] = {}  # a watched file's lines with conditional expressions
        self._origins: dict[tuple[str, int], tuple[str, int]] = {}
        when_imported(
            "tensorflow.python.autograph.impl.api", lambda api: replace(api, "_convert_actual", self._mapping)
        )

    def start(self) -> None:
        hasten_large_imports(without_tracing=True)
        sys._getframe().f_trace_opcodes = True  # Python 3.12 reports none unless a frame asked before tracing began
        sys.settrace(self._on_call)
        threading.settrace(self._on_call)

    def stop(self) -> None:
        sys.settrace(None)
        threading.settrace(None)  # type: ignore[arg-type,unused-ignore]
        frame: FrameType | None = sys._getframe()
        while frame is not None:
            frame.f_trace, frame.f_trace_opcodes = None, False
            frame = frame.f_back

    def results(self) -> dict[str, Any]:
        lines: dict[str, Counter[int]] = {}
        for place, count in list(self._lines.items()):
            file, line = self._origins.get(place, place)
            if _GENERATED not in file:
                lines.setdefault(file, Counter())[line] += count
        spots: dict[str, list[Any]] = {}
        positions: dict[CodeType, list[Any]] = {}
        for code, file, offset in self._instructions:
            if code not in positions:
                positions[code] = list(code.co_positions())  # type: ignore[attr-defined,unused-ignore]
            if None not in positions[code][offset // 2]:
                spots.setdefault(file, []).append(positions[code][offset // 2])
        return {os.path.realpath(file): {"lines": lines[file], "spots": spots.get(file, [])} for file in lines}

    def _on_call(self, frame: FrameType, _event: str, _argument: Any) -> Any:
        file = frame.f_code.co_filename
        try:
            if self._choices[file] is None:
                return None
        except KeyError:
            self._choices[file] = None
            if _GENERATED in file or self._is_user_file(file):
                self._choices[file] = _lines_with_choices(file) if _HAS_COLUMNS and _GENERATED not in file else set()
            return self._on_call(frame, _event, _argument)
        if self.warming_up:
            self._calls[frame.f_code] += 1
            if self._calls[frame.f_code] > _MOST_WARM_UP_CALLS:
                return None
        return self._on_event

    def _on_event(self, frame: FrameType, event: str, _argument: Any) -> Any:
        code = frame.f_code
        if event == "line":
            self._lines[code.co_filename, frame.f_lineno] += 1
            frame.f_trace_opcodes = frame.f_lineno in (self._choices[code.co_filename] or ())
            if code.co_name == "<module>":
                self._on_top_level_line()
        elif event == "opcode":
            self._instructions.add((code, code.co_filename, frame.f_lasti))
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


def _lines_with_choices(file: str) -> set[int]:
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError):
        return set()
    choices = [node for node in ast.walk(tree) if isinstance(node, ast.IfExp)]
    choices_lines = {line for node in choices for line in range(node.lineno, (node.end_lineno or 0) + 1)}
    one_line_ifs = {n.lineno for n in ast.walk(tree) if isinstance(n, ast.If) and n.body[0].lineno == n.lineno}
    return choices_lines | one_line_ifs
