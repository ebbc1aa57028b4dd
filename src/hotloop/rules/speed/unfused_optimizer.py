"""The optimizer updates each weight tensor with its own string of small operators.

On a small network, calling those operators costs more than their arithmetic. The fused form does the same sums in one.

```python
# Slow
optimizer = torch.optim.Adam(net.parameters(), lr=1e-3)

# Fast
optimizer = torch.optim.Adam(net.parameters(), lr=1e-3, fused=True)
```

hotloop times both forms on a copy of the weights, and reports this only if the installed torch has a fused form that
wins.
"""

from collections.abc import Iterator

from hotloop import text
from hotloop.analysis import libraries
from hotloop.analysis.phases import seconds_of
from hotloop.analysis.profile import Profile
from hotloop.recording import events
from hotloop.rules import evidence
from hotloop.rules.rule import Diagnosis, rule, wasted

_SMALLEST_GAIN = 1.1
_KEPT_GAIN = 0.8  # of the trial's, which has the caches to itself
_BASELINES = libraries.LibraryCode("stable_baselines3/*")
_ON_POLICY = libraries.LibraryCode("stable_baselines3/common/on_policy_algorithm.py")


@rule("unfused-optimizer", "time", "Pass `fused=True` to the optimizer.")
def find(profile: Profile) -> Iterator[Diagnosis]:
    """Report the optimizers for which the user has a way to pass `fused`."""
    trials = [trial for trial in profile.detail.log.all(events.Trial) if trial.name == "fused"]
    built = [event for event in profile.log.all(events.OptimizerBuilt) if _mend(profile, event) is not None]
    lines = profile.innermost_lines(built)
    if not trials or not lines:
        return
    gain = sum(trial.before for trial in trials) / sum(trial.after for trial in trials)
    slices = [part for part in profile.slices if part.probe == "optimizer"]
    if gain > _SMALLEST_GAIN:
        yield Diagnosis(
            lines[0],
            f"a step takes {text.duration(seconds_of(slices) / (profile.span.updates or 1))}; "
            f"in a trial the fused form was {text.rough(gain)}× as fast",
            wasted(slices, _KEPT_GAIN * (1 - 1 / gain)),
            node=evidence.call_named(lines[0], built[0].name),
            also=lines,
            mend=_mend(profile, built[0]) or "",
        )


def _mend(profile: Profile, built: events.OptimizerBuilt) -> str | None:
    """Return the mend's words, which are empty for the usual one, or None if a framework gives no way to it."""
    stack = profile.log.stack(built.node)
    if _BASELINES.is_on(stack):
        # Given any options, an on-policy algorithm no longer sets its own epsilon.
        options = "fused=True, eps=1e-5" if _ON_POLICY.is_on(stack) else "fused=True"
        return f"Pass `policy_kwargs=dict(optimizer_kwargs=dict({options}))`." if built.name == "Adam" else None
    callers = [frame for frame in stack if frame not in libraries.TENSOR_LIBRARIES]
    return "" if callers and callers[-1].is_users else None
