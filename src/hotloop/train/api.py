"""The Python API. This module imports without the `train` extra, so that it can say what is missing."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hotloop.train.packages import POLICY_PACKAGES, TRAINING_PACKAGES, require
from hotloop.train.progress import Display, open_display
from hotloop.train.run_folder import RunFolder
from hotloop.train.settings_file import read_settings

if TYPE_CHECKING:
    from hotloop.train.policy import Policy
    from hotloop.train.run import Result


def learn(
    preset: str | os.PathLike[str] | None = None,
    /,
    *,
    out: str | os.PathLike[str] | None = None,
    progress_bar: bool = False,
    **settings: Any,
) -> "Result":
    """Train an agent, as `hotloop train` does.

        result = hotloop.learn("lunar-dqn", seed=1, learning_rate=5e-4)
        action = result.policy.act(observation)

    `preset` is a preset's name or a TOML file, and `settings` override it. Files are written only if `out` names a
    folder. Ctrl-C leaves the best policy there, then raises `KeyboardInterrupt` as usual.
    """
    checked_settings = read_settings(preset, settings)
    folder = None if out is None else RunFolder(Path(out))
    require(TRAINING_PACKAGES, purpose="Training")
    from hotloop.train.run import run_training

    with open_display(checked_settings.steps) if progress_bar else Display() as display:
        result = run_training(checked_settings, folder, display)
    if result.ended == "interrupted":
        raise KeyboardInterrupt
    return result


def load(path: str | os.PathLike[str]) -> "Policy":
    """Read the policy in a run's folder, or a policy file. No code in the file is run."""
    require(POLICY_PACKAGES, purpose="Loading a policy")
    from hotloop.train.policy import read_policy

    return read_policy(Path(path))
