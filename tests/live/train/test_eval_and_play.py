import json
import os
import sys
from pathlib import Path

import av
import gymnasium
import msgspec
import numpy as np
import pygame
import pytest
import scipy.stats
from PIL import Image, ImageSequence

import hotloop
from hotloop.errors import UsageError
from hotloop.train.experiments.intervals import mean_interval
from hotloop.train.experiments.player import open_player
from hotloop.train.experiments.video import open_video
from hotloop.train.policy.acting import Policy
from hotloop.train.policy.reading import read_policy_file
from training.commands import TINY, call

OWN_MODULE = """
import gymnasium

def make(render_mode=None):
    return gymnasium.make("CartPole-v1")

def network(shape, outputs):
    from torch import nn
    return nn.Linear(shape[0], outputs)
"""


@pytest.fixture(scope="module")
def pole(tmp_path_factory):
    return hotloop.learn(**TINY, out=tmp_path_factory.mktemp("pole")).out


@pytest.fixture
def own_module():
    Path("own_module.py").write_text(OWN_MODULE)
    yield
    sys.modules.pop("own_module", None)


def altered(path, weights=None, **changes):
    header, own_weights = read_policy_file(Path(path))
    policy = Policy(header, own_weights)
    policy.header, policy._weights = msgspec.structs.replace(header, **changes), weights or own_weights
    policy.save("altered.safetensors")
    return "altered.safetensors"


def test_intervals_at_the_extremes():
    assert (mean_interval([3.0]), mean_interval([3.0, 3.0])) == (None, (3, 3))


def test_eval_agrees_with_a_plain_loop(pole, capsys):
    assert call("eval", pole, "--episodes", 12, "--seed", 5, "--json", "out.json") == 0

    env, policy, returns = gymnasium.make("CartPole-v1"), hotloop.load(pole), []
    for seed in range(5, 17):
        (observation, _), is_over = env.reset(seed=seed), False
        returns.append(0)
        while not is_over:
            observation, reward, terminated, truncated, _ = env.step(policy.act(observation))
            returns[-1], is_over = returns[-1] + reward, terminated or truncated
    score = json.loads(Path("out.json").read_text())
    assert (score["format"], score["episodes"], score["returns"]) == (1, 12, returns)
    assert score["eval_return"] == pytest.approx(np.mean(returns))
    assert score["eval_return_interval"] == pytest.approx(scipy.stats.ttest_1samp(returns, 0).confidence_interval())
    assert f"(seed {5 + np.argmin(returns)}), best" in capsys.readouterr().out

    call("eval", pole, "--episodes", 2, "--set", "env_kwargs.max_episode_steps=3", "--json", "out.json")
    assert json.loads(Path("out.json").read_text())["lengths"] == [3, 3]


@pytest.mark.parametrize("command", [["eval"], ["play", "--output", "out.gif"]], ids=["eval", "play"])
@pytest.mark.parametrize(
    ("changes", "option"),
    [
        ({"env": "own_module:make"}, "--env"),
        ({"env": "own_module:CartPole-v1"}, "--env"),
        ({"env": "ale_py:own_module:make"}, "--env"),
        ({"network": "own_module:network"}, "--network"),
    ],
)
def test_a_file_cannot_have_a_module_imported(command, changes, option, pole, own_module):
    with pytest.raises(UsageError, match=f"{option} MODULE:FACTORY"):
        call(*command, altered(pole, **changes))
    assert "own_module" not in sys.modules and not os.path.exists("out.gif")


def test_the_user_can_name_an_environment_and_a_network(pole, own_module, capsys):
    weights = {"weight": np.float32([[0, 0, 0, 0], [0.1, 0.5, 10, 2]]), "bias": np.zeros(2, np.float32)}  # it balances
    path = altered(pole, weights, env="own_module:make", network="own_module:network")
    call("eval", path, "--episodes", 2, "--env", "own_module:make", "--network", "own_module:network")
    assert "500.0, the same in every one" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["eval", "--env", "Acrobot-v1"], r"Discrete\(2\), and Acrobot-v1 takes Discrete\(3\)"),
        (["eval", "--env", "Blackjack-v1"], "observations"),
        (["eval", "--set", "gamma=1"], "--set takes env, env_kwargs, eval_eps"),
        (["eval", "--network", "a:b"], "Leave out --network"),
        (["eval", "--json", "{}/policy.safetensors"], "would overwrite"),
        (["eval", "--json", "{}/result.json"], "would overwrite"),
        (["play", "--output", "out.avi"], "with .mp4 or .gif"),
        (["play", "--output", "kept.gif", "--env", "own_module:make"], "draws no picture"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*render")
def test_bad_input_is_named_and_harms_nothing(arguments, message, pole, own_module):
    Path("kept.gif").write_text("mine")
    with pytest.raises(UsageError, match=message):
        call(*(each.format(pole) for each in arguments), pole)
    assert Path("kept.gif").read_text() == "mine" and set(os.listdir()) <= {"kept.gif", "own_module.py", "__pycache__"}


def frames_of(path):
    """With the seconds that the video lasts. A GIF is read by another library than wrote it."""
    if path.endswith(".gif"):
        with Image.open(path) as image:
            frames = [(np.array(each.convert("RGB")), each.info["duration"]) for each in ImageSequence.Iterator(image)]
        return [frame for frame, _ in frames], sum(duration for _, duration in frames) / 1000
    with av.open(path) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode()], container.duration / av.time_base


