"""An account of the measured time that adds up: the simulator, arithmetic, named causes, and what is unexplained."""

from collections import defaultdict
from dataclasses import dataclass

from hotloop.analysis.libraries import PIPES
from hotloop.analysis.limit import arithmetic_share
from hotloop.analysis.phases import NETWORK_PHASES, Slice
from hotloop.analysis.profile import Profile
from hotloop.recording.events import Failure
from hotloop.rules.attribution import Findings

_NEAR_THE_LIMIT = 0.75  # of the time in the simulator and in arithmetic


@dataclass(frozen=True)
class Account:
    """Four shares of the measured time, which sum to 1."""

    simulator: float  # in the environment's own step, as far as no finding claims it
    arithmetic: float  # what the networks' sums would take at the hardware's full rate
    named: float  # what the findings would win back
    unexplained: float
    unexplained_phases: dict[str, float]  # where that lies, largest first
    arithmetic_is_known: bool
    gaps: list[str]  # why some checks could not be made

    @property
    def is_near_limit(self) -> bool:
        """Whether nearly all the time is work that must be done. An account with gaps never says so."""
        return not self.gaps and self.simulator + self.arithmetic >= _NEAR_THE_LIMIT


def account_of(profile: Profile, findings: Findings) -> Account:
    """Divide the time that no finding claims into the simulator, arithmetic and the rest."""
    simulator = 0.0
    rest: dict[str, float] = defaultdict(float)
    for part, share in findings.unclaimed.items():
        if _is_simulator(part):
            simulator += share
        else:
            rest[part.phase] += share

    floors = [arithmetic_share(process) for process in profile.processes]
    in_networks = sum(rest[phase] for phase in NETWORK_PHASES)
    arithmetic = min(in_networks, sum(floor or 0.0 for floor in floors) / len(floors))
    for phase in NETWORK_PHASES if in_networks else ():
        rest[phase] *= 1 - arithmetic / in_networks

    named = sum(finding.share for finding in findings.major)
    return Account(
        simulator=simulator,
        arithmetic=arithmetic,
        named=named,
        unexplained=max(0.0, 1 - simulator - arithmetic - named),
        unexplained_phases={phase: rest[phase] for phase in sorted(rest, key=lambda p: -rest[p]) if rest[phase]},
        arithmetic_is_known=any(floor is not None for floor in floors),
        gaps=_gaps(profile, findings),
    )


def _is_simulator(part: Slice) -> bool:
    return part.probe == "env" and part.phase == "env" and not PIPES.is_on(part.stack)


def _gaps(profile: Profile, findings: Findings) -> list[str]:
    gaps = []
    if any(log.all(Failure) for log in profile.recording.processes):
        gaps.append("a probe failed")
    if findings.failed:
        gaps.append("a rule failed")
    if profile.timeline.basis == "stacks":
        gaps.append("call stacks alone support few of the rules")
    elif not profile.detail.was_taken:
        gaps.append("the run ended before hotloop could look closely")
    return gaps
