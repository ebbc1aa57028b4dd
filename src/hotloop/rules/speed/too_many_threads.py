"""torch spreads small operators over several threads, and is slower for it.

Handing out a small matrix product costs more than doing it, and idle threads spin while they wait.

```python
torch.set_num_threads(1)
```

hotloop runs the script itself on one thread and on its own setting in turn, and reports this only if one thread wins
nearly every round.

Not reported: layers that are large enough to gain from more threads.
"""

import ast
import statistics
from collections.abc import Iterator

from hotloop import text
from hotloop.analysis.profile import Profile
from hotloop.recording import events
from hotloop.rules import evidence
from hotloop.rules.rule import Diagnosis, rule, wasted

_SMALLEST_GAIN = 0.05


@rule("too-many-threads", "time", "Call `torch.set_num_threads(1)` at the top of the script.")
def find(profile: Profile) -> Iterator[Diagnosis]:
    """Report a trial in which one thread won all rounds but one."""
    state = profile.log.last(events.TorchState)
    for trial in profile.log.all(events.SwitchTrial):
        savings = sorted(1 - after / before for before, after in zip(trial.before, trial.after, strict=False))
        if trial.name != "one-thread" or len(savings) < 3 or savings[1] < _SMALLEST_GAIN or not state:
            continue
        saving = statistics.median(savings)
        places = [s for s in profile.program.statements if "set_num_threads" in s.called_names]
        places += [
            s
            for s in profile.program.statements
            if isinstance(s.node, ast.Import | ast.ImportFrom) and "torch" in ast.unparse(s.node)
        ]
        places += [line for line, _ in evidence.by_statement(profile, profile.slices)[:1]]
        if places:
            yield Diagnosis(
                places[0],
                f"{state.threads} threads keep {text.rough(profile.span.rate('cpu_seconds'))} cores busy; "
                f"in a trial one thread was {text.rough(1 / (1 - saving))}× as fast",
                wasted(profile.slices, saving),
                slows_everything=True,
            )
