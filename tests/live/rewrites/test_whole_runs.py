"""Scripts that watching alone would break end with their own result after every fix that is called safe.

The check by running is left out on purpose, so the argument from the source has to hold by itself.
"""

import re
import sys
from pathlib import Path

import pytest

from hotloop.analysis.profile import Profile
from hotloop.fix.version import Version, overlap
from hotloop.rewrites import registry
from hotloop.rewrites.rewrite import Declined
from hotloop.rules.attribution import findings_of
from recordings.stored import stored
from unit.rewrites.harness import run

DECIMAL = re.compile(r"\d+\.\d+")
# For each script: the rule that used to break it, what becomes of that fix, and how to reach the late code sooner.
CASES = {
    "warmup_ac": ("needless-gradient", "declined", {"10_000": "100", "200_000": "150"}),
    "qlog": ("output-in-hot-loop", "unsafe", {"100_000": "40"}),
    "ring_dqn": ("replay-cost-grows", "safe", {"5_000_000": "1_200", "60_000": "1_000", "1_000_000": "500"}),
    "bn_dqn": ("per-sample-forward", "declined", {"200_000": "31", "10_000": "30"}),
    "pruned_cnn": ("slow-cnn-layout", "unsafe", {"200_000": "10", "PRUNE_EVERY = 500": "PRUNE_EVERY = 10"}),
    "keras_history_loss": ("keras-call-per-step", "safe", {"100_000": "11"}),
}


def first_offers(profile):
    """Return the first thing that each finding's rewrite offers: a proposal, or its refusal."""
    findings, offers = findings_of(profile), {}
    for finding in (*findings.major, *findings.minor):
        if rewrite := registry.module_for(finding.rule):
            try:
                offers.setdefault(finding.rule.name, next(rewrite.propose(profile, finding)))
            except Declined as declined:
                offers.setdefault(finding.rule.name, declined)
    return offers


def result_of(text, shortening, folder):
    """Run a script to its end, and return what it printed and the files that it wrote."""
    for old, new in shortening.items():
        assert old in text
        text = text.replace(old, new)
    Path(folder).mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(sys, "argv", ["train.py"])
        patch.setenv("KERAS_BACKEND", "tensorflow")  # as for the other tests in this process
        printed = run(text).printed
    return printed, {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def decimals_in(printed):
    return [float(number) for number in DECIMAL.findall(printed)]


@pytest.mark.parametrize("name", CASES)
def test_the_fix_that_broke_it_is_now_sound_or_withheld(name):
    rule, expected, _ = CASES[name]
    offer = first_offers(Profile(stored(f"tests/cases/rewrites/{name}.py")))[rule]
    assert getattr(offer, "safety", "declined") == expected


@pytest.mark.parametrize("name", CASES)
def test_the_whole_run_is_the_same_after_every_safe_fix(name):
    profile = Profile(stored(f"tests/cases/rewrites/{name}.py"))
    edits = []
    for offer in first_offers(profile).values():
        if getattr(offer, "safety", None) == "safe" and not overlap(offer.edits, edits):
            edits += offer.edits
    ((file, lines),) = profile.program.lines.items()
    original = "\n".join(lines)
    fixed = Version({file: original.encode()}, {file: original.encode()}).edited(edits).text(file)
    printed, files = result_of(original, CASES[name][2], "before")
    printed_after, files_after = result_of(fixed, CASES[name][2], "after")
    assert (printed or files) and files_after == files
    assert DECIMAL.split(printed_after) == DECIMAL.split(printed)
    assert decimals_in(printed_after) == pytest.approx(decimals_in(printed), rel=1e-6)  # a fused Adam's rounding
