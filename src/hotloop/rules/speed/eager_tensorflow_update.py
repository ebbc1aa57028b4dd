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
from hotloop.rules import evidence
from hotloop.rules.rule import Diagnosis, all_but, rule, seconds_in, wasted
from hotloop.source import flow
from hotloop.source.program import Statement

_CALL_SECONDS = 3e-4  # entering a compiled function
_GRAPH_SECONDS_PER_OPERATOR = 3e-6
_ARITHMETIC_COST = 5  # forward passes at the matrix rate: three of work, on kernels that reach part of that rate


@rule(
    "eager-tensorflow-update",
    "time",
    "Move the tape and the optimizer step into a `@tf.function`, and keep the sampling outside it.",
)
def find(profile: Profile) -> Iterator[Diagnosis]:
    """Report each function with a tape, less what its compiled form would still take."""
    marks = profile.marks
    for scope in profile.program.scopes:
        tapes = [s for s in scope.statements if "GradientTape" in s.called_names and isinstance(s.node, ast.With)]
        gradients = marks.among(scope.statements, "backward")
        if not tapes or not gradients or any(marks.among(tape.body, "env") for tape in tapes):
            continue
        feeding = flow.upstream(marks.among(scope.statements, "learn"), lambda s: marks.has(s, "env"))
        region = [s for s in feeding if profile.phases.role(s) in ("forward", "optimizer")] + tapes
        whole = wasted(profile.slices_in(region))
        entries = profile.runs(gradients[0]) or profile.span.updates or 1.0
        operators = sum(row.calls for row in profile.operators_in(region))
        left = entries * _CALL_SECONDS + operators * _GRAPH_SECONDS_PER_OPERATOR + _arithmetic_seconds(profile, region)
        count = text.plural(operators / entries, "operator") if operators else "its operators"
        yield Diagnosis(
            tapes[0],
            f"{count} run one by one from Python, taking {text.duration(seconds_in(whole) / entries)} each time",
            all_but(whole, left),
            node=evidence.call_named(tapes[0], "GradientTape"),
            region=region,
        )


def _arithmetic_seconds(profile: Profile, region: list[Statement]) -> float:
    rate, networks = profile.flops_per_core, profile.detail.networks
    calls = [call for call in profile.detail.network_calls if set(region).intersection(profile.statements_of(call))]
    flops = sum(
        call.calls * call.rows * networks[call.network].flops_per_row for call in calls if call.network in networks
    )
    return _ARITHMETIC_COST * flops / rate if rate else 0.0
