"""What an exit status means. It is read from tables, since a recording may come from another system."""

_OUT_OF_MEMORY = "SIGKILL, which often means that memory ran out"
# Those that have one number on every Unix
_SIGNALS = {1: "SIGHUP", 3: "SIGQUIT", 4: "SIGILL", 6: "SIGABRT", 8: "SIGFPE", 9: _OUT_OF_MEMORY, 11: "SIGSEGV"}
_SIGNALS |= {13: "SIGPIPE", 14: "SIGALRM"}
_WINDOWS_FAULTS = {0xC0000005: "an access violation", 0xC00000FD: "a stack overflow", 0xC0000409: "an abort"}

INTERRUPTED = (-2, -15, 0xC000013A)  # SIGINT, SIGTERM, and Ctrl-C on Windows


def exit_in_words(status: int) -> str:
    """Return words that follow "the script", such as `was killed by SIGSEGV`."""
    if status < 0:
        return f"was killed by {_SIGNALS.get(-status, f'signal {-status}')}"
    return f"was ended by {_WINDOWS_FAULTS[status]}" if status in _WINDOWS_FAULTS else f"exited with status {status}"
