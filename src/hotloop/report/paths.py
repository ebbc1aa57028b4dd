"""Name a file as the user would type it."""

import os


def short(path: str | os.PathLike[str], start: str = os.curdir) -> str:
    """Return the path from the folder `start`, if it is under that."""
    try:
        relative = os.path.relpath(path, start)
    except ValueError:  # another drive
        return str(path)
    return str(path) if relative.startswith(os.pardir) else relative
