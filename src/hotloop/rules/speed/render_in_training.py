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


@rule(
    "render-in-training",
    "time",
    "Train without the window, and show one episode in a hundred if you like to watch.",
    from_stacks=True,
)
def find(profile: Profile) -> Iterator[Diagnosis]:
    """Report frequent drawing whose picture is not used, at the line that opens the window if one does."""
    environment = profile.environment
    if environment and re.search(r"Pixel|RenderObservation|RecordVideo", " ".join(environment.wrappers)):
        return
    unused = [group for group in evidence.by_statement(profile, profile.slices_of("render")) if _is_unused(group[0])]
    groups = [group for group in unused if _is_frequent(profile, group[0])]
    if not groups:
        return
    windows = profile.innermost_lines(profile.log.all(events.WindowOpened))
    if len(windows) == 1:  # closing it also frees the rarer lines that step or reset the same game
        groups += [group for group in unused if group not in groups and profile.marks.has(group[0], "env")]
    slices = [part for _, parts in groups for part in parts]
    line = windows[0] if windows else _drawing_call(profile, groups[0][1][0]) or groups[0][0]
    keywords = [keyword for call in line.calls for keyword in call.keywords if keyword.arg == "render_mode"]
    yield Diagnosis(
        line,
        f"drawing{' and waiting on the window' if windows else ''} takes {evidence.cost_per_unit(profile, slices)}",
        wasted(slices),
        node=next(iter(keywords), None),
    )


def _is_unused(line: Statement) -> bool:
    if line.called_names.intersection(_CLOCKS):
        return False  # sleep-in-training has that
    drawing = evidence.call_named(line, "render")
    if drawing and line.bare_call is not drawing:
        return False  # the frame is used
    # A game's screen may be read back as the observation.
    return "surfarray" not in " ".join(name for other in line.scope.statements for name in other.full_names)


def _is_frequent(profile: Profile, line: Statement) -> bool:
    return not profile.detail.runs or profile.runs(line) / profile.watched_units >= _RARE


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
