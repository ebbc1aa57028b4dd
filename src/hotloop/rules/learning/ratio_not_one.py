"""PPO's probability ratio is not 1 before the first step of an update, or never leaves 1.

The ratio compares the policy as it is with the policy that acted. Before the first step they are the same, so any other
value means that the stored log-probabilities belong to other actions, other states or another network. If it stays
exactly 1 after the weights have moved, the clipping never does anything.

```python
# Wrong
action = dist.sample()
log_prob = dist.log_prob(action)
rollout.append((state, action.clamp(-1, 1), log_prob))

# Right
rollout.append((state, action, log_prob))
env.step(action.clamp(-1, 1))
```

Not reported: a single step for each rollout, rows that an older policy collected, and a policy with no entropy left.
"""

import ast
from collections.abc import Iterator

from hotloop import text
from hotloop.analysis.profile import Profile
from hotloop.analysis.vitals import measured
from hotloop.recording.learning_events import Ratio, UntrainedWeights, Vitals
from hotloop.rules.learning import places
from hotloop.rules.rule import Diagnosis, rule
from hotloop.source import syntax
from hotloop.source.program import Statement

_NOT_ONE = 0.01  # rounding, or a normaliser that has moved a little, gives less
_EXACTLY_ONE = 1e-9
_NO_ENTROPY = 1e-3
_FEWEST_LATER_STEPS = 3


@rule("ratio-not-one", "fault", "Store each log-probability with the very action and state that it was computed for.")
def find(profile: Profile) -> Iterator[Diagnosis]:
    for event in measured(profile, Ratio):
        line = places.caller(profile, event)
        if line is None:
            continue
        if event.before_first_step and min(event.before_first_step) > _NOT_ONE:
            yield _off_at_first(profile, event, line)
        elif _never_moves(event) and _can_move(profile):
            yield Diagnosis(
                line,
                f"the ratio was exactly 1 after each of {len(event.after_steps)} steps, so nothing is ever clipped",
                mend="Compute the old log-probabilities once for each rollout, before its first update.",
            )


def _never_moves(event: Ratio) -> bool:
    return len(event.after_steps) >= _FEWEST_LATER_STEPS and max(event.after_steps) < _EXACTLY_ONE


def _can_move(profile: Profile) -> bool:
    """A policy that is not trained, or that is sure of every action, has a ratio of 1 however it is computed."""
    entropies = [vitals.entropy for vitals in measured(profile, Vitals) if vitals.entropy is not None]
    return not measured(profile, UntrainedWeights) and all(abs(entropy) > _NO_ENTROPY for entropy in entropies)


def _off_at_first(profile: Profile, event: Ratio, line: Statement) -> Diagnosis:
    distance = text.figure(min(event.before_first_step))
    evidence = f"the ratio is {distance} away from 1 on average before any step, so the clipping acts on noise"
    if not event.dropout:
        return Diagnosis(line, evidence)
    calls = ((s, call) for s in profile.program.statements for call in s.calls)
    statement, call = next((pair for pair in calls if _is_dropout(pair[1])), (line, None))
    mend = "Take dropout out of the policy, or keep the policy in `eval()` mode."
    return Diagnosis(statement, f"with dropout on, {evidence}", node=call, also=[line], mend=mend)


def _is_dropout(call: ast.Call) -> bool:
    return syntax.called_name(call).lower() == "dropout"
