"""Make a script that sets no seed repeatable.

The global generators are seeded again at every step, and an environment's at every reset. So a library call that draws
a number for its own purposes, and that a rewrite removes, does not shift every draw after it. A generator that the
script seeds itself is left alone, since there such a shift changes the result that its author can repeat.
"""

from __future__ import annotations

import contextlib
import inspect
import random
import sys
import weakref
import zlib
from collections import Counter
from collections.abc import Callable
from numbers import Integral
from types import FrameType
from typing import Any

from hotloop_recorder.imports import when_imported
from hotloop_recorder.patching import Function, replace

_CALLERS_IN_A_NAME = 3
_SEED_KEYWORDS = ("seed", "a")  # the second is that of `random.seed`


class Seeds:
    """With `shifts_own_seeds`, `seed` is added to the script's own seeds, so that each `seed` gives another run."""

    def __init__(self, seed: int, is_user_file: Callable[[str], bool], shifts_own_seeds: bool = False) -> None:
        self._seed = seed
        self._shift = seed if shifts_own_seeds else 0
        self._seeded_by_script: set[int] = set()  # the identities of environments and action spaces
        self._is_user_file = is_user_file
        self._step = 0
        self._asked: Counter[tuple[str, ...]] = Counter()
        self._setters: dict[str, Callable[[int], Any]] = {"random": random.seed}
        self._seeded_vectors: weakref.WeakSet[Any] = weakref.WeakSet()
        random.seed(self._derive("random"))
        replace(random, "seed", self._filling_in(0))
        replace(random, "seed", self._yielding("random"))
        replace(random.Random, "seed", self._filling_in(1))
        when_imported("numpy.random", self._on_numpy)
        when_imported("torch", self._on_torch)
        when_imported("tensorflow", lambda tf: tf.compat.v1.set_random_seed(self._derive("tensorflow")))
        for package in ("gym", "gymnasium"):
            when_imported(f"{package}.spaces.space", lambda module: replace(module.Space, "seed", self._noting_space))
        when_imported("gym.utils.seeding", lambda module: replace(module, "create_seed", self._for_old_gym))

    def at_step(self, step: int) -> None:
        self._step = step
        self._asked.clear()
        for name, set_seed in self._setters.items():
            set_seed(self._derive(name))

    def at_reset(self, env: Any, keywords: dict[str, Any]) -> None:
        """`keywords` are those of the call to `reset`. A seed that the script passes still wins."""
        if not any(cls.__module__.partition(".")[0] in ("gym", "gymnasium") for cls in type(env).__mro__):
            return
        if isinstance(keywords.get("seed"), Integral):
            keywords["seed"] += self._shift
            self._seeded_by_script.add(id(env))
        if id(env) in self._seeded_by_script:
            return
        seed = self._fresh("reset")
        with contextlib.suppress(Exception):  # a hand-made environment may lack any of these
            if hasattr(env.unwrapped, "num_envs"):
                if env not in self._seeded_vectors and keywords.get("seed") is None and _takes_seed(env):
                    keywords["seed"] = seed
                self._seeded_vectors.add(env)
            elif type(env.unwrapped.np_random).__name__ == "Generator":
                env.unwrapped.np_random = sys.modules["numpy.random"].default_rng(seed)
            if id(env.action_space) not in self._seeded_by_script:
                env.action_space.seed(seed + 1)

    def _derive(self, *names: object) -> int:
        return zlib.crc32(repr((self._seed, self._step, names)).encode()) >> 2

    def _fresh(self, *names: str) -> int:
        self._asked[names] += 1
        return self._derive(*names, self._asked[names])

    def _entropy(self, _bits: int = 0) -> int:
        """A seed for a generator that was given none. It depends on who asks, so that a new asker shifts no other."""
        names: list[str] = []
        frame: FrameType | None = sys._getframe(1)
        while frame is not None and len(names) < _CALLERS_IN_A_NAME:
            names.append(frame.f_code.co_name)
            frame = None if self._is_user_file(frame.f_code.co_filename) else frame.f_back
        return self._fresh(*names)

    def _filling_in(self, position: int) -> Callable[[Function], Function]:
        """For `random.seed()` and `random.Random()`. A library's, such as `tempfile`'s, stay unpredictable."""

        def wrap(seed: Function) -> Function:
            def wrapper(*args: Any, **kwargs: Any) -> Any:
                caller = sys._getframe(1)
                if caller.f_code.co_filename in (random.__file__, __file__) and caller.f_back:
                    caller = caller.f_back
                unseeded = args[position:] in ((), (None,)) and not kwargs
                if not self._is_user_file(caller.f_code.co_filename):
                    return seed(*args, **kwargs)
                if unseeded:
                    args = (*args[:position], self._fresh("random"))
                elif position:  # a generator of the script's own; `_yielding` shifts the global one
                    own, kwargs = self._shifted(args[1:], kwargs)
                    args = (args[0], *own)
                return seed(*args, **kwargs)

            return wrapper

        return wrap

    def _yielding(self, name: str) -> Callable[[Function], Function]:
        """Wrap a generator's `seed`, so that once the script has called it, the generator is the script's."""

        def wrap(set_seed: Function) -> Function:
            def wrapper(*args: Any, **kwargs: Any) -> Any:
                if any(seed is not None for seed in (*args, *kwargs.values())):
                    self._setters.pop(name, None)
                args, kwargs = self._shifted(args, kwargs)
                return set_seed(*args, **kwargs)

            return wrapper

        return wrap

    def _shifting(self, make_generator: Function) -> Function:
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if self._is_user_file(sys._getframe(1).f_code.co_filename):
                args, kwargs = self._shifted(args, kwargs)
            return make_generator(*args, **kwargs)

        return wrapper

    def _shifted(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Shift the seed among a call's arguments. It comes first, or under one of `_SEED_KEYWORDS`."""
        if args and isinstance(args[0], Integral):
            return (args[0] + self._shift, *args[1:]), kwargs
        given = [name for name in _SEED_KEYWORDS if isinstance(kwargs.get(name), Integral)]
        seeds = {name: kwargs[name] + self._shift for name in given}
        return args, {**kwargs, **seeds}

    def _noting_space(self, set_seed: Function) -> Function:
        def wrapper(space: Any, *args: Any, **kwargs: Any) -> Any:
            if self._is_user_file(sys._getframe(1).f_code.co_filename):
                self._seeded_by_script.add(id(space))
                args, kwargs = self._shifted(args, kwargs)
            return set_seed(space, *args, **kwargs)

        return wrapper

    def _on_numpy(self, module: Any) -> None:
        if hasattr(module, "bit_generator"):
            module.bit_generator.randbits = self._entropy
        self._add("numpy", module.seed)
        replace(module, "seed", self._yielding("numpy"))
        if self._shift:
            replace(module, "default_rng", self._shifting)

    def _on_torch(self, torch: Any) -> None:
        seed_all_devices = torch.manual_seed

        def set_seed(seed: int) -> None:
            (seed_all_devices if torch.cuda.is_initialized() else torch.default_generator.manual_seed)(seed)

        seed_all_devices(self._derive("torch"))
        self._add("torch", set_seed)
        for owner in (torch, torch.random):
            replace(owner, "manual_seed", self._yielding("torch"))

    def _add(self, name: str, set_seed: Callable[[int], Any]) -> None:
        self._setters[name] = set_seed
        set_seed(self._derive(name))

    def _for_old_gym(self, create_seed: Function) -> Function:
        return lambda a=None, *args, **kwargs: create_seed(self._entropy() if a is None else a, *args, **kwargs)


def _takes_seed(env: Any) -> bool:
    return "seed" in inspect.signature(env.unwrapped.reset).parameters
