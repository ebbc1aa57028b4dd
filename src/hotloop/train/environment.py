"""A Gymnasium environment as the trainers see it: checked float32 features in, action indices out."""

import math
import re
import warnings
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import find_highest_version, get_env_id, parse_env_id

from hotloop.errors import HotloopError, UsageError
from hotloop.train import encoders
from hotloop.train.arrays import Floats
from hotloop.train.jit import kernel


class Environment:
    def __init__(self, env_id: str, env_kwargs: dict[str, Any]) -> None:
        self.id = env_id
        self.gymnasium_env = _make(env_id, env_kwargs)
        actions = self.gymnasium_env.action_space
        try:
            if not isinstance(actions, spaces.Discrete):
                raise UsageError(
                    f"DQN needs Discrete actions, and {env_id} has {type(actions).__name__} actions. "
                    "Choose another env, or register it with a wrapper that makes them Discrete."
                )
            self.encoder = encoder_for(self.gymnasium_env.observation_space)
        except UsageError:
            self.close()
            raise
        self.action_count = int(actions.n)
        self.first_action = int(actions.start)
        _all_finite(np.zeros(1, np.float32))  # compile now, before any clock starts

    def reset(self, seed: int | None = None) -> Floats:
        observation, _ = self.gymnasium_env.reset(seed=seed)
        return self._features(observation)

    def step(self, action_index: int) -> tuple[Floats, float, bool, bool]:
        """The next features, the reward, and whether the episode terminated or was truncated."""
        observation, raw_reward, terminated, truncated, _ = self.gymnasium_env.step(action_index + self.first_action)
        reward = float(raw_reward)
        if not math.isfinite(reward):
            raise HotloopError(f"{self.id} gave a reward of {reward}. Mend the environment's `step`.")
        return self._features(observation), reward, terminated, truncated

    def close(self) -> None:
        self.gymnasium_env.close()

    def _features(self, observation: Any) -> Floats:
        features = encoders.encode(self.encoder, observation)
        if not _all_finite(features):
            raise HotloopError(f"{self.id} gave an observation with NaN or infinity in it. Mend the environment.")
        return features


@kernel
def _all_finite(values: Floats) -> bool:
    finite = True
    for index in range(values.size):
        finite &= math.isfinite(values[index])
    return finite


def encoder_for(space: spaces.Space[Any]) -> encoders.Encoder:
    match space:
        case spaces.Box() | spaces.MultiBinary():
            return encoders.BoxEncoder(math.prod(space.shape))
        case spaces.Discrete():
            return encoders.DiscreteEncoder(int(space.n), int(space.start))
        case spaces.MultiDiscrete():
            ranges = zip(space.nvec.ravel().tolist(), space.start.ravel().tolist(), strict=True)
            return encoders.MultiDiscreteEncoder(tuple(encoders.DiscreteEncoder(*each) for each in ranges))
        case spaces.Tuple():
            return encoders.TupleEncoder(tuple(map(encoder_for, space.spaces)))
        case spaces.Dict():
            return encoders.DictEncoder(tuple((key, encoder_for(part)) for key, part in space.spaces.items()))
    raise UsageError(
        f"A network cannot take {type(space).__name__} observations. "
        "Wrap the environment so that it gives Box, Discrete, MultiDiscrete, MultiBinary, Tuple or Dict ones."
    )


def _make(env_id: str, env_kwargs: dict[str, Any]) -> gymnasium.Env[Any, Any]:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*is out of date")  # an old version that still exists was asked for
            return gymnasium.make(env_id, **env_kwargs)
    except gymnasium.error.DeprecatedEnv:
        namespace, name, _ = parse_env_id(env_id.rpartition(":")[2])
        newest = get_env_id(namespace, name, find_highest_version(namespace, name))
        raise UsageError(f"Gymnasium has retired {env_id}. Use {newest}: --set env={newest}") from None
    except gymnasium.error.DependencyNotInstalled as error:
        advice = 'Run: pip install "gymnasium[box2d]"' if "box2d" in str(error).lower() else error
        raise UsageError(f"{env_id} needs a package that is not installed. {advice}") from None
    except gymnasium.error.UnregisteredEnv as error:
        if game := re.search(r"(\w+)Deterministic-v[04]$", env_id):
            raise UsageError(
                f"ale-py has retired {env_id}. Use --set env=ale_py:ALE/{game[1]}-v5 "
                "--set env_kwargs={repeat_action_probability=0}"
            ) from None
        raise UsageError(f"{error} If a package registers it, set env=PACKAGE:{env_id.rpartition(':')[2]}") from None
    except (gymnasium.error.Error, ImportError) as error:
        raise UsageError(f"Cannot make the environment {env_id!r}: {error}") from None
    except (TypeError, ValueError, LookupError, AssertionError) as error:
        if not env_kwargs and env_id.count(":") < 2 and not env_id.startswith((":", ".")):
            raise  # a fault in the environment's own code, whose traceback its author needs
        raise UsageError(f"Cannot make the environment {env_id!r}: {error}. Check env and env_kwargs.") from None
