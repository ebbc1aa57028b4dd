"""May printed lines be left off a terminal?"""

import ast
import re
from collections.abc import Iterator

from hotloop.rewrites.rewrite import Doubt
from hotloop.source import origins, syntax
from hotloop.source.program import Place, Program, Statement

STANDARD_STREAMS = ("sys.stdout", "sys.stderr")
# These keep a copy of all that is printed, even to a terminal.
_COPIES_CONSOLE = re.compile(r"^(wandb\.init|sacred\.|clearml\.|comet_ml\.|neptune\.|aim\.Run)")


def doubts_about_thinning(program: Program) -> Iterator[Doubt]:
    """Find what may keep a log of the lines that go to the terminal."""
    for statement, replacement in replacements_of_streams(program):
        made = origins.origins_of(program, Place(statement, replacement))
        if not all(_is_file_or_standard_stream(origin) for origin in made):
            yield Doubt(statement, "may keep a log of what the terminal shows")
    for statement in program.statements:
        if any(map(_COPIES_CONSOLE.search, statement.full_names)):
            yield Doubt(statement, "keeps a log of what the terminal shows")


def replacements_of_streams(program: Program) -> Iterator[tuple[Statement, ast.expr]]:
    """Yield each object that the script puts in the place of `sys.stdout` or `sys.stderr`."""
    for statement in program.statements:
        node = statement.node
        if isinstance(node, ast.Assign):
            targets = [part for target in node.targets for part in ast.walk(target)]
            if any(statement.imported_name(target) in STANDARD_STREAMS for target in targets):
                yield statement, node.value
        for call in statement.calls:
            if syntax.is_call(call, "redirect_stdout", "redirect_stderr") and call.args:
                yield statement, call.args[0]


def _is_file_or_standard_stream(origin: Place) -> bool:
    statement, node = origin
    return syntax.is_call(node, "open", "StringIO") or statement.imported_name(node).startswith("sys.")
