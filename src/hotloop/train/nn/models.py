"""A model is a network with its weights and its optimizer."""

from typing import Protocol

from hotloop.kernels.arrays import Floats
from hotloop.train.arrays import Arrays, Observations
from hotloop.train.files.checkpoint import Stateful
from hotloop.train.nn.fused.model import FusedModel
from hotloop.train.nn.network import NetworkSpec
from hotloop.train.nn.placement import DevicePlacement
from hotloop.train.settings.common import CommonSettings


class TrainableModel(Stateful, Protocol):
    """What the fused model and the torch model both offer."""

    def predict(self, observations: Observations, outputs: Floats) -> None:
        """Fill a row of `outputs` for each observation, without dropout."""

    def weights(self) -> Arrays:
        """Return copies of the weights, named as in PyTorch's `state_dict`."""

    def set_weights(self, weights: Arrays) -> None: ...


def make_model(
    settings: CommonSettings,
    placement: DevicePlacement,
    network: NetworkSpec,
    weights: Arrays | None,
    batch_size: int,
    seed: int,
) -> TrainableModel:
    """Make the model that the placement asks for. A network of the user's own takes no `weights`: it draws its own."""
    if placement.learner == "fused":
        assert weights is not None
        return FusedModel(settings, network, weights, batch_size, seed)
    from hotloop.train.nn.torch.model import TorchModel, open_device

    return TorchModel(settings, network, weights, open_device(placement.device))
