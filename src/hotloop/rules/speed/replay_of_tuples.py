"""Each batch is put together from a deque or a list of tuples, one field at a time.

Every update then visits each sampled tuple once for each field, in Python. Once the update itself is quick, that is the
largest cost. With one array for each field, the same batch takes a single indexing per field.

```python
# Slow
states, actions, rewards = map(np.array, zip(*random.sample(memory, 128)))

# Fast, with the same draws
rows = random.sample(range(size), 128)
states, actions, rewards = all_states[rows], all_actions[rows], all_rewards[rows]
```

Not reported: batches that take under 15% of the time, and large states such as pictures, which cost the same to
copy either way.
"""

import ast
import math
from collections.abc import Iterator

from hotloop.analysis.profile import Profile
from hotloop.recording.events import Value
from hotloop.rules import evidence
from hotloop.rules.rule import Diagnosis, rule, wasted
from hotloop.rules.speed import tensor_from_list_of_arrays
from hotloop.source import uses
from hotloop.source.program import Statement
from hotloop.source.uses import ITEM, Use

_PHASES = ("replay", "act", "other")  # where no optimizer is seen, as in a NumPy learner, this work may count as acting
_SMALLEST_SHARE = 0.15
_AVOIDABLE_FRACTION = 0.5  # drawing the indexes and making the tensors remain
_MOST_NUMBERS_IN_A_ROW = 1024


@rule("replay-of-tuples", "time", "Keep each field in an array of its own, and take a batch by indexing those.")
def find(profile: Profile) -> Iterator[Diagnosis]:
    """Report a replay of small tuples whose sampling and stacking take a large share of the time."""
    if any(tensor_from_list_of_arrays.find.find(profile)):
        return  # a tensor that is made one number at a time is the larger cause, and has a smaller fix
    for line in profile.program.statements:
        for buffer, batch in _samplings(line):
            if not _holds_small_tuples(profile.value(line, buffer)):
                continue
            trail = uses.follow(profile.program, [Use(line, batch, (ITEM, ITEM))])
            lines = {use.statement for use in trail.visited if not use.is_in_object}
            slices = [part for part in evidence.outside_networks(profile, lines) if part.phase in _PHASES]
            if profile.share_of(slices) >= _SMALLEST_SHARE:
                cost = evidence.cost_per_unit(profile, slices)
                words = f"putting the batches together takes {cost}"
                yield Diagnosis(line, words, wasted(slices, _AVOIDABLE_FRACTION), node=buffer)
                return


def _samplings(line: Statement) -> Iterator[tuple[ast.expr, ast.expr]]:
    """Yield `memory` and the whole expression, for `random.sample(memory, n)` and `[memory[i] for i in rows]`."""
    for part in line.parts:
        if isinstance(part, ast.Call) and line.full_name(part) == "random.sample" and part.args:
            yield part.args[0], part
        elif isinstance(part, ast.ListComp | ast.GeneratorExp) and isinstance(part.elt, ast.Subscript):
            yield part.elt.value, part


def _holds_small_tuples(value: Value | None) -> bool:
    if value is None or value.type not in ("deque", "list") or not value.items or value.items[0].type != "tuple":
        return False
    return sum(math.prod(field.shape or ()) for field in value.items[0].items) <= _MOST_NUMBERS_IN_A_ROW
