"""Carry out the learning checks, one anchor at a time. An anchor is the start of a step or the end of an update.

The watch observes until it has seen enough updates and steps. Where the run is thrown away it then experiments, until
enough of the forced endings have reached a loss. Both parts stop at a deadline, and the report says what they missed.
"""

from __future__ import annotations

import contextlib
import re
import sys
from collections.abc import Callable
from typing import Any

from hotloop_recorder import isolation
from hotloop_recorder.instruments import Plan
from hotloop_recorder.learning.common import Results, Stack, numpy
from hotloop_recorder.learning.evidence import Evidence, Learner
from hotloop_recorder.learning.forcing import ForcedEndings
from hotloop_recorder.learning.keras_learner import KerasLearner
from hotloop_recorder.learning.tap import EnvironmentTap
from hotloop_recorder.learning.torch_learner import TorchLearner
from hotloop_recorder.learning.transitions import PUNISHED, REWARDED, TERMINAL, TRUNCATED
from hotloop_recorder.learning.variables import variables
from hotloop_recorder.recorder import Recorder

_UPDATES, _STEPS = 12, 100  # that are enough to observe
_FEWEST_UPDATES, _FEWEST_STEPS = 3, 20  # that will do, once observing has had its share of the time
_OBSERVING_SHARE = 0.3
_TRACED_IN_A_ROW = {"update": 24, "step": 600}  # the rest of a longer run of either is passed at full speed
_ENOUGH_ROWS = 8  # of each kind of ending
_ENOUGH_TIME_LIMITS = 3
_CYCLES_BEFORE_GIVING_UP = 3  # on an experiment whose transitions cannot be recognised
_STEPS_BEFORE_GIVING_UP = 80
_MOST_STEPS = 5000  # of an experiment that has seen several cycles
_SILENCE = contextlib.ExitStack()  # never closed: whatever the script prints after an experiment began would mislead
_DISCOUNT_NAME = re.compile("gamma|discount|γ", re.I)


