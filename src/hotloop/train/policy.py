"""A trained policy and its file: safetensors named as in an `nn.Sequential`, with a JSON header."""

import os
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
import safetensors
import safetensors.numpy

from hotloop.errors import UsageError
from hotloop.train.arrays import Floats
from hotloop.train.encoders import Encoder, encode
from hotloop.train.network import Network
from hotloop.train.run_folder import POLICY_FILE, write_atomically
from hotloop.train.settings import Activation, PositiveCount

FORMAT = 1


class _Versioned(msgspec.Struct, frozen=True):
    format: int


class PolicyHeader(_Versioned, frozen=True):
    env: str
    observation: Encoder
    widths: Annotated[tuple[PositiveCount, ...], msgspec.Meta(min_length=2)]
    activation: Activation
    first_action: int
    """The action that output 0 stands for."""

    @property
    def network(self) -> Network:
        return Network(self.widths, self.activation)


class Policy:
    """Plays the action with the highest output. It needs only NumPy."""

    def __init__(self, header: PolicyHeader, parameters: Floats) -> None:
        self._header = header
        self._layers = header.network.layers(parameters)

    def __repr__(self) -> str:
        return f"<Policy for {self._header.env}: {'-'.join(map(str, self._header.widths))} {self._header.activation}>"

    def act(self, observation: Any) -> int:
        """The action for one observation, just as the environment gave it."""
        values = encode(self._header.observation, observation)
        for weight, bias in self._layers[:-1]:
            values = weight.dot(values) + bias
            values = np.tanh(values) if self._header.activation == "tanh" else np.maximum(values, 0)
        weight, bias = self._layers[-1]
        return int((weight.dot(values) + bias).argmax()) + self._header.first_action

    def state_dict(self) -> dict[str, Floats]:
        """Copies of the weights, named as in an `nn.Sequential` that alternates `Linear` and the activation."""
        return {
            f"{2 * index}.{name}": tensor.copy()
            for index, layer in enumerate(self._layers)
            for name, tensor in zip(("weight", "bias"), layer, strict=True)
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a policy file, replacing any that is there."""
        metadata = {"hotloop": msgspec.json.encode(self._header).decode()}
        write_atomically(_policy_file(Path(path)), safetensors.numpy.save(self.state_dict(), metadata))


def read_policy(path: Path) -> Policy:
    path = _policy_file(path)
    if not os.path.isfile(path):
        raise UsageError(f"There is no policy at {path}. Name the folder that `hotloop train` wrote.")
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            header = _parse_header((file.metadata() or {}).get("hotloop"), path)
            tensors = []
            for index, (inputs, outputs) in enumerate(pairwise(header.widths)):
                weight, bias = file.get_tensor(f"{2 * index}.weight"), file.get_tensor(f"{2 * index}.bias")
                if weight.shape != (outputs, inputs) or bias.shape != (outputs,):
                    raise ValueError(f"layer {2 * index} has the wrong shape")
                tensors += [weight.ravel(), bias]
    except (safetensors.SafetensorError, OSError, ValueError, TypeError, msgspec.DecodeError) as error:
        raise UsageError(f"Cannot read the policy {path}: {error}. Copy it again, or train again.") from None
    return Policy(header, np.concatenate(tensors, dtype=np.float32))


def _policy_file(path: Path) -> Path:
    return path / POLICY_FILE if os.path.isdir(path) else path


def _parse_header(text: str | None, path: Path) -> PolicyHeader:
    if text is None:
        raise UsageError(f"{path} was not written by hotloop. Name the folder that `hotloop train` wrote.")
    version = msgspec.json.decode(text, type=_Versioned).format
    if version > FORMAT:
        raise UsageError(f"{path} has policy format {version}, and this hotloop reads up to {FORMAT}. Upgrade hotloop.")
    header = msgspec.json.decode(text, type=PolicyHeader)
    if header.observation.size != header.widths[0]:
        raise ValueError("its observation does not fit its first layer")
    return header
