"""The settings that every algorithm has, with their limits and defaults."""

from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, Struct

from hotloop.errors import UsageError

Count = Annotated[int, Meta(ge=0)]
PositiveCount = Annotated[int, Meta(ge=1)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
Positive = Annotated[float, Meta(gt=0)]
NonNegative = Annotated[float, Meta(ge=0)]
Activation = Literal["relu", "tanh", "none"]


class Convolution(Struct, frozen=True, forbid_unknown_fields=True):
    """A square convolution without padding, a ReLU, and then max-pooling if `pool` is above 1."""

    channels: PositiveCount
    kernel: PositiveCount
    stride: PositiveCount = 1
    pool: PositiveCount = 1


NAMED_CNNS = {
    "none": (),
    "dqn2013": (Convolution(16, 8, stride=4), Convolution(32, 4, stride=2)),
    "dqn2015": (Convolution(32, 8, stride=4), Convolution(64, 4, stride=2), Convolution(64, 3)),
    "pooled": (Convolution(256, 3, pool=2), Convolution(256, 3, pool=2)),
}


class CommonSettings(Struct, frozen=True, kw_only=True):
    """What every algorithm needs. Each algorithm's own settings are a subclass."""

    FIXED_IN_A_RUN: ClassVar[tuple[str, ...]] = (
        "algorithm", "env", "env_kwargs", "n_envs", "compiled_env", "seed", "network", "cnn", "dropout", "net_arch",
        "activation", "optimizer", "amsgrad", "norm_obs", "norm_reward", "clip_obs",
    )  # fmt: skip
    """The settings that decide what a checkpoint's arrays mean, and so cannot change when a run is resumed."""
    CAN_NORMALIZE: ClassVar[bool] = False
    OUTPUTS_PER_ACTION: ClassVar[int] = 1
    SQUASHES_ACTIONS: ClassVar[bool] = False
    """Whether tanh brings continuous actions within their bounds. Otherwise they are clipped."""
    PASSES_PER_UPDATE: ClassVar[int] = 4
    """An update's arithmetic, in forward passes of the acting network. A backward pass counts as two."""

    algorithm: str
    """Decides which other settings there are."""
    env: str
    """A Gymnasium id, an ALE game's id, `gridworld`, or `module:factory`."""
    env_kwargs: dict[str, Any] = {}
    """Passed to whatever makes the environment."""
    n_envs: Annotated[int, Meta(ge=1, le=65_536)] = 1
    """Copies of it that are stepped together."""
    compiled_env: bool = True
    """Train on hotloop's compiled copy of the environment, if there is one."""
    clip_rewards: bool = False
    """Learn from rewards clipped to [-1, 1]. Reported returns are never clipped."""
    norm_obs: bool = False
    """Standardise observations by their running mean and variance, which are saved with the policy."""
    norm_reward: bool = False
    """Divide rewards by the running standard deviation of the discounted return."""
    clip_obs: Positive = 10.0
    """The largest size of a standardised observation."""
    clip_reward: Positive = 10.0
    """The largest size of a reward that has been divided."""
    terminal_on_life_loss: bool = True
    """In an ALE game, a lost life ends the bootstrap, though the game goes on."""
    steps: PositiveCount = 100_000
    """Environment steps to train for."""
    seed: Count = 0
    """Decides every random choice."""
    threads: Annotated[int, Meta(ge=0, le=1024)] = 0
    """Cores to use; 0 uses a second one whenever that proves faster."""
    device: str = "auto"
    """`auto`, or a PyTorch device such as `cpu` or `cuda:0`."""
    learner: Literal["auto", "fused", "torch"] = "auto"
    """`auto` is `fused` on a CPU and `torch` elsewhere."""
    checkpoint_interval: Count = 100_000
    """Steps between checkpoints; 0 writes none, not even at the end."""
    log_interval: Count = 0
    """Steps between rows of the logs; 0 makes about 200 rows."""

    network: str | None = None
    """`module:factory`, which makes an `nn.Module` from the input's shape and the number of outputs."""
    cnn: Literal["auto", "none", "dqn2013", "dqn2015", "pooled"] | tuple[Convolution, ...] = "auto"
    """The convolutions before the hidden layers; `auto` is `dqn2015` for pictures and otherwise none."""
    dropout: Annotated[float, Meta(ge=0, lt=1)] = 0.0
    """Follows each convolution, during updates."""
    net_arch: tuple[PositiveCount, ...] = (64, 64)
    """The width of each hidden layer."""
    activation: Activation = "relu"
    """Follows each hidden layer."""
    gamma: Fraction = 0.99
    """The discount."""

    optimizer: Literal["adam", "adamw", "rmsprop"] = "adam"
    """As in `torch.optim`."""
    learning_rate: Positive = 1e-4
    """The optimizer's step size."""
    learning_rate_schedule: Literal["constant", "linear"] = "constant"
    """`linear` falls to zero over the run."""
    amsgrad: bool = False
    """The AMSGrad variant of Adam or AdamW."""
    weight_decay: NonNegative | None = None
    """Unset, it is PyTorch's default: 0.01 for AdamW, otherwise 0."""
    optimizer_eps: Annotated[float, Meta(ge=1e-12)] = 1e-8
    """Added to the optimizer's denominator."""
    rmsprop_alpha: Annotated[float, Meta(ge=0, lt=1)] = 0.99
    """RMSprop's smoothing constant."""
    max_grad_norm: NonNegative = 10.0
    """Scale the gradient down to this norm; 0 is off."""
    max_grad_value: NonNegative = 0.0
    """Then clamp each of its elements to this size; 0 is off."""

    eval_freq: Count = 10_000
    """Steps between the evaluations that choose the best policy; 0 keeps the last policy."""
    n_eval_episodes: PositiveCount = 10
    """Episodes in each of those evaluations."""
    final_eval_episodes: Count = 20
    """Fresh episodes on which the chosen policy's `eval_return` is measured; 0 skips them."""
    eval_eps: Fraction = 0.0
    """The chance of a random action in evaluations, which frees a policy that is stuck."""
    stop_at_return: float | None = None
    """End the run once an evaluation's mean return is this high."""

    def __post_init__(self) -> None:
        if self.normalizes and not self.CAN_NORMALIZE:
            raise UsageError(f"{self.algorithm} has no norm_obs or norm_reward. Leave them out, or use ppo.")
        if self.amsgrad and self.optimizer == "rmsprop":
            raise UsageError("amsgrad is a variant of adam and adamw, not of rmsprop. Set amsgrad=false.")
        if self.learner == "fused" and self.network is not None:
            raise UsageError("The fused learner cannot run a network of your own. Set learner=torch.")
        if self.learner == "fused" and self.device not in ("auto", "cpu"):
            raise UsageError(f"The fused learner runs only on the CPU, not on {self.device!r}. Set learner=torch.")

    @property
    def rows_per_update(self) -> int:
        """The transitions in one update."""
        raise NotImplementedError

    @property
    def normalizes(self) -> bool:
        return self.norm_obs or self.norm_reward

    @property
    def uses_cuda_graph(self) -> bool:
        return self.network is None

    @property
    def team_rules(self) -> tuple[bool, bool]:
        """The settings `joint_actions` and `team_reward`, which only DQN has."""
        return False, False

    def learning_rate_share(self, step: int) -> float:
        """Return the share of the learning rates that is left at `step`."""
        return 1 - step / self.steps if self.learning_rate_schedule == "linear" else 1.0

    @property
    def effective_weight_decay(self) -> float:
        if self.weight_decay is not None:
            return self.weight_decay
        return 0.01 if self.optimizer == "adamw" else 0.0
