"""The places that hold nothing of the user's, where writes go ahead as usual."""

from __future__ import annotations

import os
import sys

from hotloop_recorder.guard import real
from hotloop_recorder.guard.journal import FRESH, Journal
from hotloop_recorder.guard.layout import Layout

BYTECODE = "__pycache__"

_SYSTEM = ("/dev", "/proc", "/sys")
_IN_HOME = (".keras", ".triton", ".nv", ".cupy", ".matplotlib", ".config/matplotlib")
_IN_CACHE = ("torch", "torch_extensions", "huggingface", "matplotlib", "fontconfig", "numba", "jax", "wandb")
_VARIABLES = ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "NUMBA_CACHE_DIR")


class Exemptions:
    def __init__(self, layout: Layout, journal: Journal) -> None:
        self._layout = layout
        self._journal = journal
        self._caches = {cache for cache in map(real.resolve, _caches()) if not real.is_within(layout.start, cache)}
        self._roots = {layout.run_dir, *_SYSTEM, *self._caches}

    def is_root(self, path: str) -> bool:
        """Whether this resolved path is exempt in its own right, with all that lies under it."""
        return path in self._roots or path in self._journal.fresh

    def covers(self, path: str) -> bool:
        self._journal.refresh()
        while path != self._layout.start:  # a project in /dev/shm is still a project
            parent, name = os.path.split(path)
            if self.is_root(path) or name == BYTECODE:
                return True
            if parent == path:
                break
            path = parent
        return False

    def leads_to_cache(self, path: str) -> bool:
        """Whether a library must make this folder, such as ~/.cache, to make its cache."""
        return any(real.is_within(cache, path) for cache in self._caches)

    def admit_temporary(self, path: str | bytes) -> None:
        """Exempt what `tempfile` is about to make in the system's folder. Elsewhere, it is an ordinary output."""
        system_folder = getattr(sys.modules.get("tempfile"), "tempdir", None)
        path = real.resolve(os.fsdecode(path), follow=False)
        parent = os.path.dirname(path)
        in_system_folder = system_folder and parent == real.resolve(os.fsdecode(system_folder))
        if in_system_folder and real.mode_of(parent) and not real.mode_of(path):
            self._journal.record(FRESH, path)


def _caches() -> list[str]:
    home = os.path.expanduser("~")
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.join(home, ".cache")
    temporary = os.environ.get("TMPDIR") or os.environ.get("TEMP") or "/tmp"
    user = os.environ.get("LOGNAME") or os.environ.get("USER") or os.environ.get("USERNAME") or os.path.basename(home)
    caches = [os.path.join(home, name) for name in _IN_HOME]
    caches += [os.path.join(cache, name) for name in _IN_CACHE]
    caches += [os.path.join(temporary, name) for name in (f"torchinductor_{user}", "ray")]
    caches += [os.environ[name] for name in _VARIABLES if os.environ.get(name)]
    if sys.pycache_prefix:
        caches.append(sys.pycache_prefix)
    return caches
