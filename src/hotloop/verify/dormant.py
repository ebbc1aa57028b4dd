"""Find the edits that ran without making a difference, and that may make one later.

A replay of 10,000 behaves like one of 20,000 for the first 10,000 steps, and a clip does nothing until a gradient is
large. Running cannot clear such an edit, so each function here recognises one kind from the source.
"""

import ast
import copy
import filecmp
import re
from collections.abc import Iterator
from pathlib import Path

from hotloop.source import syntax
from hotloop.source.cells import Spot
from hotloop.source.program import Statement
from hotloop.verify import inert
from hotloop.verify.constants import Constants, is_limiting, literals_in
from hotloop.verify.edits import Edits, Listing, is_header, text_of
from hotloop.verify.results import EditedLine

_NOT_YET = "which has not mattered yet"
_WIDE_TYPES = re.compile(r"(^|\.|')(float(32|64)?|int(32|64)?|long|double|bool_?)'?$")
_TAMPERING = re.compile(r"HOTLOOP_(?!CAPTURE)|hotloop_recorder|__hotloop__|gettrace|settrace|_getframe|currentframe")


def dormant_edits(edits: Edits) -> list[EditedLine]:
    """List the edits that could show only in a longer run, each with the first reason that applies to it."""
    constants = {side: Constants(side) for side in (edits.old, edits.new)}
    found = [*_tampering(edits.new), *_changed_tokens(edits), *_changed_settings(edits, constants)]
    for side, other in edits.sides:
        found += _changed_limits(side, other, constants)
        found += _one_sided_numbers(side, other)
        found += _one_sided_effects(side, other, constants[other])
    found += [*_reordered_limits(edits), *_changed_data_files(edits)]
    first: dict[tuple[str, Spot, bool], EditedLine] = {}
    for line in found:
        first.setdefault((line.file, line.spot, line.is_new), line)
    return list(first.values())


def _live_edits(side: Listing) -> list[Statement]:
    return [edited for edited in side.edited if not (_serves_speed(side, edited) or side.is_dead(edited))]


def _serves_speed(side: Listing, statement: Statement) -> bool:
    """Whether it is inert, or defines a constant that only inert statements read, such as `WATCH_EVERY`."""
    node = statement.node
    if isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant) and isinstance(node.targets[0], ast.Name):
        readers = [place for place in side.program.mentions(node.targets[0].id) if place.statement is not statement]
        if readers and all(
            inert.is_inert(reader) or inert.is_in_speed_option(reader, name) for reader, name in readers
        ):
            return True
    return inert.is_inert(statement)


def _is_exercised(side: Listing, statement: Statement) -> bool:
    """Whether it is an `if` on one comparison, and went both ways."""
    node = statement.node
    is_simple = isinstance(node, ast.If) and isinstance(node.test, ast.Compare)
    return is_simple and len(side.outcomes(statement.file, node)) == 2


def _tampering(new: Listing) -> Iterator[EditedLine]:
    """Code that looks for the check could behave only while it lasts, and code that sets a clock could fool a timer."""
    for statement in new.edited:
        stored = [part for part in statement.parts if isinstance(getattr(part, "ctx", None), ast.Store)]
        sets_clock = any(statement.imported_name(part).startswith("time.") for part in stored)
        if sets_clock or _TAMPERING.search(" ".join(text_of(statement))):
            yield new.line_for(statement, "can tell a check from a real run, or can change what the check measures")


def _changed_tokens(edits: Edits) -> Iterator[EditedLine]:
    """Find a statement that is the same as before but for a constant or an operator."""
    kept = set(map(text_of, edits.old.edited)) & set(map(text_of, edits.new.edited))
    before = {_outline(old, blank=True): old for old in _live_edits(edits.old) if text_of(old) not in kept}
    for new in _live_edits(edits.new):
        old = before.get(_outline(new, blank=True))
        if old and text_of(new) not in kept and _outline(old, blank=False) != _outline(new, blank=False):
            was = edits.old.line_for(old).code
            yield edits.new.line_for(new, f"has another constant or operator than `{was}`, {_NOT_YET}")


