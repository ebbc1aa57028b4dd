"""Say what hotloop redirected, refused or skipped in order to protect the user's files and accounts."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from hotloop.recording.events import Guarded
from hotloop.text import listed

_MOST_NAMES = 3
_LONGEST_NAME = 120

# By the kind of event. In each sentence, {names} stands for the texts of the events of that kind.
_SENTENCES = {
    "redirected": "What the script wrote ({names}) went to {outputs}.",
    "deleted": "The script deleted {names}, but only in its own view.",
    "refused": "A write to {names} could not be redirected, so it was refused. Use --allow-write PATH to allow it.",
    "network": "A connection to {names} was refused. Use --allow-network to allow it.",
    "connected": "Native code connected to {names}, so hotloop ended the script. Use --allow-network to allow it.",
    "shell": "Skipped the shell command {names}. Use --allow-shell to run it.",
    "shell-output": (
        "The script used the result of {names}, which was skipped and gave no output and status 0. "
        "So it may not have run as it really does."
    ),
    "unredirected": "This version of {names} writes in a way that hotloop cannot redirect.",
    "changed": "Changed during the run, by a writer that hotloop cannot redirect or by another program: {names}.",
    "backup": "The earlier versions are in {names}.",
}
_ABOUT_PATHS = ("redirected", "deleted", "refused", "changed", "backup")
# Importing Matplotlib writes these on a computer that has not drawn before. They are none of the script's results.
_FONT_CACHE = re.compile(r"[/\\](fontconfig[/\\][\w-]+\.cache-|\.?matplotlib[/\\]fontlist-)")


def protection_notes(events: Iterable[Guarded], outputs: Path | None, short: Callable[[str], str]) -> Iterator[str]:
    """Yield a sentence for each kind of event. `short` shortens a path for the reader.

    `outputs` is where the redirected writes went, or None if they were thrown away and need no mention.
    """
    events = [event for event in events if not _FONT_CACHE.search(event.text)]
    for kind, sentence in _SENTENCES.items():
        texts = dict.fromkeys(event.text for event in events if event.kind == kind)
        if texts and (outputs or kind not in ("redirected", "deleted")):
            names = [short(text) if kind in _ABOUT_PATHS else text[:_LONGEST_NAME] for text in texts]
            yield sentence.format(names=listed(names, _MOST_NAMES), outputs=outputs and short(str(outputs)))
