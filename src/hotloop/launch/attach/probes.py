"""Say from a call stack alone which of the recorder's probes it would have been in."""

import ast
import re
from collections.abc import Iterable
from itertools import pairwise

from hotloop.recording.events import Frame
from hotloop.recording.model import Stack
from hotloop.source.parsing import tree_of

_SIMULATORS = r"(gymnasium|gym|ale_py|pettingzoo|envpool|dm_control|dm_env|\w+/(\w+/)?(vec_env|envs?))/.*"

# By `file:function`. The first that matches any frame of a stack wins, so drawing inside a step is `render`.
_PATTERN_OF_PROBE = {
    "render": re.compile(rf"{_SIMULATORS}:_?render"),
    "env": re.compile(rf"{_SIMULATORS}:(step|reset|step_wait|step_async)"),
    "fit": re.compile(r"(tf_)?keras/.*:(fit|train_on_batch)"),
    "predict": re.compile(r"(tf_)?keras/.*:predict(_on_batch)?"),
    "backward": re.compile(r"torch/(_tensor|autograd/\w+)\.py:(backward|grad)|tensorflow/.*/backprop\.py:gradient"),
    "optimizer": re.compile(r"torch/optim/optimizer\.py:wrapper|(tf_)?keras/.*optimizer.*:apply(_gradients)?"),
}
LEARNING_PROBES = ("fit", "backward", "optimizer")
NO_PROBE = ""

_Method = tuple[str, str, range]  # a file, a function's name and its lines


class ProbeFinder:
    """Knows the libraries' functions, and the methods of the user's own environments."""

    def __init__(self, sources: dict[str, str], stacks: Iterable[Stack]) -> None:
        methods = [method for path, text in sources.items() for method in _methods_like_an_environments(path, text)]
        learning = {frame for stack in stacks if _library_probe(stack) in LEARNING_PROBES for frame in stack}
        # An agent may have `step` and `reset` too, but an environment never learns.
        self._methods = [method for method in methods if not any(_is_in(frame, method) for frame in learning)]

    def probe_of(self, stack: Stack) -> str:
        probe = _library_probe(stack)
        own = {frame.function for frame in stack if any(_is_in(frame, method) for method in self._methods)}
        if probe == "render" or "render" in own:
            return "render"
        return "env" if own or _is_stepped_by_library(stack) else probe


def _library_probe(stack: Stack) -> str:
    names = [f"{frame.file}:{frame.function}" for frame in stack if not frame.is_users]
    return next((probe for probe, pattern in _PATTERN_OF_PROBE.items() if any(map(pattern.fullmatch, names))), NO_PROBE)


def _is_stepped_by_library(stack: Stack) -> bool:
    """Say whether a simulator's library calls the user's `step` or `reset`, as a vector environment's worker does."""
    return any(
        not caller.is_users and re.fullmatch(_SIMULATORS, caller.file) and callee.function in ("step", "reset")
        for caller, callee in pairwise(stack)
    )


def _is_in(frame: Frame, method: _Method) -> bool:
    file, name, lines = method
    return (frame.file, frame.function) == (file, name) and frame.line in lines


def _methods_like_an_environments(path: str, text: str) -> Iterable[_Method]:
    """Yield the `step`, `reset` and `render` of each class that has the first two, and whose `step` returns a tuple."""
    tree = tree_of(text)
    if tree is None:  # the job's Python is newer than ours
        return
    classes = [node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]
    for owner in classes:
        methods = {node.name: node for node in owner.body if isinstance(node, ast.FunctionDef)}
        if "step" in methods and "reset" in methods and _returns_a_tuple(methods["step"]):
            for name in methods.keys() & {"step", "reset", "render"}:
                yield path, name, range(methods[name].lineno, (methods[name].end_lineno or 0) + 1)


def _returns_a_tuple(function: ast.FunctionDef) -> bool:
    return any(isinstance(node, ast.Return) and isinstance(node.value, ast.Tuple) for node in ast.walk(function))
