"""Take the script through a shortened life, and write its course down or measure it against another run's.

The life has four stages: the script's own warm-up, some ordinary training, a late stage in which branches are opened,
and the closing, in which loops are ended. The first run decides when each begins, and the second follows its schedule.
"""

from __future__ import annotations

import contextlib
import gc
import io
import math
import operator
import os
import sys
from collections.abc import Callable, Iterable
from time import perf_counter
from typing import Any, Protocol

from hotloop_recorder.frames import untraced
from hotloop_recorder.imports import when_imported
from hotloop_recorder.recorder import Recorder
from hotloop_recorder.witness import contents, instrument
from hotloop_recorder.witness.array_state import ArrayState
from hotloop_recorder.witness.branches import Branches
from hotloop_recorder.witness.channel import Channel
from hotloop_recorder.witness.clock import VirtualClock
from hotloop_recorder.witness.coverage import Coverage
from hotloop_recorder.witness.episodes import Endings
from hotloop_recorder.witness.keras_state import KerasState
from hotloop_recorder.witness.loops import Loops
from hotloop_recorder.witness.seeds import Seeds
from hotloop_recorder.witness.stages import Progress, Stages
from hotloop_recorder.witness.state import Slot, finite
from hotloop_recorder.witness.streams import Streams
from hotloop_recorder.witness.tape import Moment, TapeFollower, TapeWriter
from hotloop_recorder.witness.task import Task
from hotloop_recorder.witness.tensorflow_state import TensorFlowState
from hotloop_recorder.witness.torch_state import TorchState
from hotloop_recorder.witness.transitions import TransitionFollower, TransitionWriter

_TAPE, _TRANSITIONS = "tape", "transitions"
_STEPS_BETWEEN_MARKS = 10  # where no updates can be seen
_CLOCK_JUMP_SECONDS = 121.0  # enough for a timer that thins out plots, and too little for a limit on the training
_STEPS_BETWEEN_CUTS = 5
_exit = os._exit


class StateSource(Protocol):
    """Finds the part of the learner's state that one library holds."""

    def slots(self) -> Iterable[Slot]: ...

    def take_losses(self) -> list[float]: ...

    def stop(self) -> None: ...


