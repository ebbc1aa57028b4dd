"""The environment's own step takes most of the time.

No change to the learner can help then. In a hand-written environment the cost is usually in a line or two, such as a
data-frame look-up on each step.

```python
# Slow
price = self.frame.iloc[self.day]["close"]

# Fast: convert once, in __init__
self.close = frame["close"].to_numpy()
...
price = self.close[self.day]
```

A library's simulator cannot be mended from outside, but several copies can step on other cores.

The gain assumes that the lines named become ten times as fast, or that the simulator gets every core.
"""

from collections.abc import Iterator

from hotloop import text
from hotloop.analysis import libraries
from hotloop.analysis.phases import Slice, seconds_of
from hotloop.analysis.profile import Profile
from hotloop.recording import events
from hotloop.recording.model import lead_of
from hotloop.rules import evidence
from hotloop.rules.known_costs import known_cost_of
from hotloop.rules.rule import Breadth, Diagnosis, rule, wasted
from hotloop.source.program import Statement

_DOMINANT = 0.4
_CHEAP_STEP_SECONDS = 1e-4
_MOST_LINES = 3
_WON = 0.9
_PARALLEL_EFFICIENCY = 0.8


@rule(
    "slow-env",
    "time",
    "Make these lines cheaper: convert data once, before training, and use NumPy for loops over cells.",
    Breadth.AREA,
)
def find(profile: Profile) -> Iterator[Diagnosis]:
    """Name the user's costliest lines in the environment, or else suggest more cores for a library's."""
    simulating = [part for part in profile.slices_of("env") if part.probe == "env"]  # without a framework's wrappers
    groups = [group for group in evidence.by_statement(profile, simulating) if not _waits(group[0])]
    slices = [part for _, parts in groups for part in parts]
    if profile.share_of(slices) < _DOMINANT or seconds_of(slices) / profile.units < _CHEAP_STEP_SECONDS:
        return
    cost = f"the environment takes {evidence.cost_per_unit(profile, slices)}"
    stepping = profile.innermost_lines(profile.log.all(events.Environment))
    own = [(line, parts) for line, parts in groups if line not in stepping and _is_own_work(profile, line, parts)]
    hottest = own[:_MOST_LINES]
    hot_slices = [part for _, parts in hottest for part in parts]
    if profile.share_of(hot_slices) > profile.share_of(slices) / 4:
        in_line = text.percent(profile.share_of(hottest[0][1]) / profile.share_of(slices))
        known = known_cost_of(hot_slices)
        yield Diagnosis(
            hottest[0][0],
            f"{cost}, {in_line} of it here",
            wasted(hot_slices, _WON),
            also=[line for line, _ in hottest],
            mend=known.mend if known else "",
        )
    elif _could_use_more_cores(profile) and not known_cost_of(slices):
        mend = "Step several copies at once on other cores, with `AsyncVectorEnv` or `SubprocVecEnv`."
        won = _PARALLEL_EFFICIENCY * (1 - 1 / profile.launch.cores)
        yield Diagnosis(groups[0][0], cost, wasted(slices, won), mend=mend)


def _is_own_work(profile: Profile, line: Statement, slices: list[Slice]) -> bool:
    """Say whether the line is part of the environment, and does not merely lead to it."""
    longest = max(slices, key=lambda part: part.seconds)
    return not line.called_names & {"step", "reset"} and not profile.libraries.is_in_framework(longest.stack)


def _could_use_more_cores(profile: Profile) -> bool:
    """Say whether there is a free core. hotloop's own trainer takes no vector environment of the user's."""
    environment = profile.environment
    is_serial = environment is not None and environment.kind not in ("subprocess", "hotloop") and not profile.workers
    return is_serial and profile.launch.cores > 1 and profile.log is lead_of(profile.recording.processes)


def _waits(line: Statement) -> bool:
    return libraries.purpose_of_calls(line) == "sleep"
