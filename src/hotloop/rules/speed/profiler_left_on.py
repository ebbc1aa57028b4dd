"""`torch.profiler` or anomaly detection is on for the whole run.

The profiler records every operator and keeps each record in memory until it stops. Anomaly detection stores a traceback
for each operator and checks every gradient.

```python
# Slow
with torch.profiler.profile() as profiler:
    train()

# Fast
with torch.profiler.profile(schedule=torch.profiler.schedule(wait=5, warmup=1, active=3, repeat=1)) as profiler:
    train(after_each_step=profiler.step)
```

The profiler's cost is estimated from the number of operators, since it cannot be switched off for a trial.

Not reported: a scheduled window.
"""

from collections.abc import Iterator

from hotloop.analysis import libraries
from hotloop.analysis.phases import seconds_of
from hotloop.analysis.profile import Profile
from hotloop.recording import events
from hotloop.rules import evidence
from hotloop.rules.rule import Diagnosis, rule, wasted

_SECONDS_PER_OPERATOR = 4e-6  # with the inner operators that it calls
_ANOMALY_FRAMES = libraries.LibraryCode("traceback.py", "linecache.py", "torch/fx/traceback.py")
_NEARLY_ALL = 0.9  # of the measured span
_MOST_OF_A_CALL = 0.5
_CHECKS_IN_BACKWARD = 0.4  # of its time, under anomaly detection


@rule("profiler-left-on", "time", "Profile a few steps with a `schedule`, and then switch it off.")
def find(profile: Profile) -> Iterator[Diagnosis]:
    """Report a profiler that covers the measured span, and anomaly detection that was seen at work."""
    span = profile.span
    switches = profile.log.all(events.ScriptProfiler)
    for on, off in zip(switches, [*switches[1:], None], strict=False):
        covered = min(span.end, off.time if off else span.end) - max(span.start, on.time)
        lines = profile.statements_at(on)
        if on.on and lines and covered > _NEARLY_ALL * span.seconds:
            count = sum(row.calls for row in profile.detail.operators)
            slices = profile.slices_of("act", "preprocess", "replay", "forward", "backward", "optimizer")
            cost = count * _SECONDS_PER_OPERATOR / (seconds_of(slices) or 1.0)
            recorded = evidence.per_unit(profile, count, "operator") if count else "every operator"
            yield Diagnosis(
                lines[-1],
                f"it records {recorded}, and keeps every record in memory",
                wasted(slices, min(_MOST_OF_A_CALL, cost)),
                certain_to_grow=True,
                slows_everything=True,
            )

    tracing = [part for part in profile.slices if _ANOMALY_FRAMES.is_on(part.stack)]
    switched = profile.innermost_lines(profile.log.all(events.AnomalyDetection))
    if switched and tracing:
        yield Diagnosis(
            switched[0],
            f"storing a traceback for each operator takes {evidence.cost_per_unit(profile, tracing)}",
            wasted(profile.slices_of("backward"), _CHECKS_IN_BACKWARD) | wasted(tracing),
            mend="Switch anomaly detection off once the fault is found.",
        )
