"""Versions of the scripts in `scripts/`, made by replacing text."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

from hotloop.fix.lab import Lab
from hotloop.fix.proof import Proof, Reference
from hotloop.fix.version import Version
from hotloop.launch.job import Job

SCRIPTS = Path(__file__).with_name("scripts")


def replaced(text: str, *pairs: tuple[str, str]) -> str:
    for old, new in pairs:
        assert text.count(old) == 1, old
        text = text.replace(old, new)
    return text


class Subject:
    """A script, and one reference run that serves every proof about it."""

    def __init__(self, lab: Lab, path: Path) -> None:
        self.lab = lab
        self.text = path.read_text()
        self.original = Version.on_disk([str(path)])
        self._path = path
        self._reference: Reference | None = None

    def version(self, *pairs: tuple[str, str]) -> Version:
        return Version(self.original.originals, {str(self._path): replaced(self.text, *pairs).encode()})

    def prove(self, *pairs: tuple[str, str]) -> Proof:
        self._reference = self._reference or Reference(self.lab, self.original)
        version = self.version(*pairs)
        run = self._reference.start(version)
        with contextlib.closing(run.trial):
            return self._reference.prove(version, run)


@contextlib.contextmanager
def subject(name: str, folder: Path, *pairs: tuple[str, str], learns: bool = True, **options) -> Iterator[Subject]:
    path = Path(shutil.copy(SCRIPTS / name, folder))
    path.write_text(replaced(path.read_text(), *pairs))
    with contextlib.closing(Lab(Job(str(path), **options))) as lab:
        lab.learns = learns
        yield Subject(lab, path)