@pytest.mark.parametrize(
    ("preset", "env_kwargs", "name", "zoom"),
    [
        ("cartpole-ppo", {"max_episode_steps": 6}, "out.gif", 1),
        ("lunar-dqn", {"max_episode_steps": 6}, "out.mp4", 1),
        ("gridworld-dqn", {"max_steps": 6}, "out.gif", 1),
        ("breakout-dqn", {"max_num_frames_per_episode": 80}, "out.mp4", 3),
    ],
)
def test_each_kind_of_preset_is_filmed_as_its_game_draws_it(preset, env_kwargs, name, zoom):
    small = {"n_steps": 4} if "ppo" in preset else {"buffer_size": 100}
    hotloop.learn(preset, steps=8, env_kwargs=env_kwargs, eval_freq=0, final_eval_episodes=0, out="run", **small)

    assert call("play", "run", "--output", name, "--episodes", 1, "--seed", 3) == 0

    with open_player(Path("run"), {}, None, draws=True) as player:
        drawn = [player.game.render().copy() for _ in player.play(3)]
        rate = player.game.metadata["render_fps"]
    frames, seconds = frames_of(name)
    assert seconds == pytest.approx(len(drawn) / rate + 0.5, abs=0.1)
    for frame, expected in ((frames[0], drawn[0]), (frames[-1], drawn[-1])):
        assert expected.std() > 10
        assert np.abs(frame[::zoom, ::zoom].astype(int) - expected).mean() < 3


@pytest.mark.parametrize("name", ["out.mp4", "out.gif"])
def test_a_video_takes_odd_and_changing_sizes_and_new_colours(name):
    colours = [(250, 0, 0), (0, 250, 0), (0, 0, 250)]
    with open_video(Path(name), 7.5) as video:
        for side, colour in zip((33, 33, 50), colours, strict=True):
            video.show(np.full((side, side + 2, 3), colour, np.uint8))
    frames, _ = frames_of(name)
    assert np.array([frame[9, 9] for frame in frames]) == pytest.approx(np.array(colours), abs=5)


def test_a_gif_holds_each_frame_exactly_as_colours_come_and_go():
    colours = np.random.default_rng(0).integers(256, size=(6, 3), dtype=np.uint8)
    boards = [[[0, top], [0, bottom]] for top, bottom in [(1, 1), (2, 2), (3, 3), (1, 0), (2, 0), (2, 3)]]
    drawn = colours[np.array(boards)].repeat(8, 1).repeat(8, 2)
    with open_video(Path("out.gif"), 10) as video:
        for frame in drawn:
            video.show(frame)
    assert np.abs(np.array(frames_of("out.gif")[0], int) - drawn).max() <= 1


def test_the_window_shows_the_game_until_it_is_closed(pole, monkeypatch, capsys):
    shown, flip = [], pygame.display.flip

    def look_and_close():
        flip()
        shown.append(pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1))
        if len(shown) == 3:
            pygame.event.post(pygame.event.Event(pygame.QUIT))

    monkeypatch.setattr(pygame.display, "flip", look_and_close)
    assert call("play", pole, "--episodes", 1000) == 0
    env = gymnasium.make("CartPole-v1", render_mode="rgb_array")
    env.reset(seed=0)
    assert len(shown) == 3 and np.array_equal(shown[0], env.render())


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_without_a_display_the_way_out_is_a_video(pole, monkeypatch):
    for name in ("SDL_VIDEODRIVER", "DISPLAY", "WAYLAND_DISPLAY", "XDG_RUNTIME_DIR"):
        monkeypatch.delenv(name, raising=False)
    pygame.display.quit()
    with pytest.raises(UsageError, match=r"--output play\.mp4"):
        call("play", pole)
