"""What a recorder, or the launcher, writes down. Times are seconds since the launch.

Stored recordings must keep opening: a new field needs a default, and no field changes its meaning.
"""

from typing import Annotated, Literal, NamedTuple

import msgspec

# The bounds lie far beyond any real run. They keep the arithmetic on a foreign file from overflowing.
Size = Annotated[int, msgspec.Meta(ge=-1, le=10**12)]
Shape = Annotated[tuple[Size, ...], msgspec.Meta(max_length=24)]
Amount = Annotated[float, msgspec.Meta(ge=0, le=1e30)]
Positive = Annotated[float, msgspec.Meta(ge=1e-12, le=1e30)]
Seconds = Annotated[float, msgspec.Meta(ge=-1e9, le=1e9)]
Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
Stage = Literal["startup", "warmup", "settling", "steady", "detail", "pause", "done"]
Ending = Literal["time-limit", "finished", "interrupted", "crashed"]


def _snake_case(name: str) -> str:
    return "".join(f"_{letter.lower()}" if letter.isupper() else letter for letter in name)[1:]


class Event(msgspec.Struct, tag_field="event", tag=_snake_case, omit_defaults=True, kw_only=True):
    pass


class Located(Event, kw_only=True):
    """Something that happened at a known stack."""

    node: int
    time: Seconds = 0.0


# The launcher's events


class Launch(Event):
    format: int
    hotloop: str
    script: str
    arguments: list[str]
    is_module: bool
    directory: str
    started: float  # seconds since the epoch
    seconds: Seconds
    full: bool
    cores: Count
    memory_bytes: Count
    step_function: str | None = None


class Usage(Event):
    time: Seconds
    memory_bytes: Count
    gpu_utilisation: dict[str, Amount] = {}  # by the card's UUID, from 0 to 1


class MatrixRate(Event):
    flops_per_core: Positive


class Outcome(Event):
    ended: Ending
    reason: str = ""  # why hotloop stopped it early: memory, wait or stalled
    exit_status: int | None = None
    error_output: str = ""
    changed_files: list[str] = []
    watched_all_files: bool = True


# A process and its timing


class Process(Event):
    pid: int
    root: bool
    python: str


class Source(Event):
    path: str
    text: str


class Frame(NamedTuple):
    file: str
    function: str
    line: int
    is_users: bool


class Stacks(Event):
    """More frames and nodes, numbered on from the earlier ones. A node is (parent node or -1, frame)."""

    frames: list[Frame]
    nodes: list[tuple[int, int]]


class Tick(Event):
    """What happened in the `seconds` up to `time`."""

    time: Seconds
    seconds: Annotated[float, msgspec.Meta(ge=0, le=1e9)]
    cpu_seconds: Seconds
    stage: Stage
    whole: bool  # it ends where a cycle ends
    threads: Count
    sampler: str
    samples: list[tuple[int, str, Seconds]]  # node, probe, weight
    probes: dict[str, Seconds]  # exact time inside each probe
    steps: Count
    step_calls: Count
    updates: Count
    update_calls: Count
    cycles: Count
    resets: Count
    rested: bool = False  # the loop was so quick that `env` was sampled, and `resets` estimated
    episodes: Count = 0  # that were watched whole and ended here
    returns: float = 0.0  # the sum of their returns


class SettledAtOnce(Event):
    """The first cycle was so long that the ticks marked `settling` count as steady."""


class End(Event):
    reason: str
    error: str | None = None


class Asking(Event):
    prompt: str | None  # None once the question is answered


class Guarded(Event):
    kind: str
    text: str


class Failure(Located):
    """A fault in the recorder itself."""

    text: str


# What the script did


class Environment(Located):
    kind: str  # gym, vector, subprocess, pettingzoo, handwritten or hotloop
    name: str
    copies: Count = 1
    time_limit: int | None = None
    wrappers: list[str] = []
    observation_shape: Shape = ()
    actions: Count | None = None  # how many, if they are discrete


class WindowOpened(Located):
    pass


class Overrun(Located):
    steps: Count
    limit: int


class Hurried(Located):
    steps: Count
    seconds: Seconds
    drawing: Seconds


class OptimizerBuilt(Located):
    name: str
    settings: dict[str, float] = {}
    same_weights: bool = False


class DefaultDevice(Located):
    device: str


class AnomalyDetection(Located):
    pass


class ScriptProfiler(Located):
    on: bool


class GpuUsed(Located):
    name: str
    uuid: str = ""


