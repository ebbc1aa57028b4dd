"""Show that a version of the script makes the same updates as a reference version."""

from dataclasses import dataclass, field

from hotloop.fix.answers import Answer, Mark
from hotloop.fix.equality import Agreement, Different, check_equal
from hotloop.fix.lab import Lab
from hotloop.fix.reach import unreached
from hotloop.fix.trial import Trial, TrialFailed
from hotloop.fix.version import Version

_FIRST_SECONDS, _FIRST_CYCLES = 2.5, 40
_CYCLES_WITHOUT_UPDATES = 50  # times as many, where a cycle is a single step of a table or of NumPy weights
_LEAST_UPDATES = 6
_TARGET_SECONDS, _TARGET_CYCLES = 5.0, 160  # how long to wait for a target network's first update
_MOST_SECONDS = 25.0  # how long to wait for an edited branch
_MOST_TAPE_BYTES = 600_000_000


class NotProved(Exception):
    """The message says why."""


class NotReached(NotProved):
    """The runs agree, but never came to some of the edited code."""


@dataclass(frozen=True)
class Proof:
    steps: int
    updates: int
    forced_endings: int
    agreement: Agreement


@dataclass
class Run:
    """A trial, and all that it has reported while it was watched."""

    trial: Trial
    latest: Answer = field(default_factory=Answer)
    marks: list[Mark] = field(default_factory=list)
    trajectory: list[list[float]] = field(default_factory=list)

    def take_answer(self) -> None:
        self.latest = self.trial.answer()
        self.marks += self.latest.marks
        self.trajectory += self.latest.trajectory


class Reference:
    """One run of a trusted version, whose state is on tape. It stays alive, in case a proof needs it to go further."""

    def __init__(self, lab: Lab, version: Version) -> None:
        self.version = version
        self._lab = lab
        self._forcing = True
        self.handed_over = False
        try:
            self._begin()
            enough = self._run.latest.total_updates >= _LEAST_UPDATES or not self._run.trial.ended or not lab.learns
            enough &= self._run.latest.finite
        except TrialFailed:
            enough = False
        if not enough:  # forced endings broke the script, or used up its episodes
            self.close()
            self._forcing = False
            self._begin()
        while self._run.latest.unmoved_weights and self._cycles < _TARGET_CYCLES and self._extend(_TARGET_SECONDS):
            pass

    @property
    def is_short(self) -> bool:
        """Whether the script was too slow to make as many updates as a proof should have."""
        return self._lab.learns and self._run.latest.total_updates < _LEAST_UPDATES and not self._run.latest.ended

    def start(self, version: Version) -> Run:
        return Run(self._lab.start(version, follow=self._run.trial.tape, force_endings=self._forcing))

    def prove(self, version: Version, run: Run, patient: bool = True) -> Proof:
        """`run` is a run of `version` from `start`. It is left alive, to be timed.

        A patient proof takes the reference further when edited code has not run yet.
        """
        reference = self._run
        while True:
            agreement = self._follow(run)
            missed = unreached(self.version, version, reference.latest.coverage, run.latest.coverage)
            if not missed:
                latest = reference.latest
                return Proof(len(reference.trajectory), latest.total_updates, latest.forced, agreement)
            if run.trial.ended or not (patient and self._extend(_MOST_SECONDS)):
                raise NotReached(str(missed[0]))

    def hand_over(self) -> Trial:
        """Give the live run away, to be timed. The tape still serves, but it can grow no longer."""
        self.handed_over = True
        return self._run.trial

    def close(self) -> None:
        if not self.handed_over:
            self._run.trial.close()
        self._run.trial.tape.unlink(missing_ok=True)

    def _begin(self) -> None:
        self._run = Run(self._lab.start(self.version, write=True, force_endings=self._forcing))
        self._seconds, self._cycles = 0.0, 0
        self._observe(_FIRST_SECONDS, _FIRST_CYCLES, _LEAST_UPDATES)

    def _extend(self, most_seconds: float) -> bool:
        """Go as far again. False if there is no time, room or script left."""
        over = self.handed_over or self._run.trial.ended
        if over or self._seconds >= most_seconds or self._run.latest.tape_bytes > _MOST_TAPE_BYTES:
            return False
        try:
            self._observe(min(max(self._seconds, 1.0), most_seconds - self._seconds), self._cycles, 0)
        except TrialFailed:
            return False
        return True

    def _observe(self, seconds: float, cycles: int, least_updates: int) -> None:
        scale = 1 if self._lab.learns else _CYCLES_WITHOUT_UPDATES
        self._run.trial.order(
            "observe", seconds=seconds, cycles=cycles * scale, least_updates=least_updates, most_bytes=_MOST_TAPE_BYTES
        )
        self._run.take_answer()
        self._seconds += self._run.latest.seconds
        self._cycles += cycles

    def _follow(self, run: Run) -> Agreement:
        reference = self._run
        # Where the original came to its end, so must the rewrite, and its last lines run too.
        run.trial.order("follow", position=reference.latest.position + reference.latest.ended)
        run.take_answer()
        if not reference.latest.finite:
            raise NotProved("the original's losses are not finite, so there is nothing to compare")
        try:
            agreement = check_equal(run.marks, reference.marks, run.trajectory, reference.trajectory)
        except Different as difference:
            raise NotProved(str(difference)) from None
        if reference.latest.ended and not run.latest.ended:
            raise NotProved("it goes on where the original ends")
        if not agreement.compared or (self._lab.learns and {"weights", "arrays"}.isdisjoint(agreement.compared)):
            raise NotProved("the weights that the script trains are out of hotloop's sight")
        return agreement


def check_runs(lab: Lab, version: Version) -> Trial:
    """All that is asked of an unsafe fix: it runs, endings included, and its losses stay finite."""
    for forcing in (True, False):
        trial = lab.start(version, force_endings=forcing)
        try:
            cycles = _FIRST_CYCLES * (1 if lab.learns else _CYCLES_WITHOUT_UPDATES)
            answer = trial.ask(
                "observe", seconds=_FIRST_SECONDS, cycles=cycles, least_updates=_LEAST_UPDATES, most_bytes=0
            )
        except TrialFailed:
            if forcing and not _survives_forced_endings(lab, version):
                continue
            raise
        if not answer.finite:
            trial.close()
            raise NotProved("its losses or weights stop being finite")
        if answer.total_updates or not lab.learns:
            return trial
        trial.close()
    raise NotProved("it makes no updates")


def _survives_forced_endings(lab: Lab, version: Version) -> bool:
    """Whether the user's own text does. If so, a crash is the rewrite's fault."""
    trial = lab.start(Version(version.originals, version.originals), force_endings=True)
    try:
        trial.ask("observe", seconds=_FIRST_SECONDS, cycles=_FIRST_CYCLES, least_updates=0, most_bytes=0)
    except TrialFailed:
        return False
    finally:
        trial.close()
    return True
