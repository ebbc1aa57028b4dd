"""The environment draws every frame while the agent trains.

With `render_mode="human"`, `step` itself draws and then waits for the window's frame rate, so deleting the `render()`
call changes nothing.

```python
# Slow
env = gym.make("CartPole-v1", render_mode="human")

# Fast, with a look now and then
env = gym.make("CartPole-v1")
shown = gym.make("CartPole-v1", render_mode="human")
...
current = shown if episode % WATCH_EVERY == 0 else env
```

Not reported: pixels that are used as observations, a demonstration after training, and rare videos.
"""

import ast
import re
from collections.abc import Iterator
from itertools import pairwise

from hotloop.analysis import libraries
from hotloop.analysis.phases import Slice
from hotloop.analysis.profile import Profile
from hotloop.recording import events
from hotloop.rules import evidence
from hotloop.rules.rule import Diagnosis, rule, wasted
from hotloop.source.program import Statement

_RARE = 0.25  # frames per step
_CLOCKS = ("tick", "tick_busy_loop", "sleep", "wait", "delay")


@rule("time", "Train without the window, and show one episode in a hundred if you like to watch.")
def find(profile: Profile) -> Iterator[Diagnosis]:
    environment = profile.environment
    if environment and re.search(r"Pixel|RenderObservation|RecordVideo", " ".join(environment.wrappers)):
        return
    groups = [
        group for group in evidence.by_statement(profile, profile.slices_of("render")) if _is_needless(profile, *group)
    ]
    if not groups:
        return
    slices = [part for _, parts in groups for part in parts]
    windows = [found[-1] for event in profile.log.all(events.WindowOpened) if (found := profile.statements_at(event))]
    line = windows[0] if windows else _drawing_call(profile, groups[0][1][0]) or groups[0][0]
    keywords = [keyword for call in line.calls for keyword in call.keywords if keyword.arg == "render_mode"]
    yield Diagnosis(
        line,
        f"drawing{' and waiting on the window' if windows else ''} takes {evidence.cost_per_unit(profile, slices)}",
        wasted(slices),
        node=next(iter(keywords), None),
    )


def _is_needless(profile: Profile, line: Statement, slices: list[Slice]) -> bool:
    if line.called_names.intersection(_CLOCKS):
        return False  # sleep-in-training has that
    drawing = evidence.call_named(line, "render")
    if drawing and not (isinstance(line.node, ast.Expr) and line.node.value is drawing):
        return False  # the frame is used
    if "surfarray" in " ".join(name for other in line.scope.statements for name in other.full_names):
        return False  # the game's screen is read back as the observation
    return not profile.detail.runs or profile.runs(line) / profile.units >= _RARE


def _drawing_call(profile: Profile, part: Slice) -> Statement | None:
    """The call of the user's own drawing function, which is the line to put behind a switch."""
    step = profile.environment.name.rpartition(".")[2] if profile.environment else ""
    for caller, inside in pairwise(part.statements):
        scope = inside.scope
        draws = sum(libraries.purpose_of_calls(other) == "render" for other in scope.statements)
        gives = any(isinstance(other.node, ast.Return) and other.node.value for other in scope.statements)
        steps = {step, "step"} & {scope.name, *(name for other in scope.statements for name in other.called_names)}
        if (draws > 1 or scope.name == "render") and isinstance(caller.node, ast.Expr) and not gives and not steps:
            return caller
    return None
