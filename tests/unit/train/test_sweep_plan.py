"""A sweep's plan, ranking and stored files. Nothing here trains."""

import json
import os
import re
import shutil
import socket
from pathlib import Path

import pytest
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st

from hotloop import machine
from hotloop.errors import UsageError
from hotloop.train.files.run_folder import RunFolder
from hotloop.train.sweep.plan import make_plan, parse_grid, parse_seeds
from hotloop.train.sweep.ranking import TrialOutcome, rank
from hotloop.train.sweep.table import describe
from training.commands import SAMPLES, call


def plan_of(source="cartpole-dqn", *grids, seeds=None, **overrides):
    return make_plan(RunFolder(Path("unused")), source, overrides, dict(map(parse_grid, grids)), seeds)


def test_options_and_a_file_give_the_same_trials():
    Path("plan.toml").write_bytes(
        '\ufeffpreset = "lunar-dqn"\r\nseeds = [7, 9]\r\nsteps = 1e4\r\n[grid]\r\nbuffer_size = [1e3, 2_000]\r\n'
        'net_arch = [[8], [8, 4]]\r\nloss = ["mse"]\r\nenv_kwargs.enable_wind = [true, false]\r\n'.encode()
    )
    grids = ["buffer_size=1000,2e3", "net_arch=[8],[8,4]", "loss=mse", "env_kwargs.enable_wind=[True, False]"]
    by_file, by_options = plan_of("plan.toml"), plan_of("lunar-dqn", *grids, seeds=parse_seeds("7,9"), steps=10_000)
    assert [(t.name, t.settings) for t in by_file.trials] == [(t.name, t.settings) for t in by_options.trials]
    last = by_file.trials[-1]
    assert len(by_file.trials) == 16
    assert last.name == "buffer_size=2000,env_kwargs.enable_wind=false,loss=mse,net_arch=8x4/seed-9"
    assert (last.settings.net_arch, last.settings.env_kwargs) == ((8, 4), {"enable_wind": False})


def test_an_option_overrides_the_file_and_a_count_of_seeds_starts_at_the_seed():
    Path("plan.toml").write_text('env = "A-v0"\nseed = 10\nseeds = 9\n[grid]\ngamma = [0, 1]\ntau = [0.5, 1]')
    plan = plan_of("plan.toml", "tau=.1,.2", seeds=2, gamma=0.5)
    assert [(t.settings.seed, t.settings.gamma, t.settings.tau) for t in plan.trials] == [
        (10, 0.5, 0.1), (10, 0.5, 0.2), (11, 0.5, 0.1), (11, 0.5, 0.2)
    ]  # fmt: skip


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    st.lists(
        st.text() | st.sampled_from(["a", "A", "../a", "a/", "a.", "x" * 300]), min_size=1, max_size=4, unique=True
    )
)
def test_any_values_get_distinct_safe_folders_and_survive_the_file(tmp_path_factory, values):
    plan = make_plan(RunFolder(Path("unused")), "cartpole-dqn", {}, {"env_kwargs.name": values}, 1)
    names = [trial.name for trial in plan.trials]
    assert len({name.lower() for name in names}) == len(values)
    assert all(re.fullmatch(r"env_kwargs[\w.,=+-]{1,100}(?<!\.)/seed-0", name, re.ASCII) for name in names)
    path = tmp_path_factory.getbasetemp() / "saved-plan.toml"
    path.write_bytes(plan.to_toml())
    assert plan_of(str(path)) == plan


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--grid", "lerning_rate=1,2"], "Did you mean learning_rate?"),
        (["--grid", "gamma=0.5,2"], "gamma must be a number (at least 0 and at most 1), not 2."),
        (["--grid", "gamma"], "--grid takes KEY=VALUE,VALUE"),
        (["--grid", "gamma="], "no values for gamma"),
        (["--grid", "gamma=1,1.0"], "comes twice"),
        (["--grid", "gamma=1", "--grid", "gamma=0"], "one setting twice"),
        (["--grid", "gamma=1,0", "--set", "gamma=0"], "both one value and a --grid"),
        (["--grid", "seed=1,2"], "Write --seeds"),
        (["--grid", "env_kwargs.day=2020-01-01"], "cannot store"),
        (["--seeds", "0"], "seeds must be a count"),
        (["--seeds", "1-5"], "seeds must be a count"),
        (["--seeds", "1e12"], "at most 10,000 trials"),
        (["--set", "final_eval_episodes=0"], "final_eval_episodes to at least 1"),
        (["--ray", "local"], "--ray takes auto, HOST:PORT"),
        (["--ray", "local", "--device", "cuda:1"], "Ray chooses each trial's GPU"),
        (["--json", "."], "Give --json a file"),
    ],
)
def test_a_bad_plan_is_refused_before_anything_is_written(arguments, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        call("sweep", "cartpole-dqn", *arguments)
    assert not os.listdir()


@pytest.mark.parametrize(
    ("files", "cores"),
    [(["max 100000"], 8), (["300000 100000"], 3), (["20000 100000"], 1), (["-1", "100000"], 8), (["200", "100"], 2)],
)
def test_a_containers_quota_limits_the_cores(files, cores, monkeypatch):
    for number, content in enumerate(files):
        Path(str(number)).write_text(content + "\n")
    monkeypatch.setattr(machine, "_CONTAINER_QUOTAS", [[str(number) for number in range(len(files))]])
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    monkeypatch.setattr(machine.psutil, "cpu_count", lambda logical: 8)
    assert machine.cores() == cores


def test_a_cluster_that_is_not_there_is_named_at_once():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))  # and does not listen
        with pytest.raises(UsageError, match="No Ray cluster answers"):
            call("sweep", "cartpole-dqn", "--ray", f"127.0.0.1:{reserved.getsockname()[1]}")
    assert not os.listdir()


