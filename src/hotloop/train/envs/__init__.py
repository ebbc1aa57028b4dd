"""Environments. Training steps several copies at once, as `Envs`; evaluation plays one Gymnasium-style game."""

from typing import Any

import gymnasium

from hotloop.train.envs import atari, cartpole, grid_world
from hotloop.train.envs.gym import GymnasiumEnvs
from hotloop.train.envs.lanes import Envs
from hotloop.train.envs.making import make_gymnasium_env
from hotloop.train.settings import DqnSettings, Settings

Game = gymnasium.Env[Any, Any]


def open_envs(settings: Settings, threads: int, seed: int) -> Envs:
    if settings.env == grid_world.NAME:
        rules = (settings.joint_actions, settings.team_reward) if isinstance(settings, DqnSettings) else (False, False)
        return grid_world.GridEnvs(grid_world.Board.from_kwargs(settings.env_kwargs), settings.n_envs, *rules, seed)
    if options := atari.find_game(settings.env, settings.env_kwargs):
        return atari.AtariEnvs(options, settings, threads, seed)
    if settings.compiled_env and (step_limit := cartpole.step_limit_of(settings.env, settings.env_kwargs)):
        return cartpole.CartPoleEnvs(settings.n_envs, step_limit, seed)
    return GymnasiumEnvs(settings, seed)


def open_game(env: str, env_kwargs: dict[str, Any], render_mode: str | None = None) -> Game:
    """Its observations are those that `Policy.act` takes, and its reward is the score to report."""
    if env == grid_world.NAME:
        from hotloop.train.envs.grid_game import GridGame

        return GridGame(grid_world.Board.from_kwargs(env_kwargs), render_mode)
    if options := atari.find_game(env, env_kwargs):
        from hotloop.train.envs.atari_game import AtariGame

        return AtariGame(options, render_mode)
    return make_gymnasium_env(env, env_kwargs if render_mode is None else {**env_kwargs, "render_mode": render_mode})
