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

In old `gym`, a time limit shows as `info.get("TimeLimit.truncated")`.

Not reported: a merged flag that only ends the episode, Monte Carlo returns, and environments with no time limit.
"""

import ast
import re
from collections.abc import Iterator

from hotloop.analysis import learning
from hotloop.analysis.profile import Profile
from hotloop.rules.rule import Diagnosis, rule
from hotloop.source import syntax
from hotloop.source.program import Statement

_MERGERS = {"logical_or", "max", "maximum", "any", "bitwise_or"}
_FAR_OFF_STEPS = 20_000  # Atari's limit is seldom reached


@rule("fault", "Store `terminated` alone, and use the merged flag only to end the episode.")
def find(profile: Profile) -> Iterator[Diagnosis]:
    environment = profile.environment
    limit = environment.time_limit if environment else None
    if not limit or limit > _FAR_OFF_STEPS or not any(found.bootstraps for found in learning.discountings(profile)):
        return
    source = "\n".join(line for lines in profile.program.lines.values() for line in lines)
    for step in learning.step_calls(profile):
        if not step.five_values and re.search(r"TimeLimit\.truncated|_max_episode_steps|max_episode_steps", source):
            continue
        merges = (
            [s for s in step.statement.scope.statements if _merges(s, step)] if step.five_values else [step.statement]
        )
        flags = (
            {path for merge in merges for path in merge.assigns | merge.mutates}
            if step.five_values
            else {step.terminated or ""}
        )
        uses = [s for s in _learning_uses(profile, step, flags) if s is not step.statement]
        uses += [merge for merge in merges if step.five_values and _keeps(profile, merge) and not merge.assigns]
        apart = [
            s
            for s in _learning_uses(profile, step, {step.terminated or "", step.truncated or ""})
            if s not in merges and s not in uses
        ]
        if uses and not (step.five_values and (apart or any(_reads_apart(use, step, merges) for use in uses))):
            near = [merge for merge in merges if 0 <= uses[0].line - merge.line <= 3]
            yield Diagnosis(
                uses[0],
                f"this flag is also true when {environment and environment.name} reaches its limit of {limit:,} steps",
                node=next((part for part in uses[0].parts if syntax.path_of(part) in flags), None),
                region=near,
                mend="" if step.five_values else 'Store `done and not info.get("TimeLimit.truncated")`.',
            )
            return


def _merges(statement: Statement, step: learning.StepCall) -> bool:
    joins = [
        part
        for part in statement.parts
        if isinstance(getattr(part, "op", None), ast.Or | ast.BitOr | ast.Add)
        or (isinstance(part, ast.Call) and syntax.called_name(part) in _MERGERS)
    ]
    return len(statement.body) == 1 and any(
        {step.terminated, step.truncated} <= syntax.paths_in(join) for join in joins
    )


def _reads_apart(use: Statement, step: learning.StepCall, merges: list[Statement]) -> bool:
    return use not in merges and step.terminated in use.reads


def _keeps(profile: Profile, statement: Statement) -> bool:
    """It hands its values to the replay or to the learner."""
    role = profile.phases.role(statement)
    return (
        len(statement.body) == 1
        and role in ("replay", "forward", "optimizer")
        and not profile.marks.has(statement, "env")
    )


def _learning_uses(profile: Profile, step: learning.StepCall, flags: set[str]) -> list[Statement]:
    """Where these flags, or values that they decide, reach the replay or the learner."""
    loop = step.statement.loops[0].body if step.statement.loops else step.statement.scope.statements
    uses, flags = [], set(flags)
    for statement in sorted(loop, key=lambda s: s.index <= step.statement.index):  # in the order that they follow it
        branch = statement.parent if statement.parent and isinstance(statement.parent.node, ast.If) else None
        decided = branch is not None and bool(branch.reads & flags) and _is_ending_value(statement)
        if _keeps(profile, statement) and (statement.reads & flags or (decided and statement.assigns)):
            uses.append(statement)
        elif decided or (
            statement.reads & flags
            and statement.assigns
            and not _merges(statement, step)
            and step.reward not in statement.assigns
        ):
            flags |= statement.assigns
    return uses


def _is_ending_value(statement: Statement) -> bool:
    """`next_state = None`, or `target = reward`, as under `if done:`."""
    value = getattr(statement.node, "value", None)
    return isinstance(statement.node, ast.Assign) and isinstance(value, ast.Constant) and value.value is None
