"""Start a script under the recorder, confined as far as this system's kernel allows."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from hotloop.launch import places
from hotloop.launch.connections import ConnectionGuard
from hotloop.launch.job import Job
from hotloop.launch.kernel import landlock, seccomp
from hotloop.launch.kernel.policy import CallPolicy
from hotloop.launch.process_tree import ProcessTree
from hotloop.launch.variables import variables_for
from hotloop.recording.events import Guarded

_MARKER = "HOTLOOP_RUN"  # inherited by every process of the run, which is how a daemon among them is found
_KERNEL_GUARDS = "HOTLOOP_KERNEL_GUARDS"  # tells the recorder's guard that it needs no audit hook


def kernel_guards_files(job: Job) -> bool:
    """Say whether Landlock will confine the job. It binds every child too, so it cannot go with --allow-shell."""
    return not job.full and not job.allow_shell and landlock.is_available()


class ScriptProcess:
    """A running script. `folder` is its run's folder, and `options` go to `subprocess.Popen`."""

    def __init__(self, job: Job, folder: Path, started: float, **options: Any) -> None:
        variables = {**variables_for(job, folder, started), _MARKER: str(folder)}
        writable = places.writable_for_native_code(job, folder) if kernel_guards_files(job) else None
        allows_network = job.full or job.permissions.allow_network
        self._policy = CallPolicy(writable, allows_network)
        self._connections: ConnectionGuard | None = None

        # The kernel restricts only the thread that asks, and its children. So the script gets a thread to start it.
        with ThreadPoolExecutor(max_workers=1) as restricted:
            listener = restricted.submit(self._restrict_this_thread, writable).result()
            if listener is not None:
                threading.Thread(target=seccomp.serve, args=(listener, self._policy.allows), daemon=True).start()
                if writable is not None:
                    variables[_KERNEL_GUARDS] = "1"
            elif not allows_network:
                self._connections = ConnectionGuard()
                variables |= self._connections.variables
            starting = restricted.submit(lambda: subprocess.Popen(job.command, env=variables, **options))
            self.process: subprocess.Popen[bytes] = starting.result()
        self.processes = ProcessTree(self.process, (_MARKER, str(folder)))
        if self._connections:
            self._connections.watch(self.process.pid)

    @property
    def refusals(self) -> list[Guarded]:
        """The writes and connections of native code that have been refused so far."""
        return [*self._policy.refusals, *(self._connections.refusals if self._connections else ())]

    def kill(self) -> None:
        """End the script and every process that it started."""
        self.processes.kill()
        if self._connections:
            self._connections.close()

    def _restrict_this_thread(self, writable: list[Path] | None) -> int | None:
        if writable is not None:
            landlock.restrict_writes(writable)
        if sys.platform == "linux" and self._policy.watched_calls:
            return seccomp.watch(self._policy.watched_calls)
        return None
