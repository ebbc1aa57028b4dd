"""A Python loop does tensor arithmetic one element at a time.

Each index, product and sum is an operator of several microseconds, and a kernel launch on a GPU. With gradients on,
each is a node of the backward pass as well.

```python
# Slow
loss = 0
for t in range(len(returns)):
    loss = loss - log_probs[t] * returns[t]

# Fast
loss = -(torch.cat(log_probs) * returns).sum()
```

Tensors of shape `[1]` stack into a column, which would broadcast against a flat vector: join them with `cat`. A sweep
such as a discounted return is quickest over plain floats.

Not reported: a sweep over plain floats, and a loop over a network's parameters.
"""

import math
from collections.abc import Iterator

from hotloop import text
from hotloop.analysis import roles
from hotloop.analysis.profile import Profile
from hotloop.recording import events
from hotloop.rules import evidence
from hotloop.rules.rule import Diagnosis, all_but, rule, seconds_in
from hotloop.source.program import Statement

_FEW_ELEMENTS = 32
_FEWEST_OPERATORS = 24  # each time the loop is entered
_VECTOR_PASSES = 3  # the vector form costs about as much as this many passes
_PLAIN_PASS_SECONDS = 2e-7


@rule("time", "Replace the loop with operations on whole tensors, or sweep over plain floats.")
def find(profile: Profile) -> Iterator[Diagnosis]:
    taken = {statement for found in evidence.sample_loops(profile) for statement in found.loop.body}
    loops: dict[Statement, tuple[evidence.Loop, list[events.Operator]]] = {}
    for row in profile.detail.operators:
        if row.stage or math.prod(row.output) > _FEW_ELEMENTS or not row.shapes:
            continue
        around = [
            loop
            for loop in evidence.enclosing_loops(profile, profile.statements_of(row), row.calls)
            if _only_computes(profile, loop)
        ]
        if around and around[-1].statement not in taken:
            loops.setdefault(around[-1].statement, (around[-1], []))[1].append(row)

    for scope in {statement.scope for statement in loops}:
        found = [
            (loop, sum(row.calls for row in rows)) for loop, rows in loops.values() if loop.statement.scope is scope
        ]
        found = [
            (loop, count)
            for loop, count in found
            if count / loop.entries >= _FEWEST_OPERATORS and count >= loop.entries * loop.passes
        ]
        if not found:
            continue
        region = [statement for loop, _ in found for statement in loop.body]
        whole = evidence.with_backward(profile, region, profile.operators_in(region))
        entries, passes = max((loop.entries, loop.entries * loop.passes) for loop, _ in found)
        count = sum(count for _, count in found)
        left = seconds_in(whole) / count * sum(len(loops[loop.statement][1]) for loop, _ in found) * entries
        costs = [(profile.share_of(profile.slices_in([statement])), statement) for statement in region]
        yield Diagnosis(
            max(costs, key=lambda cost: cost[0])[1],
            f"{text.plural(count / entries, 'operator')} on single elements each time this runs",
            all_but(
                whole, min(left, seconds_in(whole) / passes * entries * _VECTOR_PASSES) + passes * _PLAIN_PASS_SECONDS
            ),
            region=region,
        )


def _only_computes(profile: Profile, loop: evidence.Loop) -> bool:
    busy = any(profile.marks.has(statement, mark) for statement in loop.body for mark in ("network", "learn"))
    return not busy and not roles.copies_weights(loop.statement)
