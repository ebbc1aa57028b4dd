"""Turn loose values into settings, or say in plain words what is wrong with them."""

import difflib
import math
from collections.abc import Collection, Mapping
from typing import Any

import msgspec
from msgspec import inspect

from hotloop.errors import UsageError
from hotloop.train.settings import DqnSettings

_LARGEST_COUNT = 2**63 - 1
_LARGEST_NUMBER = 3e38  # the learners work in float32

# What other libraries call our settings, where spelling alone would not suggest the right one.
_OTHER_NAMES = {
    "lr": "learning_rate",
    "discount": "gamma",
    "double_dqn": "double_q",
    "env_id": "env",
    "epsilon": "exploration_final_eps",
    "hidden_sizes": "net_arch",
    "n_timesteps": "steps",
    "policy_kwargs": "net_arch",
    "total_timesteps": "steps",
}


def check_settings(values: Mapping[str, Any]) -> DqnSettings:
    annotations = {field.name: field.type for field in msgspec.structs.fields(DqnSettings)}
    checked = {}
    for name, value in values.items():
        if name not in annotations:
            raise UsageError(f"There is no setting {name!r}. {_suggest(name, annotations)}")
        checked[name] = _convert(name, value, annotations[name])
    if "env" not in checked:
        raise UsageError('No environment is set. Start from a preset, or set one, as in env = "CartPole-v1".')
    return DqnSettings(**checked)


def _suggest(name: str, names: Collection[str]) -> str:
    closest = difflib.get_close_matches(name.lower().replace("-", "_"), [*names, *_OTHER_NAMES], n=1)
    if closest:
        return f"Did you mean {_OTHER_NAMES.get(closest[0], closest[0])}?"
    return f"The settings are: {', '.join(sorted(names))}."


def _convert(name: str, value: Any, annotation: Any) -> Any:
    try:
        converted = msgspec.convert(_without_numpy(value), annotation, strict=False)  # lax, so that 1e5 is a count
    except msgspec.ValidationError:
        raise UsageError(f"{name} must be {_describe(inspect.type_info(annotation))}, not {value!r}.") from None
    for number in converted if isinstance(converted, tuple) else [converted]:
        largest = _LARGEST_COUNT if isinstance(number, int) else _LARGEST_NUMBER
        if isinstance(number, int | float) and (number > largest or math.isnan(number)):
            raise UsageError(f"{name} must be below {largest:.0e}, not {value!r}.")
    return converted


def _without_numpy(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_without_numpy(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _describe(kind: inspect.Type) -> str:
    match kind:
        case inspect.IntType() | inspect.FloatType():
            bounds = {"at least": kind.ge, "above": kind.gt, "at most": kind.le, "below": kind.lt}
            limits = " and ".join(f"{words} {bound:g}" for words, bound in bounds.items() if bound is not None)
            return f"{'a whole number' if isinstance(kind, inspect.IntType) else 'a number'} ({limits})"
        case inspect.LiteralType():
            return " or ".join(map(repr, kind.values))
        case inspect.BoolType():
            return "true or false"
        case inspect.VarTupleType():
            return f"a list such as [64, 64], each item {_describe(kind.item_type)}"
        case inspect.DictType():
            return "a table such as {max_episode_steps = 200}"
        case inspect.UnionType():
            return _describe(kind.types[0])
        case _:
            return "text"
