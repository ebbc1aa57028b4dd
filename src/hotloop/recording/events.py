"""What a recorder, or the launcher, writes down. Times are seconds since the launch.

Stored recordings must keep opening: a new field needs a default, and no tag or field changes its name or its meaning.
"""

# ruff: noqa: RUF012 (msgspec gives each instance its own copy of an empty default)

from typing import Annotated, Literal, NamedTuple

import msgspec

from hotloop.recording.base import Amount, Count, Positive, Seconds
from hotloop.recording.base import Event as Event
from hotloop.recording.base import Located as Located
from hotloop.recording.base import Shape as Shape
from hotloop.recording.learning_events import AnyLearningEvent

Stage = Literal["startup", "warmup", "settling", "steady", "detail", "pause", "done"]
Ending = Literal["time-limit", "finished", "interrupted", "crashed", "running"]


# The launcher's events


class Launch(Event, tag="launch"):
    """What hotloop was asked to run, and on what computer."""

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
    after: Seconds = 0.0  # the learning that was let pass before the measuring


class Attached(Event, tag="attached"):
    """hotloop did not start the job, and read its call stacks from outside."""

    pid: int
    edited_files: list[str] = []  # saved since the job began, so their text may not be what runs


class Usage(Event, tag="usage"):
    """One reading of the memory and the GPUs that the script's processes use."""

    time: Seconds
    memory_bytes: Count
    gpu_utilisation: dict[str, Amount] = {}  # by the card's UUID, from 0 to 1


class MatrixRate(Event, tag="matrix_rate"):
    """How fast this computer multiplies matrices, which sets the hardware's limit."""

    flops_per_core: Positive


class Outcome(Event, tag="outcome"):
    """How the run ended."""

    ended: Ending
    reason: str = ""  # why hotloop stopped it early: memory, wait or stalled
    exit_status: int | None = None
    error_output: str = ""
    changed_files: list[str] = []
    watched_all_files: bool = True


# A process and its timing


class Process(Event, tag="process"):
    """The first event of each process. The root is the script itself."""

    pid: int
    root: bool
    python: str


class Source(Event, tag="source"):
    """The text of one of the user's files, so that a report needs no other file."""

    path: str
    text: str


class Frame(NamedTuple):
    """One level of a call stack. The user's frames have the line that ran, and a library's the function's first."""

    file: str
    function: str
    line: int
    is_users: bool
    phase: str | None = None  # what a trainer declared for this function, through `hotloop.hooks`


# It stands in a stack between an optimizer's `step` and the closure that the step calls.
CLOSURE_FRAME = Frame("<optimizer>", "closure", 0, False)


class Stacks(Event, tag="stacks"):
    """More frames and nodes, numbered on from the earlier ones. A node is (parent node or -1, frame)."""

    frames: list[Frame]
    nodes: list[tuple[int, int]]
    qualified_names: list[tuple[int, str]] = []  # by frame number, for methods: `ReplayBuffer.sample`


class StepSite(NamedTuple):
    """The steps that one call stack took during a tick. This tells an evaluation loop from the training loop."""

    node: int
    environment: int  # numbers the outermost environment objects, in the order in which they first stepped
    steps: Count
    updates: Count  # made while this was the latest stack to have stepped


OUTSIDE_SAMPLER = "outside"  # the `sampler` of a tick that has samples alone, and counts nothing
NO_SAMPLER = "none"  # that of a tick that has counts and probes alone


class Tick(Event, tag="tick"):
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
    step_sites: list[StepSite] = []
    queued_seconds: Seconds | None = None  # a training thread was ready to run and had no core; known on Linux alone
    compilations: Count = 0  # builds by `tf.function`, `jax.jit` or `torch.compile`
    compile_seconds: Seconds = 0.0


class Skid(Event, tag="skid"):
    """Samples land later than the instruction that earned them. This says where those of some nodes belong.

    Each move is a node, and the nodes that share its samples with their shares. `Log` applies the moves to its ticks.
    """

    moves: list[tuple[int, list[tuple[int, Annotated[float, msgspec.Meta(ge=0, le=1)]]]]]


