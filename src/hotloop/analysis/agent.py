"""Recognise an agent that `hotloop train` can run, and read its settings off the run."""

import ast
import itertools
import shlex
from dataclasses import dataclass

from hotloop.analysis import learning
from hotloop.analysis.profile import Profile
from hotloop.recording.events import Network, OptimizerBuilt
from hotloop.source import flow, syntax

_OPTIMIZERS = {"Adam": "adam", "AdamW": "adamw", "RMSprop": "rmsprop"}
_ACTIVATIONS = {"relu", "tanh"}
_CLIPPERS = {"clip_grad_norm_": "max_grad_norm", "clip_grad_value_": "max_grad_value"}

Setting = str | float | bool | list[int]


@dataclass(frozen=True)
class FastPath:
    command: str
    differences: list[str]


def fast_path_of(profile: Profile) -> FastPath | None:
    """For a DQN with a plain MLP, on a registered environment with discrete actions."""
    environment, networks = profile.environment, list(profile.detail.networks.values())
    targets = [found for found in learning.discountings(profile) if found.bootstraps and profile.runs(found.statement)]
    if not environment or environment.kind != "gym" or not environment.actions or "-v" not in environment.name:
        return None
    if not networks or not profile.span.updates or any(other.layers != networks[0].layers for other in networks):
        return None
    hidden = _hidden_layers(networks[0], environment.actions)
    takes_best = any(
        s.called_names & {"max", "amax", "argmax", "reduce_max"} for t in targets for s in learning.future_sources(t)
    )
    if hidden is None or not takes_best:
        return None

    settings: dict[str, Setting | None] = {"env": environment.name, "net_arch": hidden}
    settings |= _network_settings(profile, networks[0]) | _optimizer_settings(profile) | _schedule_settings(profile)
    settings |= {"gamma": targets[0].gamma, "n_steps": 1}
    settings["double_q"] = any(
        "argmax" in s.called_names and profile.marks.has(s, "network") for s in learning.future_sources(targets[0])
    )
    preset = "cartpole-dqn" if environment.name.startswith("CartPole") else "lunar-dqn"
    words = [f"--set {shlex.quote(f'{name}={_toml(value)}')}" for name, value in settings.items() if value is not None]

    unknown = [name for name, value in settings.items() if value is None]
    differences = ["the loss covers only the action taken", "time limits bootstrap", "ε follows the preset's schedule"]
    differences += [f"{', '.join(unknown)} as in the preset, since yours could not be read"] * bool(unknown)
    differences += ["it has a target network"] * (len(networks) == 1)
    own_wrappers = set(environment.wrappers) - {"TimeLimit", "OrderEnforcing", "PassiveEnvChecker"}
    differences += [f"no {', '.join(sorted(own_wrappers))}"] * bool(own_wrappers)
    differences += ["any reward shaping or state encoding of yours is left out"]
    return FastPath(f"hotloop train {preset} {' '.join(words)}", differences)


def _toml(value: Setting) -> str:
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else f"{value:.6g}"
    return str(value).lower().replace(" ", "") if isinstance(value, bool | list) else str(value)


def _hidden_layers(network: Network, actions: int) -> list[int] | None:
    weights = [layer.weights for layer in network.layers if layer.weights]
    chained = all(len(shape) == 2 for shape in weights) and all(a[0] == b[1] for a, b in itertools.pairwise(weights))
    return [shape[0] for shape in weights[:-1]] if len(weights) > 1 and chained and weights[-1][0] == actions else None


def _network_settings(profile: Profile, network: Network) -> dict[str, Setting | None]:
    names = {row.name for row in profile.detail.operators} | {layer.kind.lower() for layer in network.layers}
    words = " ".join([*names, network.loss])
    loss = (
        "huber" if "smooth_l1" in words or "huber" in words else "mse" if "mse" in words or "squared" in words else None
    )
    return {"activation": min(names & _ACTIVATIONS, default=None), "loss": loss}


def _optimizer_settings(profile: Profile) -> dict[str, Setting | None]:
    built = profile.log.last(OptimizerBuilt)
    own = built.settings if built else {}
    settings: dict[str, Setting | None] = {
        "optimizer": _OPTIMIZERS.get(built.name) if built else None,
        "learning_rate": own.get("lr"),
        "learning_rate_schedule": "constant",
        "amsgrad": bool(own.get("amsgrad")),
        "weight_decay": own.get("weight_decay", 0.0) if built and built.name == "AdamW" else 0.0,
        **dict.fromkeys(_CLIPPERS.values(), 0.0),
    }
    for statement in profile.program.statements:
        for call in statement.calls:
            limits = [*call.args[1:2], *(keyword.value for keyword in call.keywords)]
            if syntax.called_name(call) in _CLIPPERS and limits and profile.runs(statement):
                settings[_CLIPPERS[syntax.called_name(call)]] = profile.number(statement, limits[0])
    return settings


def _schedule_settings(profile: Profile) -> dict[str, Setting | None]:
    span, calls = profile.span, profile.detail.network_calls
    cycles = span.total("cycles") or 1.0
    rows = sum(call.calls * call.rows for call in calls if call.trained or call.method in ("fit", "train_on_batch"))
    batch, burst = round(rows / span.updates), round(span.updates / cycles)
    if batch == 1:  # a step for each sample becomes one step on them all
        batch, burst = burst, 1
    replays = profile.growth.replays
    return {
        "batch_size": batch or None,
        "buffer_size": replays[0].capacity if replays else None,
        "learning_starts": round(profile.timeline.warmup.steps),
        "train_freq": max(1, round(span.steps / cycles)),
        "gradient_steps": max(1, burst),
        **_target_settings(profile),
    }


def _target_settings(profile: Profile) -> dict[str, Setting | None]:
    """From `if steps % 100 == 0: target.load_state_dict(...)`, where that test runs on every step."""
    for copy in profile.program.statements:
        guard = copy.parent
        if (
            guard
            and copy.called_names & {"load_state_dict", "set_weights"}
            and profile.runs(guard) > profile.span.steps / 2
        ):
            periods = [
                part.right for part in guard.parts if isinstance(part, ast.BinOp) and isinstance(part.op, ast.Mod)
            ]
            if periods and not any(
                isinstance(part, ast.Mult)
                for source in flow.upstream([copy]) - {guard}
                for part in source.parts
                if source.parent is guard
            ):
                return {"target_update_interval": profile.number(guard, periods[0]), "tau": 1.0}
    return {"target_update_interval": None}
