"""Turn finished trees into text. Everything before this step works on trees."""

import ast
from collections.abc import Iterator

from hotloop.rewrites.tools import header
from hotloop.rewrites.tools.draft import Draft
from hotloop.rewrites.tools.source_text import indented
from hotloop.rewrites.vectoriser.ir import lines, trees
from hotloop.rewrites.vectoriser.ir.lines import Block, CodeLine
from hotloop.source.program import Statement


def text_of(node: ast.AST, draft: Draft, at: Statement) -> str:
    """A tree as text for this place in the user's file. The draft gains any import that the text needs."""

    def resolve(part: ast.AST) -> ast.expr | None:
        if isinstance(part, ast.Attribute) and (library := trees.module_named_by(part.value)):
            return ast.Name(header.imported(draft, at, f"{library}.{part.attr}"))
        return None

    return trees.unparse(trees.rebuilt(node, resolve))


def lines_of(block: Block, draft: Draft, at: Statement) -> list[str]:
    printed = list(_printed(block, draft, at))
    return printed[1:] if printed[:1] == [""] else printed


def _printed(block: Block, draft: Draft, at: Statement) -> Iterator[str]:
    for line in block:
        *above, last = line.verbatim or (text_of(line.node, draft, at) if line.node else "").split("\n")
        yield from above
        yield "  ".join(filter(None, (last, line.comment)))
        if line.body is not None:
            body = line.body if lines.has_code(line.body) else [*line.body, CodeLine(ast.Pass())]
            yield from indented(_printed(body, draft, at))
        if lines.has_code(line.orelse):
            yield "else:"
            yield from indented(_printed(line.orelse, draft, at))
