"""Swap a replay's deque or shifting list for a ring that keeps the same order, so that the same entries are drawn."""

import ast
from collections.abc import Iterator

from hotloop.analysis.profile import Profile
from hotloop.rewrites import lookup
from hotloop.rewrites.rewrite import Doubt, Proposal
from hotloop.rewrites.safety import escapes
from hotloop.rewrites.tools import header
from hotloop.rewrites.tools.draft import Draft
from hotloop.source import origins, syntax, uses
from hotloop.source.program import Place, Statement
from hotloop.source.uses import Use

_TITLE = "Keep the replay in a ring, which reaches any entry at once"
_READERS = {
    "len", "list", "tuple", "zip", "enumerate", "reversed", "sorted", "sum", "min", "max", "bool", "iter", "map",
    "random.sample", "random.choice", "random.choices", "itertools.islice", "numpy.array", "numpy.asarray",
}  # fmt: skip


def for_deque(profile: Profile, statement: Statement, buffer: ast.expr) -> Proposal:
    """Replace the `deque(maxlen=...)` that this expression stands for."""
    program = profile.program
    made = [origin for origin in origins.origins_of(program, Place(statement, buffer)) if not _is_loaded(origin)]
    maker, call = _only_one(made, statement, buffer)
    capacity = deque_capacity(call)
    if not isinstance(call, ast.Call) or capacity is None:
        raise lookup.declined(maker, "this is not an empty deque with a `maxlen`")
    found = uses.follow(program, [Use(maker, call)]).uses
    doubts = list(_doubts_about_uses(found, None))
    draft = Draft(program)
    is_pickled = any(map(_is_copied, found))
    saved_as = f"{header.imported(draft, maker, 'collections.deque')}, ((), self.maxlen)" if is_pickled else ""
    draft.replace(maker, call, f"{_define(draft, maker, saved_as)}({draft.text(maker, capacity)})")
    if not is_pickled:
        header.drop_imports(draft, maker, [call.func])
    return draft.safe_unless(doubts, _TITLE)


def deque_capacity(node: ast.expr) -> ast.expr | None:
    """Return `n` for an empty `deque(maxlen=n)`, and None for anything else."""
    if not isinstance(node, ast.Call) or not syntax.is_call(node, "deque"):
        return None
    is_empty = all(ast.unparse(items) in ("[]", "()") for items in node.args[:1])
    capacity = syntax.argument(node, 1, "maxlen")
    return capacity if is_empty and capacity and ast.unparse(capacity) != "None" else None


def for_list(profile: Profile, statement: Statement, pop: ast.Call) -> Proposal:
    """Replace a list that is kept short by `if len(memory) > LIMIT: memory.pop(0)` next to its append."""
    program, buffer = profile.program, syntax.receiver(pop)
    assert buffer is not None
    check, capacity, append = _capacity_check(statement, buffer)
    maker, made = _only_one(origins.origins_of(program, Place(statement, buffer)), statement, buffer)
    if ast.unparse(made) not in ("[]", "list()"):
        raise lookup.declined(maker, "this is not an empty list")
    found = uses.follow(program, [Use(maker, made)]).uses
    doubts = list(_doubts_about_uses(found, pop))
    others = [use for use in found if use.attribute == "append" and use.statement is not append]
    doubts += escapes.doubts_about(others, "may fill the list beyond its limit, which a ring would not allow")
    if not origins.is_fixed(program, Place(check, capacity)):
        doubts.append(Doubt(check, "has a limit that may change, while a ring's is fixed"))
    draft = Draft(program)
    ring = _define(draft, maker, "list, ()" if any(map(_is_copied, found)) else "")
    draft.replace(maker, made, f"{ring}({_capacity_at(profile, draft, maker, check, capacity)})")
    draft.remove(check)
    return draft.safe_unless(doubts, _TITLE)


