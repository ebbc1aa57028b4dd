"""The result of `hotloop compare --to-return`, in a terminal and as JSON. Its keys are in docs/compare.md."""

import bisect
import math
from collections.abc import Iterator, Sequence
from typing import Any

from rich.console import Console, RenderableType
from rich.table import Table

from hotloop import text
from hotloop.compare.racing import RaceResult, steps_per_second, steps_to_goal
from hotloop.encoding import encoded
from hotloop.report import layout
from hotloop.report.compare.json import FORMAT
from hotloop.report.layout import plain
from hotloop.report.verify.words import protection, times
from hotloop.verify.messages import Raced
from hotloop.verify.noise import Ratio
from hotloop.verify.race import WINDOW, curve_of, time_to_goal

_BARS, _ASCII_BARS = "▁▂▃▄▅▆▇█", "_.-:=+*#"
_CURVE_WIDTH = 48
_MOST_CURVE_POINTS = 200  # of one run, in JSON
_WORTH_SAYING = 1.2  # a smaller ratio of speeds is left out of the verdict
_WIDEST_DOUBT = 100.0  # a wider interval says nothing


def verdict(result: RaceResult) -> str:
    """Say which side reaches the return sooner, and whether its steps per second would have told."""
    return " ".join(filter(None, (_outcome(result), _speed(result))))


def gate(result: RaceResult, threshold: float) -> str:
    """Say whether B's time to the return is within the limit."""
    failed, ratio = result.is_slower(threshold), result.race.ratio
    if ratio is None:
        if failed:
            return "Failed: B missed a return that A reached with every seed."
        return "Passed, in doubt: A did not reach the return with every seed, so B cannot be held to it."
    outcome = "Failed" if failed else "Passed, in doubt" if ratio.value > threshold else "Passed"
    return f"{outcome}: B's time is {ratio.value - 1:+.1%} on A's, and the limit is {100 * (threshold - 1):.4g}%."


def print_race(result: RaceResult, console: Console) -> None:
    bars = _ASCII_BARS if console.options.ascii_only else _BARS
    sections: list[list[RenderableType]] = [
        [plain(verdict(result), "bold"), plain(_certainty(result), "dim")],
        [_summary(result)],
        list(_curves(result, bars)),
        [plain(note, "dim") for note in protection(result.notices)],
    ]
    layout.show_sections(console, sections, min(console.width, layout.WIDEST))


def to_json(result: RaceResult) -> bytes:
    document = {
        "format": FORMAT,
        "verdict": verdict(result),
        "unit": "step",
        "ratio": result.step_ratio,
        "to_return": {"goal": result.goal, "window": WINDOW, **_with_interval("ratio", result.race.ratio)},
        **{label.lower(): _side_json(name, runs) for label, name, runs in _sides(result)},
        "notes": protection(result.notices),
    }
    return encoded(document)


def _sides(result: RaceResult) -> Iterator[tuple[str, str, list[Raced]]]:
    return zip("AB", result.names, (result.race.first, result.race.second), strict=True)


def _outcome(result: RaceResult) -> str:
    ratio, goal = result.race.ratio, f"a return of {result.goal:g}"
    if ratio is None:
        a, b = (sum(run.reached for run in runs) for _, _, runs in _sides(result))
        return f"A reached {goal} with {a} of {text.plural(len(result.race.first), 'seed')}, and B with {b}."
    if not ratio.differs_from(1):
        return f"Neither is shown to reach {goal} sooner: B takes {times(ratio.value)} A's time."
    if ratio.value < 1:
        return f"B reaches {goal} {times(1 / ratio.value)} as fast as A."
    return f"A reaches {goal} {times(ratio.value)} as fast as B."


def _speed(result: RaceResult) -> str:
    ratio = result.step_ratio
    if ratio is None or 1 / _WORTH_SAYING < ratio < _WORTH_SAYING:
        return ""
    return f"{'A' if ratio > 1 else 'B'} makes {times(max(ratio, 1 / ratio))} as many steps per second."


