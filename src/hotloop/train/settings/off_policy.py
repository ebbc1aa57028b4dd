"""The settings that the algorithms with a replay buffer share."""

from typing import Annotated, ClassVar

from msgspec import Meta

from hotloop.train.settings.common import CommonSettings, Count, NonNegative, PositiveCount


class ReplaySettings(CommonSettings, frozen=True, kw_only=True):
    """What DQN, SAC, TD3 and DDPG all take, beyond the common settings."""

    FIXED_IN_A_RUN: ClassVar = (*CommonSettings.FIXED_IN_A_RUN, "buffer_size")

    batch_size: PositiveCount = 256
    """Transitions in one update."""
    buffer_size: PositiveCount = 1_000_000
    """Transitions that the replay holds."""
    learning_starts: Count = 100
    """Random steps before the first update."""
    train_freq: PositiveCount = 1
    """Steps of each environment between rounds of updates."""
    gradient_steps: Annotated[int, Meta(ge=-1)] = 1
    """Updates in a round; -1 is one for each step collected."""

    @property
    def rows_per_update(self) -> int:
        return self.batch_size

    @property
    def updates_per_round(self) -> int:
        """The updates that each agent makes after `train_freq` steps."""
        return self.train_freq * self.n_envs if self.gradient_steps == -1 else self.gradient_steps


class OffPolicySettings(ReplaySettings, frozen=True, kw_only=True):
    """What the actor and the critics of SAC, TD3 and DDPG take, beyond the replay's settings."""

    FIXED_IN_A_RUN: ClassVar = (*ReplaySettings.FIXED_IN_A_RUN, "n_critics")
    CAN_NORMALIZE: ClassVar = True
    SQUASHES_ACTIONS: ClassVar = True

    max_grad_norm: NonNegative = 0.0
    tau: Annotated[float, Meta(gt=0, le=1)] = 0.005
    """How far a target network moves towards its online one at a time."""
    n_critics: Annotated[int, Meta(ge=1, le=100)] = 2
    """The TD target takes the lowest value of this many critics."""
