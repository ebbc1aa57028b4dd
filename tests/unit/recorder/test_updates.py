"""Updates, as PyTorch's optimizers, captured functions and trainers with hooks report them."""

import contextlib
import sys
from collections import Counter

import gymnasium as gym
import pytest
import torch

from hotloop import hooks
from hotloop.recording.events import CLOSURE_FRAME, Captured, Environment, OptimizerBuilt, Tick
from hotloop_recorder.probes.compilations import Compilations, named_arguments


def probe_seconds(probed):
    """Each probe's time since the last call."""
    probed.recorder.tick(whole=False)
    ticks = probed.log.all(Tick)
    new, probed.ticks_read = ticks[getattr(probed, "ticks_read", 0) :], len(ticks)
    return dict(sum((Counter(tick.probes) for tick in new), Counter()))


def test_an_optimizers_closure_is_not_the_optimizer(probed):
    weight, nodes = torch.ones(1, requires_grad=True), []

    class Slow(torch.optim.Optimizer):
        def step(self, closure):
            closure()
            probed.clock.pass_time(0.001)

    def closure():
        probed.clock.pass_time(0.01)
        nodes.append(probed.recorder.stacks.node(sys._getframe()))

    probe_seconds(probed)
    Slow([weight], {}).step(closure=closure)
    assert probe_seconds(probed) == {"optimizer": pytest.approx(0.001)}
    assert probed.log.stack(nodes[0])[-2] == CLOSURE_FRAME and probed.new_updates() == 1


def test_an_optimizers_settings_are_recorded(probed):
    torch.optim.Adam([torch.ones(1)], lr=0.5, betas=(0.8, 0.9), eps=0.01)
    assert (
        probed.log.last(OptimizerBuilt).settings.items() >= {"lr": 0.5, "beta1": 0.8, "beta2": 0.9, "eps": 0.01}.items()
    )


def test_a_replay_counts_the_optimizer_steps_that_it_stands_for(probed):
    probe_seconds(probed)
    replay = hooks.captures.replaying(probe_seconds.__code__, probed.clock.pass_time, ["actor", "critic"], 2)
    replay(0.01)
    assert (probed.new_updates(), probe_seconds(probed)) == (2, {"update": pytest.approx(0.01)})
    assert probed.log.last(Captured).function == "probe_seconds"


def test_the_steady_state_begins_after_a_captured_function_is_built(simulation):
    simulation.train(0.8)
    simulation.recorder.prepared_at = simulation.clock.seconds
    simulation.train(0.8)
    assert simulation.recorder.stage == "settling"
    simulation.train(0.4)
    assert simulation.recorder.stage == "steady"


def test_a_build_names_the_arguments_that_changed(simulation):
    compilations = Compilations(simulation.recorder, "torch")
    for rows, rate in ((2, 0.5), (3, 0.25)):
        arguments = named_arguments(lambda batch, rate, name: 0, (torch.ones(rows), rate), {"name": "same"})
        compilations.add("update", 0.1, arguments)
    assert simulation.log.events[-1].changed == ["batch: float32[2] -> float32[3]", "rate: 0.5 -> 0.25"]


def test_a_trainer_reports_through_its_hooks_and_its_evaluation_is_not_counted(probed):
    @hooks.phase("act")
    def choose():
        hooks.profiler.count_steps(8)

    hooks.profiler.start_training("Made-up", copies=8, actions=2)
    probe_seconds(probed)
    choose()
    hooks.profiler.timed("update", probed.clock.pass_time)(0.01)
    hooks.profiler.add_env_seconds(0.002)
    hooks.profiler.count_updates(3)
    with contextlib.closing(gym.make("CartPole-v1")) as evaluation:
        evaluation.reset()
        evaluation.step(0)
    assert (probed.new_steps(), probed.new_updates()) == (8, 3)
    log = probed.log
    assert log.last(Environment).name == "Made-up" and log.stack(log.last(Environment).node)[-1].phase == "act"


def test_builds_stop_the_steady_clock_until_they_are_too_many_to_be_one_off(probed):
    clock, code = probed.recorder.steady_clock, (lambda: None).__code__
    start, readings = clock.now(), []
    for _ in range(100):
        with hooks.captures.preparing(code):
            probed.clock.pass_time(1)
            readings.append(clock.now() - start)
    assert readings == pytest.approx([0] * 96 + [1, 2, 3, 4])
