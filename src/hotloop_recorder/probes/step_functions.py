"""Recognise a hand-written environment's step function in source code.

No single sign is enough: agents, schedulers and optimizers have a `step` too. A candidate must not learn or run a
network, and must show enough of the signs in `_confidence`.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

_ENOUGH = 5
_STEP_NAME = re.compile(r"step", re.I)
_MOVE_NAME = re.compile(r"move|turn|play|act|tick|advance|update|frame|feedback|transition|interact|execute", re.I)
_RESET_NAME = re.compile(r"reset|restart|new_?(game|episode|round)|init_?(game|state)|start_?(game|episode)", re.I)
_ACTION_NAME = re.compile(r"action|move|direction|choice|^(a|act|u|input|key|command|control)$", re.I)
_REWARD_NAME = re.compile(r"rew|points|score|payoff|^r$", re.I)
_ENDING_NAME = re.compile(r"done|over|term|dead|finish|crash|ended", re.I)
_LEARNING = {"backward", "fit", "predict", "train_on_batch", "zero_grad", "apply_gradients", "forward", "no_grad"}
_NOT_A_WORLD = re.compile(r"Module|Model|Optimizer|Layer|Env$|Wrapper|Dataset")  # a library's probe has its own


class StepFunction(NamedTuple):
    owner: str | None  # the class, if it is a method
    name: str
    resets: list[str]
    confidence: int


def find_step_functions(source: str) -> list[StepFunction]:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return []
    found = []
    for owner, functions in _scopes(tree):
        resets = [function.name for function in functions if _RESET_NAME.search(function.name)]
        rivals = [function for function in functions if function.name not in resets and function.name[:2] != "__"]
        best = max(rivals, key=lambda function: _confidence(function, bool(resets)), default=None)
        if best and (confidence := _confidence(best, bool(resets))) >= _ENOUGH:
            found.append(StepFunction(owner, best.name, resets, confidence))
    return found


def _scopes(tree: ast.Module) -> Iterator[tuple[str | None, list[ast.FunctionDef]]]:
    yield None, [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    for node in ast.walk(tree):
        if isinstance(node, ast.ClassDef) and not any(_NOT_A_WORLD.search(ast.unparse(base)) for base in node.bases):
            yield node.name, [member for member in node.body if isinstance(member, ast.FunctionDef)]


def _confidence(function: ast.FunctionDef, has_reset: bool) -> int:
    nodes = list(ast.walk(function))
    results = [node.value for node in nodes if isinstance(node, ast.Return) and node.value]
    calls = {node.func.attr for node in nodes if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)}
    parameters = [argument.arg for argument in function.args.args if argument.arg != "self"]
    takes_action = any(map(_ACTION_NAME.search, parameters))
    if calls & _LEARNING or any(map(_REWARD_NAME.search, parameters)):
        return 0
    if not results and not (takes_action and _STEP_NAME.search(function.name)):
        return 0  # with no result to go by, only its name and its argument can tell
    if "step" in calls and not (takes_action and has_reset and _STEP_NAME.search(function.name)):
        return 0  # it drives an environment, rather than being or wrapping one
    words = [getattr(node, "id", getattr(node, "attr", "")) for result in results for node in ast.walk(result)]
    signs = [
        (3, _STEP_NAME.search(function.name)),
        (1, _MOVE_NAME.search(function.name) and not _STEP_NAME.search(function.name)),
        (1, has_reset),
        (2 if takes_action else -2, True),
        (1, any(isinstance(result, ast.Tuple) for result in results)),
        (2, any(map(_REWARD_NAME.search, words))),
        (1, any(map(_ENDING_NAME.search, words))),
    ]
    return sum(points for points, shown in signs if shown)
