"""Autograd is on for a network call whose gradient trains nothing.

torch then records a graph, and keeps every activation, while the script only chooses an action or works out a target. If
the output reaches the loss, the backward pass goes through that network as well, for nothing.

```python
# Slow
future = target_net(next_states).amax(1)

# Fast
with torch.no_grad():
    future = target_net(next_states).amax(1)
```

Not reported: log-probabilities that an on-policy update differentiates later, and a critic that passes a gradient on to
an actor.
"""

from collections import defaultdict
from collections.abc import Iterator

from hotloop.analysis import libraries
from hotloop.analysis.profile import Profile
from hotloop.recording import events
from hotloop.rules import evidence
from hotloop.rules.rule import Diagnosis, rule, seconds_in, wasted
from hotloop.source.program import Statement

_GRAPH_SHARE = 0.15  # of a small network's forward pass that goes into recording the graph


@rule("time", "Put this call under `torch.no_grad()`.")
def find(profile: Profile) -> Iterator[Diagnosis]:
    sites: dict[tuple[Statement, int], list[events.NetworkCall]] = defaultdict(list)
    for call in profile.detail.network_calls:
        if call.with_graph and (line := profile.site_of(call)):
            sites[line, call.network].append(call)
    trained_lines = {line for (line, _), calls in sites.items() if any(call.trained for call in calls)}
    needless = {}
    for (line, _), calls in sites.items():
        settled = sum(call.dropped + call.differentiated for call in calls) > sum(call.with_graph for call in calls) / 2
        if settled and line not in trained_lines:
            backward = wasted(profile.slices_of("backward"), profile.backward_share_of(profile.operators_in([line])))
            forward = [part for part in profile.slices_in([line]) if libraries.runs_network(part.stack)]
            small = all(
                call.rows * profile.detail.networks[call.network].parameters < 1e7
                for call in calls
                if call.network in profile.detail.networks
            )
            needless[line] = (calls, backward, wasted(forward, _GRAPH_SHARE if small else 0.02))
    if not needless:
        return
    lines = sorted(needless, key=lambda line: -seconds_in(needless[line][1]) - seconds_in(needless[line][2]))
    calls = [call for line in lines for call in needless[line][0]]
    waste = wasted(profile.slices_of("backward"), profile.backward_share_of(profile.operators_in(lines)))
    for line in lines:
        waste |= needless[line][2]
    outcome = (
        "the backward pass goes through a network that this step does not train"
        if any(call.differentiated for call in calls)
        else "no backward pass uses it"
    )
    yield Diagnosis(
        lines[0],
        f"a graph is recorded {evidence.per_unit(profile, sum(call.with_graph for call in calls), 'time')}, and {outcome}",
        waste,
        node=evidence.network_call_in(profile, lines[0]),
        also=lines,
    )
