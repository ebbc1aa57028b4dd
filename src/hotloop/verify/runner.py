"""Run any version of a script, under the profiler or as a trial, with the user's files protected."""

import contextlib
import dataclasses
import itertools
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import msgspec

from hotloop.analysis.profile import Profile
from hotloop.launch.backup import watching_project
from hotloop.launch.job import Job
from hotloop.launch.progress import Watcher
from hotloop.launch.record import record
from hotloop.recording.events import Guarded
from hotloop.verify.messages import ObservePlan, Plan
from hotloop.verify.script import Script
from hotloop.verify.trial import Trial

_WITNESS = "HOTLOOP_WITNESS"  # names the plan of a trial
# Several trials are alive at once, so none may claim the whole of a GPU.
_DEFAULTS = {"PYTHONHASHSEED": "0", "TF_FORCE_GPU_ALLOW_GROWTH": "true", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
# A captured function runs plain, so that each update can be seen. A figure opens no window, and holds no date.
_WHILE_OBSERVED = {"HOTLOOP_CAPTURE": "0", "MPLBACKEND": "Agg", "SOURCE_DATE_EPOCH": "0", "PYTHONIOENCODING": "utf-8"}


class TrialRunner:
    """Starts runs and clears up after them. Get one from `open_runner`."""

    def __init__(self, folder: Path) -> None:
        self.has_steps = self.has_optimizer = True  # what `survey` found: an environment, and an optimizer's updates
        self.notices: list[Guarded] = []  # what was refused, skipped or changed, once the runner is closed
        self._folder = folder
        self._numbers = itertools.count()
        self._trials: list[Trial] = []

    def profile(self, script: Script, watcher: Watcher) -> Profile:
        job = self._job_for(script, self._new_folder(), {})
        with _working_in(script.directory):
            recording, folder = record(job, watcher)
        shutil.rmtree(folder, ignore_errors=True)  # or `hotloop report` would show text that is in no file
        return Profile(recording, script.text_of)

    def survey(self, profile: Profile) -> None:
        """Learn from the original's profile what its trials can count."""
        self.has_steps, self.has_optimizer = profile.log.steps > 0, profile.log.updates > 0

    def start(self, script: Script, plan: Plan) -> Trial:
        folder = self._new_folder()
        plan = msgspec.structs.replace(plan, has_steps=self.has_steps, has_optimizer=self.has_optimizer)
        (folder / "plan.json").write_bytes(msgspec.json.encode(plan))
        is_observed = isinstance(plan, ObservePlan)
        variables = {name: os.environ.get(name, value) for name, value in _DEFAULTS.items()}
        variables |= {_WITNESS: str(folder / "plan.json"), **(_WHILE_OBSERVED if is_observed else {})}
        job = self._job_for(script, folder, variables)
        self._trials.append(Trial(job, folder, script.directory, is_observed, self._trials))
        return self._trials[-1]

    def discard(self, trial: Trial) -> None:
        """End a trial, and delete what it wrote."""
        trial.close()
        shutil.rmtree(trial.folder, ignore_errors=True)

    def close(self) -> None:
        for trial in self._trials:
            trial.close()
            self.notices += trial.notices

    def _new_folder(self) -> Path:
        folder = self._folder / str(next(self._numbers))
        folder.mkdir()
        return folder

    def _job_for(self, script: Script, folder: Path, variables: dict[str, str]) -> Job:
        copies = {}
        for number, (file, content) in enumerate(script.edited.items()):
            copies[os.path.realpath(file)] = str(folder / f"edited-{number}")
            (folder / f"edited-{number}").write_bytes(content)
        return dataclasses.replace(
            script.job,
            variables=(*script.job.variables, *variables.items(), ("HOTLOOP_EDITS", json.dumps(copies))),
            is_rewritten=bool(script.edited) or _WITNESS in variables,
            replies=script.job.replies or self._folder / "replies",
            permissions=dataclasses.replace(script.job.permissions, backup=False),  # `open_runner` has made the copy
        )


@contextlib.contextmanager
def open_runner(*jobs: Job) -> Iterator[TrialRunner]:
    """Yield a runner for versions of these jobs. Their projects are watched until it has ended all of its trials."""
    projects = {tuple(job.project_folders): job for job in jobs}
    with contextlib.ExitStack() as stack:
        changes = [stack.enter_context(watching_project(job)) for job in projects.values()]
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="hotloop-trials-", ignore_cleanup_errors=True))
        runner = stack.enter_context(contextlib.closing(TrialRunner(Path(folder).resolve())))
        yield runner
    runner.notices += [notice for notices in changes for notice in notices]


def obstacle_in(profile: Profile) -> str | None:
    """Say why a script with this profile cannot be checked or timed in turns, if it cannot."""
    if crash := profile.recording.crash:
        return f"The script crashed ({crash}). Mend that first; `hotloop profile` shows its output."
    if profile.timeline.basis == "no-loop" and profile.outcome.reason == "wait":
        return "No steps or updates were seen before the wait ran out. Raise --wait, or name the step with --step."
    if profile.timeline.basis == "no-loop":
        return "No steps or updates were seen. `hotloop profile` says what to try, such as --step."
    if not any(log.is_root and (log.steps or log.updates) for log in profile.recording.processes):
        return "The training runs in child processes, where it cannot be checked. `hotloop profile` shows what to mend."
    return None


@contextlib.contextmanager
def _working_in(directory: Path | None) -> Iterator[None]:
    before = Path.cwd()
    os.chdir(directory or before)
    try:
        yield
    finally:
        os.chdir(before)
