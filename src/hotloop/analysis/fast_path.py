"""Recognise an agent that `hotloop train` can run, and read its settings off the run.

Whatever the command cannot carry over is named among the differences, so that nothing is dropped in silence.
"""

import ast
import itertools
import json
import shlex
from dataclasses import dataclass, field

from hotloop.analysis import learning
from hotloop.analysis.profile import Profile
from hotloop.recording.events import Environment, Network, OptimizerBuilt
from hotloop.source import flow, syntax
from hotloop.source.program import Statement

_OPTIMIZERS = {"Adam": "adam", "AdamW": "adamw", "RMSprop": "rmsprop"}
_ACTIVATIONS = {"relu", "tanh"}
_STANDARD_WRAPPERS = {"TimeLimit", "OrderEnforcing", "PassiveEnvChecker"}
_MAXIMA = {"max", "amax", "argmax", "reduce_max"}

# By the function that clips: the trainer's setting, and the name of the argument that holds the limit.
_CLIPPERS = {"clip_grad_norm_": ("max_grad_norm", "max_norm"), "clip_grad_value_": ("max_grad_value", "clip_value")}
# The trainer's name for each of an optimizer's options that it has.
_OPTIMIZER_SETTINGS = {
    "lr": "learning_rate",
    "weight_decay": "weight_decay",
    "eps": "optimizer_eps",
    "alpha": "rmsprop_alpha",
}
# The options that change the updates and that the trainer lacks, with the values that it always uses.
_FIXED_OPTIMIZER_OPTIONS = {"momentum": 0.0, "centered": 0.0, "maximize": 0.0, "beta1": 0.9, "beta2": 0.999}

Setting = str | float | bool | list[int]


@dataclass(frozen=True)
class FastPath:
    """A `hotloop train` command for a similar agent, and the ways in which that agent differs."""

    command: str
    differences: list[str]


@dataclass
class _Reading:
    """The settings read so far. One that is None could not be read."""

    settings: dict[str, Setting | None] = field(default_factory=dict)
    differences: list[str] = field(default_factory=list)


def fast_path_of(profile: Profile) -> FastPath | None:
    """Return the command for a DQN with a plain MLP, on a registered environment with discrete actions."""
    environment, networks = profile.environment, list(profile.detail.networks.values())
    if not environment or environment.kind != "gym" or not environment.actions or "-v" not in environment.name:
        return None
    if not networks or not profile.span.updates or any(other.layers != networks[0].layers for other in networks):
        return None
    hidden = _hidden_layers(networks[0], environment.actions)
    targets = [found for found in learning.discountings(profile) if found.bootstraps and profile.runs(found.statement)]
    target = next((found for found in targets if _called_in(_future_value(profile, found)) & _MAXIMA), None)
    if hidden is None or target is None:
        return None

    reading = _Reading({"env": environment.name, "net_arch": hidden})
    reading.differences += ["the loss covers only the action taken", "time limits bootstrap"]
    reading.differences.append("ε follows the preset's schedule")
    _read_environment(profile, environment, reading)
    _read_network(profile, networks[0], reading)
    _read_optimizer(profile, reading)
    _read_clipping(profile, reading)
    _read_schedule(profile, reading)
    reading.settings |= {"gamma": target.gamma, "n_steps": 1, "double_q": _is_double_q(profile, target)}
    if unknown := [name for name, value in reading.settings.items() if value is None]:
        reading.differences.append(f"{', '.join(unknown)} as in the preset, since yours could not be read")
    reading.differences.append("any reward shaping or state encoding of yours is left out")

    preset = "cartpole-dqn" if environment.name.startswith("CartPole") else "lunar-dqn"
    known = [f"{name}={_toml(value)}" for name, value in reading.settings.items() if value is not None]
    options = [f"--set {shlex.quote(assignment)}" for assignment in known]
    return FastPath(" ".join(["hotloop train", preset, *options]), reading.differences)


def _toml(value: Setting) -> str:
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else repr(value)
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def _hidden_layers(network: Network, actions: int) -> list[int] | None:
    """Return the widths of an MLP with one output for each action, or None for any other network."""
    weights = [layer.weights for layer in network.layers if layer.weights]
    if len(weights) < 2 or any(len(shape) != 2 for shape in weights) or weights[-1][0] != actions:
        return None
    is_chain = all(earlier[0] == later[1] for earlier, later in itertools.pairwise(weights))
    return [shape[0] for shape in weights[:-1]] if is_chain else None


def _future_value(profile: Profile, target: learning.Discounting) -> set[Statement]:
    """Return the statements that compute the next state's value, without the acting that filled the replay."""
    sources = learning.future_sources(target)
    return {source for source in sources if profile.phases.role(source) not in ("act", "preprocess")}


def _called_in(statements: set[Statement]) -> set[str]:
    return {name for statement in statements for name in statement.called_names}


def _is_double_q(profile: Profile, target: learning.Discounting) -> bool:
    """Say whether one network picks the next action and another values it."""
    sources = _future_value(profile, target)
    calls = [call for call in profile.detail.network_calls if sources.intersection(profile.statements_of(call))]
    networks = {call.network for call in calls if not call.trained}
    return len(networks) > 1 and bool(_called_in(sources) & {"argmax", "gather"})


