"""Count the user's lines as they run, and note what the names on each line hold and what its calls return."""

from __future__ import annotations

import os
import sys
from collections import Counter
from collections.abc import Callable
from types import FrameType
from typing import Any

from hotloop_recorder.detail.values import call_entering, describe, describe_call, values_on_line
from hotloop_recorder.frames import frames_from, stop_tracing
from hotloop_recorder.recorder import Recorder
from hotloop_recorder.user_code import is_recorder_file, library_path

_LOOKS_PER_LINE = 3
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")  # their passes are not runs of their line
_MOST_LIBRARY_FUNCTIONS = 400

_Line = tuple[str, int]


class _Counts:
    """What ran in the intervals of one kind."""

    def __init__(self) -> None:
        self.lines: Counter[_Line] = Counter()
        self.lambdas: Counter[_Line] = Counter()
        self.library_calls: Counter[tuple[str, str, int]] = Counter()

    def add(self, other: _Counts) -> None:
        self.lines.update(other.lines)
        self.lambdas.update(other.lambdas)
        self.library_calls.update(other.library_calls)


class Tracer:
    """An `Instrument` that works through `sys.settrace`. It also calls the probes' call watchers."""

    name = "Tracer"

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._is_user_file = recorder.user_code.has_file
        self._watchers = recorder.instruments.call_watchers
        self._current = _Counts()
        self._counts: dict[str, _Counts] = {}
        self._looks: Counter[_Line] = Counter()
        self._values: dict[_Line, dict[str, Any]] = {}
        self._watched: tuple[FrameType, Callable[[Any], None]] | None = None
        self._looking: dict[FrameType, dict[str, Any]] = {}  # the values on each frame's line, during a look
        self._awaited: dict[FrameType, tuple[_Line, str, list[dict[str, Any]]]] = {}
        self._on = False

    def open(self) -> bool:
        if sys.gettrace() is not None and self._recorder.settings.full:  # a shortened run is about to end anyway
            self._recorder.write("guarded", kind="tracer", text="sys.settrace")
            return False  # a debugger or a coverage tool is there
        self._on = True
        for frame in frames_from(sys._getframe()):
            if self._is_user_file(frame.f_code.co_filename):
                frame.f_trace = self._on_event
        sys.settrace(self._on_call)
        return True

    def pause(self) -> None:
        self._on, self._watched = False, None
        stop_tracing()
        self._looking.clear()
        self._awaited.clear()

    def mark(self, interval: str) -> None:
        self._counts.setdefault(interval, _Counts()).add(self._current)
        self._current = _Counts()

    def results(self) -> dict[str, dict[str, Any]]:
        return {
            interval: {"lines": self._line_rows(counts), "library_calls": self._library_rows(counts)}
            for interval, counts in self._counts.items()
        }

    def _line_rows(self, counts: _Counts) -> list[dict[str, Any]]:
        """A lambda's calls stand for its line only if that line did not run itself, as one that set up a callback."""
        rows = []
        for (file, line), runs in counts.lines.items():
            self._recorder.stacks.add_source(file)
            if not any(other.lines[file, line] for other in self._counts.values()):
                runs = counts.lambdas[file, line]
            rows.append({"file": os.path.abspath(file), "line": line, "runs": runs, "values": self._values[file, line]})
        return rows

    def _library_rows(self, counts: _Counts) -> list[dict[str, Any]]:
        return [
            {"file": library_path(file), "function": function, "line": line, "calls": calls}
            for (file, function, line), calls in counts.library_calls.most_common(_MOST_LIBRARY_FUNCTIONS)
        ]

    def _on_call(self, frame: FrameType, _event: str, _argument: Any) -> Any:
        if not self._on:
            return None
        code = frame.f_code
        is_users = self._is_user_file(code.co_filename)
        if not is_users and not is_recorder_file(code.co_filename):
            self._current.library_calls[code.co_filename, code.co_name, code.co_firstlineno] += 1
        if self._looking and (caller := frame.f_back) and caller in self._looking:
            with self._recorder.shielded():
                if call := call_entering(frame, self._looking[caller]):
                    self._awaited[frame] = ((caller.f_code.co_filename, caller.f_lineno), *call)
                    frame.f_trace_lines = is_users
        if code.co_name in self._watchers and (self._watched is None or code.co_name == "__torch_function__"):
            with self._recorder.shielded():
                for watcher in self._watchers[code.co_name]:
                    if on_return := watcher(frame):
                        self._watched = (frame, on_return)
                        frame.f_trace_lines = is_users
                        return self._on_event
        return self._on_event if is_users or frame in self._awaited else None

    def _on_event(self, frame: FrameType, event: str, argument: Any) -> Any:
        if event == "line" and frame.f_lineno:
            key = (frame.f_code.co_filename, frame.f_lineno)
            function = frame.f_code.co_name
            self._current.lines[key] += function not in _COMPREHENSIONS and function != "<lambda>"
            if function == "<lambda>":
                self._current.lambdas[key] += 1
            self._looking.pop(frame, None)
            if self._looks[key] < _LOOKS_PER_LINE:
                self._looks[key] += 1
                values = self._values.setdefault(key, {})
                with self._recorder.shielded():
                    self._looking[frame] = values_on_line(frame)
                    for path, value in self._looking[frame].items():
                        seen = describe(value)
                        # A running total that is back at 0, as an episode begins, will have its graph again.
                        if seen["type"] != "number" or not values.get(path, seen).get("graph"):
                            values[path] = seen
        elif event == "return":
            self._on_return(frame, argument)
        return self._on_event if self._on else None

    def _on_return(self, frame: FrameType, result: Any) -> None:
        self._looking.pop(frame, None)
        if frame in self._awaited:
            key, path, arguments = self._awaited.pop(frame)
            with self._recorder.shielded():
                self._values.setdefault(key, {})[f"{path}()"] = describe_call(result, arguments)
        if self._watched and self._watched[0] is frame:
            on_return, self._watched = self._watched[1], None
            with self._recorder.shielded():
                on_return(result)
