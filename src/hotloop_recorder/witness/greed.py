"""Make an ε-greedy agent ask its network now and then.

Training starts with ε near 1, so a short run may never come to the branch that acts on the network, and a fix in that
branch could not be proved. On some steps each line's first uniform draw comes out as high as it can.
"""

from __future__ import annotations

import random
import sys
from collections.abc import Callable
from typing import Any

from hotloop_recorder.imports import when_imported
from hotloop_recorder.patching import Function, hide_frame, replace

_EVERY = 4  # steps
_HIGHEST = 1 - 2**-24  # still below 1 as a float32


class Greed:
    def __init__(self, is_user_file: Callable[[str], bool]) -> None:
        self._is_user_file = is_user_file
        self._drawn: set[tuple[str, int]] | None = None  # the lines that have had their turn, on a greedy step
        for name in ("random", "uniform"):
            replace(random, name, self._tilting)
        when_imported("numpy.random", self._on_numpy)

    def at_step(self, step: int) -> None:
        self._drawn = None if step % _EVERY else set()

    def stop(self) -> None:
        self._drawn = None

    def _on_numpy(self, module: Any) -> None:
        for name in ("rand", "random", "random_sample", "uniform"):
            replace(module, name, self._tilting)

    def _tilting(self, draw: Function) -> Function:
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            try:
                value = draw(*args, **kwargs)
            except BaseException as error:
                hide_frame(error)
                raise
            if self._drawn is None or kwargs or type(value) is not float or args not in ((), (0, 1)):
                return value
            caller = sys._getframe(1)
            line = (caller.f_code.co_filename, caller.f_lineno)
            if line in self._drawn or not self._is_user_file(line[0]):
                return value
            self._drawn.add(line)
            return _HIGHEST

        return wrapper