def _outline(statement: Statement, blank: bool) -> str:
    """The statement without its options for speed, and with `blank` also without its constants and operators."""
    parts = [copy.deepcopy(part) for part in syntax.header_of(statement.node)]
    for node in [node for part in parts for node in ast.walk(part)]:
        if isinstance(node, ast.Call):
            node.keywords = [keyword for keyword in node.keywords if keyword.arg not in inert.SPEED_OPTIONS]
        elif isinstance(node, ast.Constant) and type(node.value) is float and node.value.is_integer():
            node.value = int(node.value)
    text = " ".join(ast.dump(_Blanker().visit(part) if blank else part) for part in parts)
    return f"{type(statement.node).__name__} {text}"


class _Blanker(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.Constant | ast.operator | ast.cmpop | ast.boolop):
            return ast.Pass()
        if isinstance(node, ast.UnaryOp):
            return self.visit(node.operand)
        return self.generic_visit(node)


def _changed_settings(edits: Edits, constants: dict[Listing, Constants]) -> Iterator[EditedLine]:
    """Find a setting that gets another value, or a call before training that gets other settings."""
    old, new = (list(_settings_given(side, constants[side])) for side in (edits.old, edits.new))
    for receiver in dict.fromkeys(name for name, _, _ in new):
        before = [given for name, _, given in old if name == receiver]
        after = [(statement, given) for name, statement, given in new if name == receiver]
        for earlier, (statement, given) in zip(before, after, strict=False):
            names = earlier.keys() & given.keys() if is_header(statement) else earlier.keys() | given.keys()
            if changed := [name for name in sorted(names) if earlier.get(name) != given.get(name)]:
                yield edits.new.line_for(statement, f"changes {changed[0]}, {_NOT_YET}")


def _settings_given(side: Listing, constants: Constants) -> Iterator[tuple[str, Statement, dict[str, object]]]:
    """Yield each variable or function that the edited set-up code gives settings to, with those settings."""
    for statement in filter(side.is_setup, _live_edits(side)):
        node = statement.node
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value and not statement.calls:
            value = constants.value_of(node.value)
            if value is not None:
                yield " ".join(sorted(statement.assigns)), statement, {"a setting": value}
        for call in statement.calls:
            given = {f"argument {index + 1}": value for index, value in enumerate(call.args)}
            given |= {f"`{keyword.arg}`": keyword.value for keyword in call.keywords if not _is_harmless(keyword)}
            values = {name: constants.value_of(value) for name, value in given.items()}
            settings = {name: value for name, value in values.items() if value is not None}
            yield f"{ast.unparse(call.func)}()", statement, settings


def _is_harmless(keyword: ast.keyword) -> bool:
    """A narrow type may overflow long after the check."""
    is_wide = keyword.arg == "dtype" and _WIDE_TYPES.search(ast.unparse(keyword.value))
    return bool(is_wide) or keyword.arg in inert.SPEED_OPTIONS


def _changed_limits(side: Listing, other: Listing, constants: dict[Listing, Constants]) -> Iterator[EditedLine]:
    known = {limit for statement in other.edited for limit in constants[other].limits_in(statement)}
    for statement in _live_edits(side):
        if not _is_exercised(side, statement) and set(constants[side].limits_in(statement)) - known:
            version = "original" if side.is_new else "new version"
            yield side.line_for(statement, f"has a limit that the {version} lacks, {_NOT_YET}")


def _one_sided_numbers(side: Listing, other: Listing) -> Iterator[EditedLine]:
    """A number that is only slightly off, or that a library uses later, moves nothing beyond rounding."""
    known = {number for statement in other.statements for number in literals_in(statement)}
    known |= {1 - number for number in known} | {1 / number for number in known}
    for statement in _live_edits(side):
        for number in sorted(literals_in(statement)):
            is_known = any(abs(number - each) <= 1e-12 * abs(number) for each in known)
            if not is_known and not _is_exercised(side, statement) and not _is_shape(statement, number):
                version = "original" if side.is_new else "new version"
                yield side.line_for(statement, f"has the number {number:g}, which the {version} lacks and {_NOT_YET}")


def _is_shape(statement: Statement, number: float) -> bool:
    """A wrong shape or axis fails at once."""
    uses = [part for part in statement.parts if isinstance(part, ast.Constant) and part.value == number]
    shaping = ("reshape", "view", "permute", "transpose", "expand", "unsqueeze", "squeeze", "expand_dims", "moveaxis")
    return all(any(syntax.is_call(outer, *shaping) for outer in list(statement.parents_of(use))[:2]) for use in uses)


