"""What each of the two networks is asked to do with a rollout, and what it reports back."""

import math
from typing import NamedTuple

from hotloop.kernels.arrays import Doubles
from hotloop.train.algorithms.policy_gradient.settings import PpoSettings, VpgSettings

LossTotals = Doubles
"""Four figures, each a mean over a batch and summed over the updates. The constants below are their places."""
LOSS, ENTROPY, DIVERGENCE, CLIPPED = range(4)


class Objective(NamedTuple):
    """How one network learns from a rollout."""

    is_value: bool
    epochs: int
    batch_size: int
    value_weight: float = 1.0
    clip_range: float = math.inf
    entropy_weight: float = 0.0
    normalizes: bool = False


def objectives(settings: PpoSettings | VpgSettings) -> tuple[Objective, Objective]:
    """Return the policy's objective and the value network's. VPG is PPO with one unclipped step on a whole rollout."""
    size = settings.rows_per_update
    policy = Objective(False, 1, size, entropy_weight=settings.ent_coef, normalizes=settings.normalize_advantage)
    if isinstance(settings, VpgSettings):
        return policy, Objective(True, settings.value_steps, size)
    return (
        policy._replace(epochs=settings.n_epochs, clip_range=settings.clip_range),
        Objective(True, settings.n_epochs, size, value_weight=settings.vf_coef),
    )
