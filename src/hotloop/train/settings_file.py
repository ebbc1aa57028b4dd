"""Settings as TOML: presets, users' files, `--set` values, and the copy that a run saves."""

import codecs
import difflib
import json
import os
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


def preset_names() -> list[str]:
    return sorted(path.stem for path in _PRESETS.glob("*.toml"))


def read_settings(preset_or_path: str | os.PathLike[str] | None, overrides: Mapping[str, Any]) -> AnySettings:
    values = {} if preset_or_path is None else _read_toml(_locate(os.fspath(preset_or_path)))
    return check_settings({**values, **overrides})


def parse_assignment(assignment: str) -> tuple[str, Any]:
    """Split `KEY=VALUE`. The value is TOML, or else a bare string."""
    name, equals, text = (part.strip() for part in assignment.partition("="))
    if not equals:
        raise UsageError(f"--set takes KEY=VALUE, as in --set batch_size=64, not {assignment!r}.")
    with suppress(tomllib.TOMLDecodeError):
        return name, tomllib.loads(f"value = {text}")["value"]
    with suppress(ValueError):
        return name, float(text)  # `.99` and `1.` are not TOML
    return name, text


def format_settings(settings: Settings) -> str:
    """TOML that repeats the run. A Python object that TOML cannot hold is left as a comment."""
    lines = []
    for name, value in msgspec.structs.asdict(settings).items():
        try:
            if value is not None:
                lines.append(f"{name} = {_format_value(value)}\n")
        except TypeError:
            lines.append(f"# {name} = {json.dumps(repr(value))}\n")
    return "".join(lines)


def _format_value(value: object) -> str:
    match value:
        case bool() | str():
            return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
        case int() | float():
            return str(value)
        case list() | tuple():
            return f"[{', '.join(map(_format_value, value))}]"
        case msgspec.Struct():
            return _format_value(msgspec.structs.asdict(value))
        case dict():
            pairs = (f"{_format_value(str(key))} = {_format_value(item)}" for key, item in value.items())
            return f"{{{', '.join(pairs)}}}"
    raise TypeError(value)


def _locate(preset_or_path: str) -> Path:
    presets = preset_names()
    if preset_or_path in presets:
        return _PRESETS / f"{preset_or_path}.toml"
    if os.path.exists(preset_or_path):
        return Path(preset_or_path)
    closest = difflib.get_close_matches(preset_or_path, presets, n=1)
    advice = f"Did you mean {closest[0]}?" if closest else f"The presets are: {', '.join(presets)}."
    raise UsageError(f"There is no preset or file {preset_or_path!r}. {advice}")


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        content = path.read_bytes()
        is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # PowerShell's `>` writes this
        return tomllib.loads(content.decode("utf-16" if is_utf16 else "utf-8-sig"))
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Name a preset or a TOML file.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f'{path} is not valid TOML: {error}. Write lines such as env = "CartPole-v1".') from None
