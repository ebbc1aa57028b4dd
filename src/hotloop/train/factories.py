"""Find the function or class that `module:factory` names."""

import importlib
import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from hotloop.errors import UsageError

# Lambdas and local classes cannot be imported by name, so what Python callers hand over is remembered.
_HANDED_OVER: dict[str, Callable[..., Any]] = {}


def name_factory(factory: Callable[..., Any]) -> str:
    name = f"{factory.__module__}:{getattr(factory, '__qualname__', type(factory).__name__)}"
    _HANDED_OVER[name] = factory
    return name


def find_factory(name: str) -> Callable[..., Any] | None:
    """None if the module has no such thing, as when `name` is Gymnasium's `module:Id-v0`."""
    if name in _HANDED_OVER:
        return _HANDED_OVER[name]
    module_name, colon, attribute = name.partition(":")
    if not colon:
        return None
    found = getattr(_import(module_name.removesuffix(".py")), attribute, None)
    return found if callable(found) else None


def require_factory(name: str) -> Callable[..., Any]:
    factory = find_factory(name)
    if factory is None:
        raise UsageError(f"{name!r} names no function or class. Write module:name, as in my_networks:Dueling.")
    return factory


def _import(module_name: str) -> ModuleType:
    if not all(part.isidentifier() for part in module_name.split(".")):
        raise UsageError(f"{module_name!r} is not a module's name. Write package.module:name, with dots.")
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # last, so that a file here hides no installed package
    try:
        return importlib.import_module(module_name)
    except ImportError as error:
        raise UsageError(f"Cannot import {module_name}: {error}. Run from its folder, or install it.") from None
