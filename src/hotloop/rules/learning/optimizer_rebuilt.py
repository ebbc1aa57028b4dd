"""A new optimizer is made for the same network again and again.

Adam and RMSprop keep running averages of the gradient, and each new optimizer forgets them. Adam's first step moves
every weight by the full learning rate, whatever its gradient.

```python
# Wrong
def learn(batch):
    optimizer = torch.optim.Adam(net.parameters())
    ...

# Right
optimizer = torch.optim.Adam(net.parameters())

def learn(batch):
    ...
```

To change the learning rate, set it in `optimizer.param_groups`, or use a scheduler.

Not reported: sweeps, where each optimizer gets a new network.
"""

from collections import Counter
from collections.abc import Iterator

from hotloop.analysis.profile import Profile
from hotloop.recording import events
from hotloop.rules import evidence
from hotloop.rules.rule import Diagnosis, rule, wasted

_FEWEST_TIMES = 3


@rule("optimizer-rebuilt", "fault", "Make the optimizer once, next to the network.")
def find(profile: Profile) -> Iterator[Diagnosis]:
    rebuilt = [event for event in profile.log.all(events.OptimizerBuilt) if event.same_weights]
    counts = Counter((line, event.name) for event in rebuilt if (line := profile.blame(profile.log.stack(event.node))))
    for (line, name), count in counts.most_common(1):
        if count >= _FEWEST_TIMES:
            yield Diagnosis(
                line,
                f"a new {name} was made for the same weights at least {count} times",
                wasted(profile.slices_in([line])),
                node=evidence.call_named(line, name),
            )
