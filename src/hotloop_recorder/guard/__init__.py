"""Keeps a shortened run from changing the user's files.

The script sees its own writes, renames and deletions, but they land in the run's folder. `view` finds what a path
means to the script and `overlay` changes it; `filesystem`, `modules`, `libraries` and `tensorflow_io` route Python's
and the libraries' calls through the two; `audit` refuses what slipped past; `commands` and `trackers` deal with
child processes and with uploads.
"""

from __future__ import annotations

from collections.abc import Callable

from hotloop_recorder.guard import audit, commands, filesystem, libraries, modules, tensorflow_io, trackers, windows
from hotloop_recorder.guard.exempt import Exemptions
from hotloop_recorder.guard.journal import Journal
from hotloop_recorder.guard.layout import Layout
from hotloop_recorder.guard.overlay import Overlay
from hotloop_recorder.guard.view import View

_installed = False


def install(
    run_dir: str, *, allow_shell: bool, is_user_file: Callable[[str], bool], notify: Callable[[str, str], None]
) -> None:
    """Guard this process and those it forks, for good. Every process of a run passes the same `run_dir`.

    `notify(kind, text)` hears of each path that is "redirected", "deleted" or "refused", and of each "shell" command
    that is skipped.
    """
    global _installed
    if _installed:
        return
    _installed = True

    layout = Layout.create(run_dir)
    journal = Journal(layout.journal)
    exemptions = Exemptions(layout, journal)
    view = View(layout, journal, exemptions)
    overlay = Overlay(view, notify)

    windows.install()
    filesystem.install(overlay)
    modules.install(view)
    libraries.install(overlay)
    tensorflow_io.install(overlay)
    commands.install(overlay, allow_shell=allow_shell, is_user_file=is_user_file)
    trackers.install(layout.trackers)
    audit.install(exemptions, notify)
