"""`hotloop fix` from the command line."""

import json

import pytest

from live.verify.editing import SCRIPTS, replaced
from running import hotloop


def slow_project(folder):
    """The sleep is in an imported file with CRLF and tabs. The script asks a question, and overwrites a file."""
    world, loop = (SCRIPTS / "corridor.py").read_text().split("env = Corridor()")
    world = replaced(
        world,
        ("import random", "import random\nimport time"),
        ("        done = self.cell == 5", "        time.sleep(0.002)\n        done = self.cell in (0, 5)"),
    )
    (folder / "world.py").write_bytes(world.replace("    ", "\t").replace("\n", "\r\n").encode())
    start = 'from world import *\nassert input("Mode? ") == "train"\nopen("scores.txt", "w").close()\nenv = Corridor()'
    (folder / "train.py").write_text(start + loop)
    (folder / "scores.txt").write_text("a week's results")
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def fix(folder, *options):
    done = hotloop(folder, "fix", "--seconds", 0.5, "--json", "fix.json", *options, "train.py", stdin="train\n")
    assert done.returncode == 0, done.stderr
    return done, json.loads((folder / "fix.json").read_text())


def test_by_default_an_unsafe_win_is_measured_and_nothing_changes(tmp_path):
    before = slow_project(tmp_path)
    done, report = fix(tmp_path, "--write", "--html", "fix.html")
    section = (tmp_path / "fix.html").read_text().partition('<section id="fixes">')[2].partition("</section>")[0]
    assert report["verdict"] in section and "sleep-in-training" in section and "--unsafe" in section
    assert [(found["rule"], found["safety"], found["applied"]) for found in report["fixes"]] == [
        ("sleep-in-training", "unsafe", False)
    ]
    assert report["speedup"] == 1
    assert report["fixes"][0]["timing"]["rounds"]
    assert "What --unsafe would do" in done.stdout
    assert {name: (tmp_path / name).read_bytes() for name in before} == before


def test_unsafe_mends_an_imported_file_and_checks_learning(tmp_path):
    before = slow_project(tmp_path)
    done, report = fix(tmp_path, "--unsafe", "--write", "--check-learning", "--seeds", 1, "--learning-seconds", 0.3)
    assert [found["rule"] for found in report["fixes"] if found["applied"]] == ["sleep-in-training"]
    assert not report["fixes"][0]["proved"]
    assert "kept" in done.stderr
    assert None not in report["learning"]["before"] + report["learning"]["after"]
    assert (tmp_path / "world.py.orig").read_bytes() == before["world.py"]
    written = (tmp_path / "world.py").read_bytes()
    assert written != before["world.py"]
    assert written.count(b"\n") == written.count(b"\r\n")
    assert all((tmp_path / name).read_bytes() == before[name] for name in ("train.py", "scores.txt"))


def test_a_crash_in_check_learning_writes_nothing_and_keeps_the_patch(tmp_path):
    before = slow_project(tmp_path)
    crash = "import os\nassert '\"race\"' not in open(os.environ.get('HOTLOOP_WITNESS', os.devnull)).read()\n"
    (tmp_path / "train.py").write_text(crash + before["train.py"].decode())
    options = "--unsafe", "--write", "--check-learning", "--seconds", 0.5
    done = hotloop(tmp_path, "fix", *options, "train.py", stdin="train\n")
    assert done.returncode == 1
    assert "In --check-learning the script crashed" in done.stderr
    assert (tmp_path / "world.py").read_bytes() == before["world.py"]
    assert b"REAL_TIME" in next(tmp_path.glob(".hotloop/*.patch")).read_bytes()


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["missing.py"], 2, "no file missing.py"),
        (["--write", "--output", "a.py", "train.py"], 2, "Choose one"),
        (["--output", "train.py", "train.py"], 2, "Use --write"),
        (["--output", "nowhere/a.py", "train.py"], 2, "Cannot write"),
        (["--json", "out", "--html", "out", "train.py"], 2, "both name out"),
        (["train.py"], 1, "crashed (ZeroDivisionError"),
    ],
)
def test_bad_input_gets_a_short_error(tmp_path, arguments, status, message):
    (tmp_path / "train.py").write_text("1 / 0\n")
    done = hotloop(tmp_path, "fix", *arguments)
    assert done.returncode == status
    assert message in done.stderr
    assert "Traceback" not in done.stderr
