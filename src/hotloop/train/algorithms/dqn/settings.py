"""DQN's settings."""

from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from hotloop.train.settings.common import Count, Fraction, PositiveCount
from hotloop.train.settings.off_policy import ReplaySettings


class DqnSettings(ReplaySettings, frozen=True, kw_only=True):
    """What DQN takes, beyond the replay's settings."""

    FIXED_IN_A_RUN: ClassVar = (*ReplaySettings.FIXED_IN_A_RUN, "joint_actions", "team_reward")

    algorithm: Literal["dqn"] = "dqn"
    batch_size: PositiveCount = 32
    train_freq: PositiveCount = 4
    target_update_interval: PositiveCount = 10_000
    """Environment steps between updates of the target network."""
    round_target_interval: bool = True
    """Round that interval down to a multiple of `n_envs`, and to at least `n_envs`, as Stable-Baselines3 does."""
    target_update_episodes: Count = 0
    """Unless 0, episodes between them instead."""
    tau: Annotated[float, Meta(gt=0, le=1)] = 1.0
    """How far each of those moves it towards the online network; 1 is a copy."""
    loss: Literal["huber", "mse"] = "huber"
    """The penalty on the TD error."""
    untaken_actions: Literal["ignored", "unchanged", "target"] = "ignored"
    """Otherwise the loss is a mean over the whole Q-row, whose other entries have no error or the target network's."""
    double_q: bool = False
    """Double DQN: the online network picks the next action and the target network values it."""
    n_steps: PositiveCount = 1
    """Rewards summed before bootstrapping."""
    exploration_initial_eps: Fraction = 1.0
    """The chance of a random action at the start."""
    exploration_final_eps: Fraction = 0.05
    """The chance that it falls to."""
    exploration_fraction: Fraction = 0.1
    """The share of the run over which it falls."""
    exploration_episodes: Count = 0
    """Unless 0, the episodes over which it falls instead."""
    exploration_decay: Annotated[float, Meta(gt=0, le=1)] = 1.0
    """Unless 1, it is instead multiplied by this after each episode."""
    joint_actions: bool = False
    """Each of several agents values the joint actions, and plays its part of the best."""
    team_reward: bool = False
    """Each of several agents learns from the sum of their rewards, up to the episode's end."""
    cuda_graph: bool | None = None
    """Capture the update as a CUDA graph, once it has matched the plain update. Unset, hotloop's own networks do."""

    @property
    def steps_between_target_updates(self) -> int:
        if not self.round_target_interval:
            return self.target_update_interval
        return max(1, self.target_update_interval // self.n_envs) * self.n_envs

    @property
    def team_rules(self) -> tuple[bool, bool]:
        return self.joint_actions, self.team_reward

    @property
    def uses_cuda_graph(self) -> bool:
        return self.network is None if self.cuda_graph is None else self.cuda_graph
