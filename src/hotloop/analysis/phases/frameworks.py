"""Give a phase to time inside a framework's own training loop. No framework is known by name.

The call tree says which side of the loop a function is on: one that steps collects, and one that computes gradients
learns. A job that such a function hands out is acting or `forward` if it runs a network. Otherwise the words of its
name and file decide.
"""

from hotloop.analysis.call_tree import CallNode
from hotloop.analysis.names import is_plumbing, words_in, words_of_file
from hotloop.recording.events import Frame
from hotloop.recording.model import Stack

STEPPING_WORDS = frozenset({"step", "reset", "send", "recv"})

# The first phase that shares a word with the name wins.
_WORDS_OF_PHASE = {
    "other": {"mode"},  # switching the networks between training and evaluation
    "checkpoint": {"checkpoint", "save"},
    "logging": {
        *("log", "logs", "logger", "loggers", "logging"),
        *("metric", "metrics", "stats", "statistics", "progress"),
    },
    "optimizer": {"polyak", "lagged", "sync", "scheduler", "schedulers", "rate", "gradients", "zero"},
    "forward": {"loss", "advantage", "advantages", "returns", "gae", "nstep"},
    "preprocess": {"preprocess", "preprocessing", "obs", "obss"},
    "replay": {
        *("buffer", "buffers", "replay", "storage", "storages", "store"),
        *("dataloader", "dataset", "fetchers", "sampler", "samplers", "transfer"),
    },
    "act": {"action", "actions", "exploration", "noise", "distribution", "distributions"},
    "env": {"env", "envs", "venvs"},
}
# What the words mean on the side of the loop that learns, where nothing is observed or chosen.
_WHILE_LEARNING = {"preprocess": "replay", "act": "forward", "env": "replay"}


def phase_in_framework(stack: Stack, nodes: list[CallNode], depth: int) -> str:
    """Return the phase of a stack whose innermost frame of the training loop is a library's, at `depth`."""
    loop, job = nodes[depth], stack[depth + 1 :]
    collects, learns = loop.steps and not loop.learns, loop.learns and not loop.steps
    if collects and not loop.runs_network and words_in(stack[depth].function) & STEPPING_WORDS:
        return "env"  # a wrapper of the framework's own
    if job and nodes[depth + 1].runs_network:
        return "act" if collects else "forward"
    named = _phase_by_name(job) or _phase_by_words(words_in(stack[depth].function))
    if learns:
        return _WHILE_LEARNING.get(named, named) if named else "forward"
    return named or ("replay" if collects else "other")  # a collector's own work is packing transitions


def _phase_by_name(frames: tuple[Frame, ...]) -> str | None:
    """Go by the outermost function whose name or file gives a hint."""
    for frame in frames:
        hint = _phase_by_words(words_in(frame.function)) or _phase_by_words(words_of_file(frame))
        if hint and not is_plumbing(frame):
            return hint
    return None


def _phase_by_words(words: frozenset[str]) -> str | None:
    if "prob" in words:  # `log_prob` logs nothing
        return "act"
    return next((phase for phase, known in _WORDS_OF_PHASE.items() if words & known), None)
