"""What reaches the network is not what the environment gave.

hotloop logs each observation, and looks for it in the networks' inputs. It reports four faults:

- The state is never advanced, because `state = next_state` is missing.
- The stored states are one array, which the script or the environment keeps overwriting.
- A row's next state is its own state, or does not follow from it.
- Real-valued observations are stored in an array of integers.

```python
# Wrong
memory.append((state, action, reward, next_state))
state[:] = next_state

# Right
memory.append((state, action, reward, next_state))
state = next_state
```

Not reported: observations that are scaled, stacked or encoded, and pixels that are stored as bytes.
"""

from collections.abc import Iterator

from hotloop.analysis.profile import Profile
from hotloop.analysis.vitals import measured
from hotloop.recording.learning_events import Bootstrap, CorruptInputs, TargetNetwork
from hotloop.rules.learning import places
from hotloop.rules.rule import Diagnosis, rule

_FEWEST_ROWS = 8
_SHARE_NEEDED = {"never-advanced": 0.9, "same-state": 1.0, "out-of-order": 0.8, "integers": 0.3}
_BOOTSTRAPS = 0.3
_WORDS = {
    "never-advanced": (
        "{corrupt} of {rows} actions were chosen from an episode's first observation, so the agent acts blind",
        "Set the state to the new observation after each step.",
    ),
    "same-state": (
        "in all {rows} rows the next state was the state itself, so no reward is passed back to earlier states",
        "Store the next state before you advance the state, and give it to the network that makes the target.",
    ),
    "out-of-order": (
        "in {corrupt} of {rows} rows the next state did not follow from the state, so the targets are wrong",
        "Keep each state together with its own next state, in that order.",
    ),
    "integers": (
        "{corrupt} of {rows} input rows were real-valued observations cut to integers, so the network can hardly see",
        "Store the observations as float32.",
    ),
}


@rule("corrupt-transitions", "fault", "Pass each observation on to the network as the environment gave it.")
def find(profile: Profile) -> Iterator[Diagnosis]:
    for event in _proven(profile):
        step = places.innermost(profile, event)
        if step is None:
            continue
        evidence, mend = _WORDS[event.cause]
        evidence = evidence.format(corrupt=event.corrupt, rows=event.rows)
        if event.overwritten and event.cause in ("same-state", "out-of-order"):
            evidence = f"a stored observation's array is overwritten in place: {evidence}"
            mend = "Copy each observation before you store it, or stop changing its array in place."
        handling = places.handling_of_observation(step)
        blamed = step if event.cause == "never-advanced" else next(iter(handling), step)
        yield Diagnosis(blamed, evidence, region=handling[:1], also=handling[1:2], mend=mend)
        return


def are_corrupt(profile: Profile) -> bool:
    """Say whether this rule fires, in which case a row of a batch says little about its transition."""
    return any(_proven(profile))


def _proven(profile: Profile) -> Iterator[CorruptInputs]:
    # Without a bootstrap there is no next state, and two networks may well be given the same states.
    bootstraps = any(found.all_rows.median > _BOOTSTRAPS for found in measured(profile, Bootstrap))
    has_next_states = bootstraps or bool(measured(profile, TargetNetwork))
    for event in measured(profile, CorruptInputs):
        is_usual = event.corrupt >= max(_FEWEST_ROWS, _SHARE_NEEDED[event.cause] * event.rows)
        if is_usual and (has_next_states or event.cause != "same-state"):
            yield event
