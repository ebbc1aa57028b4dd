"""A time limit is treated as the end of the world, so the value target stops bootstrapping there.

`truncated` means that the episode was cut short, and that the state still has a future. The agent cannot see the clock,
so it learns that good states are sometimes worth nothing.

```python
# Wrong
done = terminated or truncated
memory.append((state, action, reward, next_state, done))

# Right
memory.append((state, action, reward, next_state, terminated))
done = terminated or truncated
```

hotloop forces the time limit and measures the targets, so it does not matter how the script spells its flags.

The right mend depends on the agent:

- With advantages, as in PPO, keep the merged flag. Add gamma times the last observation's value to the last reward.
- A vector environment in `SAME_STEP` mode returns the next episode's first observation. The true next state is in
  `info["final_obs"]`, and a target that uses the other is reported too.
- In old `gym`, a time limit shows as `info.get("TimeLimit.truncated")`.

Not reported: a limit that is handled by a step counter or by a bootstrap added to the reward, a merged flag that only
ends the episode or cuts the advantage trace, Monte Carlo returns, and a script that ends its episodes before the limit.
"""

import ast
from collections.abc import Iterator

from hotloop.analysis import learning
from hotloop.analysis.profile import Profile
from hotloop.analysis.vitals import measured, watch_of
from hotloop.recording.events import Environment
from hotloop.recording.learning_events import Bootstrap, ForcedTimeLimits, LearningWatch
from hotloop.rules.learning import corrupt_transitions, own_limits, places
from hotloop.rules.learning.unchecked import FARTHEST_TIME_LIMIT, FEWEST_TRANSITIONS
from hotloop.rules.learning.wrong_bootstrap import NONE, SOME
from hotloop.rules.rule import Diagnosis, rule
from hotloop.source import syntax
from hotloop.source.program import Statement

_FINAL_OBSERVATION = (
    'the episode\'s last observation, which is `info["final_obs"]` and not the one that `step` returned'
)
_NEARBY_LINES = 3
_MOST_ARGUMENTS_OF_A_CAST = 2
_MERGERS = {"logical_or", "max", "maximum", "any", "bitwise_or"}


@rule("truncation-as-terminal", "fault", "Store `terminated` alone, and use the merged flag only to end the episode.")
def find(profile: Profile) -> Iterator[Diagnosis]:
    watch, environment = watch_of(profile), profile.environment
    forced = next(iter(measured(profile, ForcedTimeLimits)), None)
    if not (watch and environment and forced) or not _is_fair(profile, environment, forced):
        return
    step = places.innermost(profile, forced)
    if step is None:
        return
    limit = f"{environment.name}'s limit of {forced.limit:,} steps"
    for event in measured(profile, Bootstrap):
        truncated = event.truncated
        if truncated.rows < FEWEST_TRANSITIONS or event.ordinary.high < SOME:
            continue
        if max(abs(truncated.low), abs(truncated.high)) < NONE:
            line, flag, merges = _where_the_flag_is_kept(step)
            evidence = (
                f"when {limit} was forced, all {truncated.rows} targets lost the next state's value, "
                "so good states look worthless at random"
            )
            yield Diagnosis(line, evidence, node=flag, region=merges, mend=_mend(watch, step))
            return
        if event.from_next_episode >= max(FEWEST_TRANSITIONS, truncated.rows / 2):
            evidence = (
                f"when {limit} was forced, {event.from_next_episode} of {truncated.rows} targets took their next value "
                "from the next episode's first state"
            )
            line = next(iter(places.handling_of_observation(step)), step)
            yield Diagnosis(line, evidence, mend=f"At a time limit, store as the next state {_FINAL_OBSERVATION}.")
            return


def _is_fair(profile: Profile, environment: Environment, forced: ForcedTimeLimits) -> bool:
    """Say whether the script can meet this limit, and would treat it as it treated the forced one."""
    sees_the_clock = any("TimeAware" in name or "TimeFeature" in name for name in environment.wrappers)
    if forced.limit > FARTHEST_TIME_LIMIT or forced.ignored or sees_the_clock:
        return False
    is_cleared = own_limits.may_end_sooner(profile, forced) or own_limits.counts_unseen(profile, forced)
    return not is_cleared and not corrupt_transitions.are_corrupt(profile)


def _mend(watch: LearningWatch, step: Statement) -> str:
    call = learning.step_call_in(step)
    if watch.learns_by_log_probability:
        last = _FINAL_OBSERVATION if watch.resets_on_same_step else "the episode's last observation"
        return (
            "Keep the merged flag, because the advantages must not run on into the next episode. "
            f"At a time limit, add to the reward gamma times the value of {last}."
        )
    if watch.resets_on_same_step:
        return f"Store `terminated` alone, and store as the next state {_FINAL_OBSERVATION}."
    if watch.resets_on_next_step:
        return "Store `terminated` alone, and leave out the step after each ending, which only resets."
    return 'Store `done and not info.get("TimeLimit.truncated")`.' if call and not call.five_values else ""


def _where_the_flag_is_kept(step: Statement) -> tuple[Statement, ast.AST | None, list[Statement]]:
    """Return the first statement that stores the merged flag or computes with it, that flag, and the merge near it."""
    call = learning.step_call_in(step)
    if call is None or not step.loops:
        return step, None, []
    flags = set() if call.five_values else {call.terminated}
    merges: list[Statement] = []
    for statement in (s for s in step.loops[0].body if s.index > step.index and len(s.body) == 1):
        decider = statement.parent if _marks_an_ending(statement) and statement.parent else statement
        if not (decider.reads & flags or _merges(decider, call)):
            continue
        is_only_renamed = bool(statement.assigns) and statement.assigns != {call.reward} and not statement.mutates
        if is_only_renamed and not _computes_a_target(statement):
            flags |= statement.assigns
            merges += [statement] if _merges(statement, call) else []
        elif statement.assigns != {call.reward} and "print" not in statement.called_names:
            flag = next((part for part in statement.parts if syntax.path_of(part) in flags), None)
            return statement, flag, [merge for merge in merges if statement.line - merge.line <= _NEARBY_LINES]
    return next(iter(merges), step), None, []


def _merges(statement: Statement, call: learning.StepCall) -> bool:
    joins = [part for part in statement.parts if isinstance(getattr(part, "op", None), ast.Or | ast.BitOr | ast.Add)]
    joins += [found for found in statement.calls if syntax.called_name(found) in _MERGERS]
    return any({call.terminated, call.truncated} <= syntax.paths_in(join) for join in joins)


def _marks_an_ending(statement: Statement) -> bool:
    """Say whether it is `next_state = None` under an `if`."""
    value = statement.node.value if isinstance(statement.node, ast.Assign) else None
    under_if = statement.parent is not None and isinstance(statement.parent.node, ast.If)
    return under_if and isinstance(value, ast.Constant) and value.value is None


def _computes_a_target(statement: Statement) -> bool:
    """Say whether it multiplies, or hands the flag to a method along with other things."""
    hands_on = any(len(call.args) > _MOST_ARGUMENTS_OF_A_CAST for call in statement.calls)
    return hands_on or any(isinstance(part, ast.Mult) for part in statement.parts)
