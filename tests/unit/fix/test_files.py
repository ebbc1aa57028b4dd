"""Edits keep every other byte, and writing never loses the user's text."""

import codecs
import subprocess
from pathlib import Path

import pytest

from hotloop.errors import HotloopError, UsageError
from hotloop.fix import saving
from hotloop.fix.version import BadEdit, Version, overlap
from hotloop.rewrites.rewrite import Edit

BEFORE = "if True:  # café\n\tname = 'é' + old\n\tkeep = 1  \n\x0c\nlast = 2"
AFTER = "import os\nif True:  # café\n\tname = 'é' + (new\n\t\t)\n\tkeep = 1  \n\x0c\nlast = 2\nmore = 'ü'\n"


def edited(path: Path, content: bytes, *edits) -> Version:
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content)
    return Version({}, {}).including([str(path)]).edited(Edit(str(path), *edit) for edit in edits)


def one_to_two(path: Path) -> Version:
    return edited(path, b"x = 1\r\n", ((1, 4), (1, 5), "2"))


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "first_line", "encoding"),
    [(b"", "#\n", "utf-8"), (codecs.BOM_UTF8, "#\n", "utf-8"), (b"", "# coding: latin-1\n", "latin-1")],
)
def test_untouched_bytes_stay(tmp_path, newline, mark, first_line, encoding):
    def encoded(text):
        return mark + (first_line + text).replace("\n", newline).encode(encoding)

    edits = [((2, 0), (2, 0), "import os\n"), ((3, 15), (3, 18), "(new\n\t\t)"), ((7, 0), (7, 0), "more = 'ü'\n")]
    version = edited(tmp_path / "a.py", encoded(BEFORE), *edits, edits[0])
    assert list(version.changed.values()) == [encoded(AFTER)]


def test_an_edit_on_the_first_line_comes_after_the_byte_order_mark(tmp_path):
    version = edited(tmp_path / "a.py", codecs.BOM_UTF8 + b"x = 1\n", ((1, 0), (1, 1), "y"))
    assert list(version.changed.values()) == [codecs.BOM_UTF8 + b"y = 1\n"]


@pytest.mark.parametrize(
    ("name", "edits", "why"),
    [
        ("a.py", [((2, 0), (2, 3), "y ="), ((2, 2), (2, 5), "= 2")], "overlap"),
        ("a.py", [((2, 4), (2, 5), "(")], "valid Python"),
        ("a.py", [((2, 4), (2, 5), "'γ'")], "encoding"),
        ("site-packages/a.py", [((2, 4), (2, 5), "2")], "installed packages"),
    ],
)
def test_bad_edits_are_refused(tmp_path, name, edits, why):
    with pytest.raises(BadEdit, match=why):
        edited(tmp_path / name, b"# coding: latin-1\nx = 1\n", *edits)


def test_lines_are_traced_back_to_the_file_on_disk(tmp_path):
    version = edited(tmp_path / "a.py", b"a = 1\nb = 2\nc = 3\n", ((2, 0), (2, 5), "x = 1\ny = 2\nz = 3"))
    assert [version.original_line(str(tmp_path / "a.py"), line) for line in range(1, 6)] == [1, 2, 2, 2, 3]


def test_the_diff_applies_with_patch(tmp_path):
    path = tmp_path / "a.py"
    version = edited(path, b"x = 1\r\ny = 2", ((2, 4), (2, 5), "3"))
    diff = version.diff({str(path): "a.py"})
    subprocess.run(["patch", "-p1", "--binary"], input=diff, cwd=tmp_path, check=True, capture_output=True)
    assert path.read_bytes() == b"x = 1\r\ny = 3"


def test_writing_keeps_links_modes_and_earlier_backups(tmp_path):
    real, link = tmp_path / "real.py", tmp_path / "link.py"
    real.touch(0o750)
    link.symlink_to(real)
    (tmp_path / "real.py.orig").write_text("an earlier backup")
    [written] = saving.write_in_place(one_to_two(link))
    assert link.is_symlink()
    assert (real.read_bytes(), real.stat().st_mode & 0o777) == (b"x = 2\r\n", 0o750)
    assert written.backup.read_bytes() == b"x = 1\r\n"
    assert (tmp_path / "real.py.orig").read_text() == "an earlier backup"


def test_nothing_is_written_if_one_file_changed_meanwhile(tmp_path):
    first, second = one_to_two(tmp_path / "a.py"), one_to_two(tmp_path / "b.py")
    (tmp_path / "b.py").write_text("x = 5\n")
    both = Version({**first.originals, **second.originals}, {**first.contents, **second.contents})
    with pytest.raises(HotloopError, match=r"b\.py changed while"):
        saving.write_in_place(both)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"a.py": b"x = 1\r\n", "b.py": b"x = 5\n"}


def test_output_takes_a_fixed_import_along_and_never_overwrites_it(tmp_path):
    version = one_to_two(tmp_path / "project" / "brain.py")
    script = tmp_path / "project" / "train.py"
    script.write_text("import brain\n")
    saving.write_copy(version, script, tmp_path / "fast.py")
    assert (tmp_path / "fast.py").read_text() == "import brain\n"
    assert (tmp_path / "brain.py").read_bytes() == b"x = 2\r\n"
    with pytest.raises(UsageError, match="another folder"):
        saving.write_copy(version, script, script.with_name("fast.py"))
    assert script.with_name("brain.py").read_bytes() == b"x = 1\r\n"


def test_two_proposals_may_share_an_import_and_not_a_line_that_they_change():
    importing, nesting = Edit("a.py", (1, 0), (1, 0), "import time\n"), Edit("a.py", (9, 0), (9, 1), "     ")
    assert not overlap([importing, nesting], [importing])
    assert overlap([importing, nesting], [nesting])


@pytest.mark.parametrize(("start", "root"), [(".", "."), ("elsewhere", "project")])
def test_the_kept_patch_applies_wherever_hotloop_was_started(tmp_path, monkeypatch, start, root):
    script = tmp_path / "project" / "train.py"
    version = one_to_two(script)
    (tmp_path / start).mkdir(exist_ok=True)
    monkeypatch.chdir(tmp_path / start)
    patch = saving.keep_patch(version)
    assert patch.root == tmp_path / root
    subprocess.run(["patch", "-p1", "--binary", "-d", patch.root], input=patch.path.read_bytes(), check=True)
    assert script.read_bytes() == b"x = 2\r\n"
