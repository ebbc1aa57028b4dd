"""Which calls were seen to step an environment, to learn, or to run a network, somewhere below them.

A framework has no lines of the user's to go by, and what one of its functions calls tells more than its name.
"""

from dataclasses import dataclass, field

from hotloop.analysis.detail import Detail
from hotloop.analysis.libraries import runs_network
from hotloop.recording.events import Frame, Tick
from hotloop.recording.model import Log, Stack

LEARNING_PROBES = ("backward", "optimizer", "update", "fit")
NETWORK_PROBES = ("predict", "network")


@dataclass
class CallNode:
    """One function, reached by one chain of callers, and what happened in it or in anything that it called."""

    steps: bool = False
    learns: bool = False
    runs_network: bool = False
    callees: dict[Frame, "CallNode"] = field(default_factory=dict)

    @property
    def is_in_loop(self) -> bool:
        """Whether it is part of the training loop's skeleton, and not one of the jobs that the loop hands out."""
        return self.steps or self.learns


class CallTree:
    """All the call stacks that were seen in one process, joined where they begin alike."""

    def __init__(self, log: Log, detail: Detail) -> None:
        self._root = CallNode()
        ticks = log.all(Tick)
        seen = {(node, probe) for tick in ticks for node, probe, _ in tick.samples}
        seen |= {(site.node, "env") for tick in ticks for site in tick.step_sites}
        for node, probe in seen:
            self.add(log.stack(node), probe)
        for call in detail.network_calls:
            self.add(detail.log.stack(call.node), "network")

    def add(self, stack: Stack, probe: str) -> None:
        """Note that this stack was seen, inside this probe or none."""
        is_network = probe in NETWORK_PROBES or runs_network(stack)
        node = self._root
        for frame in stack:
            node = node.callees.setdefault(frame, CallNode())
            node.steps |= probe == "env"
            node.learns |= probe in LEARNING_PROBES
            node.runs_network |= is_network and probe != "env"

    def nodes_of(self, stack: Stack) -> list[CallNode]:
        """Return a node for each frame of the stack. A call that was never seen gets an empty one."""
        nodes, node = [], self._root
        for frame in stack:
            node = node.callees.get(frame) or CallNode()
            nodes.append(node)
        return nodes

    def is_function_in_loop(self, stack: Stack, depth: int) -> bool:
        """Say whether any line of the function at `depth` steps or learns, when it is called from where it is here."""
        caller = [self._root, *self.nodes_of(stack[:depth])][-1]
        function = stack[depth].file, stack[depth].function
        return any(
            node.is_in_loop for frame, node in caller.callees.items() if (frame.file, frame.function) == function
        )

    def framework_depth(self, stack: Stack) -> int | None:
        """Return the index of the innermost library frame that is part of the training loop, if there is one."""
        nodes = self.nodes_of(stack)
        inside_out = reversed(range(len(stack)))
        return next((depth for depth in inside_out if nodes[depth].is_in_loop and not stack[depth].is_users), None)
