"""One line, or one library function, takes a large share of the time, and no other rule knows why.

It is neither a network's arithmetic nor a library's simulator, so there is usually a cheaper way, or it need not run
so often. The finding says what the line calls, how often it runs, and how much data it is given.

```python
# Slow
for _ in range(batch_size):
    rows.append(np.random.randint(len(memory)))

# Fast
rows = np.random.randint(len(memory), size=batch_size)
```

Under a framework, the finding names the library function, and points at your line that sets it up.

hotloop does not know how cheap the line can become, so the gain is an upper bound.

Not reported: a network's own forward or backward pass, a library's simulator, and a line that takes under a fifth of
the time. A library function with a well-known mend is reported sooner.
"""

import ast
from collections import defaultdict
from collections.abc import Iterator

from hotloop.analysis import libraries
from hotloop.analysis.call_tree import LEARNING_PROBES, NETWORK_PROBES
from hotloop.analysis.functions import FunctionCost
from hotloop.analysis.phases import NETWORK_PHASES, Slice, seconds_of
from hotloop.analysis.profile import Profile
from hotloop.rules import evidence
from hotloop.rules.known_costs import info_builder, known_cost_of
from hotloop.rules.rule import Breadth, Diagnosis, rule, wasted
from hotloop.source import syntax
from hotloop.source.program import Statement

_LARGE_SHARE = 0.2
_WON = 0.9  # the gain is worked out for a line that becomes ten times as cheap
_COPYING = libraries.LibraryCode("copy.py")
_MANY_RUNS_PER_STEP = 10
_MEND_OF_CALL = {
    "gc.collect": "Remove it. Python frees tensors as soon as nothing refers to them, and collects cycles by itself.",
    "torch.cuda.empty_cache": "Remove it. PyTorch reuses the memory that it has cached.",
}


@rule("costly-line", "time", "Do this less often, or on less data.", Breadth.LINE, from_stacks=True)
def find(profile: Profile) -> Iterator[Diagnosis]:
    """Look at the user's own lines, and then at the functions that a framework calls."""
    own, in_framework = [], []
    for part in profile.slices:
        if profile.libraries.is_in_framework(part.stack) or _is_in_librarys_environment(part):
            in_framework.append(part)
        else:
            own.append(part)
    yield from _lines(profile, [part for part in own if not _is_arithmetic(profile, part)])
    for function in profile.libraries.costliest(in_framework):
        yield from _function(profile, function)


def _is_in_librarys_environment(part: Slice) -> bool:
    """Say whether the user's innermost line only calls the environment, and is no part of it."""
    calls = part.statements[-1].called_names if part.statements else {"step"}
    return part.probe == "env" and part.phase == "env" and bool(calls & {"step", "reset", "step_wait", "recv"})


def _is_arithmetic(profile: Profile, part: Slice) -> bool:
    is_probed = part.probe in LEARNING_PROBES or part.probe in NETWORK_PROBES
    if is_probed or part.phase == "gpu-wait" or libraries.runs_network(part.stack):
        return True
    if part.phase not in NETWORK_PHASES or _COPYING.is_on(part.stack):
        return False
    if profile.marks.array_updates or not profile.detail.operators:
        return not known_cost_of([part])  # NumPy's, JAX's and compiled arithmetic cannot be told from the rest
    return libraries.TENSOR_LIBRARIES.is_on(part.stack[-1:]) or profile.has_operators(part.statements[-1:])


def _lines(profile: Profile, slices: list[Slice]) -> Iterator[Diagnosis]:
    """Report each costly line. Lines that pay the same well-known cost count as one."""
    groups: dict[object, list[tuple[Statement, list[Slice]]]] = defaultdict(list)
    for line, parts in evidence.by_statement(profile, slices):
        groups[known_cost_of(parts) or line].append((line, parts))
    for members in groups.values():
        line, parts = members[0]
        whole = [part for _, own in members for part in own]
        known = known_cost_of(parts)
        if profile.share_of(whole) < (known.smallest_share if known else _LARGE_SHARE):
            continue
        callee = _main_callee(profile, parts)
        facts = [
            f"it takes {evidence.cost_and_frequency(profile, line, parts)}",
            f"mostly in {callee.package}'s `{callee.name}`" if callee else "",
            f"on {data}" if (data := evidence.largest_data(profile, line)) else "",
        ]
        yield Diagnosis(
            line,
            ", ".join(filter(None, facts)) + (f"; {known.why}" if known else ""),
            wasted(whole, _WON),
            node=_costly_call(line, callee),
            also=[other for other, own in members if seconds_of(own) > seconds_of(whole) / 10],
            mend=known.mend if known else _mend(profile, line),
            is_upper_bound=True,
        )


def _function(profile: Profile, function: FunctionCost) -> Iterator[Diagnosis]:
    known = known_cost_of(function.slices)
    if function.phase == "env" and not (known and known.caller and function.frame in known.code):
        return  # what a library's simulator does inside is not the user's to mend
    if function.phase in NETWORK_PHASES and not known:
        return
    line = (info_builder(profile) if known and known.is_about_info else None) or function.origin
    if line and profile.share_of(function.slices) >= (known.smallest_share if known else _LARGE_SHARE):
        cost = f"{function.package}'s `{function.name}` takes {evidence.cost_per_unit(profile, function.slices)}"
        yield Diagnosis(
            line,
            f"{cost}; {known.why}" if known else cost,
            wasted(function.slices, _WON),
            mend=known.mend if known else f"Look for a setting of {function.package} that makes it rarer or cheaper.",
            is_upper_bound=True,
        )


def _main_callee(profile: Profile, slices: list[Slice]) -> FunctionCost | None:
    functions = profile.libraries.costliest(slices)
    return functions[0] if functions and functions[0].seconds > seconds_of(slices) / 2 else None


def _costly_call(line: Statement, callee: FunctionCost | None) -> ast.Call | None:
    if callee:
        return evidence.call_named(line, callee.frame.function)
    calls = [call for call in line.calls if syntax.called_name(call) not in ("len", "range", "append")]
    return calls[0] if len(calls) == 1 else None


def _mend(profile: Profile, line: Statement) -> str:
    for name in line.full_names & _MEND_OF_CALL.keys():
        return _MEND_OF_CALL[name]
    if line.loops and profile.runs(line) >= _MANY_RUNS_PER_STEP * profile.watched_units:
        return "Replace the loop with one call on a whole array."
    if profile.phases.role(line) == "replay" and "zip" in line.called_names:
        return "Keep each field of the replay in an array of its own, so that a batch is one look-up in each."
    return ""
