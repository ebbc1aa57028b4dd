"""PettingZoo. A step is one joint move in a parallel environment, and one agent's move in a turn-based one."""

from __future__ import annotations

from typing import Any

from hotloop_recorder.patching import replace
from hotloop_recorder.probes.environments import Environments, Family, defines, each_subclass


def attach(module: Any, environments: Environments) -> None:
    family = Family(lambda env: {"kind": "pettingzoo", "name": str(env)})

    def visit(cls: Any) -> None:
        environments.probe_class(cls, family)
        if defines(cls, "last"):
            replace(cls, "last", environments.recorder.meter.timed("env"))

    each_subclass(module.AECEnv, visit)
    each_subclass(module.ParallelEnv, visit)
