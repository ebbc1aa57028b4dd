"""The script prints on every step, or plots or saves on every episode.

A line in a terminal costs tens of microseconds, a checkpoint some milliseconds, and a Matplotlib figure a tenth of a
second. In a quick loop these outweigh the training.

```python
# Slow
for episode in range(episodes):
    ...
    save_plot(scores)

# Fast
for episode in range(episodes):
    ...
    if episode % 100 == 0:
        save_plot(scores)
save_plot(scores)
```

Saving a model less often risks more work in a crash, so choose that interval yourself.

Not reported: one printed line per episode, and a last plot after training.
"""

from collections import defaultdict
from collections.abc import Iterator

from hotloop import text
from hotloop.analysis import libraries
from hotloop.analysis.phases import Slice
from hotloop.analysis.profile import Profile
from hotloop.rules import evidence
from hotloop.rules.rule import Diagnosis, rule, seconds_in, wasted
from hotloop.source.program import Statement

_PLOTTING = r"^(matplotlib|seaborn|plotly)/"
_FEWEST_TIMES = 3


@rule("time", "Do it every few seconds, and once more at the end.")
def find(profile: Profile) -> Iterator[Diagnosis]:
    groups = evidence.by_statement(profile, profile.slices_of("logging", "checkpoint"))
    kinds: dict[str, list[tuple[Statement, list[Slice]]]] = defaultdict(list)
    for line, slices in groups:
        if "pause" not in line.called_names and (kind := _kind(profile, line, slices)):
            kinds[kind].append((line, slices))
    for kind, members in kinds.items():
        line = members[0][0]
        slices = [part for _, parts in members for part in parts]
        times = max(profile.runs(member) for member, _ in members)
        if _is_one_off(profile, line, times):
            continue
        each = (
            f"{text.duration(seconds_in(wasted(slices)) / times)} each time, {_how_often(profile, times)}"
            if times
            else evidence.cost_per_unit(profile, slices)
        )
        yield Diagnosis(
            line,
            f"{kind} takes {each}",
            wasted(slices, 0.97),
            region=[member for member, _ in members if member.parent is line.parent and kind == "plotting"],
            also=[member for member, parts in members if profile.share_of(parts) > profile.share_of(slices) / 10],
            mend="Save less often, if you can afford to lose more work in a crash." if kind == "saving" else "",
        )


def _kind(profile: Profile, line: Statement, slices: list[Slice]) -> str | None:
    if any(libraries.has_frame(part.stack, _PLOTTING) for part in slices):
        return "plotting"
    if slices[0].phase == "checkpoint":
        return "saving"
    writes = libraries.purpose_of_calls(line) == "logging" or any(
        libraries.phase_of_library(part.stack) for part in slices
    )
    often = profile.runs(line) > max(2 * profile.span.total("resets"), profile.units / 10)
    return "printing or logging" if writes and (often or profile.share_of(slices) > 0.1) else None


def _is_one_off(profile: Profile, line: Statement, times: float) -> bool:
    """Seen in too few ticks to be part of the loop."""
    ticks = [
        tick
        for tick in profile.span.ticks
        if any(profile.blame(profile.log.stack(node)) is line for node, _, _ in tick.samples)
    ]
    return not times and sum(tick.whole for tick in ticks) < _FEWEST_TIMES


def _how_often(profile: Profile, times: float) -> str:
    gap = profile.units / times
    return f"on every {profile.unit}" if gap < 1.5 else f"every {text.plural(round(gap), profile.unit)}"
