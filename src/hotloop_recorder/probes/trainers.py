"""hotloop's own trainers. Their torch learner is seen by the torch probe."""

from __future__ import annotations

import sys
from time import perf_counter
from typing import Any

from hotloop_recorder.patching import Function, replace
from hotloop_recorder.probes.environments import LIBRARY_CONFIDENCE, Environments, Family, each_subclass

_CONFIDENCE = 2 * LIBRARY_CONFIDENCE  # so that the episodes of an evaluation are not counted as training


def attach(assembly: Any, environments: Environments) -> None:
    recorder, meter = environments.recorder, environments.recorder.meter
    recorder.has_learner = True

    def probe_envs(cls: Any) -> None:
        environments.probe_step(cls, "receive", Family(_describe, lambda envs: int(envs.count), _CONFIDENCE))
        replace(cls, "send", meter.timed("env"))

    class CompiledSteps:
        """Stands for the steps that one compiled call takes."""

        def __init__(self, envs: Any, steps: int) -> None:
            self.envs, self.steps = envs, steps * envs.count

        def announce(self) -> None:
            pass

    def collecting(collect: Function) -> Function:
        def wrapper(collector: Any, steps: int, *args: Any) -> None:
            if not collector.is_compiled:
                return collect(collector, steps, *args)  # type: ignore[no-any-return]
            CompiledSteps(collector.envs, steps).announce()
            start = perf_counter()
            collect(collector, steps, *args)
            meter.probes["env"].seconds += (perf_counter() - start) * collector.env_share
            return None

        return wrapper

    def updating(update: Function) -> Function:
        timed = meter.timed("update")(update)

        def wrapper(algorithm: Any, *args: Any) -> None:
            episodes = algorithm.collector.returns_since(seen.get(id(algorithm), algorithm.collector.episodes))
            seen[id(algorithm)] = algorithm.collector.episodes
            meter.episodes += len(episodes)
            meter.returns += sum(episodes)
            if type(algorithm.actors[0]).__name__ == "FusedModel":
                timed(algorithm, *args)
                meter.count_update(algorithm.updates_per_round)
            else:
                update(algorithm, *args)

        return wrapper

    seen: dict[int, int] = {}  # episodes, by run
    base = sys.modules["hotloop.train.envs.lanes"].Envs
    each_subclass(base, lambda cls: None if cls is base else probe_envs(cls))
    family = Family(lambda steps: _describe(steps.envs), lambda steps: int(steps.steps), _CONFIDENCE)
    environments.probe_step(CompiledSteps, "announce", family)
    replace(assembly.Collector, "collect", collecting)
    replace(assembly.Dqn, "finish", updating)
    replace(assembly.PolicyGradient, "update", updating)


def _describe(envs: Any) -> dict[str, Any]:
    return {"kind": "hotloop", "name": envs.name, "copies": envs.count, "actions": envs.task.action_count}
