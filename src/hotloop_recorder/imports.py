"""Run a callback once the script has imported a module, without importing it ourselves."""

from __future__ import annotations

import contextlib
import gc
import sys
from collections.abc import Callable, Iterator, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from hotloop_recorder.frames import untraced
from hotloop_recorder.patching import hide_frame

_LARGE = "torch torch._dynamo tensorflow keras jax matplotlib.pyplot pandas scipy.stats stable_baselines3"

_waiting: dict[str, list[Callable[[Any], None]]] = {}
_large: dict[str, bool] = {}  # by name, whether to load it untraced
loading: list[str] = []  # the large libraries whose bodies are running now
_uncollected: list[str] = []  # those that were loaded with garbage collection off


def when_imported(name: str, callback: Callable[[Any], None]) -> None:
    """Call `callback(module)` as soon as the module's body has run, or now if it already has."""
    if name in sys.modules:
        callback(sys.modules[name])
        return
    _waiting.setdefault(name, []).append(callback)
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)


def stop_waiting() -> None:
    _waiting.clear()
    if _finder in sys.meta_path:
        sys.meta_path.remove(_finder)


def hasten_large_imports(without_tracing: bool = False) -> None:
    """Most of a run's start-up goes into a few imports. Garbage collection and line tracing slow them."""
    for name in _LARGE.split():
        _large[name] = without_tracing
        when_imported(name, lambda _module: None)


def make_up_for_skipped_collections() -> None:
    """Run the full garbage collection that the large imports went without.

    Python spaces full collections by how many objects survived the last one. So the next would otherwise come far
    sooner than in a plain run, and put a third of a second on whichever line it interrupted.
    """
    if _uncollected and gc.isenabled():
        _uncollected.clear()
        gc.collect()


@contextlib.contextmanager
def _hastened(name: str) -> Iterator[None]:
    collecting = gc.isenabled()
    gc.disable()
    loading.append(name)
    try:
        with untraced() if _large[name] else contextlib.nullcontext():
            yield
    finally:
        loading.remove(name)
        if collecting:
            if not gc.get_freeze_count():  # straight to the oldest generation, without a look at each object
                gc.freeze()
                gc.unfreeze()
            _uncollected.append(name)
            gc.enable()


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _waiting:
            return None
        for finder in sys.meta_path:
            if finder is not self and hasattr(finder, "find_spec"):
                spec = finder.find_spec(name, path, target)
                if spec is not None:
                    if hasattr(spec.loader, "exec_module"):
                        spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
                    return spec
        return None


class _Loader:
    """Stands in for the real loader until the module runs, and leaves no trace on the module."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        name = module.__spec__.name
        module.__spec__.loader = module.__loader__ = self._loader
        try:
            with _hastened(name) if name in _large else contextlib.nullcontext():
                self._loader.exec_module(module)
        except BaseException as error:
            hide_frame(error)
            raise
        for callback in _waiting.pop(name, ()):
            callback(sys.modules.get(name, module))


_finder = _Finder()
