"""Find out why reinforcement-learning training is slow, and make it fast."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"
__all__ = ["grid_world", "learn", "load"]

if TYPE_CHECKING:
    from hotloop.train.api import grid_world, learn, load
else:

    def __getattr__(name):
        """Import each export on first use, so that `import hotloop` costs nothing."""
        if name in __all__:
            return getattr(import_module("hotloop.train.api"), name)
        raise AttributeError(f"module 'hotloop' has no attribute {name!r}")

    def __dir__():
        return [*globals(), *__all__]
