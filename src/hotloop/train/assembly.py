"""Make the parts of a run from its settings."""

import dataclasses
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from typing import Any, NamedTuple, Protocol

import msgspec
import numpy as np
import psutil
from threadpoolctl import threadpool_limits

from hotloop import machine
from hotloop.errors import UsageError
from hotloop.train.arrays import Arrays, prefixed
from hotloop.train.checkpoint import Saved, Stateful
from hotloop.train.collector import Collector
from hotloop.train.dqn import Dqn
from hotloop.train.encoders import ImageEncoder, holds_bytes
from hotloop.train.envs import grid_world, open_envs
from hotloop.train.envs.lanes import Task
from hotloop.train.envs.spaces import is_picture
from hotloop.train.evaluation import BestPolicy
from hotloop.train.factories import require_factory
from hotloop.train.learners import Model, make_dqn_learner, make_model
from hotloop.train.network import Network
from hotloop.train.placement import Placement, cores_for, place
from hotloop.train.policy import FORMAT, PolicyHeader, agent_name
from hotloop.train.policy_gradient import PolicyGradient, objectives
from hotloop.train.progress import Progress
from hotloop.train.replay import Replay, ReplayShape
from hotloop.train.settings import NAMED_CNNS, AnySettings, DqnSettings

_CHUNK_ROWS = 132  # of a policy gradient's batch at a time: whole tiles, and room for the usual 128
_COUNTERS = ("steps", "updates", "evaluated_step")


class Algorithm(Stateful, Protocol):
    @property
    def actors(self) -> Sequence[Model]:
        """Each agent's."""

    def run_round(self, helped: bool) -> None:
        """Collect, update, and count both in the run's progress. If `helped`, it may use further cores."""

    def take_metrics(self) -> dict[str, float]:
        """Under Stable-Baselines3's names."""

    def close(self) -> None: ...


class Seeds(NamedTuple):
    envs: int
    actions: int
    weights: int
    sampling: int
    selection: int
    final: int


@dataclasses.dataclass
class Trainer:
    settings: AnySettings
    seeds: Seeds
    header: PolicyHeader
    placement: Placement
    collector: Collector
    algorithm: Algorithm
    best: BestPolicy
    progress: Progress

    @property
    def has_reached_its_score(self) -> bool:
        score, goal = self.best.mean_return, self.settings.stop_at_return
        return score is not None and goal is not None and score >= goal

    def weights(self) -> Arrays:
        if not self.header.by_agent:
            return self.algorithm.actors[0].weights()
        parts = (prefixed(agent_name(agent), actor.weights()) for agent, actor in enumerate(self.algorithm.actors))
        return {name: array for part in parts for name, array in part.items()}

    def state(self) -> Arrays:
        state = prefixed("progress", self._counters()) | prefixed("best", self.best.state())
        return state | prefixed("algorithm", self.algorithm.state()) | prefixed("collector", self.collector.state())

    def restore(self, saved: Saved) -> str | None:
        """Returns the reason, if the run will not go on exactly as an unbroken one."""
        for name, value in saved.under("progress").fill(self._counters()).items():
            saved.require(0 <= value < 2**62)
            setattr(self.progress, name, value.item())
        self.best.restore(saved.under("best"), like=self.weights())
        self.algorithm.restore(saved.under("algorithm"))
        return self.collector.restore(saved.under("collector"))

    def _counters(self) -> Arrays:
        counts = {name: np.array(getattr(self.progress, name), np.int64) for name in _COUNTERS}
        return counts | {"seconds": np.array(self.progress.seconds)}


