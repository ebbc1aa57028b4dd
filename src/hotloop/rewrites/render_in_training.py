"""Train without drawing, and keep a way to watch: every hundredth episode if that is cheap, or else a switch."""

import ast
import re
from collections.abc import Iterator

from hotloop.analysis import libraries
from hotloop.analysis.profile import Profile
from hotloop.recording import events
from hotloop.rewrites.rewrite import Proposal
from hotloop.rewrites.tools import header, lookup, throttle
from hotloop.rewrites.tools.draft import Draft
from hotloop.rules import evidence
from hotloop.rules.rule import Finding
from hotloop.source import syntax
from hotloop.source.program import Statement

_EVERY = 100
_CHEAP_GAIN = 3.0  # up to this, one episode in a hundred adds 2% at most
# These look at their `render_mode` on each step, so it can change between episodes. Atari and MuJoCo do not.
_SWITCHABLE = re.compile(
    r"CartPole|MountainCar|Acrobot|Pendulum-|LunarLander|BipedalWalker|FrozenLake|Taxi|CliffWalking"
)
_TITLE = "Train without drawing"


def propose(profile: Profile, finding: Finding) -> Iterator[Proposal]:
    statement = finding.diagnosis.statement
    mode = next((found.value for call in statement.calls if (found := lookup.keyword(call, "render_mode"))), None)
    drawing = _drawing(profile, finding, has_window=mode is not None)
    if mode is None and not drawing:
        raise lookup.declined(statement, "the drawing is mixed with other work here, so it cannot simply be skipped")
    if any("WATCH" in path for s in (statement, *drawing) for outer in (s, *s.ancestors) for path in outer.reads):
        raise lookup.declined(statement, "this is already behind a switch")
    demonstration = _demonstration(profile, statement) if mode else None
    can_switch = mode is None or bool(profile.environment and _SWITCHABLE.match(profile.environment.name))
    steps = _steps(profile)

    if can_switch and finding.gain <= _CHEAP_GAIN and (nth := _every_nth(profile, steps, drawing, mode, demonstration)):
        yield nth
    draft = Draft(profile.program)
    if mode and demonstration and can_switch and steps:
        watch = header.watch_switch(draft, steps[0])
        training = (steps[0].loops or steps)[-1]
        _set_mode(draft, training, _env_of(steps[0]), watch)
        _restore_mode(draft, training, _env_of(steps[0]))
        demonstration = None
    elif mode:
        watch = _open_only_when_watching(profile, draft, statement, mode)
    for file in {other.file for other in drawing}:
        here = [other for other in drawing if other.file == file]
        watch = header.watch_switch(draft, here[0])
        draft.nest_all(here, f"if {watch}:")
    changes = f"Nothing is drawn during training unless {watch} is True."
    if demonstration:
        changes += f" The run at line {demonstration.line} shares this environment, and loses its window too."
    yield draft.proposal("unsafe" if demonstration else "safe", _TITLE, changes)


def _env_of(statement: Statement) -> str:
    call = evidence.call_named(statement, "step", "render")
    env = lookup.receiver(call) if call else None
    return ast.unparse(env) if env else ""


def _steps(profile: Profile) -> list[Statement]:
    """The training's own calls of `env.step`."""
    stepping = profile.marks.among(profile.program.statements, "env")
    return [s for s in stepping if "step" in s.called_names and s.assigns and _env_of(s) and s.scope.name != "step"]


def _drawing(profile: Profile, finding: Finding, has_window: bool) -> list[Statement]:
    """The statements that do nothing but draw while training."""
    statement = finding.diagnosis.statement
    blamed = {found for part in finding.diagnosis.waste if (found := profile.blame(part.stack))}
    scopes = {other.scope for other in (*_steps(profile), *blamed)}
    renders = [
        other
        for other in profile.program.statements
        if lookup.is_call(lookup.bare_call(other), "render") and other.scope in scopes
        if other in blamed
        or profile.runs(other)
        or (has_window and any(loop in other.loops for s in _steps(profile) for loop in s.loops))
    ]
    if has_window or statement in renders:
        return renders or ([] if has_window else [statement])
    call = lookup.bare_call(statement)
    if call and (lookup.is_call(call, "render") or lookup.callees(profile.program, statement, call)):
        return [statement] if not _changes_game(profile, statement) else []
    callers = [caller for caller, _ in lookup.callers(profile.program, statement.scope) if profile.runs(caller)]
    if callers and all(_only_draws(other) or _only_prepares(other) for other in statement.scope.statements):
        return [caller for caller in callers if lookup.bare_call(caller)]
    outermost = {
        next(outer for outer in reversed([s, *s.ancestors]) if outer is s or _only_draws(outer)) for s in blamed
    }
    return [
        other
        for found in outermost
        for run in lookup.runs_of(filter(_only_draws, lookup.siblings(found)))
        if found in run
        for other in run
    ]


def _changes_game(profile: Profile, statement: Statement) -> bool:
    """Whether a drawing function also sets something that the rest of the game reads."""
    reached = lookup.reached_from(profile.program, [statement])
    written = {path for other in reached for path in other.assigns | other.mutates if not path.isidentifier()}
    return any(
        other.reads & written for other in profile.program.statements if other not in reached and profile.runs(other)
    )


