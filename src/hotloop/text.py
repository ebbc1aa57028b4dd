"""Write numbers, times, sizes and lists for people to read."""

import re
from collections.abc import Sequence

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_WORD_OF_NAME = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


def printable(text: str) -> str:
    """Spell out control characters, so that a user's text cannot steer the terminal."""
    return _CONTROL.sub(lambda match: ascii(match.group())[1:-1], text)


def figure(value: float) -> str:
    """Write a measurement with about as many digits as it deserves: 0.042, 9.8, 128, 12,300."""
    if abs(value) >= 1000:
        return f"{float(f'{value:.3g}'):,.0f}"
    is_nearly_whole = not value or abs(value - round(value)) < abs(value) / 500
    if abs(value) >= 20 or is_nearly_whole:
        return f"{value:.0f}"
    return f"{value:.1f}" if abs(value) >= 0.995 else f"{value:.2g}"


def rough(value: float) -> str:
    """Write an estimate to two digits."""
    return figure(float(f"{value:.2g}"))


def percent(share: float) -> str:
    """Write a share as a whole percentage, without rounding it to nothing or to everything."""
    if 0 < share < 0.005:
        return "<1%"
    if 0.995 <= share < 1:
        return ">99%"
    return f"{share:.0%}"


def duration(seconds: float) -> str:
    """Write a time in the largest unit in which it rounds to at least 1."""
    for scale, unit in ((1, "s"), (1e3, "ms")):
        if seconds * scale >= 0.9995:
            return f"{figure(seconds * scale)} {unit}"
    return f"{figure(seconds * 1e6)} µs"


def long_duration(seconds: float) -> str:
    """A time in the unit that suits it, from seconds to days: 45 s, 12 min, 3.5 h."""
    for scale, unit in ((86_400, "days"), (3600, "h"), (60, "min")):
        if seconds >= 2 * scale:
            return f"{rough(seconds / scale)} {unit}"
    return f"{rough(seconds)} s"


def size(count: float) -> str:
    """Write a number of bytes in decimal units."""
    for scale, unit in ((1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB")):
        if abs(count) >= scale:
            return f"{figure(count / scale)} {unit}"
    return f"{figure(count)} B"


def plural(count: float, noun: str) -> str:
    """Write a count with its noun, as in "1 batch" and "2,048 batches"."""
    shown = f"{count:,}" if isinstance(count, int) else figure(count)
    if shown == "1":
        return f"1 {noun}"
    ending = "es" if noun.endswith(("ch", "ss")) else "s"
    return f"{shown} {noun}{ending}"


def split_name(name: str) -> list[str]:
    """Split `EvalCallback._on_step` into eval, callback, on and step."""
    return [word.lower() for word in _WORD_OF_NAME.findall(name)]


def listed(items: Sequence[str], most: int | None = None) -> str:
    """Join words as a sentence does: `a, b and c`. A count stands for any after the first `most`."""
    if most and len(items) > most:
        items = [*items[:most], f"{len(items) - most} more"]
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)


def shape(sizes: tuple[int, ...]) -> str:
    return str(list(sizes))
