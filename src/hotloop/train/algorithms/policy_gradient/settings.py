"""The settings of PPO and VPG."""

from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from hotloop.train.settings.common import (
    Activation,
    CommonSettings,
    Fraction,
    NonNegative,
    Positive,
    PositiveCount,
)


class PolicyGradientSettings(CommonSettings, frozen=True, kw_only=True):
    """What PPO and VPG both take, beyond the common settings."""

    FIXED_IN_A_RUN: ClassVar = (*CommonSettings.FIXED_IN_A_RUN, "n_steps")

    activation: Activation = "tanh"
    learning_rate: Positive = 3e-4
    n_steps: PositiveCount = 2048
    """Steps of each environment in one rollout."""
    gae_lambda: Fraction = 0.95
    """GAE's trade of variance against bias; 1 has no bias."""
    normalize_advantage: bool = True
    """Give each batch's advantages a mean of 0 and a standard deviation of 1."""
    ent_coef: NonNegative = 0.0
    """The weight of the entropy bonus."""
    ortho_init: bool = True
    """Start from orthogonal weights, and a policy that is nearly uniform."""

    @property
    def output_gains(self) -> tuple[float, float] | tuple[None, None]:
        """What `ortho_init` scales the last layer's weights by, in the policy and in the value network."""
        return (0.01, 1.0) if self.ortho_init else (None, None)

    @property
    def rollout_size(self) -> int:
        return self.n_steps * self.n_envs

    @property
    def rows_per_update(self) -> int:
        return self.rollout_size


class PpoSettings(PolicyGradientSettings, frozen=True, kw_only=True):
    """What PPO alone takes."""

    CAN_NORMALIZE: ClassVar = True

    algorithm: Literal["ppo"] = "ppo"
    optimizer_eps: Annotated[float, Meta(ge=1e-12)] = 1e-5
    max_grad_norm: NonNegative = 0.5
    batch_size: PositiveCount = 64
    """Transitions in one update."""
    n_epochs: PositiveCount = 10
    """Passes over each rollout."""
    clip_range: Positive = 0.2
    """How far an action's probability ratio may move before it stops paying."""
    vf_coef: Positive = 0.5
    """The weight of the value loss."""
    log_std_init: Annotated[float, Meta(ge=-20, le=20)] = 0.0
    """The logarithm of a continuous action's first standard deviation, where its bounds count as -1 and 1."""

    @property
    def rows_per_update(self) -> int:
        return min(self.batch_size, self.rollout_size)


class VpgSettings(PolicyGradientSettings, frozen=True, kw_only=True):
    """What VPG alone takes."""

    algorithm: Literal["vpg"] = "vpg"
    n_steps: PositiveCount = 4000
    gae_lambda: Fraction = 0.97
    max_grad_norm: NonNegative = 0.0
    ortho_init: bool = False
    value_steps: PositiveCount = 80
    """Updates of the value network on each whole rollout."""
    value_learning_rate: Positive = 1e-3
    """Their step size."""
