"""How every report is written as JSON."""

from typing import Any

import msgspec


def encoded(document: dict[str, Any]) -> bytes:
    """Return the document with indentation and a last newline."""
    return msgspec.json.format(msgspec.json.encode(document)) + b"\n"