class SettledAtOnce(Event, tag="settled_at_once"):
    """The first cycle was so long that the ticks marked `settling` count as steady."""


class End(Event, tag="end"):
    """The recorder stopped, because the time was up, the launcher asked it to, or the script finished."""

    reason: str
    error: str | None = None
    trials_follow: bool = False  # a second `End` comes after the trials, unless one of them kills the process


class Asking(Event, tag="asking"):
    """The script is waiting in `input()`."""

    prompt: str | None  # None once the question is answered


class Guarded(Event, tag="guarded"):
    """hotloop skipped or redirected something that the script tried to do."""

    kind: str
    text: str


class Failure(Located, tag="failure"):
    """A fault in the recorder itself."""

    text: str


class OwnMemory(Event, tag="own_memory"):
    """The resident memory that the recorder's detail windows have added to this process so far."""

    time: Seconds
    bytes: Count


# What the script did


class WorkerCrashed(Located, tag="worker_crashed"):
    """An exception or a signal ended a `multiprocessing.Process` or a `threading.Thread`.

    The node is where the exception was raised. A signal is recorded by the parent, at the line that started the worker.
    """

    name: str
    error: str


class Compilation(Located, tag="compilation"):
    """A compiled function was built. The node is the call that caused it. Only a run's first 200 are recorded."""

    library: str  # tensorflow, jax or torch
    function: str
    seconds: Seconds
    changed: list[str] = []  # the arguments that differ from the function's previous build: `rate: 0.5 -> 0.49`


class Captured(Located, tag="captured"):
    """`hotloop.capture` built a replay of the function at this line. Detail windows see its plain calls instead."""

    function: str
    file: str
    line: int
    updates: Count  # in each replay


class CaptureFellBack(Located, tag="capture_fell_back"):
    """Some or all calls of a captured function run plain, because of this line."""

    function: str
    reason: str
    way_out: str
    file: str
    line: int


class Environment(Located, tag="environment"):
    """The environment whose steps are counted. The node is its first step."""

    kind: str  # gym, vector, subprocess, pettingzoo, handwritten or hotloop
    name: str
    copies: Count = 1
    time_limit: int | None = None
    wrappers: list[str] = []
    observation_shape: Shape = ()
    actions: Count | None = None  # how many, if they are discrete
    autoreset: str = ""  # of a vector environment: next-step, same-step or disabled
    options: dict[str, str] = {}  # the `repr` of each argument of `gym.make` that is not the registered one
    registered_time_limit: int | None = None


class WindowOpened(Located, tag="window_opened"):
    """An environment was made with `render_mode="human"`."""


class Overrun(Located, tag="overrun"):
    """An episode went on past its time limit."""

    steps: Count
    limit: int


class Hurried(Located, tag="hurried"):
    """The warm-up was mostly drawing, so its frame cap was skipped from here on. The figures are from before."""

    steps: Count
    seconds: Seconds
    drawing: Seconds


class OptimizerBuilt(Located, tag="optimizer_built"):
    """An optimizer was constructed. `same_weights` says that an earlier one had the same weights."""

    name: str
    settings: dict[str, float] = {}
    same_weights: bool = False


class DefaultDevice(Located, tag="default_device"):
    """The script called `torch.set_default_device`."""

    device: str


class AnomalyDetection(Located, tag="anomaly_detection"):
    """The script turned on torch's anomaly detection."""


class ScriptProfiler(Located, tag="script_profiler"):
    """The script's own `torch.profiler` started or stopped."""

    on: bool


class GpuUsed(Located, tag="gpu_used"):
    """The script began to use a GPU."""

    name: str
    uuid: str = ""


class OneHotTargets(Located, tag="one_hot_targets"):
    """Each row of a regression's targets was zero but for one entry."""

    rows: Count
    actions: Count


class TorchState(Event, tag="torch_state"):
    """torch's global settings when recording ended."""

    threads: Count
    anomaly: bool


# Detail


