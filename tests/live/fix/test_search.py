"""The order in which the search tries a rewrite's choices, on a real profile and with real checks."""

import sys
from unittest import mock

import pytest

from checking import fix_untimed
from hotloop.fix import rounds
from hotloop.rewrites.rewrite import Edit, Proposal
from hotloop.rewrites.tools.source_text import end_of, start_of
from hotloop.rules import all_rules
from hotloop.verify.check import Checker
from live.verify.editing import SCRIPTS, replaced
from running import ROOT


def replacing(line, text):
    return Edit(line.file, start_of(line.node), end_of(line.node), text)


def test_a_choice_with_the_title_of_one_that_failed_is_still_tried(tmp_path, monkeypatch):
    def choices(profile, finding):
        if finding.rule.name != "sleep-in-training":
            return []
        lines = [s for s in profile.program.statements if "sleep" in s.called_names or "*= 0.5" in text_of(profile, s)]
        edits = tuple(replacing(line, "pass") for line in lines)
        return [Proposal(edits, "safe", "Skip"), Proposal(edits[:1], "safe", "Skip")]

    def text_of(profile, statement):
        return profile.program.text(statement.file, statement.line)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(rounds, "proposals_for", choices)
    pause = ("state = after", "state = after\n        time.sleep(0.002)"), ("import random", "import random, time")
    text = replaced((SCRIPTS / "corridor.py").read_text(), *pause, ("episode == 9_999_999", "table is None"))
    (tmp_path / "train.py").write_text(text)
    with mock.patch.object(Checker, "check", autospec=True, side_effect=Checker.check) as check:
        first, second = fix_untimed(tmp_path / "train.py").fixes
    assert check.call_count == 2, "each choice is checked once"
    assert first.why_not == "it could not be checked: `table *= 0.5` in the original never ran"
    assert first.offered.changed
    assert second.evidence


def test_a_wrong_fix_among_right_ones_is_found_and_only_the_right_ones_land(tmp_path, monkeypatch):
    def choices(profile, finding):
        edit = {"sleep-in-training": ("sleep", "pass"), "output-in-hot-loop": ("print", "random.random()")}
        name, text = edit.get(finding.rule.name, ("", ""))
        lines = [line for line in profile.program.statements if name in line.called_names and len(line.loops) == 2]
        return [Proposal((replacing(line, text),), "safe", name) for line in lines]

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(rounds, "proposals_for", choices)
    slow = "state = after\n        time.sleep(0.002)\n        print(*range(3000))"
    text = replaced(
        (SCRIPTS / "corridor.py").read_text(), ("state = after", slow), ("import random", "import random, time")
    )
    (tmp_path / "train.py").write_text(text)
    result = fix_untimed(tmp_path / "train.py")
    assert {fix.title: fix.check.verdict for fix in result.fixes} == {"sleep": "same", "print": "different"}
    assert result.version.text(str(tmp_path / "train.py")) == text.replace("time.sleep(0.002)", "pass")


@pytest.mark.parametrize("is_installed", [True, False])
def test_capture_is_applied_where_it_is_installed_and_recommended_elsewhere(tmp_path, monkeypatch, is_installed):
    monkeypatch.chdir(tmp_path)
    if not is_installed:
        monkeypatch.setattr(rounds, "can_capture", lambda _: False)
    others = set(all_rules()) - {rounds.CAPTURE_RULE}
    result = fix_untimed(ROOT / "tests/cases/pendulum-five-torques/train.py", ignored=others)
    assert [fix.cause.rule for fix in result.applied] == [rounds.CAPTURE_RULE] * is_installed
    assert any('pip install ".[capture]"' in left.why for left in result.left) != is_installed


@pytest.mark.parametrize(("version", "is_supported"), [("2.13.0+cpu", True), ("2.7.1", False)])
def test_capture_is_tried_only_with_a_pytorch_that_it_supports(tmp_path, monkeypatch, version, is_supported):
    (tmp_path / f"torch-{version}.dist-info").mkdir()
    (tmp_path / f"torch-{version}.dist-info" / "METADATA").write_text(f"Name: torch\nVersion: {version}\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert rounds.can_capture.__wrapped__(sys.executable) == is_supported
