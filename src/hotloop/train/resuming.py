"""Go on with a run from its folder."""

import os
from collections.abc import Mapping
from typing import Any

from hotloop.errors import UsageError
from hotloop.train.run_folder import SETTINGS_FILE, RunFolder
from hotloop.train.settings import AnySettings
from hotloop.train.settings_file import read_settings

# These decide what the checkpoint's arrays mean.
_FIXED = (
    "algorithm", "env", "env_kwargs", "n_envs", "compiled_env", "seed", "network", "cnn", "dropout", "net_arch",
    "activation", "optimizer", "amsgrad", "buffer_size", "joint_actions", "team_reward",
)  # fmt: skip


def settings_for(
    folder: RunFolder | None, preset: str | os.PathLike[str] | None, overrides: Mapping[str, Any]
) -> AnySettings:
    """A resumed run keeps the settings that it saved, apart from those that are given again."""
    if folder is None or not folder.resumes:
        return read_settings(preset, overrides)
    path = folder.path / SETTINGS_FILE
    saved = read_settings(path, {})
    if preset is not None and (asked := read_settings(preset, {"env": saved.env}).algorithm) != saved.algorithm:
        raise UsageError(
            f"{folder.path} holds a {saved.algorithm} run, not a {asked} one. Choose another --out folder."
        )
    settings = read_settings(path, overrides)
    for name in _FIXED if saved.algorithm == "dqn" else (*_FIXED, "n_steps"):
        before, now = getattr(saved, name, None), getattr(settings, name, None)
        if before != now and not (name == "env_kwargs" and not before):  # Python objects in them were not saved
            raise UsageError(
                f"{name} was {before!r} in {folder.path}, and cannot become {now!r} in mid-run. "
                "Leave it out, or start a new run in another --out folder."
            )
    return settings
