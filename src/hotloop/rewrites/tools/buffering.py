"""Let lines for a file or a pipe gather in a buffer, in place of writing each one at once."""

import ast

from hotloop.rewrites import lookup
from hotloop.rewrites.safety import streams
from hotloop.rewrites.tools import header
from hotloop.rewrites.tools.draft import Draft
from hotloop.source import calls, origins, syntax
from hotloop.source.program import Place, Statement

_LINE_BUFFERED = 1  # as `open`'s `buffering`


def standard_stream(statement: Statement) -> str | None:
    """Return `sys.stdout` or `sys.stderr` if the statement does nothing but write to it or flush it."""
    call = statement.bare_call
    if call is None:
        return None
    name = statement.full_name(call)
    if name in ("print", "pprint.pprint"):
        file = syntax.keyword(call, "file") or syntax.keyword(call, "stream")
        stream = statement.imported_name(file.value) if file else "sys.stdout"
    else:
        stream = name.removesuffix(".write").removesuffix(".flush")
    return stream if stream in streams.STANDARD_STREAMS else None


def is_flush(statement: Statement) -> bool:
    """Return whether the statement is a bare call of `flush`."""
    return syntax.is_call(statement.bare_call, "flush")


def buffer_standard_stream(draft: Draft, statements: list[Statement], stream: str) -> list[Place]:
    """Flush only for a terminal. Return the `open` calls of the files that the script puts in the stream's place."""
    for statement in statements:
        if is_flush(statement):
            draft.nest([statement], f"if {header.imported(draft, statement, stream)}.isatty():")
        elif flush := _flush_keyword(statement):
            draft.replace(statement, flush.value, f"{header.imported(draft, statement, stream)}.isatty()")
    replacements = streams.replacements_of_streams(draft.program)
    made = [origin for found in replacements for origin in origins.origins_of(draft.program, Place(*found))]
    opened = [origin for origin in dict.fromkeys(made) if syntax.is_call(origin.node, "open")]
    for place in opened:
        _drop_line_buffering(draft, place)
    return opened


def buffer_files(draft: Draft, statements: list[Statement]) -> list[Place]:
    """Stop these statements from flushing files that stay open, and return the `open` calls of those files."""
    opened: dict[Place, bool] = {}  # whether any flush of the file was taken out
    for statement in statements:
        file = _file_of(statement)
        made = origins.origins_of(draft.program, Place(statement, file)) if file else []
        if not made or not all(_stays_open(draft, origin) for origin in made):
            continue
        flush = _flush_keyword(statement)
        if is_flush(statement):
            draft.remove(statement)
        elif flush:
            draft.drop_keyword(statement, statement.calls[0], flush)
        for origin in made:
            opened[origin] = opened.get(origin, False) or is_flush(statement) or flush is not None
    changed = [place for place, flushed in opened.items() if _drop_line_buffering(draft, place) or flushed]
    for place in changed:
        _close_at_exit(draft, place)
    return changed


def _file_of(statement: Statement) -> ast.expr | None:
    call = statement.bare_call
    if call and syntax.is_call(call, "write", "flush"):
        return syntax.receiver(call)
    file = syntax.keyword(call, "file") if call and syntax.is_call(call, "print") else None
    return file.value if file else None


def _flush_keyword(statement: Statement) -> ast.keyword | None:
    call = statement.bare_call
    flush = syntax.keyword(call, "flush") if call else None
    return flush if flush and ast.unparse(flush.value) == "True" else None


def _stays_open(draft: Draft, origin: Place) -> bool:
    return syntax.is_call(origin.node, "open") and not calls.may_run_again(draft.program, origin.statement)


def _drop_line_buffering(draft: Draft, opened: Place) -> bool:
    statement, call = opened
    assert isinstance(call, ast.Call)
    buffering = syntax.argument(call, 2 if isinstance(call.func, ast.Name) else 1, "buffering")
    if not isinstance(buffering, ast.Constant) or buffering.value != _LINE_BUFFERED:
        return False
    if keyword := syntax.keyword(call, "buffering"):
        draft.drop_keyword(statement, call, keyword)
    else:
        draft.replace(statement, buffering, "-1")
    return True


def _close_at_exit(draft: Draft, opened: Place) -> None:
    """Python does not promise to write out a file that is still open when it exits."""
    statement, call = opened
    node = statement.node
    if isinstance(node, ast.With):
        return
    if not (isinstance(node, ast.Assign) and node.value is call):
        raise lookup.declined(statement, "this file is not kept under a name, by which to close it at the end")
    register = header.imported(draft, statement, "atexit.register")
    draft.after(statement, [f"{register}({draft.text(statement, node.targets[0])}.close)"])
