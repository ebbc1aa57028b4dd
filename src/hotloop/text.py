"""Wording helpers that every room shares."""

import re

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out control characters, so that a user's text cannot steer the terminal."""
    return _CONTROL.sub(lambda match: ascii(match.group())[1:-1], text)


def figure(value: float) -> str:
    """A measurement with about as many digits as it deserves: 0.042, 9.8, 128, 12,300."""
    if abs(value) >= 1000:
        return f"{float(f'{value:.3g}'):,.0f}"
    if abs(value) >= 20 or abs(value - round(value)) < abs(value) / 500 or not value:
        return f"{value:.0f}"
    return f"{value:.1f}" if abs(value) >= 0.995 else f"{value:.2g}"


def rough(value: float) -> str:
    """An estimate, to two digits."""
    return figure(float(f"{value:.2g}"))


def percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 0.9995 else (1e3, "ms") if seconds >= 0.9995e-3 else (1e6, "µs")
    return f"{figure(seconds * scale)} {unit}"


def size(count: float) -> str:
    scale, unit = next(
        (pair for pair in ((1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB")) if abs(count) >= pair[0]), (1, "B")
    )
    return f"{figure(count / scale)} {unit}"


def plural(count: float, noun: str) -> str:
    shown = f"{count:,}" if isinstance(count, int) else figure(count)
    return f"{shown} {noun}{'' if shown == '1' else 'es' if noun.endswith(('ch', 'ss')) else 's'}"


def shape(sizes: tuple[int, ...]) -> str:
    return str(list(sizes))