def assemble(settings: AnySettings, stack: ExitStack) -> Trainer:
    seeds = Seeds(*np.random.SeedSequence(settings.seed).generate_state(len(Seeds._fields)).tolist())
    envs = stack.enter_context(closing(open_envs(settings, cores_for(settings), seeds.envs)))
    task = envs.task
    if task.agents > 1 and not isinstance(settings, DqnSettings):
        raise UsageError(f"{settings.algorithm} trains one agent, and {settings.env} has {task.agents}. Use dqn.")
    header = _describe_policy(settings, task)
    factory = None if settings.network is None else require_factory(settings.network)
    network = header.describe_network(factory)
    batch_size = settings.batch_size if isinstance(settings, DqnSettings) else objectives(settings)[0].batch_size
    placement = place(settings, update_flops=4 * batch_size * network.forward_flops)
    stack.enter_context(threadpool_limits(1, user_api="blas"))
    if placement.learner == "torch":
        from hotloop.train.learners.torch.model import own_globals

        stack.enter_context(own_globals(placement.device, placement.torch_threads, seeds.weights))

    rows = batch_size if isinstance(settings, DqnSettings) else _CHUNK_ROWS
    replays = _make_replays(settings, task, network, rows)
    progress = Progress()

    def new_model(shape: Network, number: int, orthogonal_gain: float | None = None) -> Model:
        weights = None if factory else shape.initial_weights(seeds.weights + number, orthogonal_gain)
        return make_model(settings, placement, shape, weights, rows, seeds.weights + number)

    algorithm: Algorithm
    if isinstance(settings, DqnSettings):
        models = [new_model(network, agent) for agent in range(task.agents)]
        learners = [
            make_dqn_learner(settings, models[agent], replays[agent], seeds.sampling + agent)
            for agent in range(task.agents)
        ]
        collector = Collector(envs, models, replays, settings.clip_rewards, seeds.actions)
        algorithm = Dqn(settings, collector, learners, progress, placement.cores)
    else:
        policy = new_model(network, 0, 0.01 if settings.ortho_init else None)
        value = new_model(dataclasses.replace(network, outputs=1), 1, 1.0 if settings.ortho_init else None)
        collector = Collector(envs, [policy], replays, settings.clip_rewards, seeds.actions)
        algorithm = PolicyGradient(settings, collector, policy, value, progress, seeds.sampling)
    stack.callback(algorithm.close)
    return Trainer(settings, seeds, header, placement, collector, algorithm, BestPolicy(header, factory), progress)


def _describe_policy(settings: AnySettings, task: Task) -> PolicyHeader:
    cnn = settings.cnn
    if cnn == "auto":
        cnn = "dqn2015" if isinstance(task.encoder, ImageEncoder) and is_picture(task.encoder) else "none"
    convolutions = NAMED_CNNS[cnn] if isinstance(cnn, str) else cnn
    if convolutions and not isinstance(task.encoder, ImageEncoder):
        raise UsageError(f"Convolutions need images, and {settings.env} has none. Set cnn=none.")
    if settings.dropout and not convolutions:
        raise UsageError("dropout follows each convolution, and this network has none. Set cnn, or dropout=0.")
    env_kwargs: dict[str, Any] = {}
    for name, value in settings.env_kwargs.items():
        with suppress(TypeError):  # a Python object, which no file can hold
            env_kwargs[name] = msgspec.to_builtins(value, str_keys=True)
    return PolicyHeader(
        FORMAT, settings.env, task.encoder, (task.encoder.size, *settings.net_arch, task.action_count),
        settings.activation, task.first_action, env_kwargs, convolutions, settings.dropout, settings.network,
        task.agents, settings.env == grid_world.NAME, task.joint_actions, settings.eval_eps,
    )  # fmt: skip


def _make_replays(settings: AnySettings, task: Task, network: Network, rows: int) -> list[Replay]:
    """Memory is only committed as a replay fills, so without these checks the run would be killed hours in."""
    is_dqn = isinstance(settings, DqnSettings)
    capacity = settings.buffer_size if isinstance(settings, DqnSettings) else settings.rollout_size
    name = "buffer_size" if is_dqn else "n_steps times n_envs"
    shape = ReplayShape(capacity, settings.n_envs, task.encoder.size, holds_bytes(task.encoder), task.stack, not is_dqn)

    available = min(psutil.virtual_memory().available, machine.memory_bytes() - psutil.Process().memory_info().rss)
    values = task.encoder.size + sum(layer.positions * (layer.channels + 32) for layer in network.layers)
    # Sixteen copies cover two networks, the gradient, three moments, their places, the best policy and a checkpoint.
    learner_bytes = task.agents * 4 * (16 * network.parameter_count + 4 * rows * values)
    if learner_bytes > available:
        raise UsageError(
            f"The network and its batch need {learner_bytes / 1e9:,.1f} GB, and {available / 1e9:,.1f} GB is free. "
            "Lower net_arch or batch_size."
        )
    filled = shape._replace(capacity=min(capacity, settings.steps)) if is_dqn else shape
    needed = task.agents * filled.bytes * (1 if is_dqn else 2)
    if needed > available - learner_bytes:
        raise UsageError(
            f"A replay of {filled.capacity:,} transitions needs {needed / 1e9:,.1f} GB, and {available / 1e9:,.1f} GB "
            f"is free. Lower {name} to well under {filled.capacity * (available - learner_bytes) // needed:,}."
        )
    try:
        return [Replay(shape) for _ in range(task.agents)]
    except (MemoryError, ValueError):
        raise UsageError(f"There is no room to reserve a replay of {capacity:,} transitions. Lower {name}.") from None
