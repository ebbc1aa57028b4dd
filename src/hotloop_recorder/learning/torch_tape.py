"""Record where each tensor came from, as the script computes it.

Autograd's own graph lacks the constants, the lines, and everything behind a `detach`, so the checks keep a tape of
their own. It is fed by a torch function mode, which passes every call on unchanged.
"""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable, Iterable, Iterator
from types import FrameType
from typing import Any, NamedTuple

from hotloop_recorder.frameworks import array_of
from hotloop_recorder.learning.common import Stack
from hotloop_recorder.learning.evidence import Evidence
from hotloop_recorder.learning.transitions import Rows
from hotloop_recorder.patching import Function, hide_frame
from hotloop_recorder.recorder import Recorder

SOFTMAXES = frozenset(("softmax", "log_softmax", "logsumexp", "cross_entropy", "gumbel_softmax"))
_LAYERS = frozenset(("linear", "conv1d", "conv2d", "matmul", "mm", "embedding", "lstm_cell", "gru_cell", "lstm", "gru"))
_JOINS = frozenset(("cat", "concat", "concatenate", "hstack"))
_ARITHMETIC = frozenset(("add", "sub", "mul", "addcmul"))
_SYNONYMS = {"rsub": "sub", "subtract": "sub", "multiply": "mul", "truediv": "div", "clip": "clamp", "negative": "neg"}
_REFLECTED = ("radd", "rmul", "iadd", "isub", "imul", "itruediv", "rtruediv")
_LARGEST_KEPT = 200_000  # elements; a larger tensor is a hidden layer or a batch of images
_NOTHING: frozenset[Any] = frozenset()


class Layer:
    """A weight that an input is multiplied by, and its bias."""

    def __init__(self, weight: Any, bias: Any) -> None:
        self.weight = weight
        self.bias = bias


class LogProbability(NamedTuple):
    """The call of a distribution's `log_prob` in which a tensor was computed."""

    is_of_fixed_action: bool  # as in a policy gradient, and unlike a reparameterised sample
    scale: Any  # a Gaussian's standard deviation, or None


class Node:
    """One tensor's origin. Its `heads` are the last layers that it came through, and `layers` are all of them."""

    __slots__ = (
        "args", "arithmetic", "data", "edge", "function", "heads", "is_log_probability", "kwargs", "layer", "layers",
        "log_prob", "name", "parents", "rows", "serial", "shape", "stack", "touched", "weights",
    )  # fmt: skip

    def __init__(self, name: str, parents: list[Node], stack: Stack, serial: int) -> None:
        self.name = name
        self.parents = parents
        self.stack = stack
        self.serial = serial
        self.shape: tuple[int, ...] = ()
        self.data: Any = None
        self.edge: tuple[Any, int] | None = None  # its place in autograd's graph, if it carries a gradient
        self.function: Any = None
        self.args: Any = ()  # with a node in place of each tensor that has one
        self.kwargs: dict[str, Any] = {}
        self.layer: Layer | None = None
        self.rows: Rows | None = None  # the observations that its network was given
        self.heads: frozenset[Layer] = _NOTHING  # along paths that carry a gradient
        self.layers: frozenset[Layer] = _NOTHING  # likewise
        self.touched: frozenset[Layer] = _NOTHING  # along any path
        self.weights: frozenset[int] = _NOTHING  # the ids of the weights that it is made of, with no layer between
        self.arithmetic = 0  # the sums and products since the last layer
        self.log_prob: LogProbability | None = None
        self.is_log_probability = False  # or a probability, or something made of one since the last layer

    @property
    def differentiable_parents(self) -> list[Node]:
        return [parent for parent in self.parents if parent.edge] if self.edge else []


def upstream(starts: Iterable[Node], parents_of: Callable[[Node], Iterable[Node]]) -> list[Node]:
    """Return these nodes and all that `parents_of` leads to, each once."""
    found = list(dict.fromkeys(starts))
    seen = set(found)
    for node in found:  # it grows meanwhile
        for parent in parents_of(node):
            if parent not in seen:
                seen.add(parent)
                found.append(parent)
    return found


