"""A discounted sum that is worked out afresh for every step is quadratic. One backward sweep gives all of them."""

import ast
from collections import Counter

from hotloop.rewrites.tools import lookup
from hotloop.rewrites.tools.draft import Draft
from hotloop.rewrites.vectoriser import shaping, text
from hotloop.rewrites.vectoriser.loop import Loop
from hotloop.rewrites.vectoriser.values import is_float
from hotloop.source import syntax

Linear = Counter[str]  # whole multiples of expressions; the key "1" holds the constant


def rewrite(loop: Loop, draft: Draft) -> None:
    at = loop.statement
    declined = lookup.declined(at, "this is not a discounted sum over the steps that follow")
    inner = [statement for statement in at.body[1:] if statement.is_loop]
    outer_range = _range(loop.iterable)
    if len(inner) != 1 or inner[0].parent is not at or not outer_range or not isinstance(loop.target, ast.Name):
        raise declined
    step, node = loop.target.id, inner[0].node
    if (
        not isinstance(node, ast.For)
        or node.orelse
        or _linear(outer_range[0])
        or loop.script.readers(inner[0], ast.unparse(node.target))
    ):
        raise declined
    found = _discounted_sum(node, step, inner[0].block)
    if found is None:
        raise declined
    total, rate, rewards, end = found
    path = syntax.path_of(rewards) or ""
    seen = loop.script.seen_anywhere(node.lineno, path)
    gamma = loop.script.seen_anywhere(node.lineno, syntax.path_of(rate) or "")
    is_flat = (
        seen is not None
        and len(seen.shape or ()) == 1
        and not seen.graph
        and seen.name == "torch"
        and is_float(seen.dtype)
    )
    varying = loop.variables | shaping.changes(at.node)
    if (
        not is_flat
        or (syntax.paths_in(rate) | {path}) & varying
        or not (isinstance(rate, ast.Constant) or (gamma and gamma.type == "number"))
    ):
        raise declined
    count = draft.text(at, outer_range[1])
    lengths = {f"len({path})", *(name for name in [count] if _is_length(loop, name, path))}
    end = end if end is not None else Counter({count: 1}) if count in lengths else None
    if end != Counter({ast.unparse(outer_range[1]): 1}):
        raise declined

    sums = draft.fresh(at, "discounted", "discounted_sums")
    sweep = [
        f"{sums} = {path}{'' if count in lengths else f'[:{count}]'}.tolist()",
        f"for {step} in reversed(range({text.binary(count, ast.Sub(), '1')})):",
        f"    {sums}[{step}] += {text.binary(draft.text(at, rate), ast.Mult(), f'{sums}[{step} + 1]')}",
    ]
    is_whole = len(loop.body) == 1 and isinstance(total, ast.Subscript) and ast.unparse(total.slice) == step
    if is_whole and isinstance(total, ast.Subscript) and not loop.read_afterwards:
        filled = loop.script.seen_anywhere(node.lineno, syntax.path_of(total.value) or "")
        if filled and seen and filled.type == "tensor" and len(filled.shape or ()) == 1:
            array = draft.text(at, total.value)
            draft.rewrite([at], [*sweep, f"{array}[:{count}] += {array}.new_tensor({sums})"])
            return
    draft.before(at, [*sweep, f"{sums} = {path}.new_tensor({sums})"])
    draft.rewrite([inner[0]], [f"{draft.text(at, total)} = {draft.text(at, total)} + {sums}[{step}]"])


def _is_length(loop: Loop, name: str, path: str) -> bool:
    found = lookup.assignments(loop.script.profile.program, loop.statement, name) if name.isidentifier() else []
    return len(found) == 1 and ast.unparse(lookup.assigned_value(found[0], name) or ast.Pass()) == f"len({path})"


def _range(node: ast.expr) -> tuple[ast.expr, ast.expr] | None:
    if isinstance(node, ast.Call) and ast.unparse(node.func) == "range" and len(node.args) in (1, 2):
        start, stop = [ast.Constant(0), *node.args][-2:]
        return start, stop
    return None


def _discounted_sum(
    node: ast.For, step: str, block: list[ast.stmt]
) -> tuple[ast.expr, ast.expr, ast.expr, Linear | None] | None:
    """For a loop that adds `rate ** n * rewards[step + n]` from n = 0: the total, the rate, the rewards, and the
    index at which it stops, which is None for the end of the rewards."""
    first, *others = node.body
    total: ast.expr
    if isinstance(first, ast.AugAssign) and isinstance(first.op, ast.Add):
        total, term = first.target, first.value
    elif isinstance(first, ast.Assign) and isinstance(first.value, ast.BinOp) and isinstance(first.value.op, ast.Add):
        total, term = first.targets[0], first.value.right
        if ast.unparse(first.value.left) != ast.unparse(total):
            return None
    else:
        return None
    factors = syntax.operands(term, ast.Mult)
    powers = [factor for factor in factors if isinstance(factor, ast.BinOp) and isinstance(factor.op, ast.Pow)]
    if len(factors) != 2 or len(powers) != 1 or shaping.reads(total) & shaping.writes(node.target):
        return None
    reward = factors[factors[0] is powers[0]]

    known: dict[str, Linear] = {}  # each variable of the inner loop, in terms of its pass `#`
    for other in others:
        counter = ast.unparse(getattr(other, "target", None) or getattr(other, "targets", [other])[0])
        starts = any(ast.unparse(earlier) == f"{counter} = 0" for earlier in block[: block.index(node)])
        if not starts or ast.unparse(other) not in (f"{counter} += 1", f"{counter} = {counter} + 1"):
            return None
        known[counter] = Counter({"#": 1})
    iterable, target, end = node.iter, node.target, None
    if (
        isinstance(iterable, ast.Call)
        and ast.unparse(iterable.func) == "enumerate"
        and len(iterable.args) == 1
        and isinstance(target, ast.Tuple)
    ):
        known[ast.unparse(target.elts[0])] = Counter({"#": 1})
        iterable, target = iterable.args[0], target.elts[1]
    if (bounds := _range(iterable)) and isinstance(reward, ast.Subscript):
        known[ast.unparse(target)] = _sum(_linear(bounds[0]), Counter({"#": 1}))
        if _linear(reward.slice, known) != Counter({step: 1, "#": 1}):
            return None
        rewards, end = reward.value, _sum(_sum(Counter({step: 1}), _linear(bounds[1])), _linear(bounds[0]), -1)
    elif (
        isinstance(iterable, ast.Subscript)
        and ast.unparse(iterable.slice) == f"{step}:"
        and ast.unparse(reward) == ast.unparse(target)
    ):
        rewards = iterable.value
    else:
        return None
    return (total, powers[0].left, rewards, end) if _linear(powers[0].right, known) == Counter({"#": 1}) else None


def _linear(node: ast.expr, known: dict[str, Linear] | None = None) -> Linear:
    if isinstance(node, ast.Constant) and isinstance(node.value, int):
        return _sum(Counter(), Counter({"1": node.value}))
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
        return _sum(_linear(node.left, known), _linear(node.right, known), 1 if isinstance(node.op, ast.Add) else -1)
    return (known or {}).get(ast.unparse(node), Counter({ast.unparse(node): 1}))


def _sum(first: Linear, second: Linear, sign: int = 1) -> Linear:
    totals = {term: first[term] + sign * second[term] for term in (*first, *second)}
    return Counter({term: count for term, count in totals.items() if count})
