"""A gradient tape runs eagerly, outside `tf.function`.

Eager TensorFlow goes through Python for each operator of the forward pass, the backward pass and the optimizer. A
compiled function runs them all in one call.

```python
# Slow
def learn(self):
    batch = self.sample()
    with tf.GradientTape() as tape:
        ...

# Fast
def learn(self):
    self.train_step(self.sample())

@tf.function
def train_step(self, batch):
    with tf.GradientTape() as tape:
        ...
```

Keep sampling, and anything else in Python or NumPy, outside the compiled function. It would run once and freeze there.

Not reported: a tape that spans environment steps, which cannot be compiled as it stands.
"""

import ast
from collections.abc import Iterator

from hotloop import text
from hotloop.analysis.profile import Profile
from hotloop.recording import events
from hotloop.rules import evidence
from hotloop.rules.rule import Diagnosis, all_but, rule, seconds_in, wasted
from hotloop.source import flow

_CALL_SECONDS = 3e-4  # entering a compiled function
_GRAPH_SECONDS_PER_OPERATOR = 3e-6


@rule("time", "Move the tape and the optimizer step into a `@tf.function`, and keep the sampling outside it.")
def find(profile: Profile) -> Iterator[Diagnosis]:
    for scope in profile.program.scopes:
        tapes = [s for s in scope.statements if "GradientTape" in s.called_names and isinstance(s.node, ast.With)]
        learns = profile.marks.among(scope.statements, "backward")
        if not tapes or not learns or any(profile.marks.among(tape.body, "env") for tape in tapes):
            continue
        steps = profile.marks.among(scope.statements, "learn")
        feeding = flow.upstream(steps, lambda s: profile.marks.has(s, "env"))
        region = [s for s in feeding if profile.phases.role(s) in ("forward", "optimizer")] + tapes
        slices = profile.slices_in(region)
        count = sum(row.calls for row in profile.operators_in(region))
        entries = profile.runs(learns[0]) or profile.span.updates
        arithmetic = sum(
            call.calls * call.rows * profile.detail.networks[call.network].flops_per_row
            for call in profile.detail.network_calls
            if call.network in profile.detail.networks
        )
        rate = profile.recording.launcher.last(events.MatrixRate)
        left = (
            entries * _CALL_SECONDS
            + count * _GRAPH_SECONDS_PER_OPERATOR
            + (5 * arithmetic / rate.flops_per_core if rate else 0)
        )
        operators = (
            f"{text.plural(count / entries, 'operator')} run one by one from Python, " if count else "it runs eagerly, "
        )
        yield Diagnosis(
            tapes[0],
            f"{operators}taking {text.duration(seconds_in(wasted(slices)) / entries)} each time",
            all_but(wasted(slices), left),
            node=evidence.call_named(tapes[0], "GradientTape"),
            region=region,
        )