@pytest.mark.parametrize(("device", "visible"), [("auto", "-1"), ("cpu", "-1"), ("cuda", None)])
def test_a_trial_on_ray_sees_no_gpu_that_it_did_not_reserve(device, visible):
    from hotloop.train.sweep.cluster import launch_on_cluster

    [trial] = plan_of(seeds=1, device=device).trials
    assert launch_on_cluster(trial, 1).variables.get("CUDA_VISIBLE_DEVICES") == visible


def test_the_ranking_has_intervals_and_does_not_reward_lucky_survivors():
    plan = plan_of("cartpole-dqn", "batch_size=1,2,3,4,5", seeds=3)
    returns = {1: [10, 11, 15], 2: [99, None, None], 3: [12, 14, 19], 4: [None] * 3, 5: [1, 2, 3]}
    outcomes = {}
    for trial in plan.trials:
        value = returns[trial.point["batch_size"]][trial.settings.seed]
        ending = ("failed", None, None, None, "It diverged.") if value is None else ("finished", value, 9, 2.0)
        outcomes[trial.name] = TrialOutcome(trial.settings.seed, trial.name, *ending)

    ranking = rank(plan.trials, outcomes)

    interval = scipy.stats.ttest_1samp(returns[3], 0).confidence_interval()
    assert ranking.ranking[0].eval_return_interval == pytest.approx(interval)
    assert describe(ranking, plan.trials, Path("my sweep")).splitlines()[1:] == [
        "rank  batch_size   seeds  return   95% interval  worst seed  training",
        "   1  3                3    15.0   6.04 to 24.0        12.0       2 s",
        "   2  1                3    12.0   5.43 to 18.6        10.0       2 s",
        "   3  5                3    2.00  -0.48 to 4.48        1.00       2 s",
        "   4  2           1 of 3    99.0              -        99.0       2 s",
        "   -  4           0 of 3       -              -           -         -",
        "",
        "The first may be no better than 2 others. More --seeds would help to tell.",
        "5 trials failed: It diverged.",
        f"  See {Path('my sweep/batch_size=2/seed-1/output.log')}",
        "To go on, run the same command with --resume. Finished trials are kept.",
        "Curves: hotloop plot 'my sweep'",
        f"Watch:  hotloop play '{Path('my sweep/batch_size=3/seed-2')}'",
    ]


def test_the_command_to_watch_the_winner_names_the_users_own_code():
    [trial] = plan_of("cartpole-dqn", "env=game:make", "network=nets:small", seeds=1).trials
    ranking = rank([trial], {trial.name: TrialOutcome(0, trial.name, "finished", 1.0, 9, 2.0)})
    assert describe(ranking, [trial], Path("sweep")).endswith(" --env game:make --network nets:small")


def test_the_stored_sweep_still_resumes_to_the_same_result(capsys):
    shutil.copytree(SAMPLES / "sweep-format-1", "sweep")
    stored = json.loads(Path("sweep/result.json").read_text())
    assert call("sweep", "cartpole-dqn", "--out", "sweep", "--resume", "--json", "out.json") == 0
    assert "all finished already" in capsys.readouterr().err
    assert json.loads(Path("out.json").read_text()) == stored and len(stored["ranking"]) == 2


def test_a_sweep_and_a_run_are_not_mistaken_for_each_other():
    shutil.copytree(SAMPLES / "sweep-format-1", "sweep")
    with pytest.raises(UsageError, match="hotloop sweep"):
        call("train", "cartpole-dqn", "--out", "sweep", "--resume")
    with pytest.raises(UsageError, match="holds one run"):
        call("sweep", "cartpole-dqn", "--out", "sweep/gamma=0.9/seed-0", "--resume")
    with pytest.raises(UsageError, match="Name one of its trials"):
        call("eval", "sweep")
    plan = Path("sweep/settings.toml")
    plan.write_text(plan.read_text().replace("format = 1", "format = 3"))
    with pytest.raises(UsageError, match="Upgrade hotloop"):
        call("sweep", "cartpole-dqn", "--out", "sweep", "--resume")
