"""The fix blends or copies the target's weights in place, buffers too, without state dictionaries or NumPy copies. It
serves Keras as well, in a `tf.function` on TensorFlow.

## Fix safety

The fix is safe when the lines that it replaces do nothing but give each of the target's tensors one weighted sum of the
two networks' tensors. It is unsafe if a state dictionary may hold something other than the weights and buffers, because
the script has its own `state_dict`, a hook, extra state, or a buffer that is not persistent.

The fix is declined when the weights are not all blended alike, or when the copies are read again anywhere.
"""

import ast
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from hotloop.analysis import libraries
from hotloop.analysis.profile import Profile
from hotloop.rewrites import lookup
from hotloop.rewrites.rewrite import Declined, Doubt, Proposal
from hotloop.rewrites.safety import layout
from hotloop.rewrites.tools import header
from hotloop.rewrites.tools.draft import Draft
from hotloop.rules import evidence
from hotloop.rules.rule import Finding
from hotloop.source import flow, names, origins, syntax
from hotloop.source.program import Place, Program, Statement

_LOADERS = ("load_state_dict", "set_weights")
_READERS = ("state_dict", "get_weights")
_PLUMBING = {
    *_LOADERS, *_READERS, "zip", "enumerate", "range", "len", "items", "keys", "values", "append", "clone", "list",
    "dict", "deepcopy",
}  # fmt: skip
_STATE_METHODS = (*_LOADERS, *_READERS, "get_extra_state", "_load_from_state_dict")
_EMPTY = ("[]", "{}", "list()", "dict()")
_BUFFERS = re.compile(r"BatchNorm|InstanceNorm|register_buffer|nn\.Buffer|spectral_norm")


@dataclass(frozen=True)
class TargetUpdate:
    """The lines that set `target = kept * target + taken * source`, or that copy where there are no factors."""

    run: list[Statement]
    target: str
    source: str
    is_keras: bool
    kept: str = ""
    taken: str = ""
    has_fixed_factors: bool = True


def propose(profile: Profile, finding: Finding) -> Iterator[Proposal]:
    """Offer the update in place. On TensorFlow, offer it compiled first."""
    updates = []
    for load in lookup.places(finding):
        try:
            updates.append(_understand(profile, load))
        except Declined:
            if load is finding.diagnosis.statement:
                raise
    on_tensorflow = any(libraries.TENSORFLOW.is_on(part.stack) for part in finding.diagnosis.waste)
    # A compiled function would be traced again for each new value of a factor.
    can_compile = on_tensorflow and all(update.is_keras and update.has_fixed_factors for update in updates)
    title = f"{'Blend' if updates[0].taken else 'Copy'} the target's weights in place"
    for compiled in (True, False) if can_compile else (False,):
        draft = Draft(profile.program)
        for update in updates:
            lines = _keras_lines(draft, update, compiled) if update.is_keras else _torch_lines(profile, draft, update)
            draft.rewrite(update.run, lines)
        yield draft.safe_unless(_doubts_about_state(profile.program), title)


def _doubts_about_state(program: Program) -> Iterator[Doubt]:
    why = "may make the saved state differ from the weights and buffers"
    for scope in program.scopes:
        is_network = not {"Module", "Model", "Layer"}.isdisjoint(names.lineage(program, scope.owner or ""))
        if is_network and scope.name in _STATE_METHODS and scope.statements:
            yield Doubt(scope.statements[0], why)
    for statement in program.statements:
        has_hook = any("state_dict" in name and name.endswith("hook") for name in statement.called_names)
        hooks_network = has_hook and statement.scope.name != layout.PORTABLE_CHECKPOINTS
        if hooks_network or any(syntax.keyword(call, "persistent") for call in statement.calls):
            yield Doubt(statement, why)


