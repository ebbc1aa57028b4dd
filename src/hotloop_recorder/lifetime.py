"""Start the recorder with the process, follow forks, and end with the process or with the launcher."""

from __future__ import annotations

import _thread
import atexit
import contextlib
import faulthandler
import os
import sys
import time

from hotloop_recorder import guard, launcher, probes, prompts, workers
from hotloop_recorder.guard import real
from hotloop_recorder.pacer import BEAT_SECONDS, Pacer
from hotloop_recorder.recorder import Recorder
from hotloop_recorder.settings import WITNESS_VARIABLE, Settings
from hotloop_recorder.witness import edited, replies


def start() -> None:
    """Set up recording in this process, as the launcher asked. It runs before the script's first line."""
    settings = Settings.from_environment()
    if not os.path.isdir(settings.folder):
        return
    recorder = Recorder(settings)
    is_root = _claim_root(settings.folder)
    lifetime = _Lifetime(recorder, is_root)
    environments = probes.install(recorder)
    edited.install()

    def notify(kind: str, text: str) -> None:
        recorder.spool.write("guarded", kind=kind, text=text)

    if settings.notebook and is_root:
        from hotloop_recorder import notebook

        notebook.install(settings.notebook, settings.allow_shell, notify)
    if not settings.full:
        is_user_file = recorder.user_code.has_file
        guard.install(
            settings.folder,
            allow_shell=settings.allow_shell,
            is_user_file=is_user_file,
            notify=notify,
            allow_network=settings.allow_network,
            writable=settings.writable,
            scratch=settings.scratch,
        )
        prompts.install(recorder.spool)
        if os.name == "posix" and sys.stderr:  # on Windows it also reports exceptions that are handled
            faulthandler.enable(all_threads=False)  # a segfault then names its line
    replies.install(settings.folder)
    if WITNESS_VARIABLE in os.environ:  # a trial for `hotloop fix`, which takes no samples
        from hotloop_recorder.witness import session

        session.start(recorder, environments, is_root)
        return
    recorder.sampler.install()
    workers.install(recorder, lambda error: lifetime.pacer.finish("finished", error))
    lifetime.begin()
    atexit.register(lambda: lifetime.pacer.finish("finished", _uncaught_error()))
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lifetime.after_fork)


def _uncaught_error() -> BaseException | None:
    return getattr(sys, "last_value", None)


def _claim_root(folder: str) -> bool:
    """The first process of a run is the script itself, even after it calls `exec`."""
    path = os.path.join(folder, "root.pid")
    with contextlib.suppress(FileExistsError), open(path, "x") as file:
        file.write(str(os.getpid()))
    with open(path) as file:
        return file.read() == str(os.getpid())


class _Lifetime:
    def __init__(self, recorder: Recorder, is_root: bool) -> None:
        self._recorder = recorder
        self._is_root = is_root
        self._stop_file = os.path.join(recorder.settings.folder, "stop")
        self._abandoned_file = os.path.join(recorder.settings.folder, "abandoned")
        self._launcher_has_ended = launcher.watch(recorder.settings.launcher_pid)

    def begin(self) -> None:
        self.pacer = Pacer(self._recorder, self._is_root)
        self._recorder.announce(self._is_root)
        if self._is_root:
            self._recorder.sampler.start()
        # A bare thread: `threading.enumerate()` and `active_count()` stay as the script expects them.
        _thread.start_new_thread(self._beat, (os.getppid(),))

    def after_fork(self) -> None:
        self._is_root = False
        self.pacer.forget()
        self._recorder.restart()
        self.begin()

    def _beat(self, parent: int) -> None:
        recorder = self._recorder
        while True:
            time.sleep(BEAT_SECONDS)
            with recorder.shielded():
                if not recorder.settings.full and self._launcher_is_gone(parent):  # a real job goes on alone
                    self._abandon()
                if os.access(self._stop_file, os.F_OK):
                    self.pacer.finish("stopped", _uncaught_error())
                if recorder.look_for_environments and not self._is_root:
                    recorder.look_for_environments()
                self.pacer.beat()

    def _launcher_is_gone(self, parent: int) -> bool:
        if self._launcher_has_ended():
            return True
        # A killed launcher that nobody has reaped still answers, but the script has a new parent by then.
        return os.getppid() != parent if self._is_root else os.access(self._abandoned_file, os.F_OK)

    def _abandon(self) -> None:
        try:
            real.append(self._abandoned_file, b"")  # the kernel would hold an ordinary `open` for the launcher
            self.pacer.finish("stopped")
        finally:
            os._exit(1)
