"""Work on one proposal at a time: for the tests of rewrites, and for trying one by hand.

profile = profile_of("train.py")
proposal = next(iter(propose(profile, finding)))
print(prove("train.py", proposal.edits))
"""

import contextlib
from collections.abc import Iterable
from pathlib import Path

from hotloop.analysis.profile import Profile
from hotloop.fix.lab import Lab
from hotloop.fix.proof import Proof, Reference
from hotloop.fix.version import Version
from hotloop.launch.job import Job
from hotloop.launch.record import Unwatched
from hotloop.rewrites.rewrite import Edit


def profile_of(script: str | Path, *arguments: str, seconds: float = 1.0) -> Profile:
    with contextlib.closing(Lab(Job(str(script), arguments, seconds=seconds))) as lab:
        return lab.profile(Version({}, {}), Unwatched())


def rewritten(edits: Iterable[Edit]) -> Version:
    """The files on disk with these edits applied. `.text(file)` gives one's new text."""
    edits = list(edits)
    return Version.on_disk(edit.file for edit in edits).edited(edits)


def prove(
    script: str | Path, edits: Iterable[Edit], *arguments: str, has_steps: bool = True, learns: bool = True
) -> Proof:
    """Raises `NotProved` or `TrialFailed`. `learns` says that the script has an optimizer."""
    version = rewritten(edits)
    with contextlib.closing(Lab(Job(str(script), arguments))) as lab:
        lab.has_steps, lab.learns = has_steps, learns
        reference = Reference(lab, Version(version.originals, version.originals))
        return reference.prove(version, reference.start(version))
