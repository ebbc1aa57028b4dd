"""Follow each network's weights: how far an update moves them, and whether a target network keeps up."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import Any

from hotloop_recorder.frameworks import array_of
from hotloop_recorder.learning.common import Array, Results, Stack, bounded, numpy

_UPDATES_MEASURED = 8


class Network:
    """A network of any framework, with the names under which the script holds it."""

    def __init__(self, label: str, names: set[str], weights: dict[Hashable, Any]) -> None:
        """`weights` has each tensor under a key that is the same in a copy of the network."""
        self.label = label
        self.names = names
        self.weights = weights
        self.ids = frozenset(map(id, weights.values()))
        self.layout = [(key, tuple(tensor.shape)) for key, tensor in weights.items()]
        self.size = sum(math.prod(shape) for _, shape in self.layout)
        self.first = self.latest = self.values()
        self.changes: list[float] = []
        self.gradients: list[float] = []
        self.is_trained = False
        self.called_at: Stack = []
        self.sees_trained_states = False  # it was called on the very rows whose values were being trained
        self.written_at: Stack = []  # where something other than an optimizer wrote to its weights
        self.written_from: set[int] = set()  # the ids of the weights that such writes were made of

    def values(self) -> Array:
        """Return a copy of all its weights as one vector."""
        np = numpy()
        return np.concatenate([np.asarray(array_of(tensor), np.float32).ravel() for tensor in self.weights.values()])


def norm(vector: Array) -> float:
    with numpy().errstate(all="ignore"):
        return float((vector.astype(float) ** 2).sum() ** 0.5)


class Networks:
    """All the networks that the script holds."""

    def __init__(self) -> None:
        self.all: list[Network] = []
        self._updates = 0

    def holding(self, weight: Any) -> list[Network]:
        return [network for network in self.all if id(weight) in network.ids]

    def on_update(self) -> None:
        self._updates += 1
        if self._updates <= _UPDATES_MEASURED:
            self.measure()

    def measure(self) -> None:
        """Read all the weights, and note how far they have moved since they were last read."""
        for network in self.all:
            before, network.latest = network.latest, network.values()
            change = norm(network.latest - before)
            if change and (self._updates <= _UPDATES_MEASURED or not network.changes):
                network.changes.append(change / (norm(before) or 1.0))

    def online_network_of(self, network: Network) -> Network | None:
        """Return the trained network of which this one is a copy, if it is one."""
        if network.is_trained:
            return None
        alike = [other for other in self.all if other.is_trained and other.layout == network.layout]
        return min(alike, key=lambda other: norm(other.latest - network.latest), default=None)

    def with_copies(self, weight: Any) -> list[Any]:
        """Return the weight, and the one in the same place in each copy of its network."""
        found = {id(weight): weight}
        for network in self.holding(weight):
            key = next(key for key, tensor in network.weights.items() if tensor is weight)
            for other in self.all:
                online = self.online_network_of(other)
                if online is not None and online.ids == network.ids:
                    found[id(other.weights[key])] = other.weights[key]
        return list(found.values())

    def vitals(self) -> list[dict[str, Any]]:
        """Describe each network that is trained, or that moves and is no copy of another."""
        rows: dict[frozenset[int], dict[str, Any]] = {}
        for network in self.all:
            if network.is_trained or (network.changes and not self.online_network_of(network)):
                gradient = _mean(network.gradients) if network.gradients else None
                rows.setdefault(
                    network.ids, {"name": network.label, "change": _mean(network.changes), "gradient": gradient}
                )
        return list(rows.values())

    def results(self, update: Stack) -> Results:
        for network in self.all:
            if network.is_trained and not numpy().isfinite(network.latest).all():
                yield "not_finite", {"stack": update, "what": f"the weights of {network.label}"}
                return
        for network in self.all:
            if network.is_trained:
                yield from self._as_its_own_target(network)
            elif network.called_at and (online := self.online_network_of(network)):
                yield "target_network", _tracking(network, online)

    def _as_its_own_target(self, network: Network) -> Results:
        names = {name for other in self.all if other.ids == network.ids for name in other.names}
        targets = sorted(name for name in names if "target" in name.lower() or "tgt" in name.lower())
        others = sorted(names - set(targets) - {"self"})
        if targets and others and network.called_at:
            fields = {"names": targets, "online": others[0], "weights": network.size, "shared": True}
            yield "target_network", {"stack": network.called_at, **fields}


def _tracking(target: Network, online: Network) -> dict[str, Any]:
    gap = (online.first - target.first).astype(float)
    moved = (target.latest - target.first).astype(float)
    return {
        "stack": target.written_at or (online.written_at if online.written_from & target.ids else target.called_at),
        "names": sorted(target.names),
        "online": online.label,
        "weights": target.size,
        "distance": bounded(norm(gap) / (norm(online.first) or 1.0)),
        "movement": bounded(norm(moved) / (norm(target.first) or 1.0)),
        "written": bool(target.written_at),
        "written_from_online": bool(target.written_from - target.ids),
        "written_from_itself": bool(target.written_from & target.ids),
        "copied_backward": bool(online.written_from & target.ids),
        "sees_trained_states": target.sees_trained_states,
    }


def _mean(numbers: list[float]) -> float:
    return abs(bounded(sum(numbers) / len(numbers))) if numbers else 0.0
