from __future__ import annotations

import os
import shutil

from guard.harness import Project
from hotloop.launch.changes import changed_files, snapshot


def test_changed_made_and_removed_files_are_named(project: Project) -> None:
    project.write({"same": "x"})
    (project.folder / "latest").symlink_to(project.outside / "far")
    before = snapshot([project.folder, project.folder / "saves"], project.run_dir)
    assert before.complete
    assert changed_files(before) == []

    os.utime(project.folder / "model.pt", (1, 1))
    shutil.rmtree(project.folder / "saves/old")
    project.write({"new/deep/file": "x", "latest": "through the link"})
    names = ["latest", "model.pt", "new/deep/file", "saves/old/first.pt"]
    assert changed_files(before) == [project.folder / name for name in names]


def test_what_is_not_the_users_work_is_left_out(project: Project) -> None:
    project.write({"env/pyvenv.cfg": ""})
    before = snapshot([project.folder], project.folder / "run")
    project.write(dict.fromkeys([".git/index", "env/lib/x", "saves/__pycache__/x", ".hotloop/x", "run/x"], ""))
    assert changed_files(before) == []


def test_files_that_there_was_no_time_for_are_not_called_new(project: Project) -> None:
    before = snapshot([project.folder], project.run_dir, time_limit=-1)
    assert not before.complete
    assert changed_files(before) == []
