"""The fix turns game state that is held in one-element integer tensors into plain numbers. `torch.tensor([x])` becomes
`x`, `self.x[0] = 0` becomes `self.x = 0`, and the calls of `.item()` go.

## Fix safety

hotloop follows each such tensor through every file, with all that is computed from it. Whole numbers behave alike in
both forms, so the fix is safe when the script only adds, subtracts, multiplies, compares, clamps, joins and reads them.
The fix is unsafe if the state is divided or meets a float, since Python rounds differently from float32. It is also
unsafe if the state is changed in place while a second name may refer to it, or if the object that holds it is saved.

The fix is declined for any other use, such as passing the tensor to a network or printing it.
"""

import ast
from collections.abc import Iterable, Iterator

from hotloop.analysis.profile import Profile
from hotloop.rewrites import lookup
from hotloop.rewrites.rewrite import Doubt, Position, Proposal
from hotloop.rewrites.safety import escapes
from hotloop.rewrites.tools import header
from hotloop.rewrites.tools.draft import Draft
from hotloop.rewrites.tools.source_text import ATOMS, end_of, start_of
from hotloop.rules.rule import Finding
from hotloop.source import names, origins, syntax, uses
from hotloop.source.program import Place
from hotloop.source.uses import Trail, Use

_EXACT_OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.FloorDiv, ast.Mod, ast.BitAnd, ast.BitOr, ast.USub)
_SAME_VALUE_METHODS = ("clone", "cpu", "cuda", "detach", "long")
_BUILTINS_OF_ONE_NUMBER = ("int", "float", "bool")


def propose(profile: Profile, finding: Finding) -> Iterator[Proposal]:
    """Offer plain numbers for every attribute that the run saw holding a one-element integer tensor."""
    makers = list(_state_makers(profile))
    if not makers:
        raise lookup.declined(finding.diagnosis.statement, "no state in one-element integer tensors was found")
    state = _PlainState(profile, makers)
    trail = uses.follow(profile.program, makers, first=state.carry)
    for use in trail.uses:
        if not use.is_in_object:
            raise lookup.declined(use.statement, "this may need a tensor, where it would get a plain number")
    _require_only_state(profile, trail, state)
    doubts = [
        *state.doubts,
        *escapes.doubts_about(trail.uses, "would find plain numbers where it finds tensors"),
        *_doubts_about_sharing(trail, state),
    ]
    yield state.draft.safe_unless(doubts, "Keep the game's state in plain numbers")


def _state_makers(profile: Profile) -> Iterator[Use]:
    """Yield each `torch.tensor([x])` that is assigned to an attribute which held one integer whenever it was seen."""
    program = profile.program
    for statement, call in program.calls_named("tensor"):
        node = statement.node
        if not (isinstance(node, ast.Assign) and node.value is call and isinstance(node.targets[0], ast.Attribute)):
            continue
        mentions = names.same_variable(program, Place(statement, node.targets[0]))
        seen = {(value.type, value.shape, value.dtype) for place in mentions if (value := profile.value(*place))}
        if _element_of(call) and seen and seen <= {("tensor", (1,), "int64"), ("tensor", (), "int64")}:
            yield Use(statement, call)


def _element_of(call: ast.Call) -> ast.expr | None:
    given = call.args[0] if len(call.args) == 1 else None
    if isinstance(given, ast.List):
        return given.elts[0] if len(given.elts) == 1 and not isinstance(given.elts[0], ast.Starred) else None
    return given


