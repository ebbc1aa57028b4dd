"""Every setting, with its limits and default. Names, meanings and defaults are Stable-Baselines3's where it has one."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from hotloop.errors import UsageError

Count = Annotated[int, Meta(ge=0)]
PositiveCount = Annotated[int, Meta(ge=1)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
Positive = Annotated[float, Meta(gt=0)]
NonNegative = Annotated[float, Meta(ge=0)]
Activation = Literal["relu", "tanh"]


class Settings(Struct, frozen=True, kw_only=True):
    """What every algorithm needs."""

    env: str
    """A Gymnasium id."""
    env_kwargs: dict[str, Any] = {}
    """Passed to `gymnasium.make`."""
    steps: PositiveCount = 100_000
    """Environment steps to train for."""
    seed: Count = 0
    """Decides every random choice."""
    threads: Annotated[int, Meta(ge=1, le=1024)] = 1
    """Threads for matrix products."""
    device: str = "auto"
    """`auto`, or a PyTorch device such as `cpu` or `cuda:0`."""
    learner: Literal["auto", "fused", "torch"] = "auto"
    """`auto` is `fused` on a CPU and `torch` elsewhere."""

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

    def __post_init__(self) -> None:
        if self.amsgrad and self.optimizer == "rmsprop":
            raise UsageError("amsgrad is a variant of adam and adamw, not of rmsprop. Set amsgrad=false.")
        if self.learner == "fused" and not self.on_cpu:
            raise UsageError(f"The fused learner runs only on the CPU, not on {self.device!r}. Set learner=torch.")

    @property
    def on_cpu(self) -> bool:
        return self.device in ("auto", "cpu")

    @property
    def effective_weight_decay(self) -> float:
        if self.weight_decay is not None:
            return self.weight_decay
        return 0.01 if self.optimizer == "adamw" else 0.0


class DqnSettings(Settings, frozen=True, kw_only=True):
    algorithm: Literal["dqn"] = "dqn"
    """Decides which other settings there are."""
    batch_size: PositiveCount = 32
    """Transitions in one update."""
    buffer_size: PositiveCount = 1_000_000
    """Transitions that the replay holds."""
    learning_starts: Count = 100
    """Random steps before the first update."""
    train_freq: PositiveCount = 4
    """Steps between rounds of updates."""
    gradient_steps: Annotated[int, Meta(ge=-1)] = 1
    """Updates in a round; -1 is one for each step collected."""
    target_update_interval: PositiveCount = 10_000
    """Environment steps between updates of the target network."""
    tau: Annotated[float, Meta(gt=0, le=1)] = 1.0
    """How far each of those moves it towards the online network; 1 is a copy."""
    loss: Literal["huber", "mse"] = "huber"
    """The penalty on the TD error."""
    double_q: bool = False
    """Double DQN: the online network picks the next action and the target network values it."""
    n_steps: PositiveCount = 1
    """Rewards summed before bootstrapping."""
    exploration_initial_eps: Fraction = 1.0
    """The chance of a random action at the start."""
    exploration_final_eps: Fraction = 0.05
    """The chance that it falls to."""
    exploration_fraction: Fraction = 0.1
    """The share of the run over which it falls."""
