"""The fix calls `predict_on_batch` in place of `predict` or of an eager `model(state)`, and `train_on_batch` in place
of `fit`. Where `fit` takes several steps, or could come to, a small function takes the same ones.

## Fix safety

The fix takes the same steps on the same rows. One `train_on_batch` stands for `fit` only when the number of rows can
never outgrow the batch size. Where the script reads the history's loss, the metrics are reset before each step, so that
it is that step's loss in every version of Keras.

Keras no longer prints a progress bar for each call. Rows that make several batches are shuffled by `np.random`, not by
the back end's generator.

The fix is unsafe if the script reads `model.history` or the model's metrics. It is declined for callbacks, validation,
several inputs over several steps, other reads of the history, and an eager call with `training=True` or several
outputs.
"""

import ast
from collections.abc import Iterator, Sequence

from hotloop.analysis import libraries
from hotloop.analysis.profile import Profile
from hotloop.rewrites import lookup
from hotloop.rewrites.rewrite import Declined, Doubt, Proposal
from hotloop.rewrites.tools import header
from hotloop.rewrites.tools.draft import Draft
from hotloop.rewrites.tools.source_text import end_of
from hotloop.rules.rule import Finding
from hotloop.source import calls, origins, syntax, uses
from hotloop.source.program import Place, Statement
from hotloop.source.uses import Use

Site = tuple[Statement, ast.Call]

_DEFAULT_BATCH = 32
_SAMPLERS = ("sample", "choice", "choices", "randint", "integers")
_PARAMETERS = {
    "predict": ("x", "batch_size", "verbose"),
    "fit": ("x", "y", "batch_size", "epochs", "verbose"),
}
_BY_NAME_ONLY = {"predict": (), "fit": ("shuffle", "sample_weight")}


def propose(profile: Profile, finding: Finding) -> Iterator[Proposal]:
    """Offer every call, then fewer in case one is never reached or differs, and last the model called directly."""
    if finding.diagnosis.statement.called_names.isdisjoint(_PARAMETERS):
        yield _compiled_calls(profile, finding)
        return
    sites, refusal = [], lookup.declined(finding.diagnosis.statement, "no `predict` or `fit` was found here")
    for site in _sites(profile, finding):
        try:
            _rewrite(profile, Draft(profile.program), site, directly=False)
            sites.append(site)
        except Declined as reason:
            refusal = reason
    if not sites:
        raise refusal
    seen = tuple(site for site in sites if site[0] in lookup.places(finding))
    predictions = tuple(site for site in seen if syntax.is_call(site[1], "predict"))
    for chosen in filter(None, dict.fromkeys([tuple(sites), seen, predictions])):
        yield _proposal(profile, chosen, directly=False)
    if predictions and any(libraries.TENSORFLOW.is_on(part.stack) for part in finding.diagnosis.waste):
        yield _proposal(profile, seen, directly=True)


def _compiled_calls(profile: Profile, finding: Finding) -> Proposal:
    """Offer `predict_on_batch` for a direct call. It gives an array, which may have to become a tensor again."""
    draft = Draft(profile.program)
    for statement in lookup.places(finding):
        for call in statement.calls:
            model, result = profile.value(statement, call.func), lookup.value_of(profile, statement, call)
            is_plain = len(call.args) == 1 and {*map(ast.unparse, call.keywords)} <= {"training=False"}
            if not (model and model.layers and is_plain) or (result and result.type != "tensor"):
                continue
            draft.follow(statement, call.func, ".predict_on_batch")
            draft.keep_arguments(statement, call, call.args)
            method, conversion, *_ = (*statement.parents_of(call), None, None)
            if isinstance(conversion, ast.Call) and conversion.func is method and syntax.is_call(conversion, "numpy"):
                draft.edit(statement, end_of(call), end_of(conversion), "")
            else:
                draft.surround(statement, call, f"{header.imported(draft, statement, 'tensorflow.constant')}(", ")")
    if not draft:
        raise lookup.declined(finding.diagnosis.statement, "this call takes options, or gives more than one tensor")
    return draft.proposal("safe", "Use `predict_on_batch` for a direct call")


