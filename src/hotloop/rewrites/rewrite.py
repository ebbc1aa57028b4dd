"""What a rewrite gives back: proposals, each a set of edits to the user's text."""

import ast
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from hotloop.analysis.profile import Profile
from hotloop.rules.rule import Finding

Safety = Literal["safe", "unsafe"]
Position = tuple[int, int]  # a line from 1, and a column from 0 in UTF-8 bytes, as `ast` counts them


@dataclass(frozen=True)
class Edit:
    """Replace the text between two positions. Lines in `text` end with a bare newline, whatever the file uses."""

    file: str
    start: Position
    end: Position
    text: str

    @classmethod
    def replacing(cls, file: str, node: ast.stmt | ast.expr | ast.keyword, text: str) -> "Edit":
        assert node.end_lineno is not None and node.end_col_offset is not None
        return cls(file, (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset), text)


@dataclass(frozen=True)
class Proposal:
    edits: tuple[Edit, ...]
    safety: Safety
    title: str  # what it does, in one line
    changes: str = ""  # for an unsafe one, exactly what changes; for a safe one, what becomes rarer


class Declined(Exception):
    """No rewrite can be offered, and this line is why."""

    def __init__(self, file: str, line: int, why: str) -> None:
        super().__init__(why)
        self.file, self.line, self.why = file, line, why


# A file in this package that is named after a rule holds its `propose`: alternatives, the most promising first.
Rewrite = Callable[[Profile, Finding], Iterable[Proposal]]
