import os

import pytest

from hotloop.atomic import replace_together, replacing, write_atomically
from hotloop.errors import HotloopError


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "model"
    path.write_bytes(b"old")
    with pytest.raises(HotloopError, match="No space"), replacing(path) as file:
        file.write(b"half")
        raise OSError(28, "No space left on device")
    assert [(found.name, found.read_bytes()) for found in tmp_path.iterdir()] == [("model", b"old")]


def test_a_link_and_the_mode_are_kept(tmp_path):
    target, link = tmp_path / "train.py", tmp_path / "link.py"
    target.write_bytes(b"old")
    target.chmod(0o750)
    link.symlink_to(target)
    write_atomically(link, b"new")
    assert (link.is_symlink(), target.read_bytes(), target.stat().st_mode & 0o777) == (True, b"new", 0o750)


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="only root can give a file away")
def test_the_owner_is_kept(tmp_path):
    path = tmp_path / "train.py"
    path.write_bytes(b"old")
    os.chown(path, 1234, 5678)
    replace_together({path: b"new"})
    assert (path.read_bytes(), path.stat().st_uid, path.stat().st_gid) == (b"new", 1234, 5678)


@pytest.mark.skipif(os.name != "posix", reason="makes a named pipe")
def test_a_pipe_is_written_to_and_stays_a_pipe(tmp_path):
    pipe = tmp_path / "patch"
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_atomically(pipe, b"new")
        assert (pipe.is_fifo(), reader.read()) == (True, b"new")


def test_no_file_changes_unless_all_can(tmp_path):
    first = tmp_path / "first.py"
    first.write_bytes(b"old")
    with pytest.raises(HotloopError, match=r"second\.py"):
        replace_together({first: b"new", tmp_path / "missing/second.py": b"new"})
    assert [(found.name, found.read_bytes()) for found in tmp_path.iterdir()] == [("first.py", b"old")]
