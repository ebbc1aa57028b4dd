"""A rewrite gives back proposals, each of which is a set of edits to the user's text."""

from dataclasses import dataclass
from typing import Literal

from hotloop.source.program import Statement

Safety = Literal["safe", "unsafe"]
Position = tuple[int, int]  # a line from 1, and a column from 0 in UTF-8 bytes, as `ast` counts them


@dataclass(frozen=True)
class Edit:
    """Replace the text between two positions. Lines in `text` end with a bare newline, whatever the file uses."""

    file: str
    start: Position
    end: Position
    text: str


@dataclass(frozen=True)
class Doubt:
    """A statement that may depend on what a rewrite changes.

    A checkable doubt is about a statement that either always minds the change or never does, so a check that runs it
    and finds no difference settles the matter. Any other doubt makes the rewrite unsafe.
    """

    statement: Statement
    why: str  # a clause that follows the statement's code, such as "may write the batch to a file"
    is_checkable: bool = False


@dataclass(frozen=True)
class Proposal:
    """One way to mend a finding.

    It is `safe` if the source shows that it changes no result, provided that the check runs every statement in
    `must_run`. Those are statements of the text that was profiled, before any edit.
    """

    edits: tuple[Edit, ...]
    safety: Safety
    title: str  # what it does, in one line
    changes: str = ""  # for an unsafe one, exactly what changes; for a safe one, what becomes rarer
    doubt: Doubt | None = None  # the use that makes it unsafe, if it would otherwise be safe; `changes` quotes it
    must_run: tuple[Doubt, ...] = ()
    is_partial: bool = False  # it leaves the main part of the cause, which other fixes may bring within reach


class Declined(Exception):
    """No rewrite can be offered, and this line is why."""

    def __init__(self, file: str, line: int, why: str) -> None:
        super().__init__(why)
        self.file, self.line, self.why = file, line, why
