"""The decorator as a user meets it: arguments, results, methods, copies, errors, warnings and switches."""

import argparse
import copy
import dataclasses
import gc
import inspect
import itertools
import math
import pickle
import threading
import weakref
from typing import NamedTuple

import msgspec
import numpy as np
import pytest
import torch
from torch import distributions, nn

import hotloop
from hotloop import capture, hooks
from hotloop.capture import CaptureWarning, variant, variants
from hotloop.capture.cpu.replayer import CpuReplayer
from hotloop.capture.guard.walk import NATIVE_OPTIMIZERS
from hotloop.rules.speed.dispatch_overhead import CAPTURED_OPTIMIZERS
from unit.capture.harness import Learner, always, assert_replayed, assert_same, batch, run_twins


class Pair(NamedTuple):
    states: torch.Tensor
    weight: float


@dataclasses.dataclass
class Rollout:
    states: object
    extras: dict


class CapturedLearner(Learner):
    update = capture(Learner.update, always=True)

    @capture(always=True)
    @torch.no_grad()
    def act(self, observation):
        return self.net(torch.as_tensor(observation)).argmax().item()


@capture(always=True)
def double(x):
    """Twice as much."""
    return x * 2


def check(function, make_arguments, calls=5):
    def story(decorate):
        decorated = decorate(function)
        return [decorated(*make_arguments()) for _ in range(calls)]

    actual, expected, reports = run_twins(story)
    assert_replayed(reports)
    assert [type(each) for each in actual[0]] == [type(each) for each in expected[0]]
    return actual, expected


def number():
    return torch.rand(()).item()


ARGUMENTS = {
    "named tuple": (lambda pair: pair.states * pair.weight, lambda: [Pair(batch(), number())]),
    "dataclass": (
        lambda rollout: torch.from_numpy(rollout.states) + rollout.extras["bonus"][0],
        lambda: [Rollout(batch().numpy(), {"bonus": [batch()]})],
    ),
    "FloatTensor": (lambda array: torch.FloatTensor(array.reshape(1, -1)) * 2, lambda: [batch().double().numpy()]),
    "tensor of an array": (lambda array: torch.tensor(array, dtype=torch.float32)[None], lambda: [batch().numpy().T]),
    "array as an index": (lambda x, rows: x[rows], lambda: [batch(), np.random.randint(4, size=6)]),
    "slices of one tensor": (lambda x, y: x - y, lambda: list(batch(8).split(4))),
    "float of NumPy's": (lambda x, rate: x * (1 - rate), lambda: [batch(), np.float64(number())]),
}
RESULTS = {
    "nothing": lambda x: None,
    "numbers": lambda x: (x.sum().item(), int(x.argmax()), int(x.max().item()), float(x.mean()), x[0].tolist()),
    "dict": lambda x: {"loss": x.sum().item(), "rows": len(x), "both": [x + 1, x > 0]},
    "array": lambda x: x.tanh().cpu().numpy()[0],
    "flat array": lambda x: x.tanh().cpu().data.numpy().flatten(),
    "named tuple": lambda x: Pair(x * 2, 0.5),
    "values and indices": lambda x: x.max(1),
}


@pytest.mark.parametrize("name", ARGUMENTS)
def test_an_argument_may_change_on_each_call(name):
    assert_same(*check(*ARGUMENTS[name]))


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_is_the_plain_functions(name):
    assert_same(*check(RESULTS[name], lambda: [batch()]))


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_a_float_of_numpys_keeps_its_type(kind):
    actual, expected = check(lambda rate: (torch.tensor(rate), rate * 2), lambda: [kind(number())])
    assert_same(actual, expected)
    assert {type(doubled) for _, doubled in actual[0]} == {type(kind(1) * 2)}


def test_a_float_of_numpys_keeps_its_methods_and_its_type_in_a_list():
    scale = always(lambda x, rate: (x * rate.item(), torch.tensor([rate])))
    for rate in (0.5, 0.5, 0.5, 0.5, 2.0):
        expected = torch.tensor([rate]), torch.tensor([rate], dtype=torch.float64)
        assert_same(scale(torch.ones(1), np.float64(rate)), expected)
    assert_replayed([scale.report()])


