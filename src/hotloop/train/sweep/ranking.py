"""Read what the trials came to, and rank the combinations."""

import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec

from hotloop.encoding import encoded
from hotloop.train.experiments.intervals import Interval, mean_interval
from hotloop.train.files.run_folder import RESULT_FILE
from hotloop.train.sweep.plan import SweepTrial

FORMAT = 1


class _StoredResult(msgspec.Struct):
    ended: str
    steps: int
    seconds: float
    eval_return: float | None


class TrialOutcome(msgspec.Struct):
    """What one trial came to. As in the classes below, the fields' names are JSON keys."""

    seed: int
    folder: str
    status: Literal["finished", "failed", "unfinished"]
    eval_return: float | None = None
    steps: int | None = None
    seconds: float | None = None
    error: str | None = None


class RankedCombination(msgspec.Struct):
    """One combination of the grid's values, with its mean over the seeds."""

    rank: int | None
    """Among the combinations of its environment."""
    env: str
    settings: dict[str, Any]
    eval_return: float | None
    eval_return_interval: Interval | None
    trials: list[TrialOutcome]

    @property
    def finished(self) -> list[TrialOutcome]:
        return [outcome for outcome in self.trials if outcome.status == "finished"]


class SweepRanking(msgspec.Struct):
    """A sweep's `result.json`."""

    format: int
    ended: Literal["finished", "interrupted"]
    ranking: list[RankedCombination]

    def to_json(self) -> bytes:
        return encoded(self)


def outcome_of(trial: SweepTrial, sweep: Path, error: str | None = None) -> TrialOutcome:
    seed = trial.settings.seed
    try:
        result = msgspec.json.decode((sweep / trial.name / RESULT_FILE).read_bytes(), type=_StoredResult)
        is_complete = result.steps >= trial.settings.steps or trial.settings.stop_at_return is not None
        if result.ended == "finished" and is_complete and result.eval_return is not None:
            return TrialOutcome(seed, trial.name, "finished", result.eval_return, result.steps, result.seconds)
    except (OSError, msgspec.DecodeError):
        pass
    return TrialOutcome(seed, trial.name, "unfinished" if error is None else "failed", error=error)


def rank(trials: Sequence[SweepTrial], outcomes: Mapping[str, TrialOutcome]) -> SweepRanking:
    """Rank by mean return. A combination with failed seeds comes last, as its mean is that of the lucky ones."""
    members: dict[str, list[SweepTrial]] = {}
    for trial in trials:
        members.setdefault(trial.name.rpartition("/")[0], []).append(trial)
    entries = []
    for each in members.values():
        its_outcomes = [outcomes[trial.name] for trial in each]
        returns = [outcome.eval_return for outcome in its_outcomes if outcome.eval_return is not None]
        mean = statistics.fmean(returns) if returns else None
        entries.append(
            RankedCombination(None, each[0].settings.env, each[0].point, mean, mean_interval(returns), its_outcomes)
        )
    envs = list(dict.fromkeys(entry.env for entry in entries))

    def place(entry: RankedCombination) -> tuple[int, bool, bool, float]:
        has_failed = any(outcome.status == "failed" for outcome in entry.trials)
        return envs.index(entry.env), entry.eval_return is None, has_failed, -(entry.eval_return or 0)

    entries.sort(key=place)
    counts: Counter[str] = Counter()
    ranks: dict[tuple[int, bool, bool, float], int] = {}
    for entry in entries:
        counts[entry.env] += 1
        if entry.eval_return is not None:
            entry.rank = ranks.setdefault(place(entry), counts[entry.env])  # equal scores share a rank
    is_cut_short = any(outcome.status == "unfinished" for outcome in outcomes.values())
    return SweepRanking(FORMAT, "interrupted" if is_cut_short else "finished", entries)
