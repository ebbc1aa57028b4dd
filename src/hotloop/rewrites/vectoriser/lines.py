"""The code that replaces a loop: a tree of lines, and the tidying that makes it read as if written by hand."""

import ast
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from hotloop.rewrites.vectoriser import text
from hotloop.source import syntax

_LONGEST = 100  # characters, beyond which a step keeps its own line


@dataclass(eq=False)
class Line:
    code: str  # empty for a comment on its own
    defines: str = ""  # the name that a plain assignment sets
    passing: bool = False  # its name means nothing to the user, so it may be folded into the next line
    comment: str = ""
    body: "list[Line] | None" = None
    dropped: bool = False

    @property
    def value(self) -> str:
        return self.code.partition(" = ")[2]


def walk(lines: list[Line]) -> Iterator[Line]:
    for line in lines:
        yield line
        yield from walk(line.body or [])


def mentions(lines: list[Line], name: str) -> int:
    return sum(text.mentions(line.code, name) for line in walk(lines))


def rename(lines: list[Line], names: Mapping[str, str]) -> None:
    for line in walk(lines):
        line.code = text.renamed(line.code, names)
        line.defines = names.get(line.defines, line.defines)


def tidy(lines: list[Line], kept: Collection[str]) -> None:
    """Drop what nothing reads, and fold single-use steps into their use. Names in `kept` are read later on."""
    while _tidy_once(lines, lines, kept):
        pass


def _tidy_once(root: list[Line], block: list[Line], kept: Collection[str]) -> bool:
    for index, line in reversed(list(enumerate(block))):
        if line.body is not None:
            if _tidy_once(root, line.body, kept):
                return True
            following = block[index + 1].code if index + 1 < len(block) else ""
            if not any(inner.code for inner in line.body) and following != "else:":
                block[index : index + 1] = line.body
                return True
        elif line.defines and line.defines not in kept:
            everything = list(walk(root))
            later = everything[everything.index(line) + 1 :]
            uses = sum(text.mentions(other.code, line.defines) for other in later)
            if uses == 0 or (uses == 1 and line.passing and _fold(line, block[index + 1 :])):
                block[index : index + 1] = [Line("", comment=line.comment)] if line.comment else []
                return True
    return False


def _fold(line: Line, following: list[Line]) -> bool:
    """Put a line's value in the place of its name. It moves only past lines that cannot change it."""
    for user in following:
        if user.body is None and text.mentions(user.code, line.defines):
            break
        if user.code and not user.passing:
            return False
    else:
        return False
    tree = ast.parse(user.code)
    parents = {child: parent for parent in ast.walk(tree) for child in ast.iter_child_nodes(parent)}
    use = next((node for node in parents if isinstance(node, ast.Name) and node.id == line.defines), None)
    if use is None or _runs_repeatedly_or_is_written(use, parents):
        return False
    stands_alone = isinstance(parents[use], ast.Call | ast.Assign | ast.AugAssign | ast.keyword | ast.Tuple)
    folded = text.renamed(user.code, {line.defines: line.value if stands_alone else text.atom(line.value)})
    if len(folded) > _LONGEST and len(folded) > len(line.code) + 16:
        return False
    user.code = folded
    return True


def _runs_repeatedly_or_is_written(node: ast.AST, parents: Mapping[ast.AST, ast.AST]) -> bool:
    while node in parents:
        parent = parents[node]
        if isinstance(parent, syntax.COMPREHENSIONS):
            return True
        if isinstance(parent, ast.Subscript) and isinstance(parent.ctx, ast.Store) and node is parent.value:
            return True
        node = parent
    return False


def render(lines: list[Line]) -> Iterator[str]:
    for line in lines:
        if line.dropped:
            continue
        code = re.sub(r"^(\S+\[\w+\]) = \1 \+ ", r"\1 += ", line.code) if _adds_to_itself(line) else line.code
        yield from "  ".join(filter(None, (code, line.comment))).split("\n")
        if line.body is not None:
            body = line.body if any(inner.code for inner in line.body) else [*line.body, Line("pass")]
            yield from (f"    {inner}" if inner else "" for inner in render(body))


def _adds_to_itself(line: Line) -> bool:
    if line.body is not None or not re.match(r"(\S+\[\w+\]) = \1 \+ ", line.code):
        return False
    value = text.parse(line.value)
    return isinstance(value, ast.BinOp) and all(
        not isinstance(term, ast.BinOp) or not isinstance(term.op, ast.Sub) for term in syntax.operands(value, ast.Add)
    )
