"""What the report says about the protection of the user's files, and about a GPU that it could not read."""

import pytest

from hotloop.fix.results import FixResult
from hotloop.fix.version import Version
from hotloop.recording.events import GpuUsed, Guarded, Outcome, Tick, Usage
from hotloop.report.fix.html import to_html
from recordings.stored import PROJECT, run_of, stored, summary_of

SCRIPT = "tests/cases/cliff-walker/train.py"


def test_what_the_kernel_refused_is_in_the_notes():
    recording = stored(SCRIPT)
    recording.launcher.add(Guarded("refused", f"{PROJECT}/best.lmdb"))
    recording.launcher.add(Guarded("network", "203.0.113.7 port 443"))
    notes = run_of(recording).notes
    assert "A write to best.lmdb could not be redirected" in notes and "--allow-write" in notes
    assert "203.0.113.7 port 443 was refused" in notes and "--allow-network" in notes


def test_the_page_of_a_fix_names_no_outputs_folder_and_no_ignored_rule():
    recording = stored(SCRIPT)
    recording.launcher.add(Guarded("redirected", f"{PROJECT}/scores.txt"))
    run = run_of(recording)
    assert "What the script wrote" in run.notes
    page = to_html(recording, FixResult(Version({}, {})), "", ignored=run.rules()[:1])
    assert "What the script wrote" not in page
    assert f"<h3>{run.rules()[0]}</h3>" not in page and "silenced" in page


def test_font_caches_are_not_the_scripts_writes():
    recording = stored(SCRIPT)
    recording.launcher.add(Guarded("refused", "/var/cache/fontconfig/4c599c20-le64.cache-8.TMP-7Pam5a"))
    recording.launcher.add(Guarded("redirected", "/home/me/.cache/matplotlib/fontlist-v390.json"))
    recording.launcher.add(Guarded("refused", f"{PROJECT}/matplotlib/curve.png"))
    notes = run_of(recording).notes
    assert "font" not in notes and "A write to matplotlib/curve.png could not" in notes


def test_a_run_with_no_gil_blames_no_line_and_says_how_to_get_them():
    recording = stored(SCRIPT)
    for tick in recording.processes[0].all(Tick):
        tick.sampler = "none"
    assert not any(part.statements for part in summary_of(recording).profile.slices)
    assert "PYTHON_GIL=1" in run_of(recording).notes


def test_a_changed_file_is_named_once_with_its_backup():
    recording = stored(SCRIPT)
    recording.launcher.add(Guarded("changed", f"{PROJECT}/best.pt"))
    recording.launcher.add(Guarded("backup", f"{PROJECT}/.hotloop/backup"))
    recording.launcher.add(Outcome("time-limit", changed_files=[f"{PROJECT}/best.pt"]))
    notes = run_of(recording).notes
    assert notes.count("best.pt") == 1
    assert "earlier versions are in .hotloop/backup" in notes


@pytest.mark.parametrize(
    ("uuid", "readings", "shown"),
    [
        ("mine", {"mine": 0.1, "other": 0.9}, 0.1),
        ("mine", {"other": 0.9}, None),
        ("", {"one": 0.2, "other": 0.9}, None),
        ("", {"only": 0.2}, 0.2),
    ],
)
def test_another_cards_utilisation_is_never_shown(uuid, readings, shown):
    recording = stored(SCRIPT)
    recording.processes[0].add(GpuUsed("A100", uuid, node=-1))
    recording.launcher.add(Usage(summary_of(recording).profile.span.end, 10**8, readings))
    assert summary_of(recording).profile.gpu.utilisation == shown
