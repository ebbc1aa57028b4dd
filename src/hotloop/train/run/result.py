"""What a run came to."""

from dataclasses import dataclass, fields
from typing import Literal

from hotloop.encoding import encoded
from hotloop.train.policy.acting import Policy

FORMAT = 1


@dataclass(frozen=True)
class TrainingResult:
    """What `hotloop.learn` returns. All but `policy` is also in the run's `result.json`."""

    policy: Policy
    """The best policy of the run."""
    ended: Literal["finished", "interrupted"]
    signal: int | None
    """The number of the signal that interrupted it."""
    env: str
    algorithm: str
    learner: str
    device: str
    device_reason: str
    seed: int
    steps: int
    updates: int
    episodes: int
    seconds: float
    """Training alone: no start-up, compiling, evaluation or saving."""
    steps_per_second: float
    best_step: int
    """When `policy` was taken."""
    eval_return: float | None
    """The policy's mean return on fresh episodes, which had no part in choosing it."""
    eval_return_std: float | None
    eval_episodes: int
    eval_cut_episodes: int
    """How many of them did not end, and so count only in part."""
    eval_success_rate: float | None
    resumed_at: int | None
    notices: list[str]
    out: str | None

    def to_json(self) -> bytes:
        figures = {field.name: getattr(self, field.name) for field in fields(self) if field.name != "policy"}
        return encoded({"format": FORMAT, **figures})
