"""`torch.compile` compiles every function that runs under it, and would take the recorder's for the script's."""

from __future__ import annotations

from typing import Any

from hotloop_recorder.recorder import Recorder


def attach(rules: Any, _recorder: Recorder) -> None:
    if hasattr(rules, "add"):  # it has moved from `skipfiles` to `trace_rules`
        rules.add("hotloop_recorder")  # to the folders that it skips
