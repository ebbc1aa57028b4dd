"""The user's files with edits applied, in memory. Whatever an edit does not cover stays byte for byte."""

import codecs
import difflib
import io
import re
import tokenize
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib.util import decode_source
from itertools import accumulate, pairwise
from pathlib import Path

from hotloop.errors import HotloopError
from hotloop.rewrites.rewrite import Edit, Position
from hotloop.source import cells, notebook

_NEWLINE = re.compile(rb"\r\n|\r|\n")
_PACKAGE_FOLDERS = {"site-packages", "dist-packages"}


class BadEdit(Exception):
    """The edits cannot be applied. The message says why."""


@dataclass(frozen=True)
class Version:
    originals: Mapping[str, bytes]  # by absolute path, as they were on disk
    contents: Mapping[str, bytes]

    def including(self, files: Iterable[str]) -> "Version":
        """With these files too. One that is not on disk, because the script wrote it, is left out."""
        try:
            new = {
                file: Path(file).read_bytes() for file in files if file not in self.originals and Path(file).is_file()
            }
        except OSError as error:
            raise HotloopError(f"Cannot read {error.filename}: {error.strerror}. Check its permissions.") from None
        return Version({**self.originals, **new}, {**self.contents, **new})

    @property
    def changed(self) -> dict[str, bytes]:
        return {file: content for file, content in self.contents.items() if content != self.originals[file]}

    def text(self, file: str) -> str:
        return decode_source(_python(file, self.contents[file]))

    def readable(self) -> "Version":
        """The changed files in UTF-8 with bare newlines, whatever they are written in."""
        sides = (self.originals, self.contents)
        return Version(*({file: Version(side, side).text(file).encode() for file in self.changed} for side in sides))

    def edited(self, edits: Iterable[Edit]) -> "Version":
        """Identical edits, such as the same import from two proposals, are applied once."""
        by_file: dict[str, list[Edit]] = {}
        for edit in dict.fromkeys(edits):
            by_file.setdefault(edit.file, []).append(edit)
        contents = dict(self.contents)
        for file, own in by_file.items():
            if file not in contents or _PACKAGE_FOLDERS.intersection(Path(file).resolve().parts):
                raise BadEdit(f"{file} is not one of your own files, and installed packages are never changed")
            python = _splice(_python(file, contents[file]), own)
            _check_syntax(python, file)
            contents[file] = _into_cells(contents[file], python) if cells.is_notebook(file) else python
        return Version(self.originals, contents)

    def original_line(self, file: str, line: int) -> int:
        """Where a line of this version stands in the file on disk, or where the lines that it replaced begin."""
        if file not in self.changed:
            return line
        before, after = (_python(file, side[file]).splitlines() for side in (self.originals, self.contents))
        for tag, old, _, new, new_end in difflib.SequenceMatcher(None, before, after, False).get_opcodes():
            if new < line <= new_end:
                return old + (line - new if tag == "equal" else 1)
        return line

    def original_spot(self, file: str, line: int) -> cells.Spot:
        text = Version(self.originals, self.originals).text(file) if file in self.originals else ""
        return cells.spot(file, text.split("\n"), self.original_line(file, line))

    def diff(self, names: Mapping[str, str]) -> bytes:
        """A unified diff from the originals, in their own bytes, with the files called by these names."""
        lines: list[bytes] = []
        for file, content in self.changed.items():
            old, new = (io.BytesIO(data).readlines() for data in (self.originals[file], content))
            name = names[file].encode(errors="surrogateescape")
            lines += difflib.diff_bytes(difflib.unified_diff, old, new, b"a/" + name, b"b/" + name)
        return b"".join(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines)


def overlap(first: Iterable[Edit], second: Iterable[Edit]) -> bool:
    """Two findings may lead to one rewrite, so an edit that both sides make counts too, unless it only inserts."""
    others = list(second)
    return any(a.file == b.file and a.start < b.end and b.start < a.end for a in first for b in others)


def _python(file: str, content: bytes) -> bytes:
    return notebook.read(content).text.encode() if cells.is_notebook(file) else content


def _into_cells(content: bytes, python: bytes) -> bytes:
    try:
        return notebook.read(content).with_text(python.decode())
    except notebook.BadNotebook as error:
        raise BadEdit(str(error)) from None


def _splice(content: bytes, edits: list[Edit]) -> bytes:
    encoding = tokenize.detect_encoding(iter(content.splitlines(keepends=True)).__next__)[0].removesuffix("-sig")
    mark = codecs.BOM_UTF8 if content.startswith(codecs.BOM_UTF8) else b""
    content = content.removeprefix(mark)
    lines = content.splitlines(keepends=True)
    starts = [0, *accumulate(map(len, lines))]

    def offset(position: Position) -> int:
        line, column = position
        if line > len(lines):
            return len(content)
        before = lines[line - 1].decode(encoding).encode()[:column].decode()
        return starts[line - 1] + len(before.encode(encoding))

    edits = sorted(edits, key=lambda edit: (edit.start, edit.end))
    if any(later.start < earlier.end for earlier, later in pairwise(edits)):
        raise BadEdit("its edits overlap")
    result, done = b"", 0
    for edit in edits:
        start = offset(edit.start)
        found = _NEWLINE.search(content, start) or _NEWLINE.search(content)
        newline = found.group() if found else b"\n"
        result += content[done:start]
        if edit.start[0] > len(lines) and result and not result.endswith((b"\n", b"\r")):
            result += newline
        try:
            result += edit.text.encode(encoding).replace(b"\n", newline)
        except UnicodeEncodeError:
            raise BadEdit(f"its text cannot be written in the file's encoding, {encoding}") from None
        done = offset(edit.end)
    return mark + result + content[done:]


def _check_syntax(content: bytes, file: str) -> None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compile(content, file, "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        raise BadEdit(f"the result would not be valid Python ({error})") from None
