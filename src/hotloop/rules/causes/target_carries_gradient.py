"""The TD target is differentiated through the network that is being trained.

The update then pulls the next state's value toward this state's, as well as the other way round. That is another
algorithm, which usually learns more slowly, and it costs a second backward pass.

```python
# Wrong
target = reward + gamma * net(next_state).max()

# Right
with torch.no_grad():
    target = reward + gamma * net(next_state).max()
```

Not reported: an actor's loss that goes through its critic, and a separate target network, which no optimizer steps.
"""

import ast
from collections import defaultdict
from collections.abc import Iterator

from hotloop.analysis import learning
from hotloop.analysis.profile import Profile
from hotloop.recording import events
from hotloop.rules import evidence
from hotloop.rules.rule import Diagnosis, rule
from hotloop.source import flow, syntax
from hotloop.source.program import Statement


@rule("fault", "Work out the target under `torch.no_grad()`. This changes what is learned.")
def find(profile: Profile) -> Iterator[Diagnosis]:
    calls: dict[Statement, list[events.NetworkCall]] = defaultdict(list)
    for call in profile.detail.network_calls:
        for line in profile.statements_of(call):
            calls[line].append(call)
    for discounting in learning.discountings(profile):
        line = discounting.statement
        if not discounting.bootstraps or not _stays_attached(profile, discounting):
            continue
        own_call = any(isinstance(part, ast.Call) for factor in discounting.future for part in ast.walk(factor))
        sources = [
            s
            for s in learning.future_sources(discounting)
            if s in calls and (s is not line or own_call) and not profile.marks.has(s, "learn")
        ]
        for source in sorted(sources, key=lambda source: -source.index)[:1]:
            if all(call.trained and call.differentiated for call in calls[source]) and _only_feeds_targets(
                source, line
            ):
                often = evidence.per_unit(profile, sum(call.differentiated for call in calls[source]), "time")
                yield Diagnosis(
                    source,
                    f"the gradient flows into the next state's value, {often}",
                    node=evidence.network_call_in(profile, source),
                )
                return


def _stays_attached(profile: Profile, discounting: learning.Discounting) -> bool:
    cut = {"detach", "item", "numpy", "float"}
    if any(
        isinstance(part, ast.Call) and syntax.called_name(part) in cut - {"float"}
        for factor in discounting.future
        for part in ast.walk(factor)
    ):
        return False
    values = [
        profile.values(discounting.statement).get(path)
        for factor in discounting.future
        for path in syntax.paths_in(factor)
    ]
    return any(value and (value.graph or value.type in ("object", "list")) for value in values)


def _only_feeds_targets(source: Statement, target: Statement) -> bool:
    """False where one call gives both the value and the next value, so that its gradient proves nothing."""
    readers = [s for s in source.scope.statements if source in flow.sources(s) and s is not source]
    leads_to_target = flow.upstream([target])
    return source is target or all(reader in leads_to_target for reader in readers)
