"""Everything that a report says, in whatever form it is shown."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from hotloop.analysis.fast_path import FastPath, fast_path_of
from hotloop.analysis.limit import Limit, limit_of
from hotloop.analysis.profile import Profile
from hotloop.masking.records import masked_recording
from hotloop.recording.model import Recording
from hotloop.report import paths
from hotloop.rules.account import Account, account_of
from hotloop.rules.attribution import Findings, findings_of
from hotloop.source import cells


@dataclass(frozen=True)
class Summary:
    """A run's profile, findings, account and estimates, with the means to name its places."""

    profile: Profile
    findings: Findings
    account: Account
    limit: Limit | None
    fast_path: FastPath | None
    folder: Path  # the run's own

    @property
    def speed(self) -> float:
        """The measured speed, in the profile's unit per second."""
        return self.profile.steps_per_second or self.profile.updates_per_second

    @property
    def mended_speed(self) -> float:
        """The speed to expect once the findings are mended, which is never beyond the hardware's limit."""
        speed = self.speed * self.findings.speedup
        wastes = [found.diagnosis.waste for found in self.findings.major if not found.diagnosis.slows_everything]
        mends_env = any(part.phase == "env" for waste in wastes for part in waste)
        # The limit takes the environment as it is.
        return min(speed, max(self.speed, self.limit.units_per_second)) if self.limit and not mends_env else speed

    @property
    def speedup(self) -> float:
        return self.mended_speed / self.speed if self.speed else self.findings.speedup

    def phases(self, smallest_share: float) -> list[tuple[str, float]]:
        """Return each phase that takes at least this share of the time, the costliest first."""
        shares = sorted(self.profile.shares.items(), key=lambda pair: -pair[1])
        return [(phase, share) for phase, share in shares if share >= smallest_share]

    def short(self, path: str | Path) -> str:
        """Return a path as the user would type it, from where the script ran."""
        return paths.short(path, self.profile.launch.directory)

    def place(self, file: str, line: int) -> str:
        """Return a line's name, such as `train.py:31`."""
        spot = self.profile.program.spot(file, line)
        if file == cells.KERNEL_FILE:
            return str(spot)
        script = self.profile.launch.script
        beside_script = os.path.dirname(os.path.abspath(os.path.join(self.profile.launch.directory, script)))
        inside = file.startswith(beside_script + os.sep)
        return f"{file[len(beside_script) + 1 :] if inside else self.short(file)}:{spot}"


def summarise(recording: Recording, folder: Path, ignored: Collection[str] = ()) -> Summary:
    """Analyse a recording for a person to read. Its secrets are masked first, so no form of the report can hold one."""
    profile = Profile(masked_recording(recording))
    findings = findings_of(profile, ignored)
    return Summary(profile, findings, account_of(profile, findings), limit_of(profile), fast_path_of(profile), folder)
