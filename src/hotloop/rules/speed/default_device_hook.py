"""`torch.set_default_device` sends every torch call through a Python hook.

The hook runs for each function, method and attribute of a tensor, even when the device is the CPU, where it changes
nothing.

```python
# Slow
torch.set_default_device(device)

# Fast
net.to(device)
state = torch.tensor(observation, device=device)
```
"""

from collections.abc import Iterator

from hotloop import text
from hotloop.analysis import libraries
from hotloop.analysis.phases import Slice, seconds_of
from hotloop.analysis.profile import Profile
from hotloop.recording import events
from hotloop.rules import evidence
from hotloop.rules.rule import Diagnosis, rule, wasted

_HOOK = libraries.LibraryCode("torch/utils/_device.py")
_MOST_OF_A_CALL = 0.7


@rule("default-device-hook", "time", "Remove it, and name the device where networks and tensors are made.")
def find(profile: Profile) -> Iterator[Diagnosis]:
    """Cost the hook as its calls times what a trial says that each one adds."""
    settings = [event for event in profile.log.all(events.DefaultDevice) if event.device != "None"]
    lines = profile.statements_at(settings[-1]) if settings else []
    hooked = {part for part in profile.slices if part.probe != "backward" and _HOOK.is_on(part.stack)}
    trial = profile.detail.trial("device-hook")
    calls = sum(row.calls for row in profile.detail.hook_calls)
    if not lines or not hooked or not trial or not calls:
        return
    waste: dict[Slice, float] = {}
    for stage in {part.probe for part in hooked}:
        calls_in_stage = sum(row.calls for row in profile.detail.hook_calls if row.stage == stage)
        seconds = (trial.before - trial.after) * calls_in_stage
        parts = [part for part in profile.slices if part.probe == stage and (part in hooked or stage)]
        waste |= wasted(parts, min(_MOST_OF_A_CALL, seconds / (seconds_of(parts) or 1.0)))
    yield Diagnosis(
        lines[-1],
        f"the hook runs {evidence.per_unit(profile, calls, 'time')}; "
        f"in a trial it added {text.duration(trial.before - trial.after)} to each call",
        waste,
        mend="Remove it: the CPU is the default already." if settings[-1].device == "cpu" else "",
    )
