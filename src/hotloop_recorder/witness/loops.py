"""End the training loops early, as if they had run out, so that the code after them runs."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator
from types import FrameType
from typing import Any

from hotloop_recorder.frames import frames_from
from hotloop_recorder.witness import instrument

_MOST_FORGIVEN = 50


class Loops:
    """Ends loops from the outside in: an episode or a rollout is cut only if it does not end by itself."""

    def __init__(self) -> None:
        self.cuts: list[dict[str, Any]] = []  # each loop that was ended early
        self.forgiven: list[dict[str, Any]] = []  # the errors in the closing code that the run went on from
        self._ending: dict[int, int] = {}  # the loops that are in their last pass, and since which position
        self._training_frames: set[int] = set()

    def items(self, site: int, iterable: Iterable[Any]) -> Iterator[Any]:
        self._ending.pop(site, None)
        for item in iterable:
            yield item
            if site in self._ending:
                self._cut(site, _length_of(iterable))
                return

    def goes_on(self, site: int) -> bool:
        if site in self._ending:
            self._cut(site, None)
            return False
        return True

    def end_next(self, position: int, patience: int) -> None:
        """Let the outermost running loop make its last pass, or the next one in if that pass is overdue."""
        frames = list(frames_from(sys._getframe()))
        self._training_frames.update(map(id, frames))
        for frame in reversed(frames):
            for site in _loops_around(frame):
                if site not in self._ending:
                    self._ending[site] = position
                    return
                if position - self._ending[site] < patience:
                    return
            if _is_stable_baselines_loop(frame):
                self._end_stable_baselines(frame)
                return

    def forgives(self, frame: FrameType) -> bool:
        """Say whether to go on from the error that this frame is handling."""
        error = sys.exc_info()[1]
        if not self.cuts or id(frame) not in self._training_frames or len(self.forgiven) >= _MOST_FORGIVEN:
            return False
        assert error and error.__traceback__
        file, line = os.path.realpath(frame.f_code.co_filename), error.__traceback__.tb_lineno
        self.forgiven.append({"message": type(error).__name__, "file": file, "line": line})
        return True

    def _cut(self, site: int, length: int | None) -> None:
        del self._ending[site]
        self.cuts.append({"header": instrument.sites[site].text, "length": length})

    def _end_stable_baselines(self, frame: FrameType) -> None:
        model, total = frame.f_locals["self"], frame.f_locals["total_timesteps"]
        if model.num_timesteps < total:
            model.num_timesteps = total
            self.cuts.append({"header": "learn(total_timesteps)", "length": int(total)})


def _loops_around(frame: FrameType) -> Iterator[int]:
    code = frame.f_code
    for index in instrument.loops:
        site = instrument.sites[index]
        if site.file == code.co_filename and code.co_firstlineno <= site.line <= frame.f_lineno <= site.end_line:
            yield index


def _is_stable_baselines_loop(frame: FrameType) -> bool:
    module = str(frame.f_globals.get("__name__"))
    return frame.f_code.co_name == "learn" and module.startswith("stable_baselines3.common.")


def _length_of(iterable: Any) -> int | None:
    try:
        return len(iterable)
    except (TypeError, OverflowError):
        return None
