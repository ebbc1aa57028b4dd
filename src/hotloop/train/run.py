"""Put a run together from its settings, carry it out, and measure the policy that it chose."""

import statistics
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np
import psutil

from hotloop import machine
from hotloop.errors import HotloopError, UsageError
from hotloop.train.collector import GymnasiumCollector
from hotloop.train.dqn import DqnDriver
from hotloop.train.environment import Environment
from hotloop.train.evaluation import BestPolicy, play_episodes
from hotloop.train.interrupt import deferred_interrupt
from hotloop.train.learners import learner_name, limited_threads, make_dqn_learner
from hotloop.train.network import Network
from hotloop.train.policy import FORMAT as POLICY_FORMAT
from hotloop.train.policy import Policy, PolicyHeader
from hotloop.train.progress import Display
from hotloop.train.replay import Replay
from hotloop.train.run_folder import POLICY_FILE, RESULT_FILE, RunFolder, write_atomically
from hotloop.train.settings import DqnSettings
from hotloop.train.settings_file import format_settings

RESULT_FORMAT = 1


@dataclass(frozen=True)
class Result:
    policy: Policy
    """The best policy of the run."""
    ended: Literal["finished", "interrupted"]
    env: str
    learner: str
    seed: int
    steps: int
    updates: int
    episodes: int
    seconds: float
    """Training alone: no start-up, compiling, evaluation or saving."""
    steps_per_second: float
    best_step: int
    """When `policy` was taken."""
    eval_return: float | None
    """The policy's mean return on fresh episodes, which had no part in choosing it."""
    eval_return_std: float | None
    eval_episodes: int
    out: str | None

    def to_json(self) -> bytes:
        figures = {field.name: getattr(self, field.name) for field in fields(self) if field.name != "policy"}
        return msgspec.json.format(msgspec.json.encode({"format": RESULT_FORMAT, **figures})) + b"\n"


def run_training(settings: DqnSettings, folder: RunFolder | None, display: Display) -> Result:
    seeds = np.random.SeedSequence(settings.seed).generate_state(5).tolist()
    weights_seed, sampling_seed, collection_seed, selection_seed, final_seed = seeds

    with ExitStack() as stack:
        display.announce("compiling, which is slow only the first time")
        env = stack.enter_context(closing(Environment(settings.env, settings.env_kwargs)))
        evaluation_env = stack.enter_context(closing(Environment(settings.env, settings.env_kwargs)))
        widths = (env.encoder.size, *settings.net_arch, env.action_count)
        header = PolicyHeader(POLICY_FORMAT, settings.env, env.encoder, widths, settings.activation, env.first_action)
        capacity = min(settings.buffer_size, settings.steps)
        _check_memory(header.network, settings.batch_size, capacity)
        replay = Replay(capacity, env.encoder.size)
        parameters = header.network.initial_parameters(np.random.default_rng(weights_seed))
        learner = make_dqn_learner(settings, header.network, parameters, replay, np.random.default_rng(sampling_seed))
        collector = GymnasiumCollector(env, replay, learner.best_action, collection_seed)

        stack.enter_context(limited_threads(settings))
        interrupt = stack.enter_context(deferred_interrupt())
        best = BestPolicy(header, None if folder is None else stack.enter_context(_claimed(folder, settings)))

        driver = DqnDriver(settings, collector, learner, evaluation_env, selection_seed, best, display, interrupt)
        driver.train()

        display.announce("playing fresh episodes")
        assert best.parameters is not None
        learner.set_parameters(best.parameters)
        returns = play_episodes(
            evaluation_env, learner.best_action, settings.final_eval_episodes, final_seed, interrupt
        )

    result = Result(
        policy=best.policy,
        ended="interrupted" if interrupt.requested else "finished",
        env=settings.env,
        learner=learner_name(settings),
        seed=settings.seed,
        steps=driver.progress.steps,
        updates=driver.progress.updates,
        episodes=driver.progress.episodes,
        seconds=driver.progress.seconds,
        steps_per_second=driver.progress.steps_per_second,
        best_step=best.step,
        eval_return=statistics.fmean(returns) if returns else None,
        eval_return_std=statistics.pstdev(returns) if returns else None,
        eval_episodes=len(returns or ()),
        out=None if folder is None else str(folder.path),
    )
    if folder is not None:
        write_atomically(folder.path / RESULT_FILE, result.to_json())
    return result


def _check_memory(network: Network, batch_size: int, capacity: int) -> None:
    """Memory is only committed as the replay fills, so without this the run would be killed hours in."""
    available = min(psutil.virtual_memory().available, machine.memory_bytes() - psutil.Process().memory_info().rss)
    # Eight copies cover the two networks, the gradient, three moments, the best policy and its candidate.
    learner_bytes = 4 * (8 * network.parameter_count + 2 * batch_size * (sum(network.widths) + 64))
    if learner_bytes > available:
        raise UsageError(
            f"The network and its batch need {learner_bytes / 1e9:,.1f} GB, and {available / 1e9:,.1f} GB is free. "
            "Lower net_arch or batch_size."
        )
    transition_bytes = Replay.bytes_per_transition(network.widths[0])
    fitting = (available - learner_bytes) // transition_bytes
    if capacity > fitting:
        raise UsageError(
            f"A replay of {capacity:,} transitions needs {capacity * transition_bytes / 1e9:,.1f} GB, and "
            f"{available / 1e9:,.1f} GB is free. Lower buffer_size to well under {fitting:,}."
        )


@contextmanager
def _claimed(folder: RunFolder, settings: DqnSettings) -> Iterator[Path]:
    """Yields the policy's path. A failed run says where its policy is, or gives the folder back if there is none."""
    folder.claim(format_settings(settings))
    policy_path = folder.path / POLICY_FILE
    try:
        yield policy_path
    except HotloopError as error:
        if policy_path.exists():
            raise HotloopError(f"{error} The best policy up to then is in {folder.path}.") from None
        raise
    finally:
        if not policy_path.exists():
            folder.release()
