"""Number call stacks, so that a sample or an operator is stored as one integer.

A node is a frame under a parent node. The user's frames keep their line; a library's keep only their function.
"""

from __future__ import annotations

import _thread
import linecache
import os
from types import CodeType, FrameType
from typing import Any

from hotloop_recorder.slide import begins_formatting, earlier_lines
from hotloop_recorder.spool import Spool
from hotloop_recorder.user_code import UserCode, is_recorder_file, library_path

ROOT = -1
_HIDDEN = -1
_MOST_FRAMES = 200
_LARGEST_SOURCE = 2_000_000


class Stacks:
    def __init__(self, user_code: UserCode, spool: Spool) -> None:
        self._user_code = user_code
        self._spool = spool
        self._environment_codes: dict[int, CodeType] = {}
        self.floor: FrameType | None = None  # it and its callers are left out
        self.restart()

    def restart(self) -> None:
        self._lock: Any = _thread.RLock()
        self._codes: list[CodeType] = []  # keeps each id in the tables below from being reused
        self._frame_at: dict[tuple[int, int], int] = {}
        self._slides: dict[tuple[int, int, bool], list[int]] = {}
        self._frames: dict[tuple[str, str, int, bool], int] = {}
        self._nodes: dict[tuple[int, int], int] = {}
        self._new_frames: list[tuple[str, str, int, bool]] = []
        self._new_nodes: list[tuple[int, int]] = []
        self._sources: set[str] = set()
        self._environment_frames: set[int] = set()
        self._formatting: dict[tuple[int, int], bool] = {}
        self._last_sample: list[int] = []
        self._frame_list: list[tuple[str, str, int, bool]] = []
        self._turn = 0

    def mark_as_environment(self, function: Any) -> None:
        if code := getattr(function, "__code__", None):
            self._environment_codes[id(code)] = code
            self._frame_at.clear()

    def interrupted(self) -> bool:
        """Whether this thread is halfway through changing the tables, as a signal handler may find it."""
        return bool(self._lock._is_owned())

    def node(self, frame: FrameType | None) -> int:
        return self._intern(self._walk(frame))

    def sampled_node(self, frame: FrameType) -> tuple[int, bool]:
        """The node of a frame that was interrupted late (see `slide`), and whether it is inside an environment."""
        code = frame.f_code  # a comprehension or a lambda spends all its time on its first line
        entered = frame.f_lineno == code.co_firstlineno and code.co_name[0] != "<" and frame.f_back is not None
        if entered:
            frame = frame.f_back  # type: ignore[assignment]
        path = self._walk(frame)
        in_environment = not self._environment_frames.isdisjoint(path)
        code = frame.f_code
        if path and self._user_code.has_file(code.co_filename):
            key = (id(code), frame.f_lasti, entered)
            if key not in self._slides:
                self._slides[key] = [self._number(code, line) for line in earlier_lines(code, frame.f_lasti, entered)]
            if candidates := self._slides[key]:
                self._turn += 1
                path[0] = candidates[self._turn % len(candidates)]
            elif self._follows_a_return(frame, path):
                path[0] = self._last_sample[-len(path)]
        self._last_sample = path
        return self._intern(path), in_environment

    def _follows_a_return(self, frame: FrameType, path: list[int]) -> bool:
        """Whether it has just begun an f-string, and the last sample was in a function of the user's that it called."""
        key, last, depth = (id(frame.f_code), frame.f_lasti), self._last_sample, len(path)
        if len(last) <= depth or last[len(last) - depth + 1 :] != path[1:]:
            return False
        here, caller, callee = (self._frame_list[number] for number in (path[0], last[-depth], last[-depth - 1]))
        if key not in self._formatting:
            self._formatting[key] = begins_formatting(frame.f_code, frame.f_lasti)
        return self._formatting[key] and callee[3] and caller[:2] == here[:2]

    def add_source(self, path: str) -> None:
        if path not in self._sources:
            self._sources.add(path)
            text = "".join(linecache.getlines(path))
            self._spool.write("source", path=os.path.abspath(path), text=text if len(text) < _LARGEST_SOURCE else "")

    def flush(self) -> None:
        """Write out what is new. It must precede any event that names a node."""
        with self._lock:
            if self._new_frames or self._new_nodes:
                self._spool.write("stacks", frames=self._new_frames, nodes=self._new_nodes)
                self._new_frames, self._new_nodes = [], []

    def _walk(self, frame: FrameType | None) -> list[int]:
        """Frame numbers from the innermost outwards."""
        path = []
        frame_at, floor = self._frame_at, self.floor
        while frame is not None and frame is not floor:
            code = frame.f_code
            key = (id(code), frame.f_lasti)
            number = frame_at.get(key)
            if number is None:
                self._codes.append(code)
                number = frame_at[key] = self._number(code, frame.f_lineno or code.co_firstlineno)
            if number != _HIDDEN:
                path.append(number)
            frame = frame.f_back
        if len(path) > _MOST_FRAMES:
            del path[_MOST_FRAMES // 2 : -_MOST_FRAMES // 2]
        return path

    def _number(self, code: CodeType, line: int) -> int:
        file = code.co_filename
        if is_recorder_file(file):
            return _HIDDEN
        if self._user_code.has_file(file):
            self.add_source(file)
            frame = (os.path.abspath(file), code.co_name, line, True)
        else:
            frame = (library_path(file), code.co_name, code.co_firstlineno, False)
        with self._lock:
            if frame not in self._frames:
                self._frames[frame] = len(self._frames)
                self._frame_list.append(frame)
                self._new_frames.append(frame)
            if id(code) in self._environment_codes:
                self._environment_frames.add(self._frames[frame])
            return self._frames[frame]

    def _intern(self, path: list[int]) -> int:
        node = ROOT
        nodes = self._nodes
        with self._lock:
            for number in reversed(path):
                key = (node, number)
                if key not in nodes:
                    nodes[key] = len(nodes)
                    self._new_nodes.append(key)
                node = nodes[key]
        return node
