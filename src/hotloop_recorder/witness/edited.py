"""Run rewritten text in place of the user's files, under their own paths and without touching them."""

from __future__ import annotations

import io
import json
import linecache
import os
from importlib.machinery import SourceFileLoader
from importlib.util import decode_source
from typing import Any

from hotloop_recorder.patching import Function, hide_frame, replace
from hotloop_recorder.settings import WITNESS_VARIABLE
from hotloop_recorder.witness import instrument

VARIABLE = "HOTLOOP_EDITS"  # a JSON object: the real path of each edited file -> the file that holds its new text

_realpath = os.path.realpath
_contents: dict[str, bytes] = {}


def install() -> None:
    """Have imports, tracebacks and spawned workers read the edited text."""
    for path, copy in json.loads(os.environ.get(VARIABLE, "{}")).items():
        with open(copy, "rb") as file:
            _contents[path] = file.read()
    if _contents or WITNESS_VARIABLE in os.environ:
        replace(SourceFileLoader, "get_code", _importing)
    if _contents:
        replace(linecache, "updatecache", _listing)
        replace(io, "open_code", _opening)  # how a spawned worker reads the main script


def content_of(path: Any) -> bytes | None:
    return _contents.get(_realpath(path)) if isinstance(path, str) else None


def _importing(get_code: Function) -> Function:
    def wrapper(loader: SourceFileLoader, name: str) -> Any:
        content = content_of(loader.path)
        try:
            if content is None and instrument.applies_to(loader.path):
                content = loader.get_data(loader.path)
            return get_code(loader, name) if content is None else instrument.compile_file(content, loader.path)
        except BaseException as error:
            hide_frame(error)
            raise

    return wrapper


def _listing(updatecache: Function) -> Function:
    def wrapper(filename: str, module_globals: Any = None) -> Any:
        content = content_of(filename)
        if content is None:
            return updatecache(filename, module_globals)
        lines = io.StringIO(decode_source(content).removesuffix("\n") + "\n").readlines()
        linecache.cache[filename] = (len(content), None, lines, filename)  # with no time, it never goes stale
        return lines

    return wrapper


def _opening(open_code: Function) -> Function:
    def wrapper(path: str) -> Any:
        content = content_of(path)
        return open_code(path) if content is None else io.BytesIO(content)

    return wrapper
