"""The order in which the search tries a rewrite's choices, on a real profile and with real proofs."""

from fix.editing import subject
from hotloop.fix import proof, search
from hotloop.launch.record import Unwatched
from hotloop.rewrites.rewrite import Edit, Proposal


class Silent(Unwatched):
    def doing(self, activity): ...

    def decided(self, fix): ...


def test_a_choice_with_the_title_of_one_that_failed_is_still_tried(tmp_path, monkeypatch):
    def choices(profile, _finding):
        lines = [s for s in profile.program.statements if "sleep" in s.called_names or "*= 0.5" in text_of(profile, s)]
        edits = tuple(Edit.replacing(line.file, line.node, "pass") for line in lines)
        return [Proposal(edits, "safe", "Skip"), Proposal(edits[:1], "safe", "Skip")]

    def text_of(profile, statement):
        return profile.program.text(statement.file, statement.line)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(proof, "_MOST_SECONDS", 0.5)
    monkeypatch.setattr(search, "proposals_for", choices)
    pause = ("state = after", "state = after\n        time.sleep(0.002)"), ("import random", "import random, time")
    with subject("corridor.py", tmp_path, *pause, learns=False, seconds=0.5) as found:
        first, second = search.Search(found.lab, Silent(), unsafe=False).run().fixes
    assert "never reached" in first.why_not
    assert second.proof