def _sites(profile: Profile, finding: Finding) -> list[Site]:
    """Return the calls that were seen, and the same model's `predict` on a branch that is seldom taken."""
    seen = lookup.places(finding)
    models = {_model_name(call) for statement in seen for call in statement.calls if syntax.is_call(call, *_PARAMETERS)}
    large = {profile.site_of(call) for call in profile.detail.network_calls if call.rows > _DEFAULT_BATCH}
    rare = [
        statement
        for statement in profile.program.statements
        if "predict" in statement.called_names and statement not in large
        if any(map(profile.runs, statement.loops[-1].body if statement.loops else statement.scope.statements))
        if statement.loops or statement.scope.name != "<module>"
    ]
    return [
        (statement, call)
        for statement in lookup.in_order([*seen, *rare])
        for call in statement.calls
        if syntax.is_call(call, *_PARAMETERS) and syntax.receiver(call) and _model_name(call) in models
        if statement in seen or not _may_be_users_own(profile, statement, call)
    ]


def _may_be_users_own(profile: Profile, statement: Statement, call: ast.Call) -> bool:
    """A class that wraps a model often has a `predict` too, and is often called `model` as well."""
    model = profile.value(statement, syntax.receiver(call) or call)
    return bool(calls.callees(profile.program, statement, call)) and not (model and model.layers)


def _model_name(call: ast.Call) -> str:
    return syntax.last_name(ast.unparse(syntax.receiver(call) or call))


def _proposal(profile: Profile, sites: Sequence[Site], directly: bool) -> Proposal:
    draft = Draft(profile.program)
    for site in sites:
        _rewrite(profile, draft, site, directly)
    methods = {syntax.called_name(call) for _, call in sites}
    words = [f"{'a direct call' if directly else '`predict_on_batch`'} for `predict`"] if "predict" in methods else []
    words += ["`train_on_batch` for `fit`"] if "fit" in methods else []
    is_quiet = all(
        (given := _arguments(*site).get("verbose")) and profile.number(site[0], given) == 0 for site in sites
    )
    changes = [] if is_quiet else ["Keras prints no progress bar for each call."]
    if "fit_in_batches" in draft.added.values():
        changes.append("The rows are shuffled as before, now by `np.random`.")
    doubts = _doubts_about_metrics(profile, [call for _, call in sites if syntax.is_call(call, "fit")])
    return draft.safe_unless(doubts, f"Use {' and '.join(words)}", " ".join(changes))


def _doubts_about_metrics(profile: Profile, fits: list[ast.Call]) -> Iterator[Doubt]:
    """`fit` leaves its history and its metrics on the model, where the script may read them later."""
    models = set(map(_model_name, fits))
    for name in ("history", "metrics", "get_metrics_result"):
        for statement, node in profile.program.mentions(name):
            if isinstance(node, ast.Attribute) and syntax.last_name(ast.unparse(node.value)) in models:
                yield Doubt(statement, "reads what `fit` leaves on the model")


def _arguments(statement: Statement, call: ast.Call) -> dict[str, ast.expr]:
    method = syntax.called_name(call)
    given = dict(zip(_PARAMETERS[method], call.args, strict=False))
    given |= {keyword.arg or "**": keyword.value for keyword in call.keywords}
    if unknown := sorted(set(given) - {*_PARAMETERS[method], *_BY_NAME_ONLY[method]}):
        raise lookup.declined(statement, f"`{unknown[0]}` is something that only `{method}` can do")
    if (
        len(call.args) > len(_PARAMETERS[method])
        or any(isinstance(node, ast.Starred) for node in call.args)
        or "x" not in given
    ):
        raise lookup.declined(statement, f"the arguments of `{method}` cannot be told apart")
    return given


def _rewrite(profile: Profile, draft: Draft, site: Site, directly: bool) -> None:
    statement, call = site
    given = _arguments(statement, call)
    if syntax.is_call(call, "fit"):
        _rewrite_fit(profile, draft, site, given)
    elif directly:
        model = syntax.receiver(call)
        assert model is not None
        draft.edit(statement, end_of(model), end_of(call.func), "")
        draft.keep_arguments(statement, call, [given["x"]])
        draft.follow(statement, call, ".numpy()")
    else:
        draft.rename(statement, call.func, "predict_on_batch")
        draft.keep_arguments(statement, call, [given["x"]])


