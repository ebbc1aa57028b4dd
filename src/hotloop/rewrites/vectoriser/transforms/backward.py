"""Keep a loop that calls `backward` on each element's loss, and make one call on their sum after it."""

import ast

from hotloop.rewrites import lookup
from hotloop.rewrites.tools import header
from hotloop.rewrites.tools.draft import Draft
from hotloop.rewrites.vectoriser.frontend.loop import RowLoop, sets_weights
from hotloop.source import syntax

_NEEDS_GRADIENTS = {"step", "zero_grad", "backward", "clip_grad_norm_", "clip_grad_value_"}


def rewrite(loop: RowLoop, draft: Draft) -> None:
    """Make the edits, or raise `Declined`."""
    at = loop.statement
    passes = [(line, call) for line in at.body[1:] if syntax.is_call(call := line.bare_call, "backward")]
    if len(passes) != 1 or loop.comprehension:
        raise lookup.declined(at, "this loop does not make one backward pass for each element")
    line, call = passes[0]
    loss = call and syntax.receiver(call)
    if not call or not loss or call.args or any(keyword.arg != "retain_graph" for keyword in call.keywords):
        raise lookup.declined(line, "this backward pass has no batched form")
    for other in loop.reached:
        reads_gradients = any(isinstance(part, ast.Attribute) and part.attr == "grad" for part in other.parts)
        if other is not line and (reads_gradients or other.called_names & _NEEDS_GRADIENTS or sets_weights(other)):
            raise lookup.declined(other, "this needs the gradients between one element and the next")
        if other.called_names & {"register_hook", "register_full_backward_hook"}:
            raise lookup.declined(other, "this hook runs in each element's own backward pass")
        if other in at.body and isinstance(other.node, ast.Return):
            raise lookup.declined(other, "this would leave before the gradients are made")
    losses = draft.fresh(at, "losses", "step_losses")
    options = ", ".join(map(ast.unparse, call.keywords))
    draft.before(at, [f"{losses} = []"])
    draft.replace(line, call, f"{losses}.append({draft.text(line, loss)})")
    stack = header.imported(draft, at, "torch.stack")
    draft.after(at, [f"if {losses}:", f"    {stack}({losses}).sum().backward({options})"])
