"""A loss or a network's output is kept, with its autograd history, from one update to the next.

The tensor looks like one number, but it holds its whole graph, and every activation in it that no backward pass has freed.

```python
# Leaks
total_loss += loss
history.append(net(states).mean())

# Does not
total_loss += loss.item()
history.append(net(states).mean().detach())
```

Not reported: log-probabilities that are held until the episode's update.
"""

import ast
from collections.abc import Iterator

from hotloop import text
from hotloop.analysis.profile import Profile
from hotloop.rules.rule import Diagnosis, rule
from hotloop.source import flow, syntax
from hotloop.source.program import Statement

_FEWEST_UPDATES = 3


@rule("memory", "Keep the number alone, with `.detach()` or `.item()`.")
def find(profile: Profile) -> Iterator[Diagnosis]:
    growth = profile.growth.bytes_per_step or 0.0
    measured = f"; memory grows {text.size(1000 * growth)} per 1,000 {profile.unit}s" if growth > 1000 else ""
    steps_per_cycle = profile.units / (profile.span.total("cycles") or 1.0)
    for found in profile.growth.collections:
        holder = found.holder
        outlives_updates = not found.emptied or (
            found.capacity is not None and holder.length > _FEWEST_UPDATES * steps_per_cycle
        )
        if (
            holder.graph
            and found.writers
            and holder.length >= _FEWEST_UPDATES
            and outlives_updates
            and not _is_consumed(profile, found.writers[0], found.emptied)
        ):
            evidence_ = f"`{holder.path}` holds {text.plural(holder.length, 'tensor')} with their graphs{measured}"
            yield Diagnosis(found.writers[0], evidence_, bytes=1000 * growth or None)

    sums = [line for line in profile.program.statements if _sums_graphs(profile, line)]
    if sums:
        evidence_ = f"`{ast.unparse(_target(sums[0]))}` chains each update's graph to the last{measured}"
        yield Diagnosis(
            sums[0],
            evidence_,
            bytes=1000 * growth or None,
            region=[line for line in sums if line.block is sums[0].block],
            also=sums,
        )


def _is_consumed(profile: Profile, writer: Statement, emptied: bool) -> bool:
    learns = profile.marks.among(writer.scope.statements, "backward")
    return emptied and not profile.span.total("cycles") > profile.units / 10 and writer in flow.upstream(learns)


def _target(line: Statement) -> ast.expr:
    assert isinstance(line.node, ast.AugAssign | ast.Assign)
    return line.node.target if isinstance(line.node, ast.AugAssign) else line.node.targets[0]


def _sums_graphs(profile: Profile, line: Statement) -> bool:
    """`total += loss`, in a loop that updates, where no backward pass starts from the total."""
    if not isinstance(line.node, ast.AugAssign | ast.Assign) or not (path := syntax.path_of(_target(line))):
        return False
    total = profile.value(line, _target(line))
    if not total or not total.graph or path not in line.reads or line not in flow.definitions(line, path):
        return False
    updating = not line.loops or profile.marks.among(line.loops[0].body, "update")
    fed = flow.downstream([line]) - {line}
    feeds_loss = any(profile.marks.has(other, "backward") and path in other.reads for other in fed) or any(
        profile.marks.has(other, "backward") and not other.assigns for other in fed
    )
    return bool(updating) and not feeds_loss
