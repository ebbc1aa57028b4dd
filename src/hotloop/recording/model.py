"""A run's events, grouped by the process that wrote them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TypeVar, cast

from hotloop.recording.events import (
    AnyEvent,
    End,
    Event,
    Frame,
    Launch,
    Outcome,
    Process,
    Skid,
    Stacks,
    Tick,
    WorkerCrashed,
)
from hotloop.recording.exits import exit_in_words

FORMAT = 2

E = TypeVar("E", bound=Event)
Stack = tuple[Frame, ...]  # outermost first


class Log:
    """One writer's events, in order."""

    def __init__(self, events: Iterable[AnyEvent] = ()) -> None:
        self.events: list[AnyEvent] = []
        self.steps = self.updates = 0
        self._by_type: dict[type, list[AnyEvent]] = defaultdict(list)
        self._frames: list[Frame] = []
        self._nodes: list[tuple[int, int]] = []
        self._stacks: dict[int, Stack] = {}
        self._qualified_names: dict[Frame, str] = {}
        self._skid_moves: dict[int, list[tuple[int, float]]] = {}
        for event in events:
            self.add(event)

    def add(self, event: AnyEvent) -> None:
        self.events.append(event)
        self._by_type[type(event)].append(event)
        if isinstance(event, Stacks):
            self._frames += event.frames
            self._nodes += event.nodes
            for number, name in event.qualified_names:
                if 0 <= number < len(self._frames):
                    self._qualified_names[self._frames[number]] = name
        elif isinstance(event, Tick):
            self.steps += event.steps
            self.updates += event.updates
            self._correct_skid(event)
        elif isinstance(event, Skid):
            self._skid_moves.update(event.moves)
            for tick in self.all(Tick):
                self._correct_skid(tick)

    def _correct_skid(self, tick: Tick) -> None:
        """Move the tick's samples to the nodes that earned them.

        Doing so twice changes nothing, since no node that gains samples ever gives any away.
        """
        if self._skid_moves:
            seconds: defaultdict[tuple[int, str], float] = defaultdict(float)
            for node, probe, weight in tick.samples:
                for target, share in self._skid_moves.get(node, [(node, 1.0)]):
                    seconds[target, probe] += weight * share
            tick.samples = [(node, probe, weight) for (node, probe), weight in seconds.items()]

    def all(self, kind: type[E]) -> list[E]:
        return cast(list[E], self._by_type[kind])

    def last(self, kind: type[E]) -> E | None:
        return self.all(kind)[-1] if self.all(kind) else None

    @property
    def is_root(self) -> bool:
        return any(process.root for process in self.all(Process))

    def qualified_name(self, frame: Frame) -> str:
        """The function's name with its class, such as `ReplayBuffer.sample`, where the recording has it."""
        return self._qualified_names.get(frame, frame.function)

    def stack(self, node: int) -> Stack:
        """The call stack that an event's `node` stands for. It is empty for a node that is not known."""
        if node not in self._stacks:
            frames, at = [], node
            while 0 <= at < len(self._nodes):
                parent, frame = self._nodes[at]
                if 0 <= frame < len(self._frames):
                    frames.append(self._frames[frame])
                at = parent if parent < at else -1
            self._stacks[node] = tuple(reversed(frames))
        return self._stacks[node]


@dataclass
class Recording:
    """Everything that was written down about one run: a log for the launcher, and one for each Python process."""

    launcher: Log
    processes: list[Log]
    second_run: list[Log] = field(default_factory=list)  # for detail alone, when the first ended too soon

    @property
    def launch(self) -> Launch:
        return self.launcher.all(Launch)[0]

    @property
    def crashed_workers(self) -> list[tuple[Log, WorkerCrashed]]:
        """The worker processes and threads that an exception ended, earliest first, each with its log."""
        crashes = [(log, crash) for log in self.processes for crash in log.all(WorkerCrashed)]
        return sorted(crashes, key=lambda pair: pair[1].time)

    @property
    def crash(self) -> str | None:
        """The error that the script crashed with, or how its process ended."""
        outcome = self.launcher.last(Outcome)
        if outcome is None or outcome.ended != "crashed":
            return None
        errors = [end.error for log in (lead_of(self.processes), *self.processes) for end in log.all(End) if end.error]
        errors += [crash.error for _, crash in self.crashed_workers]
        return errors[0] if errors else f"it {exit_in_words(outcome.exit_status or 0)}"


def lead_of(processes: list[Log]) -> Log:
    """The process that a report is about: the one that learns, or else the one that drives the environment."""
    return max(
        reversed(processes),  # of equals, the latest: a script may `exec` another
        key=lambda log: (log.updates, log.is_root and log.steps > 0, log.steps, log.is_root),
        default=Log(),
    )
