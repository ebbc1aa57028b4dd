"""Stable-Baselines3's own vector environments. Its learning is seen by the torch probe."""

from __future__ import annotations

from typing import Any

from hotloop_recorder.probes.environments import Environments, Family, each_subclass
from hotloop_recorder.probes.gym import describe_vector


def attach(module: Any, environments: Environments) -> None:
    family = Family(describe_vector, lambda env: int(env.num_envs))
    each_subclass(module.VecEnv, lambda cls: environments.probe_class(cls, family))