def test_containers_of_networks_are_guarded_without_a_false_change():
    nets = nn.ModuleDict({"critics": nn.ModuleList([nn.Linear(3, 1), nn.Linear(3, 1)])})
    assert_same(*check(lambda x: sum(net(x) for net in nets["critics"]).detach(), lambda: [batch()]))


def test_settings_may_lie_in_any_plain_container():
    class Settings(msgspec.Struct, frozen=True):
        gamma: float

    one, other, optimizer = Settings(0.5), argparse.Namespace(tau=2), Learner().optimizer
    groups = lambda x: optimizer.param_groups[0]["params"][1].detach() + x.sum() * one.gamma * other.tau  # noqa: E731

    def arguments():
        optimizer.param_groups[0]["lr"] = number()
        return [batch()]

    assert_same(*check(groups, arguments))


def test_inference_mode_is_compiled_too():
    net = nn.Linear(3, 2)
    act = always(lambda x: net(x).softmax(-1))
    with torch.inference_mode():
        for states in (batch(), batch(), batch(), batch()):
            assert_same(act(states), net(states).softmax(-1))
    assert act.report().variants[0].left_to_pytorch == []


def test_the_package_is_the_decorator_and_keeps_the_functions_face():
    assert hotloop.capture is capture
    assert (double.__name__, double.__doc__, str(inspect.signature(double))) == ("double", "Twice as much.", "(x)")
    assert_same(pickle.loads(pickle.dumps(double))(x=torch.ones(1)), torch.tensor([2.0]))
    with pytest.raises(TypeError, match="needs a function"):
        capture(classmethod(len))


def test_a_flag_gets_a_variant():
    blend = always(lambda x, flag: x * 2 if flag else x * 3)
    for flag in [True, False] * 4:
        assert_same(blend(torch.ones(1), flag), torch.tensor([2.0 if flag else 3.0]))
    assert [(each.arguments, each.replays) for each in blend.report().variants] == [("[1], True", 2), ("[1], False", 2)]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda agent: pickle.loads(pickle.dumps(agent))])
def test_a_copy_of_an_agent_learns_by_itself(duplicate):
    agent, states = CapturedLearner(), batch()
    agent.update_in_place = always(agent.loss)
    for _ in range(4):
        agent.update(states)
    twin, before = duplicate(agent), agent.weights()
    twin_losses = [twin.update(states) for _ in range(4)]
    assert_same(agent.weights(), before, tolerance=0)
    assert_same(twin.update_in_place(states), twin.loss(states))
    assert_same([agent.update(states) for _ in range(4)], twin_losses)
    assert (agent.update.report().replays, twin.update.report().replays) == (6, 2)


def test_an_agent_is_freed_with_its_variants():
    agent = CapturedLearner()
    for _ in range(4):
        agent.update(batch())
        agent.act(np.zeros(3, np.float32))
    assert_replayed([agent.update.report(), agent.act.report()])
    weight = weakref.ref(agent.net[0].weight)
    del agent
    gc.collect()
    assert weight() is None


def test_a_captured_function_may_call_another():
    outer = always(lambda x: double(x) + 1)
    for _ in range(4):
        assert_same(outer(torch.ones(2)), torch.full((2,), 3.0))
    assert_replayed([outer.report()])


