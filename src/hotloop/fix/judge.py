"""Holds the best version so far, and puts a challenger to the proof and to the clock."""

from dataclasses import dataclass

from hotloop.fix.duel import Runner, duel
from hotloop.fix.lab import Lab
from hotloop.fix.proof import NotProved, NotReached, Proof, Reference, check_runs
from hotloop.fix.timing import Timing
from hotloop.fix.trial import TrialFailed
from hotloop.fix.version import Version
from hotloop.rewrites.rewrite import Safety

_GAIN_FOR_A_NEW_REFERENCE = 4.0  # a faster one reaches a rare branch so much sooner that it repays its start


@dataclass(frozen=True)
class Verdict:
    version: Version
    safety: Safety
    proof: Proof | None = None
    timing: Timing | None = None
    objection: str = ""
    runner: Runner | None = None

    def discard(self) -> None:
        if self.runner:
            self.runner.close()


class Judge:
    def __init__(self, lab: Lab, version: Version) -> None:
        self.version = version
        self.gain = 1.0  # over the original
        self.unrepeatable = ""
        self._lab = lab
        self._original = self._incumbent = Runner(lab, version)
        self._reference: Reference | None = None
        self._reference_gain = 1.0
        self._known_repeatable = False
        self._is_all_proved = True

    def hear(self, version: Version, safety: Safety, must_be_faster: bool) -> Verdict:
        """The caller either adopts the verdict or discards it."""
        runner = proof = None
        try:
            if safety == "safe":
                proof, runner = self._prove(version)
            else:
                runner = Runner(self._lab, version, check_runs(self._lab, version))
            timing = self._time(runner, must_be_faster, same_updates=safety == "safe")
        except NotProved as reason:
            return Verdict(version, safety, objection=f"not proved: {reason}" if safety == "safe" else str(reason))
        except TrialFailed as failure:
            return Verdict(version, safety, proof, objection=f"the script {failure}", runner=runner)
        slow = must_be_faster and not timing.beyond_noise
        return Verdict(version, safety, proof, timing, "no gain beyond the noise" if slow else "", runner)

    def adopt(self, verdict: Verdict) -> None:
        assert verdict.runner and verdict.timing
        if self._incumbent is not self._original:
            self._incumbent.close()
        self.version, self._incumbent = verdict.version, verdict.runner
        self.gain *= verdict.timing.gain
        if verdict.safety == "unsafe":
            self._is_all_proved = False
            self._drop_reference()

    def time_overall(self) -> Timing:
        return duel(self._original, self._incumbent, same_updates=self._is_all_proved)

    def _time(self, challenger: Runner, must_be_faster: bool, same_updates: bool) -> Timing:
        """After earlier duels the incumbent may be at another stage of training, where a step costs more or less."""
        head_start = self._incumbent.position
        timing = duel(self._incumbent, challenger, same_updates=same_updates, must_decide=must_be_faster)
        if must_be_faster and head_start and not (timing.beyond_noise or timing.is_level):
            self._incumbent.close()
            challenger.close()
            return duel(self._incumbent, challenger, same_updates=same_updates)
        return timing

    def _prove(self, version: Version) -> tuple[Proof, Runner]:
        if self.unrepeatable:
            raise NotProved("the script cannot be made repeatable")
        if self._reference and self._reference.is_short and self._has_outrun_reference:
            self._drop_reference()
        if self._reference is None:
            self._reference, self._reference_gain = Reference(self._lab, self.version), self.gain
        run = self._reference.start(version)
        outrun = self._has_outrun_reference
        try:
            proof = self._reference.prove(version, run, patient=not outrun)
        except NotReached:
            run.trial.close()
            if not (outrun or self._reference.handed_over):
                raise
            self._drop_reference()
            return self._prove(version)
        except NotProved:
            run.trial.close()
            self._check_repeatable(self._reference)
            raise
        self._known_repeatable = True  # two texts that agree show it as well as two runs of one
        if not self._incumbent.has_started:  # this saves a start, and both then stand at the same step
            self._incumbent.take_over(self._reference.hand_over())
        return proof, Runner(self._lab, version, run.trial)

    @property
    def _has_outrun_reference(self) -> bool:
        return self.gain > self._reference_gain * _GAIN_FOR_A_NEW_REFERENCE

    def _drop_reference(self) -> None:
        if self._reference:
            self._reference.close()
            self._reference = None

    def _check_repeatable(self, reference: Reference) -> None:
        """A rewrite is blamed for a difference only if the script agrees with itself."""
        if self._known_repeatable:
            return
        run = reference.start(reference.version)
        try:
            reference.prove(reference.version, run)
            self._known_repeatable = True
        except NotProved as reason:
            self.unrepeatable = str(reason)
            raise NotProved("the script cannot be made repeatable") from None
        finally:
            run.trial.close()
