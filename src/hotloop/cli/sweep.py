"""`hotloop sweep`: train on several seeds and settings, and rank them."""

from pathlib import Path
from typing import Annotated

import typer

from hotloop.cli import outputs
from hotloop.errors import UsageError


def sweep(
    preset: Annotated[
        str, typer.Argument(metavar="PRESET_OR_TOML", help="A preset, or a settings file with seeds and a [grid].")
    ],
    seeds: Annotated[str | None, typer.Option(metavar="N", help="A count, or a list: 7,8,9. Default: 5.")] = None,
    grids: Annotated[
        list[str] | None,
        typer.Option("--grid", metavar="KEY=A,B,...", help="Values of a setting to try. Every combination is trained."),
    ] = None,
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting in every trial.")
    ] = None,
    steps: Annotated[str | None, typer.Option(metavar="N", help="Environment steps in each trial.")] = None,
    threads: Annotated[str | None, typer.Option(metavar="N", help="Cores for each trial. Default: 1.")] = None,
    device: Annotated[str | None, typer.Option(metavar="D", help="auto, cpu, or a PyTorch device: cuda.")] = None,
    workers: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Trials at a time. Default: as many as the cores hold.")
    ] = None,
    timeout: Annotated[
        int, typer.Option(min=1, metavar="SECONDS", help="End a trial that has logged no new step for this long.")
    ] = 3600,
    ray_address: Annotated[
        str | None, typer.Option("--ray", metavar="ADDRESS", help="Run on a Ray cluster: auto, or HOST:PORT.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where the trials go. Default: a new folder in runs/.")
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with the sweep in --out, or with this preset's latest in runs/.")
    ] = False,
    json_path: outputs.JsonOption = None,
) -> None:
    """Train on several seeds and settings, here or on a Ray cluster, and rank them."""
    from hotloop.train.files.run_folder import RunFolder
    from hotloop.train.packages import TRAINING_PACKAGES, require
    from hotloop.train.settings.toml_files import parse_assignment
    from hotloop.train.sweep.plan import make_plan, parse_grid, parse_seeds

    options = {"steps": steps, "threads": threads, "device": device}
    given = [f"{name}={value}" for name, value in options.items() if value is not None]
    overrides = dict(map(parse_assignment, [*(assignments or []), *given]))
    grid = dict(map(parse_grid, grids or []))
    if len(grid) < len(grids or []):
        raise UsageError("--grid names one setting twice. Give all of its values at once, as in batch_size=32,64.")
    stem = Path(preset).stem.removesuffix("-sweep")
    name = stem if stem == "sweep" else f"{stem}-sweep"
    folder = RunFolder(out or Path("runs", name), numbered=out is None, resume=resume)
    plan = make_plan(folder, preset, overrides, grid, None if seeds is None else parse_seeds(seeds))
    require(TRAINING_PACKAGES if ray_address is None else ["filelock", "ray"], purpose="This sweep")
    outputs.check_path(json_path)
    from hotloop.train.sweep.running import run_sweep
    from hotloop.train.sweep.table import describe

    ranking, signal = run_sweep(plan, folder, workers, ray_address, timeout)
    print(describe(ranking, plan.trials, folder.path))
    outputs.write_result(json_path, ranking.to_json())
    if signal or any(outcome.status == "failed" for entry in ranking.ranking for outcome in entry.trials):
        raise typer.Exit(128 + signal if signal else 1)