def _rewrite_fit(profile: Profile, draft: Draft, site: Site, given: dict[str, ast.expr]) -> None:
    statement, call = site
    if "y" not in given:
        raise lookup.declined(statement, "`fit` is given a data set here, and not arrays")
    reads_loss = _rewrite_history(profile, draft, site)
    one_epoch = "epochs" not in given or (isinstance(given["epochs"], ast.Constant) and given["epochs"].value == 1)
    if not one_epoch and reads_loss:
        raise lookup.declined(statement, "the history of several epochs is read")

    model = syntax.receiver(call)
    assert model is not None
    can_reset = syntax.path_of(model) and draft.has_own_lines([statement]) and not statement.may_skip(call)
    if one_epoch and _is_one_batch(profile, site, given) and (can_reset or not reads_loss):
        if reads_loss:  # before Keras 3.15, `train_on_batch` gives the mean loss since the last reset
            draft.before(statement, [f"{draft.text(statement, model)}.reset_metrics()"])
        weights = [keyword for keyword in call.keywords if keyword.arg == "sample_weight"]
        draft.rename(statement, call.func, "train_on_batch")
        draft.keep_arguments(
            statement, call, [given["x"], given["y"], *weights], ["return_dict=True"] if reads_loss else []
        )
        return
    for name in ("x", "y"):
        value = profile.value(statement, given[name])
        if isinstance(given[name], ast.List | ast.Tuple | ast.Dict) or (value and value.type != "array"):
            raise lookup.declined(
                statement, "`fit` takes several steps here, on inputs that are not single NumPy arrays"
            )
    if "shuffle" in given and not isinstance(given["shuffle"], ast.Constant):
        raise lookup.declined(statement, "whether `fit` shuffles is not known here")
    shuffles = "shuffle" not in given or profile.number(statement, given["shuffle"]) != 0
    options = [
        name
        for name in ("batch_size", "epochs", "sample_weight")
        if name in given and (name != "epochs" or not one_epoch)
    ]
    helper = _define_fit(draft, statement, options, shuffles)
    draft.replace(statement, call.func, helper)
    extra = [f"{name}={draft.text(statement, given[name])}" for name in options]
    draft.keep_arguments(
        statement, call, [], [*(draft.text(statement, node) for node in (model, given["x"], given["y"])), *extra]
    )


def _is_one_batch(profile: Profile, site: Site, given: dict[str, ast.expr]) -> bool:
    """Return whether the rows always fit into one batch. An episode's worth may do so only until episodes grow."""
    statement, _ = site
    rows, size = ast.unparse(given["x"]), given.get("batch_size")
    size_text = ast.unparse(size) if size else ""
    if _is_one_row(given["x"]) or size_text in (f"len({rows})", f"{rows}.shape[0]"):
        return True
    limit = _DEFAULT_BATCH if size is None else profile.number(statement, size)
    counts = _row_counts(profile, statement, given["x"])
    if limit is None or len(counts) != 1 or max(counts) > limit:
        return False
    sample_sizes = [
        Place(sampler, node)
        for sampler, call in profile.program.calls_named(*_SAMPLERS)
        for node in ast.walk(call)
        if isinstance(node, ast.expr) and profile.number(sampler, node) == max(counts)
    ]
    if any(ast.unparse(place.node) == size_text for place in sample_sizes):
        return True  # one variable sets both
    sizes = [*sample_sizes, Place(statement, size)] if size else sample_sizes
    are_fixed = all(origins.is_fixed(profile.program, place) for place in sizes)
    return are_fixed and (bool(sample_sizes) or max(counts) == 1 or (size is not None and max(counts) == limit))


