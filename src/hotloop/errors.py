"""The errors that reach users as a short message, never as a traceback."""


class HotloopError(Exception):
    """Something went wrong during a run. The message names the cause and the way out."""

    exit_status = 1


class UsageError(HotloopError):
    """The input is bad: a missing file, a misspelt setting, a package that is not installed."""

    exit_status = 2