def _certainty(result: RaceResult) -> str:
    race, ratio = result.race, result.race.ratio
    if ratio is None:
        runs = [run for run in (*race.first, *race.second) if not run.reached]
        if all(run.ended for run in runs):
            return "The other runs ended by themselves. Let the script train for longer, or lower --to-return."
        return f"A run is stopped after {race.seconds:g} s. Raise --learning-seconds, or lower --to-return."
    seeds = text.plural(len(race.first), "seed")
    if ratio.doubt > _WIDEST_DOUBT:
        return f"With {seeds}, chance may explain any difference. Raise --seeds."
    advice = "" if ratio.differs_from(1) else " For a narrower range, raise --seeds."
    return f"With 95% confidence from {seeds}, B takes {times(ratio.low)} to {times(ratio.high)} A's time.{advice}"


def _summary(result: RaceResult) -> Table:
    table = layout.table("", ">reached", ">time", ">95% range", ">steps", ">steps/s", "")
    for label, name, runs in _sides(result):
        time, steps, speed = time_to_goal(runs), steps_to_goal(runs), steps_per_second(runs)
        has_range = time is not None and time.doubt <= _WIDEST_DOUBT
        table.add_row(
            plain(label, "bold"),
            f"{sum(run.reached for run in runs)} of {len(runs)}",
            text.duration(time.value) if time else "-",
            f"{text.duration(time.low)} to {text.duration(time.high)}" if time and has_range else "-",
            *(text.figure(number) if number else "-" for number in (steps, speed)),
            plain(name, "cyan"),
        )
    return table


def _curves(result: RaceResult, bars: str) -> Iterator[Table]:
    """Draw each run's mean return against time. All the runs share both axes."""
    curves = {
        (label, seed): (run, curve_of(run)) for label, _, runs in _sides(result) for seed, run in enumerate(runs, 1)
    }
    returns = [mean for _, curve in curves.values() for _, _, mean in curve]
    longest = max(run.seconds for run, _ in curves.values())
    if not returns:
        return
    lowest, highest = min(returns), max(result.goal, *returns)
    title = f"{text.figure(lowest)} to {text.figure(highest)}, over {text.duration(longest)}"
    table = layout.table("Return", title, "")
    for (label, seed), (run, curve) in curves.items():
        moments = [longest * (column + 1) / _CURVE_WIDTH for column in range(_CURVE_WIDTH)]
        shown = moments[: bisect.bisect_left(moments, run.seconds) + 1]
        heights = [_height_at(curve, moment, lowest, highest) for moment in shown]
        line = "".join(" " if height is None else bars[round(height * (len(bars) - 1))] for height in heights)
        table.add_row(f"{label}, seed {seed}", plain(line), text.duration(run.seconds) if run.reached else "missed")
    yield table


def _height_at(curve: Sequence[tuple[float, int, float]], moment: float, lowest: float, highest: float) -> float | None:
    """Return the latest mean return as a share of the range, or None before the first episode has ended."""
    ended = bisect.bisect_right(curve, moment, key=lambda point: point[0])
    return (curve[ended - 1][2] - lowest) / ((highest - lowest) or 1.0) if ended else None


def _with_interval(name: str, ratio: Ratio | None) -> dict[str, float | None]:
    if ratio is None or math.isinf(ratio.doubt):
        return {name: ratio.value if ratio else None, "low": None, "high": None}
    return {name: ratio.value, "low": ratio.low, "high": ratio.high}


def _side_json(name: str, runs: list[Raced]) -> dict[str, Any]:
    return {
        "name": name,
        "steps_per_second": steps_per_second(runs),
        "to_return": {**_with_interval("seconds", time_to_goal(runs)), "steps": steps_to_goal(runs)},
        "seeds": [{"reached": run.reached, "seconds": run.seconds, "curve": _thinned(curve_of(run))} for run in runs],
    }


def _thinned(curve: list[tuple[float, int, float]]) -> list[tuple[float, int, float]]:
    """Keep evenly spaced points, among them the last."""
    return curve[:: -max(1, math.ceil(len(curve) / _MOST_CURVE_POINTS))][::-1]