def _understand(profile: Profile, load: Statement) -> TargetUpdate:
    call = evidence.call_named(load, *_LOADERS)
    target = syntax.receiver(call) if call else None
    if not call or not target or load.bare_call is not call or len(call.args) != 1 or call.keywords:
        raise lookup.declined(load, "this is not a plain load of one network's weights")
    run = _run_up_to(load)
    inside = lookup.within(run)
    if other := next((statement for statement in inside if not _only_moves_weights(statement)), None):
        raise lookup.declined(other, "this does more than blend every weight in the same way")
    if shared := lookup.read_outside(profile.program, run):
        raise lookup.declined(load, f"`{shared[0]}` is read again later")

    draft = Draft(profile.program)
    networks = {
        ast.unparse(network)
        for statement in inside
        for reading in statement.calls
        if syntax.is_call(reading, *_READERS) and (network := syntax.receiver(reading))
    }
    sources = networks - {ast.unparse(target)}
    if len(sources) != 1:
        raise lookup.declined(load, "these weights do not come from exactly one other network")
    update = TargetUpdate(run, draft.text(load, target), sources.pop(), syntax.is_call(call, "set_weights"))
    arithmetic = [
        (statement, part)
        for statement in inside
        for part in statement.parts
        if isinstance(part, ast.BinOp) and not isinstance(statement.parent_of(part), ast.BinOp)
    ]
    if not arithmetic and len(networks) == 1 and not any(statement.is_loop for statement in inside):
        return update
    if len(arithmetic) != 1:
        raise lookup.declined(load, "the blend is not one weighted sum")
    blending, blend = arithmetic[0]
    factors = _factors(blending, blend, _owners(inside))
    if set(factors) != {update.source, ast.unparse(target)}:
        raise lookup.declined(blending, "the blend is not a weighted sum of the two networks")
    variables = {path for statement in inside for path in statement.assigns}
    if any(variables & syntax.paths_in(factor) for factor in factors.values()):
        raise lookup.declined(blending, "the blend's factors are not the same for every weight")
    return replace(
        update,
        kept=draft.atom(blending, factors[ast.unparse(target)]),
        taken=draft.atom(blending, factors[update.source]),
        has_fixed_factors=all(origins.is_fixed(profile.program, Place(blending, node)) for node in factors.values()),
    )


def _only_moves_weights(statement: Statement) -> bool:
    is_plain = isinstance(statement.node, ast.Assign | ast.AugAssign | ast.For | ast.Expr)
    is_local = all(map(str.isidentifier, statement.assigns | statement.mutates))
    filters = any(isinstance(part, ast.IfExp) or getattr(part, "ifs", None) for part in statement.parts)
    return is_plain and is_local and not filters and statement.called_names <= _PLUMBING


def _run_up_to(load: Statement) -> list[Statement]:
    """Return the statements from the first that reads weights, or starts a collection for them, up to the load."""
    earlier = [statement for statement in lookup.siblings(load) if statement.index <= load.index]
    feeding = flow.upstream([load], lambda statement: lookup.beside(statement, load) not in earlier)

    def starts(statement: Statement) -> bool:
        is_empty = isinstance(statement.node, ast.Assign) and ast.unparse(statement.node.value) in _EMPTY
        return is_empty or not statement.called_names.isdisjoint(_READERS)

    first = next((outer for outer in earlier if any(map(starts, feeding.intersection(outer.body)))), load)
    return lookup.span(first, load)


def _owners(statements: list[Statement]) -> dict[str, str]:
    """Map each name that holds weights to the network that they were read from."""
    owners: dict[str, str] = {}

    def bind(target: ast.AST, value: ast.expr) -> None:
        if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple | ast.Call):
            parts = value.elts if isinstance(value, ast.Tuple) else value.args
            if syntax.is_call(value, "enumerate", "items"):
                bind(target.elts[-1], parts[0] if parts else value)
            elif len(parts) == len(target.elts):
                for pair in zip(target.elts, parts, strict=True):
                    bind(*pair)
        elif isinstance(target, ast.Name) and (owner := _owner(value, owners)):
            owners.setdefault(target.id, owner)

    for statement in statements:
        for part in (statement.node, *statement.parts):
            if isinstance(part, ast.Assign):
                bind(part.targets[0], part.value)
            elif isinstance(part, ast.For | ast.comprehension):
                bind(part.target, part.iter)
    return owners