def _only_prepares(statement: Statement) -> bool:
    """`text = font.render(...)`: it sets a local name, by drawing or with no call at all."""
    is_local = (
        isinstance(statement.node, ast.Assign)
        and not statement.mutates
        and all(map(str.isidentifier, statement.assigns))
    )
    return is_local and (not statement.calls or libraries.purpose_of_calls(statement) == "render")


def _only_draws(statement: Statement) -> bool:
    if len(statement.body) > 1:
        return (
            isinstance(statement.node, ast.For | ast.If)
            and "get" not in statement.called_names
            and all(map(_only_draws, statement.body[1:]))
        )
    draws = libraries.purpose_of_calls(statement) == "render" or "fill" in statement.called_names
    return (
        draws
        and lookup.bare_call(statement) is not None
        and not any("pygame.event" in name for name in statement.full_names)
    )


def _demonstration(profile: Profile, maker: Statement) -> Statement | None:
    """A place outside the training that plays in the same environment."""
    steps = _steps(profile)
    names = {syntax.last_name(path) for path in (*map(_env_of, steps), *maker.assigns)}
    makers = {"make", maker.scope.name}
    callers = [caller for step in steps for caller, _ in lookup.callers(profile.program, step.scope)]
    for statement in profile.program.statements:
        plays = statement in callers or "evaluate_policy" in statement.called_names
        env = syntax.last_name(_env_of(statement))
        plays |= "step" in statement.called_names and (env in names or (not steps and "env" in env))
        own = [
            s
            for s in statement.scope.statements[: statement.index]
            if s.called_names & makers and not _opened(profile, s)
        ]
        if (
            plays
            and not own
            and not profile.marks.has(statement, "env")
            and not profile.runs(statement)
            and statement.scope.name != "step"
        ):
            return statement
    return None


def _opened(profile: Profile, statement: Statement) -> bool:
    return any(statement in profile.statements_at(event) for event in profile.log.all(events.WindowOpened))


def _every_nth(
    profile: Profile,
    steps: list[Statement],
    drawing: list[Statement],
    mode: ast.expr | None,
    demonstration: Statement | None,
) -> Proposal | None:
    if len(steps) != 1 or len(steps[0].loops) < 2 or not isinstance(mode, ast.Constant | None):
        return None
    episodes = steps[0].loops[1]
    counter = throttle.counter_of(episodes) if isinstance(episodes.node, ast.For) else None
    resets = [s for s in episodes.body if s.parent is episodes and "reset" in s.called_names]
    if counter not in episodes.assigns or not resets or not set(drawing) <= set(episodes.body):
        return None
    draft = Draft(profile.program)
    every = header.setting(draft, episodes, "WATCH_EVERY", _EVERY, "episodes; set to 1 to watch them all")
    from_zero = not any(len(call.args) > 1 for call in episodes.calls)
    condition = f"({counter} + 1) % {every} == 0" if from_zero else f"{counter} % {every} == 0"
    if mode:
        _set_mode(draft, resets[0], _env_of(steps[0]), condition)
    if demonstration:
        _restore_mode(draft, steps[0].loops[-1], _env_of(steps[0]))
    draft.nest_all(drawing, f"if {condition}:")
    return draft.proposal(
        "safe",
        f"Draw one episode in {_EVERY}",
        f"The window shows every {_EVERY}th episode ({every}), and stands still in between.",
    )


def _set_mode(draft: Draft, at: Statement, env: str, condition: str) -> None:
    draft.before(at, [f"{env}.unwrapped.render_mode = {draft.quoted(at, 'human')} if {condition} else None"])


def _restore_mode(draft: Draft, training: Statement, env: str) -> None:
    draft.after(training, [f"{env}.unwrapped.render_mode = {draft.quoted(training, 'human')}"])


def _open_only_when_watching(profile: Profile, draft: Draft, maker: Statement, mode: ast.expr) -> str:
    """A function that also makes environments for testing keeps their windows: only the training's call changes."""
    callers = lookup.callers(profile.program, maker.scope)
    training = [(caller, call) for caller, call in callers if _opened(profile, caller)]
    function = maker.scope.node
    if len(training) != 1 or len(callers) == 1 or not isinstance(function, ast.FunctionDef):
        watch = header.watch_switch(draft, maker)
        draft.replace(maker, mode, f"{draft.atom(maker, mode)} if {watch} else None")
        return watch

    caller, call = training[0]
    watch = header.watch_switch(draft, caller)
    parameters = maker.scope.parameters
    given = [name for name in parameters if name in syntax.paths_in(mode)]
    if given:
        off = "None" if syntax.path_of(mode) else "False"
        if passed := lookup.argument(call, parameters.index(given[0]), given[0]):
            is_true = isinstance(passed, ast.Constant) and passed.value is True
            draft.replace(caller, passed, watch if is_true else f"{draft.atom(caller, passed)} if {watch} else {off}")
        else:
            draft.set_keyword(
                caller,
                call,
                given[0],
                f"{draft.quoted(caller, 'human')} if {watch} else None" if off == "None" else watch,
            )
        return watch

    arguments = function.args
    if arguments.vararg or arguments.kwarg or arguments.kwonlyargs or arguments.posonlyargs:
        raise lookup.declined(
            maker, "this function also makes other environments, and its signature cannot take a switch"
        )
    name = draft.fresh(maker, "show")
    draft.add_parameter(maker, function, f"{name}=True")
    draft.replace(maker, mode, f"{draft.atom(maker, mode)} if {name} else None")
    draft.set_keyword(caller, call, name, watch)
    return watch
