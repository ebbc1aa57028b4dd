"""A run's metrics as CSV, under the names that Stable-Baselines3 uses."""

import csv
import io
from pathlib import Path

from hotloop.errors import HotloopError
from hotloop.train.run_folder import PROGRESS_FILE, write_atomically

STEP, SECONDS = "time/total_timesteps", "time/time_elapsed"
_COLUMNS = [
    STEP, SECONDS, "time/fps", "time/episodes",
    "rollout/ep_rew_mean", "rollout/ep_len_mean", "rollout/exploration_rate",
    "eval/mean_reward", "eval/mean_ep_length", "eval/success_rate",
    "train/n_updates", "train/learning_rate", "train/loss", "train/policy_gradient_loss", "train/value_loss",
    "train/entropy_loss", "train/approx_kl", "train/clip_fraction", "train/explained_variance",
]  # fmt: skip


class Logs:
    def __init__(self, folder: Path, first_step: int) -> None:
        """A resumed run drops the rows that were written after its checkpoint."""
        self._path = folder / PROGRESS_FILE
        earlier = self._path.read_text("utf-8", "replace").split("\n")[1:-1] if self._path.exists() else []
        kept = [line for line in earlier if (step := line.partition(",")[0]).isdecimal() and int(step) <= first_step]
        write_atomically(self._path, "\n".join([",".join(_COLUMNS), *kept, ""]).encode())

    def write(self, step: int, seconds: float, metrics: dict[str, float]) -> None:
        line = io.StringIO()
        csv.DictWriter(line, _COLUMNS, lineterminator="\n").writerow({STEP: step, SECONDS: seconds, **metrics})
        try:
            with open(self._path, "ab") as file:
                file.write(line.getvalue().encode())
        except OSError as error:
            raise HotloopError(f"Cannot write {self._path}: {error.strerror}. Free some space.") from None

    def close(self) -> None:
        pass
