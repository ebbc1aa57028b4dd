"""A sweep's ranking, for a terminal. The table is plain text, so that it can be pasted, and no figure is ever cut."""

import shlex
import statistics
from pathlib import Path

from rich.cells import cell_len

from hotloop.text import duration, plural, printable
from hotloop.train.experiments.intervals import CONFIDENCE, format_interval
from hotloop.train.run.display import format_return
from hotloop.train.settings.common import CommonSettings
from hotloop.train.settings.toml_files import show_value
from hotloop.train.sweep.local import OUTPUT_FILE
from hotloop.train.sweep.plan import SweepTrial
from hotloop.train.sweep.ranking import RankedCombination, SweepRanking, TrialOutcome

_MOST_FAILURES_SHOWN = 5


def describe(ranking: SweepRanking, trials: list[SweepTrial], folder: Path) -> str:
    """Return the table, what failed, and the commands to run next."""
    entries = ranking.ranking
    outcomes = [outcome for entry in entries for outcome in entry.trials]
    lines = _failures([outcome for outcome in outcomes if outcome.status == "failed"], folder)
    if unfinished := sum(outcome.status == "unfinished" for outcome in outcomes):
        lines.append(f"Interrupted with {plural(unfinished, 'trial')} left.")
    if lines:
        lines.append("To go on, run the same command with --resume. Finished trials are kept.")
    if any(entry.finished for entry in entries):
        leader = next(entry for entry in entries if entry.finished)
        best = max(leader.finished, key=lambda outcome: outcome.eval_return or 0)
        lines = ["", *_table(entries), "", *_overlap_warnings(entries), *lines]
        lines.append(f"Curves: hotloop plot {shlex.quote(str(folder))}")
        settings = next(trial.settings for trial in trials if trial.name == best.folder)
        lines.append(f"Watch:  hotloop play {shlex.join([str(folder / best.folder), *_own_code(settings)])}")
    return "\n".join(map(printable, lines))


def _own_code(settings: CommonSettings) -> list[str]:
    """Return the options that name the user's environment and network, since a policy file never chooses code."""
    env = ["--env", settings.env] if ":" in settings.env else []
    network = ["--network", settings.network] if settings.network else []
    return [*env, *network]


def _table(entries: list[RankedCombination]) -> list[str]:
    names = list(entries[0].settings)
    rows = [["rank", *names, "seeds", "return", f"{CONFIDENCE:.0%} interval", "worst seed", "training"]]
    for entry in entries:
        done, count = entry.finished, len(entry.trials)
        row = [str(entry.rank or "-"), *(printable(" ".join(show_value(v).split())) for v in entry.settings.values())]
        row.append(str(count) if len(done) == count else f"{len(done)} of {count}")
        if entry.eval_return is None:
            rows.append([*row, *"----"])
            continue
        interval = "-" if entry.eval_return_interval is None else format_interval(entry.eval_return_interval)
        worst, seconds = min(each.eval_return or 0 for each in done), statistics.fmean(e.seconds or 0 for e in done)
        rows.append([*row, format_return(entry.eval_return), interval, format_return(worst), duration(seconds)])
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def padded(column: int, cell: str) -> str:
        spaces = " " * (widths[column] - cell_len(cell))
        return cell + spaces if 0 < column <= len(names) else spaces + cell

    return ["  ".join(padded(*each) for each in enumerate(row)) for row in rows]


def _overlap_warnings(entries: list[RankedCombination]) -> list[str]:
    warnings = []
    envs = dict.fromkeys(entry.env for entry in entries)
    for env in envs:
        rivals = [entry for entry in entries if entry.env == env and entry.finished]
        if len(rivals) < 2:
            continue
        leader, *others = (entry.eval_return_interval or (float("-inf"), float("inf")) for entry in rivals)
        if close := sum(high >= leader[0] for _, high in others):
            where = f" on {env}" if len(envs) > 1 else ""
            warnings.append(
                f"The first{where} may be no better than {plural(close, 'other')}. More --seeds would help to tell."
            )
    return warnings


def _failures(failed: list[TrialOutcome], folder: Path) -> list[str]:
    by_error: dict[str | None, list[TrialOutcome]] = {}
    for outcome in failed:
        by_error.setdefault(outcome.error, []).append(outcome)
    lines = []
    for error, each in list(by_error.items())[:_MOST_FAILURES_SHOWN]:
        lines += [f"{plural(len(each), 'trial')} failed: {error}", f"  See {folder / each[0].folder / OUTPUT_FILE}"]
    if len(by_error) > _MOST_FAILURES_SHOWN:
        lines.append(f"In all, {plural(len(failed), 'trial')} failed. Each one's reason is in result.json.")
    return lines
