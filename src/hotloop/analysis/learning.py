"""The shape of the learning rule in the user's code: where values are discounted, and what a step returns."""

import ast
import re
from dataclasses import dataclass

from hotloop.analysis.profile import Profile
from hotloop.source import flow, syntax
from hotloop.source.program import Statement

_DISCOUNT_NAME = re.compile(r"gamma|discount|γ", re.I)
_OTHER_RATE_NAME = re.compile(r"eps|tau|polyak|decay|alpha|beta|momentum|lr$|rate|coef|weight|clip", re.I)
_BOOKKEEPING = ("logging", "optimizer", "checkpoint", "act", "env")


@dataclass(frozen=True)
class Discounting:
    """`reward + gamma * future`."""

    statement: Statement
    future: list[ast.AST]  # the factors that gamma multiplies
    gamma: float | None
    bootstraps: bool  # the future is an estimate, and not the running sum of a Monte Carlo return


def discountings(profile: Profile) -> list[Discounting]:
    """Return each term of a sum in the user's code that multiplies something by a discount."""
    found = []
    for statement in profile.program.statements:
        node = statement.node
        sums = [part for part in statement.parts if isinstance(part, ast.BinOp) and isinstance(part.op, ast.Add)]
        terms = [term for total in sums for term in syntax.operands(total, ast.Add, ast.Sub)]
        if isinstance(node, ast.AugAssign) and isinstance(node.op, ast.Add):
            terms += syntax.operands(node.value, ast.Add, ast.Sub)
        for term in dict.fromkeys(terms):
            factors = syntax.operands(_unwrapped(term), ast.Mult)
            rates = [factor for factor in factors if _is_discount(profile, statement, factor)]
            future = [factor for factor in factors if factor not in rates]
            if rates and future and not _is_running_average(statement, rates[0], profile):
                sums_itself = any(map(_is_power, rates)) or _is_monte_carlo_sum(profile, statement, future)
                found.append(Discounting(statement, future, profile.number(statement, rates[0]), not sums_itself))
    return found


def _is_power(node: ast.AST) -> bool:
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow)


def _is_discount(profile: Profile, statement: Statement, factor: ast.AST) -> bool:
    if isinstance(factor, ast.BinOp) and _is_power(factor):
        return _is_discount(profile, statement, factor.left)
    name = syntax.last_name(syntax.path_of(factor) or "")
    if _DISCOUNT_NAME.search(name):
        return True
    number = profile.number(statement, factor)
    unnamed = number is not None and 0.75 <= number < 1 and not _OTHER_RATE_NAME.search(name)
    return unnamed and profile.phases.role(statement) not in _BOOKKEEPING


def _is_running_average(statement: Statement, rate: ast.AST, profile: Profile) -> bool:
    """`0.99 * mean + 0.01 * score`: the two weights add up to one."""
    number = profile.number(statement, rate)
    others = [profile.number(statement, part) for part in statement.parts if isinstance(part, ast.Constant)]
    return number is not None and any(other is not None and abs(other + number - 1) < 1e-9 for other in others)


def _unwrapped(term: ast.AST) -> ast.AST:
    """The product in `(gamma * value).detach()`."""
    while isinstance(term, ast.Call) and isinstance(term.func, ast.Attribute):
        term = term.func.value
    return term


def _is_monte_carlo_sum(profile: Profile, statement: Statement, future: list[ast.AST]) -> bool:
    """Say whether the statement adds up a return from zero, as `G = r + gamma * G` does.

    A sum that starts from a network's estimate bootstraps, and so does `Q[s, a] += r + gamma * Q[t].max()`.
    """
    for factor in future:
        parts = list(ast.walk(factor))
        if any(isinstance(part, ast.Call) or isinstance(getattr(part, "slice", None), ast.Tuple) for part in parts):
            continue
        for path in syntax.paths_in(factor) & (statement.assigns | statement.mutates):
            sources = flow.definitions(statement, path)
            if statement in sources:
                starts = [source for source in sources if source is not statement and path in statement.assigns]
                return not any(profile.marks.has(start, "network") or _is_given(start) for start in starts)
    return False


def _is_given(statement: Statement) -> bool:
    """It takes an argument as it is, as in `G = last_value`."""
    return syntax.path_of(getattr(statement.node, "value", statement.node)) in statement.scope.parameters


def future_sources(discounting: Discounting) -> set[Statement]:
    """The statement itself, and the earlier ones that make the discounted value."""
    paths = {path for factor in discounting.future for path in syntax.paths_in(factor)}
    return flow.upstream(flow.feeding(discounting.statement, paths)) | {discounting.statement}


@dataclass(frozen=True)
class StepCall:
    """`observation, reward, terminated, truncated, info = env.step(action)`, by the script's own names."""

    statement: Statement
    observation: str | None
    reward: str | None
    terminated: str | None  # in old gym, the one flag for both endings
    truncated: str | None
    five_values: bool


def step_calls(profile: Profile) -> list[StepCall]:
    """Return each statement that was seen to step an environment and unpack the result."""
    return list(filter(None, map(step_call_in, profile.marks.among(profile.program.statements, "env"))))


def step_call_in(statement: Statement) -> StepCall | None:
    """Return the names into which the statement unpacks a step's four or five values, if it does that."""
    node = statement.node
    if not (
        isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Tuple) and "step" in statement.called_names
    ):
        return None
    targets = node.targets[0].elts
    names = [syntax.base_path(target) for target in targets]
    if len(names) < 4:
        return None
    five = len(names) == 5 or isinstance(targets[-1], ast.Starred)
    return StepCall(statement, names[0], names[1], names[2], names[3] if five else None, five)