def test_threads_may_share_a_function():
    product, wrong = always(lambda x: (x @ x).sum()), []

    def work(value):
        for _ in range(100):
            if product(torch.full((64, 64), value)) != 64**3 * value**2:
                wrong.append(value)

    threads = [threading.Thread(target=work, args=(float(value),)) for value in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert wrong == []


def test_nan_in_a_distribution_raises_before_the_weights_move():
    learner = Learner()

    @always
    def update(states):
        loss = distributions.Normal(learner.net(states), 1).log_prob(torch.zeros(2)).sum()
        learner.optimizer.zero_grad()
        loss.backward()
        learner.optimizer.step()

    for _ in range(4):
        update(batch())
    before = learner.weights(), copy.deepcopy(learner.optimizer.state_dict()["state"])
    with pytest.raises(ValueError, match="Expected parameter loc"):
        update(batch() * math.nan)
    assert_same((learner.weights(), learner.optimizer.state_dict()["state"]), before, tolerance=0)
    assert_replayed([update.report()])


def test_autograd_still_refuses_a_graph_whose_weights_were_stepped():
    learner = CapturedLearner()
    for _ in range(4):
        learner.update(batch())
    loss = learner.net(batch().requires_grad_()).sum()
    learner.update(batch())
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_an_error_in_any_early_call_is_the_plain_functions():
    pick = always(lambda x, index: x[index])
    for _ in range(4):
        with pytest.raises(IndexError):
            pick(batch(), torch.tensor([9]))
        pick(batch(), torch.tensor([0]))
    assert_replayed([pick.report()])


def test_one_warning_names_the_line_and_the_way_out():
    @always
    def update(x):
        doubled = x * 2
        largest = doubled.max().item()
        return doubled / largest

    with pytest.warns(CaptureWarning) as caught:
        for _ in range(12):
            update(batch())
    (warning,) = caught
    assert (warning.filename, warning.lineno) == (__file__, update.__wrapped__.__code__.co_firstlineno + 3)
    assert str(warning.message) == (
        "`update` runs plain, because it reads a tensor's value into Python. "
        "Return the tensor and read it outside, or choose with `torch.where`."
    )
    assert (update.report().replays, update.report().plain_calls) == (0, 12)
    assert f"{__file__}:{warning.lineno}" in str(update.report())


def with_handler(x):
    try:
        return x * 2
    except RuntimeError:
        return None


NET = nn.Linear(3, 1)
ADAGRAD = torch.optim.Adagrad(NET.parameters())
REFUSED = {
    "gradients can still flow": lambda x: NET(x),
    "changes an argument in place": lambda x: x.mul_(2).sum(),
    "returns memory that it did not make": lambda x: NET.weight.detach(),
    "catches errors": with_handler,
    "steps Adagrad": lambda x: ADAGRAD.step(),
    "returns an object of the class `Normal`": lambda x: distributions.Normal(x, 1),
    "reads a tensor's value": lambda x: x.sum().item() + 1,
    "computes with NumPy": lambda x: x * x.numpy()[0, 0],
    "list of tensors": lambda x: x[:, [x.argmin() % 3, x.argmax() % 3]],
    "source cannot be traced": lambda x: torch.FloatTensor([x.sum()]),
    "makes an argument require": lambda x: x.requires_grad_() is None,
    "not tensor work": lambda x: torch.manual_seed(0) and None,
}


@pytest.mark.parametrize("reason", REFUSED)
def test_a_refusal_says_why(reason):
    function = always(REFUSED[reason])
    with pytest.warns(CaptureWarning, match=reason):
        for _ in range(5):
            function(batch())
    assert function.report().replays == 0


@pytest.mark.parametrize("convert", [torch.Tensor.numpy, torch.Tensor.clone])
def test_a_returned_view_of_an_argument_lies_in_that_calls_argument(convert):
    @always
    def act(state):
        state = torch.as_tensor(state)
        return state[1:], state.sum()

    states = [convert(batch()) for _ in range(8)]
    kept = [act(state)[0] for state in states]
    assert act.report().replays >= 4
    for state, view in zip(states, kept, strict=True):
        state += 1
        assert torch.equal(view, torch.as_tensor(state)[1:])


@pytest.mark.parametrize(
    ("reason", "arguments_at"),
    [("different integers", lambda step: (batch(), step)), ("different shapes", lambda step: (batch(step + 1), 1))],
)
def test_calls_that_never_recur_cost_only_a_few_attempts(reason, arguments_at, monkeypatch):
    started = []
    monkeypatch.setattr(variants, "Variant", lambda *args: started.append(1) or variant.Variant(*args))
    scale = always(lambda x, factor: x * factor)
    with pytest.warns(CaptureWarning, match=reason):
        for step in range(300):
            scale(*arguments_at(step))
    assert len(started) <= 20


@pytest.mark.filterwarnings("error")
def test_batches_that_are_sometimes_cut_short_are_all_replayed_without_a_warning():
    total = always(lambda x: x.sum())
    lengths = [length for short in range(1, 20) for length in (20, 20, 20, short)]
    for length in lengths * 30:
        total(batch(length))
    assert len(total.report().variants) == 20


DRAWS = {
    "rand": lambda x: torch.rand(5) < 0.5,
    "rand_like": lambda x: x + torch.rand_like(x.T).T,
    "randn": lambda x: torch.randn(40, dtype=torch.float64),
    "randn_like": lambda x: x + torch.randn_like(x),
    "randint": lambda x: torch.randint(7, (3,)) * torch.randint(-4, 9, (3,)),
}


@pytest.mark.parametrize("name", DRAWS)
def test_random_numbers_are_drawn_in_place_and_are_pytorchs_own(name):
    captured, states, drawn = always(DRAWS[name]), batch(), []
    for function in (DRAWS[name], captured):
        torch.manual_seed(0)
        drawn.append(torch.stack([function(states) for _ in range(6)]))
    assert torch.equal(*drawn)
    assert set(captured.report().variants[0].left_to_pytorch) <= {"uniform_", "normal_", "random_"}


def test_a_setting_that_keeps_changing_is_named_and_is_captured_once_it_rests():
    learner = Learner()
    scale = always(lambda x: x * learner.gamma)
    with pytest.warns(CaptureWarning, match="`learner.gamma` keeps changing"):
        for step in range(70):
            learner.gamma = max(0.5, 1 - step / 80)
            assert_same(scale(torch.ones(1)), torch.tensor([learner.gamma]))
    assert scale.report().replays > 0


def test_a_change_at_call_100_000_is_seen():
    settings = {"scale": 2.0}
    scale, ones = always(lambda x: x * settings["scale"]), torch.ones(1)
    for _ in range(100_000):
        scale(ones)
    settings["scale"] = 3.0
    assert scale(ones).item() == 3
    assert scale.report().replays == 99_998


@pytest.mark.parametrize(("replay_seconds", "replays"), [(0.25, 22), (2.0, 7)])
def test_it_steps_aside_unless_the_replay_is_faster(replay_seconds, replays, monkeypatch, recwarn):
    scale, now = capture(lambda x: x * 2), itertools.count()

    def clock():
        return next(now) * (replay_seconds if scale.report().variants else 1.0)

    monkeypatch.setattr(variant, "perf_counter", clock)
    for _ in range(30):
        assert_same(scale(torch.ones(1)), torch.tensor([2.0]))
    assert (scale.report().replays, scale.report().gain) == (replays, 1 / replay_seconds)
    assert len(recwarn) == (replay_seconds > 1)


def test_a_wrong_back_end_is_caught_by_the_first_check(monkeypatch):
    def run_twice(self, per_call):
        run(self, per_call)
        return run(self, per_call)

    def story(decorate):
        learner = Learner()
        update = decorate(learner.update)
        return [update(batch()) for _ in range(8)], learner.weights(), learner.optimizer.state_dict()["state"]

    run = CpuReplayer.run
    monkeypatch.setattr(CpuReplayer, "run", run_twice)
    actual, expected, (report,) = run_twins(story)
    assert_same(actual, expected, tolerance=0)
    assert (report.replays, report.fallbacks[0].reason[:10]) == (0, "its replay")


def test_the_environment_variable_turns_it_off(monkeypatch):
    monkeypatch.setenv("HOTLOOP_CAPTURE", "0")
    scale = always(lambda x: x * 2)
    for _ in range(4):
        scale(batch())
    assert (
        str(scale.report()) == "<lambda>: 0 replays and 4 plain calls, because HOTLOOP_CAPTURE has turned capture off"
    )


def test_an_untested_version_of_torch_runs_plain(monkeypatch):
    monkeypatch.setattr(torch, "__version__", "3.0.0+cpu")
    with pytest.warns(CaptureWarning, match=r"PyTorch 3\.0\.0\+cpu is not supported"):
        assert always(lambda x: x * 2)(1) == 2


def test_a_profiler_that_arrives_late_hears_of_replays_and_can_ask_for_plain_calls(monkeypatch):
    class Listener(hooks.CaptureListener):
        def replaying(self, code, replay, optimizers, backward_passes):
            return lambda arguments: heard.append((code.co_name, optimizers, backward_passes)) or replay(arguments)

    learner, heard = CapturedLearner(), []
    for _ in range(4):
        learner.update(batch())
    monkeypatch.setattr(hooks, "captures", Listener())
    learner.update(batch())
    hooks.captures.wants_plain_calls = True
    learner.update(batch())
    assert heard == [("update", [learner.optimizer], 1)]


def test_the_profiler_promises_capture_for_just_the_optimizers_that_it_can_step():
    assert set(CAPTURED_OPTIMIZERS) == {optimizer.__name__ for optimizer in NATIVE_OPTIMIZERS}
