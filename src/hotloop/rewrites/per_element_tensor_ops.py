"""Whole-tensor operations where a loop's passes are independent, and a sweep over plain numbers where they are not."""

import ast
from collections.abc import Callable, Iterator

from hotloop.analysis.profile import Profile
from hotloop.rewrites import vectoriser
from hotloop.rewrites.rewrite import Declined, Proposal
from hotloop.rewrites.tools.draft import Draft
from hotloop.rewrites.vectoriser import backward, discounting, shaping, sweeps
from hotloop.rewrites.vectoriser.loop import Loop
from hotloop.rewrites.vectoriser.removal import Remover
from hotloop.rewrites.vectoriser.values import NUMBER, Each
from hotloop.rules.rule import Finding
from hotloop.source.program import Statement

Way = Callable[[Loop, Draft], None]


class _ArithmeticRemover(Remover):
    def remove(self) -> None:
        super().remove()
        if any(isinstance(item, Each) and "(" in item.code and item.form != NUMBER for item in self.lists.values()):
            raise self.b.decline("this would still be worked out one element at a time")

    def check_effect(self, node: ast.stmt) -> None:
        """The arithmetic is what costs here, so none of it may be left in a loop."""
        super().check_effect(node)
        if isinstance(node, ast.For) or any(isinstance(part, ast.BinOp | ast.AugAssign) for part in ast.walk(node)):
            raise self.b.decline("each pass here depends on the one before")


_WAYS: dict[Way, str] = {
    lambda loop, draft: _ArithmeticRemover(loop, draft).remove(): "work on whole tensors",
    discounting.rewrite: "sum the discounted rewards in one backward sweep",
    backward.rewrite: "make one backward pass for all the elements",
    sweeps.rewrite: "sweep outside the tensor library",
}


def propose(profile: Profile, finding: Finding) -> Iterator[Proposal]:
    chosen: list[tuple[Loop, Way]] = []
    reasons: list[Declined] = []
    for statement in vectoriser.outermost_loops(profile, finding.diagnosis.region):
        attempts = [(outer, way) for outer in _computing_around(profile, statement) for way in list(_WAYS)[1:]]
        failures = []
        for candidate, way in [*attempts, *((statement, way) for way in _WAYS)]:
            try:
                step = (vectoriser.loop_of(profile, candidate), way)
                _proposal(profile, [*chosen, step])
            except Declined as declined:
                failures.append(declined)
            else:
                chosen.append(step)
                break
        reasons += failures[-1:] if _is_sweep(statement) else failures[len(attempts) :][:1]
    if not chosen:
        raise reasons[0]
    yield _proposal(profile, chosen)
    for step in chosen if len(chosen) > 1 else ():
        yield _proposal(profile, [step])


def _computing_around(profile: Profile, loop: Statement) -> list[Statement]:
    """The loop around an inner one, if it too only computes. A sweep is best converted once, outside both."""
    marks = ("env", "network", "learn")
    return [outer for outer in loop.loops[:1] if not any(profile.marks.among(outer.body, mark) for mark in marks)]


def _is_sweep(loop: Statement) -> bool:
    """Whether it nests, or carries a value from pass to pass, so that only the last way had a chance."""
    body = getattr(loop.node, "body", [])
    return any(inner.is_loop for inner in loop.body[1:]) or bool(
        shaping.needed_before(body, set()) & shaping.writes(*body)
    )


def _proposal(profile: Profile, steps: list[tuple[Loop, Way]]) -> Proposal:
    draft = Draft(profile.program)
    for loop, way in steps:
        way(loop, draft)
    return draft.proposal("safe", ", and ".join(dict.fromkeys(_WAYS[way] for _, way in steps)).capitalize())
