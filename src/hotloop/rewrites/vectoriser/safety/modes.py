"""Whether one call on a batch does what a call for each row did: no statistics, no random draws and no state.

Batch norm and dropout are harmless in evaluation mode. That the run saw them so is not enough, since a later
`train()` or a fresh copy of the network undoes it. So the source must show that mode whenever the loop runs.
"""

import ast

from hotloop.recording.events import Value
from hotloop.rewrites import lookup
from hotloop.rewrites.vectoriser.safety.origins import TracedNetwork, kind_of
from hotloop.source import calls, names, origins, syntax
from hotloop.source.program import Place, Program, Statement

_DRAWING_LAYERS = ("Dropout", "Noise", "RReLU")
_MODAL_LAYERS = ("BatchNorm", *_DRAWING_LAYERS)
_RANDOM_CALLS = ("dropout", "rand", "sample", "normal_", "multinomial", "bernoulli", "gumbel")
_HOOKS = ("register_forward_hook", "register_forward_pre_hook")


def depends_on_mode(network: Value) -> bool:
    """Tell whether `train()` and `eval()` make a difference to one of its layers."""
    return any(word in kind_of(layer) for layer in network.layers for word in _MODAL_LAYERS)


def require_independent_rows(network: TracedNetwork, call: ast.Call) -> None:
    """Raise `Declined` unless the network treats each row alike, whatever rows came before it or come with it."""
    _check_layers(network, call)
    has_training_branch = _check_forward_code(network)
    if network.is_keras:
        return
    for statement, _ in network.profile.program.calls_named(*_HOOKS):
        raise lookup.declined(statement, "this hook would see one call on a batch, where it saw one for each row")
    is_modal = depends_on_mode(network.seen) or has_training_branch or _may_become_modal(network)
    if is_modal and not _is_switched_just_before(network) and (switch := _back_to_training(network)):
        why = "this can leave a network with batch norm or dropout in training mode, where a batch gives other results"
        raise lookup.declined(switch, why)


def _check_layers(network: TracedNetwork, call: ast.Call) -> None:
    asked = syntax.keyword(call, "training")
    keras_may_train = asked is not None and not (isinstance(asked.value, ast.Constant) and not asked.value.value)
    here = network.place.statement
    for layer in network.seen.layers:
        kind, settings = kind_of(layer), layer.settings
        is_training = keras_may_train if network.is_keras else settings.get("training")
        if is_training and "BatchNorm" in kind:
            raise lookup.declined(here, "this network has batch norm in training mode, which would mix the rows")
        if is_training and any(word in kind for word in _DRAWING_LAYERS):
            is_off = settings.get("p", settings.get("rate")) == 0 and not _changes_a_rate(network.profile.program)
            if not is_off:
                why = "this network has dropout in training mode, so a batch would draw other masks"
                raise lookup.declined(here, why)


def _changes_a_rate(program: Program) -> bool:
    mentions = [*program.mentions("p"), *program.mentions("rate")]
    return any(isinstance(place.node, ast.Attribute) and names.is_written(place) for place in mentions)


def _check_forward_code(network: TracedNetwork) -> bool:
    """Decline draws and state in the user's `forward`. Return whether there are some for training mode only."""
    has_training_branch = False
    for statement in network.forward_code:
        values = network.profile.values(statement)
        functions = {name for name in statement.called_names if not getattr(values.get(f"self.{name}"), "layers", ())}
        if any(word in name.lower() for name in functions for word in _RANDOM_CALLS):
            why = "the network draws random numbers here, row by row"
        elif any(path.startswith("self.") for path in statement.assigns | statement.mutates):
            why = "the network keeps state here from one call to the next"
        elif "batch_norm" in functions:
            why = "the network takes statistics of its batch here"
        else:
            continue
        is_for_training = any("self.training" in outer.reads for outer in statement.ancestors)
        if network.profile.runs(statement) or not is_for_training:
            raise lookup.declined(statement, why)
        has_training_branch = True
    return has_training_branch


def _may_become_modal(network: TracedNetwork) -> bool:
    """Tell whether the name may later stand for another network, in a script that has such layers somewhere."""
    called = {name for statement in network.profile.program.statements for name in statement.called_names}
    return len(network.makers) > 1 and any(word in name for name in called for word in _MODAL_LAYERS)


def _is_switched_just_before(network: TracedNetwork) -> bool:
    """Tell whether `eval()` always runs earlier in the same function, and nothing in between can undo it."""
    here, path = network.place.statement, syntax.path_of(network.place.node)
    for earlier in reversed(here.scope.statements[: here.index]):
        if _switches_to_eval(earlier, path) and here.always_follows(earlier):
            loops = [loop for loop in here.loops if loop.index > earlier.index]
            between = [*here.scope.statements[earlier.index + 1 : here.index], *lookup.within(loops)]
            reached = calls.reached_from(network.profile.program, between)
            return not any(path in other.assigns or _switches_to_training(network, other) for other in reached)
    return False


def _back_to_training(network: TracedNetwork) -> Statement | None:
    """A statement that may put the network in training mode, or make a new one that starts in it."""
    for statement, made in network.makers:
        is_chained = any(syntax.is_call(outer, "eval") for outer in statement.parents_of(made))
        following = [other for other in lookup.siblings(statement) if other.index > statement.index]
        before_any_loop = following[: next((at for at, other in enumerate(following) if other.is_loop), None)]
        is_followed = any(_switches_to_eval(other, path) for other in before_any_loop for path in statement.assigns)
        if not is_chained and not is_followed:
            return statement
    return next((other for other in network.profile.program.statements if _switches_to_training(network, other)), None)


def _switches_to_eval(statement: Statement, path: str | None) -> bool:
    call = statement.bare_call
    receiver = syntax.receiver(call) if call else None
    return receiver is not None and syntax.is_call(call, "eval") and syntax.path_of(receiver) == path


def _switches_to_training(network: TracedNetwork, statement: Statement) -> bool:
    """Tell whether it calls PyTorch's `train()` on this network, or on something that may hold it."""
    return any(
        network.may_be_part_of(Place(statement, receiver))
        for call in statement.calls
        if syntax.is_call(call, "train") and (receiver := syntax.receiver(call))
        if not origins.callees(network.profile.program, statement, call)
    )
