"""The fix swaps the deque for a small class that keeps an array for each field, on the device if the field is a tensor.
It draws the same rows with the same random numbers. A field that the script does more with than stack comes as a tuple.
A list stays as it is. There, `np.stack` of a field becomes `np.array`, which gives the same array in one native call.

## Fix safety

hotloop follows the deque, each sampled batch and each of its fields through every file. The fix is safe when the script
only appends to the deque, measures it and samples it, and only takes a batch apart into its fields. An array holds
every value exactly: it widens its dtype when a float follows whole numbers.

A row is now copied when it is stored. So a line that may change a stored array in place has to run in the check. The
fix is unsafe if an object that holds the replay is saved, or is handed to code that hotloop cannot see. It is declined
for any other use of the deque or of a batch, such as saving the deque or going through a batch row by row, and for a
replay whose columns could pass a gigabyte.
"""

import ast
import math
from collections.abc import Iterator

from hotloop.analysis.profile import Profile
from hotloop.recording.events import Value
from hotloop.rewrites import lookup
from hotloop.rewrites.columns import stacking, storage
from hotloop.rewrites.columns.batches import BatchReader
from hotloop.rewrites.rewrite import Doubt, Proposal
from hotloop.rewrites.safety import escapes
from hotloop.rewrites.tools import header, ring
from hotloop.rewrites.tools.draft import Draft
from hotloop.rules.rule import Finding
from hotloop.source import effects, names, origins, syntax, uses
from hotloop.source.program import Place, Program
from hotloop.source.uses import ITEM, Use

_MOST_NUMBERS = 2**27  # a gigabyte of float64


def propose(profile: Profile, finding: Finding) -> Iterator[Proposal]:
    """Offer columns for the deque that the finding underlines, and rewrite every place that samples it."""
    program, statement, buffer = profile.program, finding.diagnosis.statement, finding.diagnosis.node
    assert isinstance(buffer, ast.expr)
    deque = profile.value(statement, buffer)
    assert deque is not None
    row = deque.items[0]
    if deque.type == "list":
        yield _without_numpy_stack(program, Use(statement, buffer), row)
        return
    (maker, call), *others = origins.origins_of(program, Place(statement, buffer))
    capacity = ring.deque_capacity(call)
    if others or capacity is None or not isinstance(call, ast.Call):
        raise lookup.declined(maker, "the replay is not made in one place, as an empty deque with a `maxlen`")
    if len(row.items) != row.length:
        raise lookup.declined(statement, "these rows have too many fields")
    _require_room(program, Place(maker, capacity), row)

    draft = Draft(program)
    found = uses.follow(program, [Use(maker, call)]).uses
    reader = BatchReader(draft, len(row.items), row.fields)
    batches = [batch for use in found if not use.nesting and (batch := _rewrite_sampling(draft, use))]
    columns = [column for batch in batches for column in reader.rewrite(batch)]
    stacked = stacking.rewrite_stacking(draft, columns, row.items)
    if not stacked:
        raise lookup.declined(statement, "no field of the batch is simply stacked")
    replay = storage.define(draft, maker, with_tensors=any(row.items[field].type == "tensor" for field in stacked))
    draft.replace(maker, call, f"{replay}({draft.text(maker, capacity)}, fields={len(row.items)}, stacked={stacked})")
    header.drop_imports(draft, maker, [call.func])

    appended = [use.at(use.method_call.args[0]) for use in found if use.attribute == "append" and use.method_call]
    doubts = [
        *escapes.doubts_about([use for use in found if use.nesting], "may need the replay as a deque"),
        *_doubts_about_copying(program, appended, {field for field in stacked if row.items[field].shape is not None}),
    ]
    yield draft.safe_unless(doubts, "Keep the replay as one array for each field")


