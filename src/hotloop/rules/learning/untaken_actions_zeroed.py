"""The targets are one-hot, so every action that was not taken is trained toward zero.

A transition says nothing about the other actions. Their values are dragged down on every update, and the network learns
how often each action is chosen rather than what it is worth.

```python
# Wrong
targets = np.eye(n_actions)[actions] * values[:, None]

# Right
targets = model.predict_on_batch(states)
targets[np.arange(len(actions)), actions] = values
```

Not reported: outputs that are masked to match, and cross-entropy policy losses.
"""

from collections.abc import Iterator

from hotloop.analysis.profile import Profile
from hotloop.recording import events
from hotloop.rules.learning import places
from hotloop.rules.rule import Diagnosis, rule


@rule(
    "untaken-actions-zeroed",
    "fault",
    "Start the targets from the network's own predictions, and overwrite only the action that was taken.",
)
def find(profile: Profile) -> Iterator[Diagnosis]:
    for event in profile.detail.log.all(events.OneHotTargets):
        if line := places.caller(profile, event):
            yield Diagnosis(
                line,
                f"in all {event.rows} rows seen, at most one of the {event.actions} targets was not zero",
            )
            return
