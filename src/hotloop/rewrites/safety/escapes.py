"""Judge the uses that are left over once a rewrite has set aside the ones that it knows to be harmless."""

import ast
from collections.abc import Iterable, Iterator

from hotloop.rewrites.rewrite import Doubt
from hotloop.source import effects, syntax, uses
from hotloop.source.program import Program
from hotloop.source.uses import Use

_PICKLERS = {"pickle", "_pickle", "cloudpickle", "dill", "joblib", "torch"}
_LOOK_ONLY = ("print", "remove", "discard", "index", "count", "id", "type")  # they never look inside an object
_SHARES_MEMORY = {"data", "detach", "numpy", "view", "reshape"}


def doubts_about(uses: Iterable[Use], why: str) -> Iterator[Doubt]:
    """Yield a doubt for each use, except those of an object that holds the value and cannot be handing it on."""
    for use in uses:
        hands_object_on = use.attribute == "__dict__" or (
            use.passed_to and not syntax.is_call(use.passed_to, *_LOOK_ONLY)
        )
        if hands_object_on or not use.is_in_object:
            yield Doubt(use.statement, why)


def is_pickled(use: Use) -> bool:
    """Return whether the value is saved by `pickle`, or by a library that works through it, as `torch.save` does."""
    call = use.passed_to
    if call is None or not syntax.is_call(call, "dump", "dumps", "save"):
        return False
    return use.statement.imported_name(call.func).partition(".")[0] in _PICKLERS


def is_printed_whole(use: Use) -> bool:
    """Return whether the value's own text is shown, which for a tensor includes its dtype and its `grad_fn`."""
    if isinstance(use.parent, ast.FormattedValue):
        return use.parent.format_spec is None
    return syntax.is_call(use.passed_to, "print", "str", "repr")


def is_changed_in_place(program: Program, array: Use) -> bool:
    """Return whether an array or a tensor is changed in place, or is handed to code that may change it."""

    def first(use: Use) -> Iterable[Use] | None:
        is_new_array = isinstance(use.parent, ast.BinOp | ast.UnaryOp | ast.Compare)
        return [] if is_new_array else None

    def then(use: Use) -> Iterable[Use] | None:
        call = use.call
        if isinstance(use.parent, ast.Attribute) and use.attribute in _SHARES_MEMORY:
            return [use.at(call or use.parent)]
        if call and use.passed_to and not syntax.called_name(call).endswith("_"):
            is_library = bool(use.statement.imported_name(call.func))
            return None if is_library and not effects.is_pure_call(use.statement, call) else []
        return None if use.attribute and syntax.changes_in_place(use.attribute) else []

    trail = uses.follow(program, [array], first=first, then=then, numeric=True)
    return bool(trail.uses) or any(_is_target(use) for use in trail.visited if not use.nesting)


def _is_target(use: Use) -> bool:
    """Recognise `array[rows] = 0` and `array *= 2`."""
    parent = use.parent
    if isinstance(parent, ast.Subscript) and parent.value is use.node:
        return not isinstance(parent.ctx, ast.Load)
    return isinstance(parent, ast.AugAssign) and parent.target is use.node
