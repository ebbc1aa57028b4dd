"""Q-values are trained toward the bare reward, in a task that lasts many steps.

An action's value is its reward plus the discounted value of what follows. Without the second part the agent cannot
prefer an action that pays later. In CartPole every action pays 1, so it learns nothing at all.

```python
# Wrong
target = reward

# Right
with torch.no_grad():
    target = reward + gamma * net(next_state).max() * (not terminated)
```

Not reported: bandits, whose episodes last one step, and Monte Carlo returns.
"""

import ast
import re
from collections.abc import Iterator

from hotloop import text
from hotloop.analysis import learning
from hotloop.analysis.profile import Profile
from hotloop.recording import events
from hotloop.rules.rule import Diagnosis, rule
from hotloop.source import flow
from hotloop.source.program import Statement

_REGRESSIONS = {"mse_loss", "smooth_l1_loss", "huber_loss", "l1_loss"}
_MANY_STEPS = 4


@rule("fault", "Add the next state's discounted value to the target.")
def find(profile: Profile) -> Iterator[Diagnosis]:
    episodes = sum(tick.resets for tick in profile.log.all(events.Tick))
    statements = list(profile.program.statements)
    greedy = any(
        s.called_names & {"argmax", "max"}
        for s in statements
        if profile.marks.has(s, "network") or profile.phases.role(s) == "act"
    )
    if not episodes or profile.log.steps / episodes < _MANY_STEPS or not greedy or learning.discountings(profile):
        return
    if any(re.search(r"gamma|discount|cumsum", path, re.I) for s in statements if profile.runs(s) for path in s.reads):
        return
    losses = [profile.site_of(row) for row in profile.detail.operators if row.name in _REGRESSIONS]
    losses += [
        profile.site_of(call) for call in profile.detail.network_calls if call.method in ("fit", "train_on_batch")
    ]
    rewards = {step.reward for step in learning.step_calls(profile)}
    for loss in filter(None, losses):
        feeding = flow.upstream([loss], lambda s: profile.marks.has(s, "env"))
        networks = flow.downstream(profile.marks.among(feeding - {loss}, "network"))
        paying = [s for s in feeding if any(path in rewards or "rew" in path.lower() for path in s.reads)]
        if (
            paying
            and not any(_adds(s) and (s in networks or not s.calls) for s in flow.downstream(paying) & feeding - {loss})
            and not (_adds(loss) and "+" in ast.unparse(loss.node))
        ):
            yield Diagnosis(
                max(paying, key=lambda s: (s is not loss, s.index)),
                f"the target is the reward alone, in episodes of {text.figure(profile.log.steps / episodes)} steps",
            )
            return


def _adds(statement: Statement) -> bool:
    return any(isinstance(part, ast.Add) for part in statement.parts) or "sum" in statement.called_names
