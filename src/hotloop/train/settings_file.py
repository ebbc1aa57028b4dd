"""Settings as TOML: presets, users' files, `--set` values, and the copy that a run saves."""

import codecs
import difflib
import io
import json
import os
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from hotloop.errors import UsageError
from hotloop.train.settings import AnySettings, Settings
from hotloop.train.settings_check import check_settings

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_PRESETS = Path(__file__).with_name("presets")
_SLIPS = {
    r"[\xa0\u2000-\u200b\u202f]": "replace the special space, which came with pasted text, by a plain one",
    r"^```": "remove the Markdown fence",
    r"[“”‘’]": "use straight quotes",
    r"^\s*\w+\s*:": "write = in place of the colon",
    r"\b(True|False)\b": "write true and false in lower case",
    r"=\s*-?\d+,\d": "write the number without commas, as in 100_000 or 0.99",
    r"[\s=\[,]-?\.\d|\d\.(\s|,|\]|e|$)": "put a digit on each side of the point, as in 0.5",
    r"=\s*\(": "write the list in square brackets",
    r"=\s*\[?\s*(?!true|false)[A-Za-z]": "put the text in quotes",
}


def preset_names() -> list[str]:
    return sorted(path.stem for path in _PRESETS.glob("*.toml"))


def read_settings(preset_or_path: str | os.PathLike[str] | None, overrides: Mapping[str, Any]) -> AnySettings:
    values = {} if preset_or_path is None else read_values(preset_or_path)
    return check_settings(overridden(values, overrides))


def read_values(preset_or_path: str | os.PathLike[str]) -> dict[str, Any]:
    """Unchecked. A file that names a `preset` starts from its values."""
    values = _read_toml(_locate(os.fspath(preset_or_path)))
    if "preset" not in values:
        return values
    preset = values.pop("preset")
    if preset not in preset_names():
        raise UsageError(f"{preset_or_path} starts from {preset!r}, which is no preset. {_suggest(str(preset))}")
    base = read_values(preset)
    env_kwargs = values.get("env_kwargs")
    if isinstance(env_kwargs, dict) and values.get("env", base["env"]) == base["env"]:
        values["env_kwargs"] = base.get("env_kwargs", {}) | env_kwargs
    return base | values


def overridden(values: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """`env_kwargs.NAME` changes one entry of that table, and keeps the rest."""
    merged = dict(values)
    for name, value in overrides.items():
        table, dot, entry = name.partition(".")
        if dot and table == "env_kwargs" and isinstance(merged.get(table, {}), dict):
            merged[table] = merged.get(table, {}) | {entry: value}
        else:
            merged[name] = value
    return merged


def parse_assignment(assignment: str) -> tuple[str, Any]:
    """Split `KEY=VALUE`. The value is TOML, or else a bare string."""
    name, equals, text = (part.strip() for part in assignment.partition("="))
    if not equals:
        raise UsageError(f"--set takes KEY=VALUE, as in --set batch_size=64, not {assignment!r}.")
    return name, parse_value(text)


def parse_value(text: str) -> Any:
    with suppress(tomllib.TOMLDecodeError, RecursionError):
        return tomllib.loads(f"value = {text}")["value"]
    with suppress(ValueError):
        return float(text)  # `.99` and `1.` are not TOML
    return {"True": True, "False": False}.get(text, text)  # as text, False would count as true in env_kwargs


def format_settings(settings: Settings) -> str:
    """TOML that repeats the run. A Python object that TOML cannot hold is left as a comment."""
    lines = []
    for name, value in msgspec.structs.asdict(settings).items():
        try:
            if value is not None:
                lines.append(f"{name} = {format_value(value)}\n")
        except TypeError:
            lines.append(f"# {name} = {json.dumps(repr(value))}\n")
    return "".join(lines)


def show_value(value: object) -> str:
    """For a label or a table: text has no quotes."""
    with suppress(TypeError):
        return value if isinstance(value, str) else format_value(value)
    return str(value)


def format_value(value: object) -> str:
    match value:
        case bool() | str():
            return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
        case int() | float():
            return str(value)
        case list() | tuple():
            return f"[{', '.join(map(format_value, value))}]"
        case msgspec.Struct():
            return format_value(msgspec.structs.asdict(value))
        case dict():
            pairs = (f"{format_value(str(key))} = {format_value(item)}" for key, item in value.items())
            return f"{{{', '.join(pairs)}}}"
    raise TypeError(value)


def _locate(preset_or_path: str) -> Path:
    if preset_or_path in preset_names():
        return _PRESETS / f"{preset_or_path}.toml"
    if os.path.exists(preset_or_path):
        return Path(preset_or_path)
    raise UsageError(f"There is no preset or file {preset_or_path!r}. {_suggest(preset_or_path)}")


def _suggest(preset: str) -> str:
    closest = difflib.get_close_matches(preset, preset_names(), n=1)
    return f"Did you mean {closest[0]}?" if closest else f"The presets are: {', '.join(preset_names())}."


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        content = path.read_bytes()
        is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # PowerShell's `>` writes this
        text = io.TextIOWrapper(io.BytesIO(content), "utf-16" if is_utf16 else "utf-8-sig").read()
        return tomllib.loads(text)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Name a preset or a TOML file.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}. {_advice(text, str(error))}") from None


def _advice(text: str, complaint: str) -> str:
    place = re.search(r"at line (\d+)", complaint)
    line = text.split("\n")[int(place[1]) - 1] if place else text.rstrip().rpartition("\n")[2]
    advice = next((advice for pattern, advice in _SLIPS.items() if re.search(pattern, line.partition("#")[0])), None)
    return f"In {line.strip()[:60]!r}, {advice}." if advice else 'Write lines such as env = "CartPole-v1".'