class Observer(Task):
    """Answers with one `observation` when the script has ended, and then compares files if it is asked to."""

    def __init__(self, recorder: Recorder, channel: Channel, plan: dict[str, Any]) -> None:
        super().__init__(recorder, channel, plan)
        is_user_file = recorder.user_code.has_file
        schedule, folder = plan["schedule"], plan["follow"] or recorder.settings.folder
        self._writer = self._follower = self._step_writer = self._step_follower = None
        if schedule is None:
            self._writer = TapeWriter(os.path.join(folder, _TAPE))
            self._step_writer = TransitionWriter(os.path.join(folder, _TRANSITIONS))
        else:
            self._follower = TapeFollower(os.path.join(folder, _TAPE))
            self._step_follower = TransitionFollower(os.path.join(folder, _TRANSITIONS))
        self._marks: list[dict[str, Any]] = []
        self._updates_at_step = -1
        self._is_finite = True

        self._sources: list[StateSource] = []
        self._arrays = ArrayState(recorder.user_code)
        self._keras: list[KerasState] = []
        self._tensorflow: TensorFlowState | None = None
        when_imported("torch", lambda torch: self._sources.append(TorchState(torch)))
        when_imported("tensorflow", self._on_tensorflow)
        for name in ("keras", "tf_keras"):
            when_imported(name, self._on_keras)

        self._stages = Stages(plan["length"], schedule)
        self._endings = Endings(plan["forces_endings"])
        self._seeds = Seeds(plan["seed"], is_user_file)
        self.streams = Streams(recorder.settings.folder, is_user_file)
        self.branches = Branches(schedule and schedule["flips"], plan["spared"], plan["is_thorough"])
        self.loops = Loops()
        self.clock = VirtualClock(is_user_file, lambda: self.position)
        self.coverage = Coverage(is_user_file, self.look_for_environments)
        instrument.is_user_file = is_user_file
        instrument.set_hooks(_ObservingHooks(self))
        self.coverage.start()

    @property
    def may_flip(self) -> bool:
        """The rules of the game are not the script's schedule."""
        return self.plan["opens_branches"] and self._meter.inside() != "env"

    def before_reset(self, env: Any, keywords: dict[str, Any]) -> None:
        self._seeds.at_reset(env, keywords)

    def before_step(self, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        return self._step_follower.align(arguments) if self._step_follower else arguments

    def after_step(self, arguments: tuple[Any, ...], result: Any) -> Any:
        step = self._meter.step_calls
        with untraced():
            result = self._endings.after_step(result, step, self.is_learning)
            has_updated = self._meter.updates != self._updates_at_step
            self._updates_at_step = self._meter.updates
            if has_updated or (not self.has_optimizer and step % _STEPS_BETWEEN_MARKS == 0):
                self._mark("step")
            operands = self.branches.take_operands()
            if self._step_writer:
                self._step_writer.add(arguments, result, operands)
            elif self._step_follower and (gap := self._step_follower.compare(arguments, result, operands)):
                self._report(parting={"step": step, "quantity": gap[0], "detail": gap[1]})
                _exit(0)
            self._seeds.at_step(step)
            self._advance(has_updated or not self.has_optimizer)
        return result

    def after_update(self) -> None:
        """Keras's optimizers are not marked here, since a rewrite may compile their steps out of sight."""
        with untraced():
            if not self.has_steps or not any(keras.updates() for keras in self._keras):
                self._mark("update")
            if not self.has_steps:
                self._advance(ends_cycle=True)

    def at_end(self, crash: dict[str, Any] | None) -> None:
        self.coverage.stop()
        self._mark("end")
        _flush_open_files()
        self._report(ended=True, crash=crash)
        while True:
            order = self._channel.receive()
            found = [contents.differences(ours, theirs, order["aliases"]) for ours, theirs in order["pairs"]]
            self._channel.send("compared", mismatches=found)

    def leave_child(self) -> None:
        self.coverage.stop()
        instrument.set_hooks(instrument.Hooks())
        for source in (*self._sources, self._arrays):
            source.stop()

    def _advance(self, ends_cycle: bool) -> None:
        """Begin the next stage if it is due. This is called once at each position."""
        position = self.coverage.position = self.position
        if not self.is_learning:
            return
        if self.coverage.is_warming_up:
            self.coverage.is_warming_up = False
            self.branches.on_learning()
        stages = self._stages
        if self._writer:
            episodes = self._endings.seen if self.has_steps else position
            progress = Progress(position, self._updates(), episodes, perf_counter())
            stages.decide(progress, ends_cycle, self._writer.size, self.branches.is_pending)
        if position == stages.late_at:
            self.branches.is_open = True
            self.clock.jump(_CLOCK_JUMP_SECONDS)
        if stages.close_at is not None and position >= stages.close_at:
            self.branches.is_open = False
            self.clock.skips_sleep = self._recorder.skip_frame_cap = True
            if (position - stages.close_at) % _STEPS_BETWEEN_CUTS == 0:
                self.loops.end_next(position, stages.patience)
            if position > stages.give_up_at:
                self._report()
                _exit(0)

    def _report(self, **more: Any) -> None:
        if self._step_writer:
            self._step_writer.close()
        flips = [(text, position, outcome) for (text, position), outcome in self.branches.flips.items()]
        self._channel.send(
            "observation",
            position=self.position,
            steps=self._meter.steps,
            updates=self._updates(),
            forced_endings=self._endings.forced,
            endings=max(self._endings.seen, self._meter.resets - 1),
            schedule={**self._stages.schedule(), "flips": flips},
            marks=self._marks,
            is_finite=self._is_finite,
            coverage=self.coverage.results(),
            cuts=self.loops.cuts,
            forgiven=self.loops.forgiven,
            files_read=self.streams.files_read(),
            unmatched=sorted(self._follower.unmatched) if self._follower else [],
            other_operands=self._step_follower.other_operands if self._step_follower else {},
            **more,
        )

    def _on_tensorflow(self, tf: Any) -> None:
        self._tensorflow = TensorFlowState(tf)
        self._sources.append(self._tensorflow)

    def _on_keras(self, keras: Any) -> None:
        def after_training() -> None:
            if self.has_steps:
                with untraced():
                    self._mark("update")

        def on_optimizer() -> None:
            if self._tensorflow and keras.backend.backend() == "tensorflow":
                self._tensorflow.prepare()

        self._keras.append(KerasState(keras, after_training, on_optimizer))
        self._sources.insert(0, self._keras[-1])  # first, since its names for the weights are the better ones

    def _updates(self) -> int:
        return sum(keras.updates() for keras in self._keras) or self._meter.updates

    def _mark(self, after: str) -> None:
        moment = Moment(self._meter.step_calls + (after == "end"), self._updates(), after)
        losses = [loss for source in self._sources for loss in source.take_losses()]
        self._is_finite &= all(map(math.isfinite, losses))
        losses = list(map(finite, losses))
        sources = self._sources if self._recorder.has_learner else [*self._sources, self._arrays]
        slots = [slot for source in sources for slot in source.slots()]
        if self._writer:
            self._writer.mark(moment, slots, losses)
            self._marks.append(moment._asdict())
            if not self.has_optimizer:  # there is no loss to vouch for the numbers
                self._is_finite &= not any(sys.modules["numpy"].isnan(slot.read()).any() for slot in slots)
        elif self._follower:
            self._marks.append(self._follower.mark(moment, slots, losses) or moment._asdict())


class _ObservingHooks(instrument.Hooks):
    def __init__(self, observer: Observer) -> None:
        self._observer = observer

    def items(self, site: int, iterable: Iterable[Any]) -> Iterable[Any]:
        return self._observer.loops.items(site, iterable)

    def goes_on(self, site: int) -> bool:
        return self._observer.loops.goes_on(site)

    def branch(self, site: int, condition: Any) -> Any:
        outcome = bool(condition)
        self._observer.coverage.outcomes.add((site, outcome))
        return outcome

    def compare(self, site: int, left: Any, right: Any, name: str) -> Any:
        observer, outcome = self._observer, getattr(operator, name)(left, right)
        return observer.branches.decide(
            instrument.sites[site], left, right, outcome, observer.position, observer.may_flip
        )

    def date(self, value: Any) -> Any:
        return self._observer.clock.date(value)

    def printer(self, function: Callable[..., None]) -> Callable[..., None]:
        return self._observer.streams.print if function is print else function

    def forgives(self) -> bool:
        return self._observer.loops.forgives(sys._getframe(1))


def _flush_open_files() -> None:
    """Python would do this a moment later. Text layers come first, since they write to the binary ones."""
    kinds = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
    files = [found for found in gc.get_objects() if type(found) in kinds]
    for file in sorted(files, key=lambda file: kinds.index(type(file))):
        with contextlib.suppress(OSError, ValueError):  # it is closed
            file.flush()