def _owner(node: ast.AST, owners: dict[str, str]) -> str | None:
    if isinstance(node, ast.Call) and (inner := syntax.receiver(node)):
        return ast.unparse(inner) if syntax.is_call(node, *_READERS) else _owner(inner, owners)
    if isinstance(node, ast.Subscript):
        return _owner(node.value, owners)
    return owners.get(node.id) if isinstance(node, ast.Name) else None


def _factors(statement: Statement, blend: ast.BinOp, owners: dict[str, str]) -> dict[str, ast.expr]:
    """Return what each network's weights are multiplied by."""
    factors = {}
    terms = syntax.operands(blend, ast.Add)
    for term in terms if len(terms) == 2 and not isinstance(statement.node, ast.AugAssign) else ():
        if isinstance(term, ast.BinOp) and isinstance(term.op, ast.Mult):
            for weights, factor in ((term.left, term.right), (term.right, term.left)):
                if (owner := _owner(weights, owners)) and syntax.paths_in(factor).isdisjoint(owners):
                    factors[owner] = factor
    return factors


def _blended(update: TargetUpdate, old: str, new: str) -> str:
    return f"{update.kept} * {old} + {update.taken} * {new}" if update.taken else new


def _torch_lines(profile: Profile, draft: Draft, update: TargetUpdate) -> list[str]:
    at = update.run[0]
    old, new = _loop_names(draft, at)
    step = f"{old}.copy_({new})"
    if update.taken:
        are_complements = any(
            re.fullmatch(rf"\(1(\.0?)? ?- ?{re.escape(a)}\)", b)
            for a, b in itertools.permutations((update.kept, update.taken))
        )
        step = (
            f"{old}.lerp_({new}, {update.taken})"
            if are_complements
            else f"{old}.mul_({update.kept}).add_({new}, alpha={update.taken})"
        )
    lines = [
        f"with {header.imported(draft, at, 'torch.no_grad')}():",
        f"    for {old}, {new} in zip({update.target}.parameters(), {update.source}.parameters()):",
        f"        {step}",
    ]
    if _has_buffers(profile):
        lines += [
            f"    for {old}, {new} in zip({update.target}.buffers(), {update.source}.buffers()):",
            f"        {old}.copy_({_blended(update, old, new)})",
        ]
    return lines


def _has_buffers(profile: Profile) -> bool:
    layers = [layer.kind for network in profile.detail.networks.values() for layer in network.layers]
    return any(map(_BUFFERS.search, itertools.chain(layers, *profile.program.lines.values())))


def _loop_names(draft: Draft, at: Statement) -> tuple[str, str]:
    pairs = [("target_param", "param"), ("old", "new"), ("target_tensor", "source_tensor")]
    free = filter(draft.taken_names(at).isdisjoint, pairs)
    return next(free, None) or (draft.fresh(at, "old"), draft.fresh(at, "new"))


def _keras_lines(draft: Draft, update: TargetUpdate, compiled: bool) -> list[str]:
    at = update.run[0]
    if not compiled:
        old, new = _loop_names(draft, at)
        return [
            f"for {old}, {new} in zip({update.target}.weights, {update.source}.weights):",
            f"    {old}.assign({_blended(update, old, new)})",
        ]
    name, factors = ("blend_weights", ", kept, taken") if update.taken else ("copy_weights", "")
    source = f"""
        @{header.imported(draft, at, "tensorflow.function")}
        def {name}(target, source{factors}):
            for old, new in zip(target.weights, source.weights):
                old.assign({"kept * old + taken * new" if update.taken else "new"})
    """
    given = [
        update.target,
        update.source,
        *(ast.unparse(ast.parse(factor)) for factor in (update.kept, update.taken) if factor),
    ]
    return [f"{header.define(draft, at, source)}({', '.join(given)})"]