class Tape:
    """Makes a node for each tensor that is computed while it is on."""

    on_backward: Callable[[Any, Function], Any]  # given the loss and the real call, which it must make
    on_layer: Callable[[Node], None]
    on_write: Callable[[int, frozenset[int], Stack], None]  # given the id of a weight, and of those written into it

    def __init__(self, torch: Any, recorder: Recorder, evidence: Evidence, weights: Iterable[Any]) -> None:
        self._torch = torch
        self._recorder = recorder
        self._evidence = evidence
        self._nodes: dict[int, tuple[Any, Node]] = {}
        self._layers: dict[int, Layer] = {}
        self._names: dict[Any, tuple[str, bool]] = {}
        self._weights = {id(weight): weight for weight in weights}
        self._weight_at = {weight.data_ptr(): id(weight) for weight in self._weights.values()}
        self._serial = 0
        members = {"__torch_function__": lambda _mode, *call: self._run(*call)}
        self._mode = type("Taping", (torch.overrides.TorchFunctionMode,), members)()
        self._is_on = False

    def switch(self, is_on: bool) -> None:
        if is_on == self._is_on:
            return
        self._is_on = is_on
        if is_on:
            self._mode.__enter__()
            return
        # The script may have entered a mode of its own since, so ours need not be the topmost.
        torch = self._torch
        modes = [torch._C._pop_torch_function_stack() for _ in range(torch._C._len_torch_function_stack())]
        for mode in reversed(modes):
            if mode is not self._mode:
                torch._C._push_on_torch_function_stack(mode)

    def forget(self) -> None:
        self._nodes.clear()

    def node_of(self, tensor: Any) -> Node | None:
        entry = self._nodes.get(id(tensor))
        return entry[1] if entry is not None and entry[0]() is tensor else None

    def _run(self, function: Function, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name, in_place = self._names.get(function) or self._name(function)
        try:
            if name == "backward":
                return self.on_backward(args[0], lambda: function(*args, **kwargs))
            result = function(*args, **kwargs)
        except BaseException as error:
            hide_frame(error)
            raise
        output = args[0] if in_place and args else result
        if isinstance(output, (self._torch.Tensor, tuple, list)) and not self._recorder.meter.inside():
            try:
                with self._torch._C.DisableTorchFunction():
                    self._record(name, function, args, kwargs, output, in_place)
            except Exception:
                self._recorder.note_failure()
        return result

    def _name(self, function: Function) -> tuple[str, bool]:
        """Return an operation's name, the same for all its spellings, and whether it works in place."""
        given = str(getattr(function, "__name__", ""))
        name = given.strip("_")
        in_place = name in ("setitem", "set") or (given.endswith("_") and not given.endswith("__"))
        if name in _REFLECTED:
            in_place, name = name.startswith("i"), name[1:]
        self._names[function] = (_SYNONYMS.get(name, name), in_place)
        return self._names[function]

    def _record(self, name: str, function: Function, args: Any, kwargs: Any, output: Any, in_place: bool) -> None:
        tensor_type = self._torch.Tensor
        outputs = [output] if isinstance(output, tensor_type) else [x for x in output if isinstance(x, tensor_type)]
        inputs = list(self._tensors_in((*args, *kwargs.values())))
        if not outputs or (not in_place and inputs and outputs[0] is inputs[0]):
            return  # such as `.float()` of a float tensor
        parents = [node for node in map(self.node_of, inputs) if node is not None]
        weights = frozenset(id(tensor) for tensor in inputs if id(tensor) in self._weights)
        if not parents and not weights and not outputs[0].requires_grad:
            return
        frame = sys._getframe(2)
        stack = self._recorder.stacks.read(frame)
        layer = self._layer_of(name, inputs)
        if in_place:
            self._notice_writes(name, outputs, inputs, stack)
        for index, tensor in enumerate(outputs):
            if tensor.layout is not self._torch.strided or tensor.is_nested or id(tensor) in self._weights:
                continue
            node = self._node(name, tensor, parents, stack)
            if node.edge:
                node.function = function if isinstance(output, tensor_type) else _picking(function, index)
                node.args, node.kwargs = self._with_nodes(args), {k: self._with_nodes(v) for k, v in kwargs.items()}
                node.log_prob = self._log_prob_in(frame)
                node.is_log_probability |= name in SOFTMAXES or node.log_prob is not None
            if layer:
                self._pass_layer(node, layer, inputs[0])
            else:
                node.weights = weights.union(*(parent.weights for parent in parents))
            self._remember(tensor, node)

    def _node(self, name: str, tensor: Any, parents: list[Node], stack: Stack) -> Node:
        self._serial += 1
        node = Node(name, parents, stack, self._serial)
        node.shape = tuple(tensor.shape)
        node.data = tensor.detach() if tensor.numel() <= _LARGEST_KEPT else None
        if tensor.grad_fn is not None:
            node.edge = (tensor.grad_fn, tensor.output_nr)
        for parent in parents:
            node.rows = node.rows or parent.rows
            node.touched = _union(node.touched, parent.touched)
        for parent in node.differentiable_parents:
            node.heads, node.layers = _union(node.heads, parent.heads), _union(node.layers, parent.layers)
            node.arithmetic = max(node.arithmetic, parent.arithmetic)
            node.is_log_probability |= parent.is_log_probability
        node.arithmetic += name in _ARITHMETIC
        return node

    def _pass_layer(self, node: Node, layer: Layer, given: Any) -> None:
        source = self.node_of(given)
        begins_a_call = source is None or source.rows is None or source.name in _JOINS
        if begins_a_call and self._evidence.log.fits(tuple(given.shape)):
            is_hidden = source is not None and source.touched and source.name not in _JOINS
            node.rows = None if is_hidden else self._evidence.on_network_input(array_of(given))
        node.layer, node.arithmetic, node.is_log_probability = layer, 0, False
        node.touched |= {layer}
        if node.edge:
            node.heads, node.layers = frozenset((layer,)), node.layers | {layer}
        self.on_layer(node)

    def _layer_of(self, name: str, inputs: list[Any]) -> Layer | None:
        if name not in _LAYERS or len(inputs) < 2:
            return None
        found = [weight for weight in map(self._weight_behind, inputs[1:]) if weight is not None]
        if not found:
            return None
        if id(found[0]) not in self._layers:
            self._layers[id(found[0])] = Layer(found[0], found[1] if name == "linear" and len(found) == 2 else None)
        return self._layers[id(found[0])]

    def _weight_behind(self, tensor: Any) -> Any:
        """Return the tensor if it is a weight, or the weight that it was made of, such as a noisy layer's mean."""
        if isinstance(tensor, self._torch.nn.Parameter):
            return tensor
        node = self.node_of(tensor)
        if node is None or not node.weights or node.touched:
            return None
        return next(weight for key, weight in self._weights.items() if key in node.weights)

    def _notice_writes(self, name: str, outputs: list[Any], inputs: list[Any], stack: Stack) -> None:
        written = [self._weight_at.get(tensor.data_ptr()) for tensor in outputs if tensor.layout is self._torch.strided]
        if name == "requires_grad" or not any(written) or (name == "set" and len(inputs) < 2):
            return
        sources: set[int] = set()
        for tensor in inputs[len(outputs) :]:
            node = self.node_of(tensor)
            sources |= node.weights if node else {self._weight_at.get(tensor.data_ptr(), 0)}
        for weight in filter(None, written):
            self.on_write(weight, frozenset(sources), stack)

    def _log_prob_in(self, frame: FrameType | None) -> LogProbability | None:
        """Describe the outermost call of a distribution's `log_prob` that this frame is within."""
        found = None
        while frame is not None and (frame.f_code.co_name == "log_prob" or _is_plumbing(frame)):
            found = frame if frame.f_code.co_name == "log_prob" and _is_torchs(frame) else found
            frame = frame.f_back
        if found is None:
            return None
        distribution = found.f_locals["self"]
        scale = vars(distribution).get("scale") if type(distribution).__name__ == "Normal" else None
        return LogProbability(not getattr(found.f_locals.get("value"), "requires_grad", True), scale)

    def _remember(self, tensor: Any, node: Node) -> None:
        key, nodes = id(tensor), self._nodes
        nodes[key] = (weakref.ref(tensor, lambda _: nodes.pop(key, None)), node)

    def _tensors_in(self, values: Iterable[Any]) -> Iterator[Any]:
        tensor_type = self._torch.Tensor
        for value in values:
            if isinstance(value, tensor_type):
                yield value
            elif type(value) in (list, tuple) and value and not isinstance(value[0], (float, list)):
                yield from (item for item in value if isinstance(item, tensor_type))

    def _with_nodes(self, value: Any) -> Any:
        if isinstance(value, self._torch.Tensor):
            return self.node_of(value) or value
        return type(value)(map(self._with_nodes, value)) if type(value) in (list, tuple) else value


def _union(first: frozenset[Layer], second: frozenset[Layer]) -> frozenset[Layer]:
    return first | second if first and first is not second else second


def _picking(function: Function, index: int) -> Function:
    return lambda *args, **kwargs: function(*args, **kwargs)[index]


def _is_torchs(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__", "")).startswith("torch.")


def _is_plumbing(frame: FrameType) -> bool:
    return frame.f_globals is globals() or _is_torchs(frame)