def _without_numpy_stack(program: Program, buffer: Use, row: Value) -> Proposal:
    """`np.stack` looks at each of its items in Python, and `np.array` does not."""
    draft, call = Draft(program), buffer.passed_to
    holds_arrays = call and len(row.items) == row.length and all(map(stacking.is_numpy, row.items))
    fields = uses.follow(program, [Use(buffer.statement, call, (ITEM, ITEM))]).uses if call and holds_arrays else []
    for use in fields:
        if (given_to := use.passed_to) and not given_to.keywords:
            is_mapped = syntax.is_call(given_to, "map") and len(given_to.args) == 2
            function = given_to.args[0] if is_mapped else given_to.func
            if use.statement.imported_name(function) == "numpy.stack" and (is_mapped or len(given_to.args) == 1):
                draft.replace(use.statement, function, header.imported(draft, use.statement, "numpy.array"))
    proposal = draft.safe_unless([], "Join each field with `np.array`, in place of `np.stack`")
    if not proposal.edits:
        raise lookup.declined(buffer.statement, "only a deque with a `maxlen` is turned into columns")
    return proposal


def _require_room(program: Program, capacity: Place, row: Value) -> None:
    """Tuples share a state between two rows, while columns hold it twice, so a very large replay is left alone."""
    sizes = [size for size in origins.constants_of(program, capacity) or () if isinstance(size, int)]
    numbers_in_row = sum(math.prod(field.shape or ()) for field in row.items)
    if max(sizes, default=0) * numbers_in_row > _MOST_NUMBERS:
        raise lookup.declined(capacity.statement, "as columns, this replay could take far more memory")


def _rewrite_sampling(draft: Draft, use: Use) -> Use | None:
    """Rewrite a use of the deque that draws a batch, and return that batch. Other uses must work as they are."""
    statement, call, parent = use.statement, use.passed_to, use.parent
    if use.attribute in ("append", "maxlen") or use.is_tested or syntax.is_call(call, "len"):
        return None
    buffer = draft.text(statement, use.node)
    if call and statement.full_name(call) == "random.sample" and syntax.path_of(use.node):
        draft.surround(statement, call, f"{buffer}.take(", ")")
        draft.surround(statement, use.node, "range(len(", "))")
        return use.at(call)
    picking = statement.parent_of(parent)
    if isinstance(parent, ast.Subscript) and isinstance(picking, ast.ListComp | ast.GeneratorExp):
        loop, *inner_loops = picking.generators
        if ast.unparse(parent.slice) == ast.unparse(loop.target) and not loop.ifs and not inner_loops:
            draft.replace(statement, picking, f"{buffer}.take({draft.text(statement, loop.iter)})")
            return use.at(picking)
    raise lookup.declined(statement, f"this needs more of `{buffer}` than its columns offer")


def _doubts_about_copying(program: Program, rows: list[Use], array_fields: set[int]) -> Iterator[Doubt]:
    """Find the changes in place that a deque's tuples would show, and that a copy would not."""
    row_nodes = {row.node for row in rows}
    for effect in effects.effects_of(program, program.statements):
        changed = Place(effect.statement, effect.node)
        is_rebound = names.is_written(changed) and not names.is_read(changed)  # `state += 1` changes it in place
        if effect.kind != "state" or is_rebound:
            continue
        made = _earlier_values(program, changed)
        trail = uses.follow(program, [Use(*origin) for origin in made])
        positions = {use.nesting[0] for use in trail.visited if use.node in row_nodes and len(use.nesting) == 1}
        if not positions.isdisjoint({ITEM, *array_fields}):
            yield Doubt(effect.statement, "may change an array that the replay holds", is_checkable=True)


def _earlier_values(program: Program, changed: Place) -> list[Place]:
    """Return where the changed object may have been made, and the other mentions of it."""
    mentions = names.same_variable(program, changed)
    made = [origin for mention in mentions for origin in origins.origins_of(program, mention)]
    return [
        place for place in (*mentions, *made) if not names.is_written(place) and place.node in place.statement.parts
    ]
