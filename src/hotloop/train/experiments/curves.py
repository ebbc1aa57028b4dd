"""Find runs, group those that differ only in their seed, and put each group's logs on a common axis."""

import math
import os
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hotloop.errors import UsageError
from hotloop.kernels.arrays import Doubles, Flags
from hotloop.students_t import t_factor
from hotloop.train.experiments.intervals import CONFIDENCE
from hotloop.train.files.logs import Row, read_rows
from hotloop.train.files.run_folder import PROGRESS_FILE, SETTINGS_FILE
from hotloop.train.settings.toml_files import read_saved_settings, saved_values, show_value

_IRRELEVANT_SETTINGS = ("seed", "threads", "checkpoint_interval", "log_interval", "final_eval_episodes")
_LONGEST_LABEL = 90
_MOST_POINTS = 1000


@dataclass(frozen=True)
class LoggedRun:
    """A run's folder, with its settings and the rows of its log."""

    folder: Path
    settings: dict[str, Any]
    rows: list[Row]

    def has_logged(self, metric: str) -> bool:
        return any(math.isfinite(row.get(metric, math.nan)) for row in self.rows)


@dataclass(frozen=True)
class SeedGroup:
    """Runs that differ only in their seed, and so share a line."""

    env: str
    label: str
    runs: list[LoggedRun]


@dataclass(frozen=True)
class MeanCurve:
    """The mean of some runs at each `x`, with a band from `low` to `high`."""

    x: Doubles
    mean: Doubles
    low: Doubles
    high: Doubles
    has_all_runs: Flags
    """Whether every run has a value at each point. Elsewhere the mean is that of the rest."""


def find_runs(folders: Sequence[Path]) -> list[LoggedRun]:
    """Return every run in or under the folders, each once."""
    found: dict[Path, Path] = {}
    for folder in folders:
        inside = list(_run_folders(folder))
        if not inside:
            raise UsageError(f"There is no run in {folder}. Name a folder that `hotloop train` or `sweep` wrote.")
        found = {each.resolve(): each for each in inside} | found
    return [
        LoggedRun(each, saved_values(read_saved_settings(each / SETTINGS_FILE)), read_rows(each))
        for each in sorted(found.values())
    ]


def group_runs(runs: Sequence[LoggedRun]) -> list[SeedGroup]:
    """Group the runs by their settings. A second run of one seed is no new evidence, so it does not join the first."""
    members: dict[tuple[str, int], list[LoggedRun]] = {}
    repeats: Counter[tuple[str, str]] = Counter()
    for run in runs:
        kind, seed = repr(sorted(_relevant_settings(run).items())), str(run.settings.get("seed"))
        members.setdefault((kind, repeats[kind, seed]), []).append(run)
        repeats[kind, seed] += 1
    by_env: dict[str, list[list[LoggedRun]]] = {}
    for each in members.values():
        by_env.setdefault(str(each[0].settings.get("env")), []).append(each)
    return [
        SeedGroup(env, label, each)
        for env, groups in by_env.items()
        for label, each in zip(_labels([each[0] for each in groups]), groups, strict=True)
    ]


def mean_curve(runs: Sequence[LoggedRun], axis: str, metric: str, *, as_interval: bool) -> MeanCurve | None:
    """Average the runs, each only between its own first and last rows. Return None if none has logged the metric."""
    curves = []
    for run in runs:
        points = [(row[axis], row[metric]) for row in run.rows if math.isfinite(row.get(metric, math.nan))]
        if points:
            xs, ys = np.array(sorted(points), float).T
            curves.append((xs, ys))
    if not curves:
        return None
    x = np.unique(np.concatenate([xs for xs, _ in curves]))
    x = x[np.linspace(0, len(x) - 1, min(len(x), _MOST_POINTS)).round().astype(int)]
    values = np.array([np.interp(x, xs, ys, left=np.nan, right=np.nan) for xs, ys in curves])
    mean, counts = np.nanmean(values, 0), np.isfinite(values).sum(0)
    if not as_interval:
        return MeanCurve(x, mean, np.nanmin(values, 0), np.nanmax(values, 0), counts == len(curves))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # one run has no spread, and gets no band
        error = np.nanstd(values, 0, ddof=1) / np.sqrt(counts)
    margin = error * [t_factor(count - 1, CONFIDENCE) for count in counts.tolist()]
    return MeanCurve(x, mean, mean - margin, mean + margin, counts == len(curves))


def _run_folders(folder: Path) -> Iterator[Path]:
    for parent, children, names in os.walk(folder):
        children[:] = [name for name in children if not name.startswith(".")]
        if PROGRESS_FILE in names and SETTINGS_FILE in names:
            yield Path(parent)


def _relevant_settings(run: LoggedRun) -> dict[str, str]:
    values = {name: value for name, value in run.settings.items() if name not in _IRRELEVANT_SETTINGS}
    if isinstance(values.get("env_kwargs"), dict):
        values |= {f"env_kwargs.{name}": value for name, value in values.pop("env_kwargs").items()}
    return {name: show_value(value) for name, value in values.items()}


def _labels(runs: Sequence[LoggedRun]) -> list[str]:
    """Label each run by its algorithm and the settings that set it apart or, if those are too many, by its folder."""
    settings = [_relevant_settings(run) for run in runs]
    labels = []
    for own in settings:
        rivals = [each for each in settings if each["algorithm"] == own["algorithm"]]
        parts = [f"{name}={value}" for name, value in own.items() if any(each.get(name) != value for each in rivals)]
        names_algorithm = len(rivals) < len(settings) or not parts
        labels.append(", ".join([own["algorithm"].upper(), *parts] if names_algorithm else parts))
    if len(set(labels)) == len(labels) and max(map(len, labels)) <= _LONGEST_LABEL:
        return labels
    return [str(run.folder.parent if run.folder.name.startswith("seed-") else run.folder) for run in runs]
