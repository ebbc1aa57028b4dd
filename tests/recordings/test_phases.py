"""Each pass over call stacks decides the stacks that are its own, and a framework's phases need no list of names."""

import pytest

from hotloop.analysis.phases import stacks
from recordings.built import built, process

SOURCE = """\
def sample():
    return draw(memory)
def learn(batch):
    batch.backward()
def train(each):
    action = choose()
    env.step(action)
    learn(sample())
    torch.save(net.state_dict(), path)
    each()
train(lambda: print(score))
model.fit_agent()
"""
NETWORK = "torch/nn/modules/module.py:Module._call_impl"
LOOP = "12 > rlkit/runner.py:Runner.run"
GATHER, IMPROVE = f"{LOOP} > rlkit/runner.py:gather", f"{LOOP} > rlkit/runner.py:improve"

# stack: (the pass that decides it, its phase)
EXPECTED = {
    "11 > 8 > 4 @backward": ("by_probe", "backward"),
    "11 > 7 @env": ("inside_environment", "env"),
    "11 > 7 > pygame/draw.py:line @env": ("inside_environment", "render"),
    "11 > 9 > torch/nn/modules/module.py:state_dict": ("by_purpose_of_call", "checkpoint"),
    "11 > 10 > 11:<lambda>": ("by_purpose_of_call", "logging"),
    "11 > 6 > tqdm/std.py:update": ("by_library", "logging"),
    "12 > trainer/loop.py:collect=act > trainer/ring.py:put=replay": ("by_declaration", "replay"),
    "11 > 8 > 2": ("in_arguments_of_learner", "replay"),
    "11 > 6": ("by_data_flow", "act"),
    f"{GATHER} > rlkit/pool.py:Pool.step > gymnasium/core.py:step @env": ("inside_environment", "env"),
    f"{GATHER} > rlkit/pool.py:Pool.step > rlkit/pool.py:convert": ("by_call_tree", "env"),
    f"{GATHER} > rlkit/agent.py:think > {NETWORK}": ("by_call_tree", "act"),
    f"{GATHER} > rlkit/agent.py:think": ("by_call_tree", "act"),
    f"{GATHER} > rlkit/data/buffer.py:push": ("by_call_tree", "replay"),
    f"{GATHER} > rlkit/util.py:update_stats": ("by_call_tree", "logging"),
    f"{IMPROVE} > torch/_tensor.py:backward @backward": ("by_probe", "backward"),
    f"{IMPROVE} > rlkit/agent.py:think > {NETWORK}": ("by_call_tree", "forward"),
    f"{IMPROVE} > rlkit/data/buffer.py:pull": ("by_call_tree", "replay"),
    f"{IMPROVE} > torch/distributions/normal.py:log_prob": ("by_call_tree", "forward"),
    f"{IMPROVE} > torch/optim/adam.py:step > closure > rlkit/a.py:loss > {NETWORK}": (
        "by_call_tree",
        "forward",
    ),
    f"{LOOP} > rlkit/hooks.py:dispatch": ("by_call_tree", "other"),
}


@pytest.mark.parametrize("stack", EXPECTED)
def test_a_stack_gets_its_phase_from_the_right_pass(monkeypatch, stack):
    log = process(SOURCE, dict.fromkeys(EXPECTED, 0.1), ticks=1)
    deciders = {}

    def noting(decide):
        def noted(sample):
            deciders[sample.stack] = decide.__name__  # the last one that is asked has answered
            return decide(sample)

        return noted

    monkeypatch.setattr(stacks, "PASSES", tuple(map(noting, stacks.PASSES)))
    frames = log.stack(log.node(stack))
    (part,) = (part for part in built(log).profile.slices if part.stack == frames)
    assert (deciders[frames], part.phase) == EXPECTED[stack]


def test_every_pass_has_a_stack_above():
    assert {name for name, _ in EXPECTED.values()} == {decide.__name__ for decide in stacks.PASSES}


def test_a_frameworks_time_is_listed_by_function_with_the_line_that_builds_its_object():
    source = "checker = Checker()\nmodel.fit_agent(checker)\n"
    loop = "2 > rlkit/runner.py:Runner.run"
    spent = {
        f"{loop} > gymnasium/core.py:step @env": 0.1,
        f"{loop} > torch/_tensor.py:Tensor.backward @backward": 0.2,
        f"{loop} > rlkit/util.py:wrapper > rlkit/checks.py:Checker.inspect > numpy/lib/a.py:isnan": 0.7,
    }
    summary = built(process(source, spent))
    top = summary.profile.functions[0]
    assert (top.package, top.name, top.origin.line) == ("rlkit", "Checker.inspect", 1)
    assert summary.profile.share_of(top.slices) == pytest.approx(0.7)
    assert [(finding.rule.name, finding.line) for finding in summary.findings.major] == [("costly-line", 1)]


def test_a_users_decorator_on_the_step_does_not_make_all_that_it_wraps_acting():
    source = "def timed(function):\n    return function()\nmodel.fit_agent()\n"
    loop = "3 > rlkit/runner.py:Runner.run"
    spent = {
        f"{loop} > rlkit/runner.py:gather > 2 > gymnasium/core.py:step @env": 0.2,
        f"{loop} > rlkit/runner.py:improve > torch/_tensor.py:Tensor.backward @backward": 0.3,
        f"{loop} > rlkit/runner.py:improve > 2 > rlkit/buffers.py:sample": 0.5,
    }
    assert built(process(source, spent)).profile.shares["replay"] == pytest.approx(0.5)