class Value(msgspec.Struct, omit_defaults=True):
    """The type and size of something that a line of the script names. Arrays are described, never stored."""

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
    """How often one of the user's lines ran, and the values that it names."""

    file: str
    line: int
    runs: Amount
    values: dict[str, Value]


class Operator(msgspec.Struct, omit_defaults=True):
    """The calls of one tensor operator, with the same shapes, from one call stack."""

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
    """The time that torch's profiler gives to one operator with the same shapes."""

    name: str
    shapes: tuple[Shape, ...]
    calls: Amount
    seconds: Amount
    gpu_seconds: Amount = 0.0
    kernels: Amount = 0.0
    wait_seconds: Amount = 0.0


class NetworkCall(msgspec.Struct, omit_defaults=True):
    """The calls of one whole network, with the same input shape, from one call stack."""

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

    @property
    def is_keras_update(self) -> bool:
        """Whether the method makes a whole update by itself. `trained` does not count such calls."""
        return self.method in ("fit", "train_on_batch")


class HookCalls(msgspec.Struct):
    """Calls that went through the hook of `torch.set_default_device`."""

    stage: str
    calls: Amount


class LibraryCalls(msgspec.Struct):
    """How often a library's Python function was called. It is spelled as a `Frame` is. Recursive calls count too."""

    file: str
    function: str
    line: int
    calls: Amount


class Window(Event, tag="window"):
    """What one instrument saw in `count` stretches of one kind."""

    instrument: str
    stretch: str
    count: Annotated[int, msgspec.Meta(gt=0, le=2**63 - 1)]
    lines: list[LineRuns] = []
    operators: list[Operator] = []
    timings: list[Timing] = []
    network_calls: list[NetworkCall] = []
    hook_calls: list[HookCalls] = []
    library_calls: list[LibraryCalls] = []  # the most frequent ones


class ScriptTimings(Event, tag="script_timings"):
    """What the script's own `torch.profiler` measured, over this many steps and updates."""

    steps: Count
    updates: Count
    timings: list[Timing]


class Layer(msgspec.Struct):
    kind: str
    weights: Shape


class Network(Event, tag="network"):
    """A network that the script called. `NetworkCall.network` refers to its `id`."""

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


class Census(Event, tag="census"):
    """The collections and large arrays that the script held after this many steps and updates."""

    steps: Count
    updates: Count
    holders: list[Holder]


class RetainedMemory(NamedTuple):
    file: str
    line: int  # the user's innermost line when the memory was allocated
    bytes: Count
    blocks: Count


class Retained(Event, tag="retained"):
    """The memory of Python and NumPy that this many steps and updates allocated, and that was still alive later."""

    steps: Count
    updates: Count
    lines: list[RetainedMemory]


class GrownHolder(NamedTuple):
    path: str
    kind: str  # list, deque, dict, set, array or table
    before: Count  # its length
    after: Count
    item_bytes: Amount


class Grown(Event, tag="grown"):
    """What got longer over this many steps and updates. It goes by name, so `rows = np.append(rows, row)` counts."""

    steps: Count
    updates: Count
    holders: list[GrownHolder]


class Trial(Event, tag="trial"):
    """Seconds per call of an experiment's two forms."""

    name: str
    network: int
    before: Positive
    after: Positive


class SwitchTrial(Event, tag="switch_trial"):
    """The script's own cost, round by round, without and with a changed setting."""

    name: str
    before: Annotated[list[Positive], msgspec.Meta(min_length=1)]
    after: Annotated[list[Positive], msgspec.Meta(min_length=1)]


AnyEvent = (
    Launch | Attached | Usage | MatrixRate | Outcome
    | Process | Source | Stacks | Tick | Skid | SettledAtOnce | End | Asking | Guarded | Failure | OwnMemory
    | WorkerCrashed | Compilation | Captured | CaptureFellBack
    | Environment | WindowOpened | Overrun | Hurried | OptimizerBuilt | DefaultDevice | AnomalyDetection
    | ScriptProfiler | GpuUsed | OneHotTargets | TorchState
    | Window | ScriptTimings | Network | Census | Retained | Grown | Trial | SwitchTrial
    | AnyLearningEvent
)  # fmt: skip
