"""Every setting, with its limits and default. Names, meanings and defaults are Stable-Baselines3's where it has one."""

from typing import Annotated, Any, Literal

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


class Settings(Struct, frozen=True, kw_only=True):
    """What every algorithm needs."""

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
        if self.amsgrad and self.optimizer == "rmsprop":
            raise UsageError("amsgrad is a variant of adam and adamw, not of rmsprop. Set amsgrad=false.")
        if self.learner == "fused" and self.network is not None:
            raise UsageError("The fused learner cannot run a network of your own. Set learner=torch.")
        if self.learner == "fused" and self.device not in ("auto", "cpu"):
            raise UsageError(f"The fused learner runs only on the CPU, not on {self.device!r}. Set learner=torch.")

    @property
    def uses_cuda_graph(self) -> bool:
        return False

    def learning_rate_share(self, step: int) -> float:
        """What is left of the learning rates at `step`."""
        return 1 - step / self.steps if self.learning_rate_schedule == "linear" else 1.0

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
    """Steps of each environment between rounds of updates."""
    gradient_steps: Annotated[int, Meta(ge=-1)] = 1
    """Updates in a round; -1 is one for each step collected."""
    target_update_interval: PositiveCount = 10_000
    """Environment steps between updates of the target network."""
    target_update_episodes: Count = 0
    """Unless 0, episodes between them instead."""
    tau: Annotated[float, Meta(gt=0, le=1)] = 1.0
    """How far each of those moves it towards the online network; 1 is a copy."""
    loss: Literal["huber", "mse"] = "huber"
    """The penalty on the TD error."""
    untaken_actions: Literal["ignored", "unchanged", "target"] = "ignored"
    """Otherwise the loss is a mean over the whole Q-row, whose other entries have no error or the target network's."""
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
    exploration_episodes: Count = 0
    """Unless 0, the episodes over which it falls instead."""
    exploration_decay: Annotated[float, Meta(gt=0, le=1)] = 1.0
    """Unless 1, it is instead multiplied by this after each episode."""
    joint_actions: bool = False
    """Each of several agents values the joint actions, and plays its part of the best."""
    team_reward: bool = False
    """Each of several agents learns from the sum of their rewards, up to the episode's end."""
    cuda_graph: bool | None = None
    """Capture the update as a CUDA graph, once it has matched the plain update. Unset, hotloop's own networks do."""

    @property
    def uses_cuda_graph(self) -> bool:
        return self.network is None if self.cuda_graph is None else self.cuda_graph


class PolicyGradientSettings(Settings, frozen=True, kw_only=True):
    activation: Activation = "tanh"
    learning_rate: Positive = 3e-4
    n_steps: PositiveCount = 2048
    """Steps of each environment in one rollout."""
    gae_lambda: Fraction = 0.95
    """GAE's trade of variance against bias; 1 has no bias."""
    normalize_advantage: bool = True
    """Give each batch's advantages a mean of 0 and a standard deviation of 1."""
    ent_coef: NonNegative = 0.0
    """The weight of the entropy bonus."""
    ortho_init: bool = True
    """Start from orthogonal weights, and a policy that is nearly uniform."""

    @property
    def rollout_size(self) -> int:
        return self.n_steps * self.n_envs


class PpoSettings(PolicyGradientSettings, frozen=True, kw_only=True):
    algorithm: Literal["ppo"] = "ppo"
    optimizer_eps: Annotated[float, Meta(ge=1e-12)] = 1e-5
    max_grad_norm: NonNegative = 0.5
    batch_size: PositiveCount = 64
    """Transitions in one update."""
    n_epochs: PositiveCount = 10
    """Passes over each rollout."""
    clip_range: Positive = 0.2
    """How far an action's probability ratio may move before it stops paying."""
    vf_coef: Positive = 0.5
    """The weight of the value loss."""


class VpgSettings(PolicyGradientSettings, frozen=True, kw_only=True):
    algorithm: Literal["vpg"] = "vpg"
    n_steps: PositiveCount = 4000
    gae_lambda: Fraction = 0.97
    max_grad_norm: NonNegative = 0.0
    ortho_init: bool = False
    value_steps: PositiveCount = 80
    """Updates of the value network on each whole rollout."""
    value_learning_rate: Positive = 1e-3
    """Their step size."""


AnySettings = DqnSettings | PpoSettings | VpgSettings
ALGORITHMS: dict[str, type[AnySettings]] = {"dqn": DqnSettings, "ppo": PpoSettings, "vpg": VpgSettings}