class _PlainState:
    """Rewrites each use of the state as it is followed, and notes what may then differ."""

    def __init__(self, profile: Profile, makers: list[Use]) -> None:
        self.draft = Draft(profile.program)
        self.doubts: list[Doubt] = []
        self.changed_in_place: list[Use] = []
        self.edited: list[Use] = []  # the uses whose new text would be wrong for a tensor
        self.operands: list[Use] = []  # what the state is computed with
        self._joins: set[ast.AST] = set()
        self._device = ""
        for maker in makers:
            assert isinstance(maker.node, ast.Call)
            element, device = _element_of(maker.node), syntax.keyword(maker.node, "device")
            assert element is not None
            self.draft.replace(maker.statement, maker.node, f"int({self.draft.text(maker.statement, element)})")
            self._device = f", device={ast.unparse(device.value)}" if device else self._device

    def carry(self, use: Use) -> Iterable[Use] | None:
        """Return where the number goes next, or None to leave the use to Python's own ways of passing a value on."""
        parent = use.parent
        if use.nesting:
            return self._through_join(use)
        if use.is_tested:
            return []
        if isinstance(parent, ast.BinOp | ast.UnaryOp | ast.AugAssign | ast.Compare):
            return self._through_operator(use, parent)
        if isinstance(parent, ast.Subscript) and parent.value is use.node:
            return self._through_index(use, parent)
        if use.method_call:
            return self._through_method(use, use.method_call)
        if use.passed_to and not use.statement.imported_name(use.passed_to.func):
            if syntax.is_call(use.passed_to, "abs"):
                return [use.at(use.passed_to)]
            return [] if syntax.is_call(use.passed_to, *_BUILTINS_OF_ONE_NUMBER) else None
        if use.passed_to and use.passed_to.args[:1] == [use.node]:
            return self._through_method(use, use.passed_to)
        return None

    def _through_operator(self, use: Use, node: ast.BinOp | ast.UnaryOp | ast.AugAssign | ast.Compare) -> list[Use]:
        sides = [side for side in ast.iter_child_nodes(node) if isinstance(side, ast.expr) and side is not use.node]
        self.operands += [use.at(side) for side in sides]
        if not isinstance(node, ast.Compare) and not isinstance(node.op, _EXACT_OPERATORS):
            self.doubts.append(
                Doubt(use.statement, "would be worked out otherwise for a plain number than for a tensor")
            )
        if not isinstance(node, ast.AugAssign):
            return [use.at(node)]
        if node.target is use.node:
            self.changed_in_place.append(use)
        mentions = names.same_variable(self.draft.program, Place(use.statement, node.target))
        return [Use(*place) for place in mentions if names.is_read(place)]

    def _through_index(self, use: Use, item: ast.Subscript) -> list[Use] | None:
        """Turn `self.x[0]` into `self.x`."""
        statement = use.statement
        if ast.unparse(item.slice) != "0":
            return None
        self._edit(use, end_of(item), "")
        if isinstance(item.ctx, ast.Load):
            return [use.at(item)]
        self.changed_in_place.append(use)
        if isinstance(statement.node, ast.Assign | ast.AugAssign):
            self.operands.append(use.at(statement.node.value))
        return []

    def _through_method(self, use: Use, call: ast.Call) -> list[Use] | None:
        """Rewrite `x.abs()`, and `torch.abs(x)` alike."""
        name, is_function = syntax.called_name(call), use.passed_to is call
        if call.keywords or (is_function and not use.statement.imported_name(call.func).startswith("torch.")):
            return None
        options = call.args[1:] if is_function else call.args
        if name == "clamp" and len(options) == 2:
            low, high = (self.draft.text(use.statement, option) for option in options)
            before, after = "min(max(", f", {low}), {high})"
            self.operands += [use.at(option) for option in options]
        elif name == "abs":
            before, after = "abs(", ")"
        elif name in ("item", *_SAME_VALUE_METHODS) and not options:
            before, after = ("", "") if isinstance(use.node, ATOMS) else ("(", ")")
        else:
            return None
        self.draft.edit(use.statement, start_of(call), start_of(use.node), before)
        self._edit(use, end_of(call), after)
        return [] if name == "item" else [use.at(call)]

    def _through_join(self, use: Use) -> list[Use] | None:
        """Turn `torch.cat([self.x, self.y])` into `torch.tensor([self.x, self.y])`."""
        statement, call, items = use.statement, use.passed_to, use.node
        if not call or statement.imported_name(call.func) != "torch.cat" or not isinstance(items, ast.List | ast.Tuple):
            return None
        if call not in self._joins:
            self._joins.add(call)
            self.draft.replace(statement, call.func, header.imported(self.draft, statement, "torch.tensor"))
            self.draft.edit(statement, end_of(items), end_of(call), f"{self._device})")
            self.edited += [use.at(item) for item in items.elts]
        return []

    def _edit(self, use: Use, end: Position, text: str) -> None:
        self.draft.edit(use.statement, end_of(use.node), end, text)
        self.edited.append(use)


def _require_only_state(profile: Profile, trail: Trail, state: _PlainState) -> None:
    """Decline if a rewritten place may also be given some other tensor, and note operands that may not be whole."""
    followed = {use.node for use in trail.visited if not use.nesting}
    for use in state.edited:
        made = origins.origins_of(profile.program, Place(use.statement, use.node))
        if not all(node in followed or _is_whole_number(profile, Use(maker, node)) for maker, node in made):
            raise lookup.declined(use.statement, "this may also be given a tensor that is not the game's state")
    for operand in state.operands:
        if operand.node in followed or _is_whole_number(profile, operand):
            continue
        is_comparison = isinstance(operand.parent, ast.Compare) and isinstance(operand.node, ast.Constant)
        if not is_comparison:
            state.doubts.append(Doubt(operand.statement, "may mix the state with a float or another tensor"))


def _is_whole_number(profile: Profile, use: Use) -> bool:
    """Return whether an expression is an integer: by its text, or else by what the run saw under its name."""
    statement, node = use.statement, use.node
    if isinstance(node, ast.BinOp | ast.UnaryOp) and isinstance(node.op, _EXACT_OPERATORS):
        sides = [side for side in ast.iter_child_nodes(node) if isinstance(side, ast.expr)]
        return all(_is_whole_number(profile, use.at(side)) for side in sides)
    if isinstance(node, ast.Constant):
        return isinstance(node.value, int)
    if not isinstance(node, ast.Name | ast.Attribute):
        return syntax.is_call(node, "int", "len", "randint", "randrange") and "torch" not in ast.unparse(node)
    made = origins.origins_of(profile.program, Place(statement, node))
    parts = [part for origin in made for part in ast.walk(origin.node)]
    has_float = any(isinstance(getattr(part, "value", None), float) or isinstance(part, ast.Div) for part in parts)
    mentions = names.same_variable(profile.program, Place(statement, node))
    seen = [value for place in mentions if (value := profile.value(*place))]
    return bool(seen) and not has_float and all(value.name.startswith(("int", "bool")) for value in seen)


def _doubts_about_sharing(trail: Trail, state: _PlainState) -> Iterator[Doubt]:
    """A tensor that is changed in place changes under all of its names, and a plain number does not."""
    for use in trail.visited if state.changed_in_place else ():
        is_variable = isinstance(use.node, ast.Name | ast.Attribute) and not use.nesting
        is_computed_with = isinstance(use.parent, ast.BinOp | ast.UnaryOp | ast.AugAssign | ast.Compare)
        is_consumed = (
            is_computed_with or use.is_tested or syntax.is_call(use.passed_to, "abs", *_BUILTINS_OF_ONE_NUMBER)
        )
        if is_variable and not is_consumed and use not in state.edited:
            yield Doubt(use.statement, "gives a second name to state that is also changed in place")