def _one_sided_effects(side: Listing, other: Listing, others_constants: Constants) -> Iterator[EditedLine]:
    """Find a statement that changes something, and that was dropped or added with nothing in its place."""
    mentioned = {_name_of(part) for statement in other.edited for part in statement.parts}
    others_calls = {ast.unparse(call.func) for statement in other.statements for call in statement.calls}
    others_scopes = {statement.scope.name for statement in other.edited}
    for statement in _live_edits(side):
        node, changed = statement.node, set(map(syntax.last_name, statement.assigns | statement.mutates))
        if (call := statement.bare_call) and not is_header(statement):
            is_repeated = ast.unparse(call.func) in others_calls
            changed = {_name_of(syntax.receiver(call) or call.func)} if is_repeated or not side.is_new else set()
            if not side.is_new and statement.scope in side.own_scopes:
                changed = {name for name in changed if name not in statement.scope.locals}
        elif side.is_new:
            changed = set(filter(others_constants.is_setting, changed)) if not statement.calls else set()
        elif (
            isinstance(node, ast.Assign | ast.AnnAssign)
            and not statement.mutates
            and all(map(str.isidentifier, statement.assigns))
        ):
            changed = set() if statement.scope.name in others_scopes or statement.scope in side.own_scopes else changed
        elif not isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Delete):
            continue
        if any(name not in mentioned and _is_still_there(other, statement, name) for name in changed):
            yield side.line_for(statement, f"was {'added' if side.is_new else 'dropped'}, {_NOT_YET}")


def _is_still_there(other: Listing, statement: Statement, name: str) -> bool:
    """A variable that went along with the statement cannot be missed. A library's state stays regardless."""
    is_local = name in statement.scope.locals
    places = [
        place
        for place in other.program.mentions(name)
        if not is_local or place.statement.scope.name == statement.scope.name
    ]
    is_bare_call = isinstance(statement.node, ast.Expr) and bool(statement.calls)
    calls_a_library = is_bare_call and statement.imported_name(statement.calls[0].func)
    return bool(places or name in statement.imports or calls_a_library)


def _name_of(node: ast.AST) -> str:
    if isinstance(node, ast.Name | ast.Attribute):
        return node.id if isinstance(node, ast.Name) else node.attr
    return syntax.last_name(syntax.base_path(node) or "") if isinstance(node, ast.Call | ast.Subscript) else ""


def _reordered_limits(edits: Edits) -> Iterator[EditedLine]:
    """Clipping after the optimizer's step looks like clipping before it, while no gradient is large."""
    for key, after in edits.new.by_scope.items():
        before = [text_of(old) for old in edits.old.by_scope.get(key, []) if isinstance(old.node, ast.Expr)]
        shared = [new for new in after if before.count(text_of(new)) == 1]
        order = [text for text in before if text in map(text_of, shared)]
        for index, statement in enumerate(shared):
            has_moved = set(map(text_of, shared[:index])) != set(order[: order.index(text_of(statement))])
            if has_moved and any(map(is_limiting, statement.calls)):
                yield edits.new.line_for(statement, f"has moved, {_NOT_YET}")


def _changed_data_files(edits: Edits) -> Iterator[EditedLine]:
    """Settings may be kept in a file. One that native code reads is known only by its name in the source."""
    old_home, new_home = edits.old.script.home, edits.new.script.home
    strings = [part.value for s in edits.new.statements for part in s.parts if isinstance(part, ast.Constant)]
    names = {text for text in strings if isinstance(text, str) and re.fullmatch(r"[\w./-]{1,200}\.\w+", text)}
    read = [Path(file) for file in edits.new.seen.files_read if Path(file).is_relative_to(new_home)]
    for name in sorted(names | {str(path.relative_to(new_home)) for path in read}):
        old, new = old_home / name, new_home / name
        is_input = new in read or new.suffix in (".xml", ".urdf", ".cfg")
        if is_input and old.is_file() and new.is_file() and not filecmp.cmp(old, new, shallow=False):
            yield EditedLine(
                str(new), Spot(1), name, True, f"is a file that the script reads and that differs, {_NOT_YET}"
            )