def _read_environment(profile: Profile, environment: Environment, reading: _Reading) -> None:
    if profile.launch.format == 1:
        reading.differences.append("options of `gym.make` are left out, since this recording does not hold them")
    elif environment.time_limit and environment.time_limit != environment.registered_time_limit:
        reading.settings["env_kwargs.max_episode_steps"] = environment.time_limit
    for name, written in environment.options.items():
        if name in ("render_mode", "max_episode_steps"):
            continue
        try:
            value = ast.literal_eval(written)
        except (SyntaxError, ValueError):
            value = None
        if _fits_toml(value):
            reading.settings[f"env_kwargs.{name}"] = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
        else:
            reading.differences.append(f"the environment's option `{name}` is left out")
    if wrappers := set(environment.wrappers) - _STANDARD_WRAPPERS:
        reading.differences.append(f"no {', '.join(sorted(wrappers))}")


def _fits_toml(value: object) -> bool:
    """Say whether the value is spelled alike in JSON and in TOML."""
    if isinstance(value, list):
        return all(map(_fits_toml, value))
    return isinstance(value, bool | int | float | str)


def _read_network(profile: Profile, network: Network, reading: _Reading) -> None:
    names = {row.name for row in profile.detail.operators} | {layer.kind.lower() for layer in network.layers}
    words = " ".join([*names, network.loss])
    loss = None
    if "smooth_l1" in words or "huber" in words:
        loss = "huber"
    elif "mse" in words or "squared" in words:
        loss = "mse"
    reading.settings |= {"activation": min(names & _ACTIVATIONS, default=None), "loss": loss}
    extras = {layer.kind for layer in network.layers if "Norm" in layer.kind or "Dropout" in layer.kind}
    if extras:
        reading.differences.append(f"the network has no {', '.join(sorted(extras))}")


def _read_optimizer(profile: Profile, reading: _Reading) -> None:
    built = profile.log.last(OptimizerBuilt) or OptimizerBuilt("", node=-1)
    options = built.settings
    if built.name and built.name not in _OPTIMIZERS:
        reading.differences.append(f"it uses the preset's optimizer and learning rate, and not {built.name}")
        return
    reading.settings |= {"optimizer": _OPTIMIZERS.get(built.name), "learning_rate": None}
    reading.settings |= {setting: options[name] for name, setting in _OPTIMIZER_SETTINGS.items() if name in options}
    reading.settings |= {"learning_rate_schedule": "constant", "amsgrad": bool(options.get("amsgrad"))}
    for name, fixed in _FIXED_OPTIMIZER_OPTIONS.items():
        if options.get(name, fixed) != fixed:
            reading.differences.append(f"the optimizer's {name} is {fixed:g}, and not {options[name]:g}")
    if not options:
        reading.differences.append("the optimizer's other options are PyTorch's defaults")
    if _changes_learning_rate(profile):
        reading.differences.append("the learning rate stays at its first value")


def _changes_learning_rate(profile: Profile) -> bool:
    for statement in profile.program.statements:
        uses_scheduler = any("lr_scheduler" in name for name in statement.full_names)
        if uses_scheduler or any(path.endswith("['lr']") for path in statement.assigns):
            return True
    return False


def _read_clipping(profile: Profile, reading: _Reading) -> None:
    for function, (setting, parameter) in _CLIPPERS.items():
        reading.settings[setting] = 0.0
        for statement, call in profile.program.calls_named(function):
            if profile.runs(statement):
                limit = syntax.argument(call, 1, parameter)
                reading.settings[setting] = profile.number(statement, limit) if limit else None


def _read_schedule(profile: Profile, reading: _Reading) -> None:
    span, calls = profile.span, profile.detail.network_calls
    cycles = span.total("cycles") or 1.0
    rows = sum(call.calls * call.rows for call in calls if call.trained or call.is_keras_update)
    batch, burst = round(rows / span.updates), round(span.updates / cycles)
    if batch == 1 and burst > 1:
        batch, burst = burst, 1
        reading.differences.append("it takes one step on the whole batch, and not one for each sample")
    replays = profile.memory.replays
    reading.settings |= {
        "batch_size": batch or None,
        "buffer_size": replays[0].capacity if replays else None,
        "learning_starts": round(profile.timeline.warmup.steps),
        "train_freq": max(1, round(span.steps / cycles)),
        "gradient_steps": max(1, burst),
    }
    if len(profile.detail.networks) == 1:  # a target that is copied on every step is the online network
        reading.settings |= {"target_update_interval": 1, "tau": 1.0}
    elif interval := _hard_copy_interval(profile):
        reading.settings |= {"target_update_interval": interval, "tau": 1.0}
    else:
        reading.settings |= {"target_update_interval": None, "tau": None}


def _hard_copy_interval(profile: Profile) -> float | None:
    """Read it from `if steps % 100 == 0: target.load_state_dict(...)`, where that test runs on every step."""
    for copy, _ in profile.program.calls_named("load_state_dict", "set_weights"):
        guard = copy.parent
        if guard is None or profile.runs(guard) <= profile.span.steps / 2:
            continue
        periods = [part.right for part in guard.parts if isinstance(part, ast.BinOp) and isinstance(part.op, ast.Mod)]
        guarded = [source for source in flow.upstream([copy]) if guard in source.ancestors]
        blends = any(isinstance(part, ast.Mult) for source in guarded for part in source.parts)
        if periods and not blends:
            return profile.number(guard, periods[0])
    return None
