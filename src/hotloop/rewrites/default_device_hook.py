"""The fix calls `torch.set_default_device` only when the device is not the CPU, so that a GPU is still used if there is
one.

## Fix safety

The CPU is torch's default already, so the call changes no result as long as nothing else has moved the default. The fix
is unsafe if the script sets the default more than once, since the call may then be what moves it back. It is declined
when the run used a GPU.
"""

import ast
from collections.abc import Iterator

from hotloop.analysis.profile import Profile
from hotloop.recording import events
from hotloop.rewrites import lookup
from hotloop.rewrites.rewrite import Doubt, Proposal
from hotloop.rewrites.tools import header
from hotloop.rewrites.tools.draft import Draft
from hotloop.rules import evidence
from hotloop.rules.rule import Finding
from hotloop.source import calls, origins, syntax
from hotloop.source.program import Place, Program, Statement


def propose(profile: Profile, finding: Finding) -> Iterator[Proposal]:
    """Offer to remove the call if it always names the CPU, and otherwise to put it behind a test."""
    statement = finding.diagnosis.statement
    if any(event.device not in ("cpu", "None") for event in profile.log.all(events.DefaultDevice)):
        raise lookup.declined(statement, "this is what puts tensors on the GPU: give each one its `device` by hand")
    call = evidence.call_named(statement, "set_default_device")
    device = syntax.argument(call, 0, "device") if call else None
    if device is None or statement.bare_call is not call:
        raise lookup.declined(statement, "this is not a plain call of `torch.set_default_device`")

    draft = Draft(profile.program)
    if _is_cpu(device):
        draft.remove(statement)
    elif isinstance(device, ast.IfExp) and _is_cpu(device.orelse):
        draft.nest([statement], f"if {draft.text(statement, device.test)}:")
        draft.replace(statement, device, draft.text(statement, device.body))
    else:
        kind = _kind_of(profile, draft, statement, device)
        draft.nest(
            [statement], f"if {kind} != {draft.quoted(statement, 'cpu')}:  # on the CPU it only slows every torch call"
        )
    yield draft.safe_unless(_doubts(profile.program, Place(statement, device)), "Set no default device on the CPU")


def _doubts(program: Program, device: Place) -> Iterator[Doubt]:
    for statement, _ in program.calls_named("set_default_device", "set_default_tensor_type"):
        if statement is not device.statement:
            yield Doubt(statement, "sets the default device too, which the other call may have to undo")
    if calls.may_run_again(program, device.statement) and not origins.is_fixed(program, device):
        yield Doubt(device.statement, "may run again with another device, and then have to move the default back")


def _is_cpu(node: ast.expr) -> bool:
    if isinstance(node, ast.Call) and syntax.is_call(node, "device") and node.args:
        return _is_cpu(node.args[0])
    return isinstance(node, ast.Constant) and node.value == "cpu"


def _is_string(node: ast.expr | None) -> bool:
    if isinstance(node, ast.IfExp):
        return _is_string(node.body) and _is_string(node.orelse)
    return isinstance(node, ast.Constant)


def _kind_of(profile: Profile, draft: Draft, statement: Statement, device: ast.expr) -> str:
    """Return an expression for the kind of device, whether the script holds a string or a `torch.device`."""
    path = syntax.path_of(device) or ""
    sources = lookup.assignments(profile.program, statement, path) if path.isidentifier() else []
    values = [lookup.assigned_value(source, path) for source in sources]
    if values and all(map(_is_string, values)):
        return path
    if values and all(syntax.is_call(value, "device") for value in values):
        return f"{path}.type"
    return f"{header.imported(draft, statement, 'torch.device')}({draft.text(statement, device)}).type"
