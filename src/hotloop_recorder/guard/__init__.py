"""Keep a shortened run from changing the user's files or reaching other machines.

The script sees its own writes, renames and deletions, but they land in the run's folder.

- `view` finds what a path means to the script, and `overlay` changes that.
- `filesystem`, `modules`, `libraries` and `tensorflow_io` route Python's and the libraries' calls through the two.
- `audit` refuses the writes that slipped past, and `network` the connections to other machines.
- `commands` deals with child processes, `temporary` with temporary files, and `trackers` with experiment trackers.

Native code that none of these knows is left to the launcher: see `kernel`, `backup` and `connections` in
`hotloop.launch`.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable

from hotloop_recorder.guard import (
    audit,
    commands,
    filesystem,
    libraries,
    modules,
    network,
    temporary,
    tensorflow_io,
    trackers,
    windows,
)
from hotloop_recorder.guard.exempt import Exemptions
from hotloop_recorder.guard.journal import Journal
from hotloop_recorder.guard.layout import RunLayout
from hotloop_recorder.guard.overlay import Overlay
from hotloop_recorder.guard.view import FileView

_KERNEL_GUARDS = "HOTLOOP_KERNEL_GUARDS"  # the launcher sets it when the kernel refuses and names stray writes

_installed = False


def install(
    run_dir: str,
    *,
    allow_shell: bool,
    is_user_file: Callable[[str], bool],
    notify: Callable[[str, str], None],
    allow_network: bool = False,
    writable: Iterable[str] = (),
    scratch: str | None = None,
) -> None:
    """Guard this process and those it forks, for good. Every process of a run passes the same `run_dir`.

    Writes under `writable` are real, and so are those in `scratch`, the folder for temporary files.

    `notify(kind, text)` hears of each path that is "redirected", "deleted" or "refused", each "network" address that
    is refused, each "shell" command that is skipped (again as "shell-output" if the script uses its result), and each
    library whose writer stays "unredirected".
    """
    global _installed
    if _installed:
        return
    _installed = True

    layout = RunLayout.create(run_dir)
    exemptions = Exemptions(layout, [scratch, *writable] if scratch else writable)
    view = FileView(layout, Journal(layout.journal), exemptions)
    overlay = Overlay(view, notify)

    sys.dont_write_bytecode = True  # the import system writes natively, beside the user's files
    windows.install()
    filesystem.install(overlay)
    if scratch:
        temporary.install(scratch, is_user_file)
    modules.install(view)
    libraries.install(overlay)
    tensorflow_io.install(overlay)
    commands.install(overlay, allow_shell=allow_shell, is_user_file=is_user_file, scratch=scratch)
    trackers.install(layout.trackers)
    if not allow_network:
        network.install(notify)
    if _KERNEL_GUARDS not in os.environ:  # the hook slows `id`, and with it `deepcopy`, so it is used only where needed
        audit.install(exemptions, notify)