def _capacity_check(pop: Statement, buffer: ast.expr) -> tuple[Statement, ast.expr, Statement]:
    """Return the test around the `pop`, the limit in it, and the append that it goes with."""
    check = pop.parent
    test = check.node.test if check and isinstance(check.node, ast.If | ast.While) and len(check.body) == 2 else None
    is_length = isinstance(test, ast.Compare) and ast.unparse(test.left) == f"len({ast.unparse(buffer)})"
    if not (check and isinstance(test, ast.Compare) and is_length and pop.bare_call):
        raise lookup.declined(pop, "this does not simply drop the oldest entry of a full list")
    appends = [
        other
        for other in lookup.siblings(check)
        if "append" in other.called_names and syntax.path_of(buffer) in other.mutates
    ]
    fitting = (ast.Gt,) if appends and appends[0].index < check.index else (ast.GtE, ast.Eq)
    if len(appends) != 1 or not isinstance(test.ops[0], fitting):
        raise lookup.declined(check, "the list's capacity cannot be read from this test")
    return check, test.comparators[0], appends[0]


def _capacity_at(profile: Profile, draft: Draft, maker: Statement, check: Statement, capacity: ast.expr) -> str:
    """Return the capacity in words that already hold where the buffer is made."""
    path = syntax.path_of(capacity)
    if isinstance(capacity, ast.Constant):
        return draft.text(check, capacity)
    sources = lookup.in_order(lookup.assignments(profile.program, check, path)) if path else []
    if path and sources and sources[0].file == maker.file:
        source, value = sources[0], lookup.assigned_value(sources[0], path)
        if source.line < maker.line and (source.scope is maker.scope or source.scope.parent is None):
            return path
        is_parameter = isinstance(value, ast.Name) and value.id in maker.scope.parameters
        if source.scope is maker.scope and value and (isinstance(value, ast.Constant) or is_parameter):
            return draft.text(source, value)
    raise lookup.declined(check, "this capacity is not known yet where the list is made")


def _is_loaded(origin: Place) -> bool:
    """Recognise a replay that a resumed run reads from a file. It is a plain deque, and works as one."""
    return syntax.is_call(origin.node, "load")


def _only_one(made: list[Place], statement: Statement, buffer: ast.expr) -> Place:
    if len(made) != 1:
        raise lookup.declined(statement, f"`{ast.unparse(buffer)}` is not made in exactly one place")
    return made[0]


def _is_copied(use: Use) -> bool:
    """Return whether the buffer is pickled or copied, which both give the original's own type."""
    return escapes.is_pickled(use) or syntax.is_call(use.passed_to, "deepcopy")


def _doubts_about_uses(found: list[Use], leaving: ast.Call | None) -> Iterator[Doubt]:
    """A ring can be appended to, measured, indexed, read through and pickled, and that is all."""
    for use in found:
        call, parent = use.passed_to, use.parent
        if _is_copied(use) or (call and not use.nesting and use.statement.full_name(call) in _READERS):
            continue
        if use.nesting or (call and not isinstance(parent, ast.Starred)):
            yield from escapes.doubts_about([use], "would be given a ring, and may need a real list or deque")
        elif not _ring_supports(use) and not (leaving and parent is leaving.func):
            raise lookup.declined(use.statement, f"this needs more of `{ast.unparse(use.node)}` than a ring offers")


def _ring_supports(use: Use) -> bool:
    parent = use.parent
    if isinstance(parent, ast.Subscript):
        return isinstance(parent.ctx, ast.Load) and not isinstance(parent.slice, ast.Slice)
    is_read_through = isinstance(parent, ast.For | ast.comprehension | ast.Starred)
    return is_read_through or use.is_tested or use.attribute in ("append", "maxlen")


def _define(draft: Draft, at: Statement, saved_as: str) -> str:
    """Define the ring's class. `saved_as` is the type and the arguments that make the empty original."""
    source = f'''
        class Ring({header.imported(draft, at, "collections.abc.Sequence")}):
            """The newest `maxlen` items, oldest first. Unlike a deque, it reaches the middle ones at once."""

            def __init__(self, maxlen):
                self.maxlen, self.slots, self.kept = maxlen, [None] * maxlen, range(0)

            def append(self, item):
                number = self.kept.stop
                self.slots[number % self.maxlen] = item
                self.kept = range(max(0, number + 1 - self.maxlen), number + 1)

            def __len__(self):
                return len(self.kept)

            def __getitem__(self, index):
                return self.slots[self.kept[index] % self.maxlen]
    '''
    if saved_as:
        source += f'''
            def __reduce__(self):
                """Pickle as the plain type that it stands in for, so that any program can load the file."""
                return {saved_as}, None, iter(self)
        '''
    return header.define(draft, at, source)
