"""How every report and result is written as JSON."""

import msgspec


def encoded(document: object) -> bytes:
    """Return the document with indentation and a last newline."""
    return msgspec.json.format(msgspec.json.encode(document)) + b"\n"