class LearningWatch:
    """One watch, from its first anchor to the events that it writes."""

    def __init__(self, recorder: Recorder, is_brief: bool) -> None:
        """A brief watch observes a few updates only, in case the run ends before there is time for more."""
        self._recorder = recorder
        self._meter = recorder.meter
        self._now = recorder.clock.now
        self._is_brief = is_brief
        self._evidence = Evidence()
        self._learner: Learner | None = None
        self._tap: EnvironmentTap | None = None
        self._endings: ForcedEndings | None = None
        self._update_stack: Stack = []
        self._discounts: list[float] = []
        self._started = self._now()
        self._anchor, self._in_a_row = "", 0
        self._steps = self._updates = self._cycles = 0  # in the part under way
        self._observed_updates = 0
        self._terminations: int | None = None  # when the experiment began

    def run(self) -> Plan:
        """Observe, and then experiment if that is allowed."""
        if not self._recorder.settings.check_seconds:
            self._recorder.write("learning_watch", framework="", updates=0, skipped=True)
            return
        if numpy() is None:
            return
        self._open()
        yield from self._follow(self._has_observed_enough)
        if self._may_experiment() and self._now() < self._deadline:
            self._begin_experiment()
            yield from self._follow(self._is_conclusive)

    def close(self, keep: bool = True) -> None:
        """Remove every hook, and write what was measured unless `keep` is off."""
        tap, self._tap = self._tap, None
        if tap is None:
            return
        tap.close()
        if self._learner:
            self._learner.close()
        if keep:
            with numpy().errstate(all="ignore"):
                for tag, fields in self._results(tap):
                    if "stack" in fields:
                        fields["node"] = self._recorder.stacks.node_of(fields.pop("stack"))
                    self._recorder.write(tag, **fields)

    @property
    def _deadline(self) -> float:
        return self._started + self._recorder.settings.check_seconds

    def _open(self) -> None:
        evidence = self._evidence
        evidence.log.expect(self._recorder.instruments.environment)
        self._tap = EnvironmentTap(self._recorder, evidence.log)
        self._tap.on_action += [evidence.inputs.on_action, evidence.actions.on_action]
        self._update_stack = self._recorder.stacks.read(sys._getframe())
        found = list(variables(self._recorder))
        rates = [item.value for item in found if _DISCOUNT_NAME.search(item.name) and type(item.value) in (int, float)]
        self._discounts = sorted({float(rate) for rate in rates if 0 <= rate <= 1})
        if self._meter.updates:
            arguments = (self._recorder, evidence, found)
            self._learner = KerasLearner.if_used(*arguments) or TorchLearner.if_used(*arguments)

    def _follow(self, is_done: Callable[[], bool]) -> Plan:
        self._steps = self._updates = self._cycles = 0
        while self._now() < self._deadline and not is_done():
            self._set_tracing()
            updates = self._meter.update_calls
            yield
            anchor = "update" if self._meter.update_calls > updates else "step"
            self._in_a_row = self._in_a_row + 1 if anchor == self._anchor else 1
            self._anchor = anchor
            if anchor == "update":
                self._on_update()
            else:
                self._on_step()

    def _on_update(self) -> None:
        evidence = self._evidence
        self._updates += 1
        self._cycles += self._in_a_row == 1
        evidence.steps_since_update = 0
        evidence.inputs.on_update()
        evidence.actions.on_update()
        if not evidence.in_experiment:
            self._observed_updates += 1
            evidence.networks.on_update()

    def _on_step(self) -> None:
        evidence = self._evidence
        self._steps += 1
        evidence.steps_since_update = (evidence.steps_since_update or 0) + 1
        evidence.targets.is_paused = False
        if self._learner:
            self._learner.on_step()

    def _set_tracing(self) -> None:
        """Follow the start of each run of steps or updates, and the end of a rollout, where the next update begins."""
        if self._learner is None:
            return
        is_early = self._in_a_row < _TRACED_IN_A_ROW.get(self._anchor, 1)
        update_is_near = self._anchor == "step" and self._in_a_row >= self._meter.cycle_counter.last_steps - 1
        is_on = is_early or update_is_near
        self._learner.trace(is_on)
        self._evidence.actions.sees_networks = is_on and self._learner.can_trace and not self._evidence.in_experiment

    # Observing

    def _has_observed_enough(self) -> bool:
        if self._is_brief:
            return self._updates >= _UPDATES or self._steps >= _STEPS or self._has_had_its_share()
        if self._learner is None:
            return self._steps >= _FEWEST_STEPS or self._updates >= _UPDATES
        if self._learner.awaits_first_update and not self._may_experiment():
            return False
        is_suspicious = self._evidence.actions.needs_more_choices or self._evidence.inputs.needs_more_actions
        if is_suspicious and not self._has_had_its_share():
            return False
        updates, steps = (_FEWEST_UPDATES, _FEWEST_STEPS) if self._has_had_its_share() else (_UPDATES, _STEPS)
        return self._updates >= updates and (self._steps >= steps or not self._meter.step_calls)

    def _has_had_its_share(self) -> bool:
        return self._now() - self._started > _OBSERVING_SHARE * self._recorder.settings.check_seconds

    # Experimenting

    def _may_experiment(self) -> bool:
        return self._recorder.settings.may_experiment and not self._is_brief and bool(self._evidence.log.transitions)

    def _begin_experiment(self) -> None:
        evidence = self._evidence
        assert self._tap is not None
        evidence.networks.measure()
        recorder = self._recorder
        with recorder.lock:
            recorder.tick(whole=False)
        recorder.experimenting = True
        self._terminations = self._meter.terminations
        sys.stdout.flush()
        _SILENCE.enter_context(isolation.muted())
        shift = evidence.targets.shift = evidence.targets.choose_shift()
        evidence.in_experiment = evidence.targets.is_paused = True
        if self._learner:
            self._learner.begin_experiment(shift)
        self._endings = ForcedEndings(self._recorder, shift, evidence.learns_by_log_probability)
        self._tap.intervention = self._endings

    def _is_conclusive(self) -> bool:
        evidence, endings = self._evidence, self._endings
        assert endings is not None
        is_long = self._steps >= _STEPS_BEFORE_GIVING_UP
        if self._learner is None:
            return is_long or endings.time_limits >= _ENOUGH_TIME_LIMITS
        if self._anchor != "update" or not is_long or self._learner.awaits_first_update:
            return False
        can_recognise = evidence.inputs.recognised_any and evidence.log.states_are_unique
        can_recognise &= not evidence.inputs.are_plainly_corrupt
        if self._cycles >= _CYCLES_BEFORE_GIVING_UP and (not can_recognise or self._steps > _MOST_STEPS):
            return True
        counts = []
        if evidence.targets.regressions:
            counts += [evidence.targets.fewest_rows(TERMINAL)]
            counts += [evidence.targets.fewest_rows(TRUNCATED)] if endings.limit else []
        if evidence.learns_by_log_probability:
            counts += [len(evidence.actions.pushes_for(tag)) for tag in (REWARDED, PUNISHED)]
        return all(count >= _ENOUGH_ROWS for count in counts)

    # Results

    def _results(self, tap: EnvironmentTap) -> Results:
        evidence = self._evidence
        if not evidence.in_experiment:
            evidence.networks.measure()
        yield from evidence.results(tap.stack, self._update_stack)
        if self._learner:
            yield from self._learner.results()
        for tag, fields in self._endings.results() if self._endings else ():
            yield tag, {"stack": tap.stack, **fields}
        yield "learning_watch", self._summary(tap)

    def _summary(self, tap: EnvironmentTap) -> dict[str, Any]:
        evidence, learner = self._evidence, self._learner
        environments = list(tap.environments.values())
        return {
            "framework": learner.framework if learner else "",
            "updates": self._observed_updates,
            "traced": bool(learner and learner.can_trace),
            "may_experiment": self._recorder.settings.may_experiment,
            "experimented": evidence.in_experiment,
            "out_of_time": self._now() >= self._deadline,
            "recognised_inputs": evidence.inputs.recognised_any,
            "states_are_unique": evidence.log.states_are_unique,
            "learns_by_log_probability": evidence.learns_by_log_probability,
            "learns_through_critic": evidence.learns_through_critic,
            "discounts": self._discounts,
            "terminations": self._meter.terminations if self._terminations is None else self._terminations,
            "resets_on_same_step": any(found.resets_on_same_step for found in environments),
            "resets_on_next_step": any(found.resets_on_next_step for found in environments),
        }
