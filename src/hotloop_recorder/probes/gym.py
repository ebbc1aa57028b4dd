"""Gymnasium and the old gym: environments, wrappers and vector environments."""

from __future__ import annotations

import contextlib
import weakref
from typing import Any

from hotloop_recorder.imports import when_imported
from hotloop_recorder.patching import Function, hide_frame, replace
from hotloop_recorder.probes.environments import Environments, Family, each_subclass


def attach(gym: Any, environments: Environments) -> None:
    recorder = environments.recorder
    single, vector = Family(describe), Family(describe_vector, lambda env: int(env.num_envs))

    def visit(cls: Any) -> None:
        bases = [base.__name__ for base in cls.__mro__ if str(base.__module__).startswith(f"{gym.__name__}.")]
        environments.probe_class(cls, vector if any("Vector" in name for name in bases) else single)

    def noting(make: Function) -> Function:
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            try:
                env = make(*args, **kwargs)
            except BaseException as error:
                hide_frame(error)
                raise
            if kwargs.get("render_mode") == "human":
                recorder.note("window_opened")
            return env

        return wrapper

    each_subclass(gym.Env, visit)
    when_imported(f"{gym.__name__}.vector", lambda module: each_subclass(module.VectorEnv, visit))
    replace(gym, "make", noting)
    environments.reset_watchers.append(_OverrunWatcher(environments).before_reset)


def describe(env: Any) -> dict[str, Any]:
    inner = getattr(env, "unwrapped", env)
    limit = _time_limit(env)
    return {
        "kind": "gym",
        "name": str(getattr(getattr(inner, "spec", None), "id", None) or type(inner).__name__),
        "time_limit": limit and int(limit._max_episode_steps),
        "wrappers": [type(layer).__name__ for layer in _layers(env)[:-1]],
        **_spaces(getattr(env, "observation_space", None), getattr(env, "action_space", None)),
    }


def describe_vector(env: Any) -> dict[str, Any]:
    layers = _layers(env)
    members = _own(layers[-1], "envs")
    details = describe(members[0]) if members else {"name": type(layers[-1]).__name__}
    in_processes = any(_own(layer, "processes") is not None for layer in layers)
    return {**details, "kind": "subprocess" if in_processes else "vector", "copies": int(env.num_envs)}


def _spaces(observations: Any, actions: Any) -> dict[str, Any]:
    return {
        "observation_shape": [int(size) for size in getattr(observations, "shape", None) or ()],
        "actions": int(actions.n) if type(actions).__name__ == "Discrete" else None,
    }


def _own(layer: Any, name: str) -> Any:
    """Not forwarded to the layer below. Not through `__dict__` either: from Python 3.11 that slows the object down."""
    try:
        return object.__getattribute__(layer, name)
    except AttributeError:
        return None


def _layers(env: Any) -> list[Any]:
    """The wrappers from the outside in, and then the environment."""
    layers = [env]
    while len(layers) < 50:
        inner = _own(layers[-1], "env")
        inner = _own(layers[-1], "venv") if inner is None else inner
        if inner is None:
            break
        layers.append(inner)
    return layers


def _time_limit(env: Any) -> Any:
    return next((layer for layer in _layers(env) if _own(layer, "_max_episode_steps")), None)


class _OverrunWatcher:
    """Notices an episode that went on past its time limit. Looking only at resets costs the steps nothing."""

    def __init__(self, environments: Environments) -> None:
        self._recorder = environments.recorder
        self._env: Any = lambda: None
        self._limit: Any = lambda: None
        self._recorder.instruments.closing.append(self._look)

    def before_reset(self, env: Any) -> None:
        if self._env() is not env:
            with contextlib.suppress(TypeError):  # it has no time limit
                self._env, self._limit = weakref.ref(env), lambda: None
                self._limit = weakref.ref(_time_limit(env))
        self._look()

    def _look(self) -> None:
        limit = self._limit()
        if limit is not None and (getattr(limit, "_elapsed_steps", None) or 0) > limit._max_episode_steps:
            self._recorder.note("overrun", steps=int(limit._elapsed_steps), limit=int(limit._max_episode_steps))