class OneHotTargets(Located):
    rows: Count
    actions: Count


class TorchState(Event):
    threads: Count
    anomaly: bool


# Detail


class Value(msgspec.Struct, omit_defaults=True):
    type: str  # array, tensor, number, list, tuple, deque, dict, set, range, callable, object or call
    shape: Shape | None = None
    dtype: str = ""
    graph: bool = False  # it carries autograd history
    number: float | None = None
    length: Count | None = None
    items: "list[Value]" = []  # for a call, which is filed under `callee()`: its result, then its arguments
    name: str = ""  # the class, a function's own name, or an array's library
    id: int = 0
    fields: list[str] = []  # of a named tuple
    settings: dict[str, float | str] = {}  # of a layer or a loss
    layers: "list[Value]" = []  # a network's distinct parts, itself first


class LineRuns(msgspec.Struct):
    file: str
    line: int
    runs: Amount
    values: dict[str, Value]


class Operator(msgspec.Struct, omit_defaults=True):
    node: int  # for a backward operator, the stack of the forward one that it undoes
    stage: str  # the probe that it ran in
    name: str
    shapes: tuple[Shape, ...]
    output: Shape
    roles: tuple[str, ...]  # launch, transfer, sync
    calls: Amount
    dtype: str = ""
    seconds: Amount = 0.0  # inflated by the instrument: good only for comparing operators
    flops: Amount = 0.0


class Timing(msgspec.Struct, omit_defaults=True):
    name: str
    shapes: tuple[Shape, ...]
    calls: Amount
    seconds: Amount
    gpu_seconds: Amount = 0.0
    kernels: Amount = 0.0
    wait_seconds: Amount = 0.0


class NetworkCall(msgspec.Struct, omit_defaults=True):
    node: int
    network: int
    method: str  # call, or the name of a Keras method
    shape: Shape
    dtype: str
    rows: Count
    calls: Amount
    with_graph: Amount = 0.0  # how many of the calls built a graph...
    dropped: Amount = 0.0  # ...which was freed unused
    differentiated: Amount = 0.0  # ...which a backward pass went through
    trained: Amount = 0.0  # ...and so gave a gradient that an optimizer applied


class HookCalls(msgspec.Struct):
    """Calls that went through the hook of `torch.set_default_device`."""

    stage: str
    calls: Amount


class Window(Event):
    """What one instrument saw in `count` stretches of one kind."""

    instrument: str
    stretch: str
    count: Annotated[int, msgspec.Meta(gt=0, le=2**63 - 1)]
    lines: list[LineRuns] = []
    operators: list[Operator] = []
    timings: list[Timing] = []
    network_calls: list[NetworkCall] = []
    hook_calls: list[HookCalls] = []


class ScriptTimings(Event):
    steps: Count
    updates: Count
    timings: list[Timing]


class Layer(msgspec.Struct):
    kind: str
    weights: Shape


class Network(Event):
    id: int
    name: str
    parameters: Count
    dtype: str
    device: str
    layers: list[Layer]
    flops_per_row: Amount = 0.0  # Keras only; torch's come from its operators
    loss: str = ""


class Holder(msgspec.Struct, omit_defaults=True):
    """A collection or a large array. Only the last census has more than its length."""

    id: int
    length: Count
    path: str = ""
    on_class: bool = False
    kind: str = ""  # list, deque, dict or array
    capacity: Count | None = None
    item_bytes: Amount = 0.0
    shape: Shape | None = None  # of the largest array in an item
    dtype: str | None = None
    graph: bool = False


class Census(Event):
    steps: Count
    updates: Count
    holders: list[Holder]


class Trial(Event):
    """Seconds per call of an experiment's two forms."""

    name: str
    network: int
    before: Positive
    after: Positive


class SwitchTrial(Event):
    """The script's own cost, round by round, without and with a changed setting."""

    name: str
    before: Annotated[list[Positive], msgspec.Meta(min_length=1)]
    after: Annotated[list[Positive], msgspec.Meta(min_length=1)]


AnyEvent = (
    Launch | Usage | MatrixRate | Outcome
    | Process | Source | Stacks | Tick | SettledAtOnce | End | Asking | Guarded | Failure
    | Environment | WindowOpened | Overrun | Hurried | OptimizerBuilt | DefaultDevice | AnomalyDetection
    | ScriptProfiler | GpuUsed | OneHotTargets | TorchState
    | Window | ScriptTimings | Network | Census | Trial | SwitchTrial
)  # fmt: skip
