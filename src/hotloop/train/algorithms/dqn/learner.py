"""A DQN learner owns one agent's target network, and turns batches from its replay buffer into updates."""

from typing import Protocol

from hotloop.train.algorithms.dqn.fused_learner import FusedDqnLearner
from hotloop.train.algorithms.dqn.settings import DqnSettings
from hotloop.train.data.replay import ReplayBuffer
from hotloop.train.files.checkpoint import Stateful
from hotloop.train.nn.fused.model import FusedModel
from hotloop.train.nn.models import TrainableModel


class DqnLearner(Stateful, Protocol):
    """What the fused learner and the torch learner both offer."""

    @property
    def model(self) -> TrainableModel: ...

    def start_updates(self, count: int, learning_rate: float, use_helpers: bool) -> None:
        """Begin `count` optimizer steps, each on a fresh batch. Leave the model and replay alone until they finish."""

    def finish_updates(self) -> None:
        """Return once the updates that were started are made."""

    def update_target(self) -> None:
        """Move the target network by `tau` towards the online one."""

    def take_loss(self) -> float:
        """Return the sum of the updates' losses since the last call. On a GPU this waits, which an update does not."""

    def close(self) -> None: ...


def make_dqn_learner(settings: DqnSettings, model: TrainableModel, replay: ReplayBuffer, seed: int) -> DqnLearner:
    """Make the learner that suits the model. Given equal seeds, both learners draw the same batches."""
    if isinstance(model, FusedModel):
        return FusedDqnLearner(settings, model, replay, seed)
    from hotloop.train.algorithms.dqn.torch_learner import TorchDqnLearner
    from hotloop.train.nn.torch.model import TorchModel

    assert isinstance(model, TorchModel)
    return TorchDqnLearner(settings, model, replay, seed)