def _row_counts(profile: Profile, statement: Statement, inputs: ast.expr) -> set[int]:
    """Return each number of rows that the run saw this `fit` given."""
    fits = [call for call in profile.detail.network_calls if call.method == "fit"]
    value = profile.value(statement, inputs)
    last_seen = value.shape[:1] if value and value.shape else ()
    return {call.rows for call in fits if profile.site_of(call) is statement} | set(last_seen)


def _is_one_row(node: ast.expr) -> bool:
    """Recognise `np.array([state])`, `state.reshape(1, -1)`, `np.expand_dims(state, 0)` or `state[None]`."""

    def first_of(part: ast.expr) -> str:
        return ast.unparse(part.elts[0] if isinstance(part, ast.Tuple | ast.List) and part.elts else part)

    if isinstance(node, ast.Subscript):
        return first_of(node.slice).rpartition(".")[2] in ("None", "newaxis")
    if not isinstance(node, ast.Call) or not node.args:
        return False
    if syntax.is_call(node, "array", "asarray") and isinstance(items := node.args[0], ast.List):
        return len(items.elts) == 1 and not isinstance(items.elts[0], ast.Starred)
    if syntax.is_call(node, "expand_dims"):
        return (axis := syntax.argument(node, 1, "axis")) is not None and ast.unparse(axis) == "0"
    is_function = len(node.args) == 2 and isinstance(node.args[1], ast.Tuple | ast.List)
    shape = node.args[1] if is_function else node.args[0]
    return syntax.is_call(node, "reshape") and first_of(shape) == "1"


def _define_fit(draft: Draft, at: Statement, options: Sequence[str], shuffles: bool) -> str:
    numpy = header.imported(draft, at, "numpy.arange").removesuffix("arange")
    order = f"{numpy}arange(len(x))"
    if shuffles:
        order = f"{numpy}random.permutation(len(x)) if len(x) > batch_size else {order}"
    loss = draft.quoted(at, "loss")
    weights = ", sample_weight[rows]" if "sample_weight" in options else ""
    epoch = [
        f"order = {order}",
        "total = 0.0",
        "for start in range(0, len(x), batch_size):",
        "    rows = order[start : start + batch_size]",
        "    model.reset_metrics()",
        f"    total += len(rows) * model.train_on_batch(x[rows], y[rows]{weights}, return_dict=True)[{loss}]",
    ]
    if "epochs" in options:
        epoch = ["for _ in range(epochs):", *(f"    {line}" for line in epoch)]
    more = [name for name in options if name != "batch_size"]
    lines = [
        f"def fit_in_batches({', '.join(['model', 'x', 'y', *more, f'batch_size={_DEFAULT_BATCH}'])}):",
        '    """The steps that `fit` takes, without the data pipeline that it builds on every call."""',
        *(f"    {line}" for line in epoch),
        f"    return {{{loss}: total / len(x)}}",
    ]
    return header.define(draft, at, "\n".join(lines))


def _rewrite_history(profile: Profile, draft: Draft, site: Site) -> bool:
    """Turn each `result.history["loss"][0]` into `result["loss"]`, and return whether there was any."""
    found = [use for use in uses.follow(profile.program, [Use(*site)]).uses if use.passed_to or not use.is_in_object]
    for use in found:
        reader, history = use.statement, use.parent
        entry = reader.parent_of(history)
        is_loss = isinstance(entry, ast.Subscript) and ast.unparse(entry.slice) == "'loss'"
        if use.nesting or use.attribute != "history" or not is_loss:
            raise lookup.declined(reader, "this reads more of `fit`'s history than the loss")
        made = origins.origins_of(profile.program, Place(reader, use.node))
        if any(syntax.is_call(node, "fit") and node is not site[1] for _, node in made):
            raise lookup.declined(reader, "this may also read the history of another `fit`")
        assert isinstance(history, ast.Attribute) and isinstance(entry, ast.Subscript)
        draft.edit(reader, end_of(use.node), end_of(history), "")
        epoch = reader.parent_of(entry)
        if isinstance(epoch, ast.Subscript) and epoch.value is entry and ast.unparse(epoch.slice) in ("0", "-1"):
            draft.edit(reader, end_of(entry), end_of(epoch), "")
        else:
            draft.surround(reader, entry, "[", "]")
    return bool(found)
