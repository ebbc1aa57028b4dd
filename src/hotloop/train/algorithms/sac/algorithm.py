"""Soft actor-critic with a learned temperature (Haarnoja et al., 2018). Its update equals Stable-Baselines3's."""

import math

import torch
from torch import Tensor, nn

from hotloop import hooks
from hotloop.capture import capture
from hotloop.train.algorithms.base import TrainingSetup
from hotloop.train.algorithms.off_policy import OffPolicyAlgorithm, lowest, q_values, squared_error
from hotloop.train.algorithms.sac.settings import SacSettings
from hotloop.train.algorithms.torch_base import LOG_SQRT_TWO_PI, Figures
from hotloop.train.data.transitions import Transitions
from hotloop.train.nn.torch.modules import move_towards

_LOG_STD_MIN, _LOG_STD_MAX = -20.0, 2.0
_SQUASH_EPSILON = 1e-6  # keeps the logarithm finite where tanh has saturated


class Sac(OffPolicyAlgorithm):
    """Plays `train_freq` steps with actions drawn from the actor, and then makes `gradient_steps` updates."""

    def __init__(self, settings: SacSettings, setup: TrainingSetup) -> None:
        super().__init__(settings, setup)
        self.settings = settings
        self.target_entropy = -self.action_size if settings.target_entropy == "auto" else settings.target_entropy
        first_log = nn.Parameter(torch.tensor(math.log(settings.first_learned_ent_coef), dtype=torch.float32))
        temperature = self.saved("log_ent_coef", nn.ParameterList([first_log]))
        self.log_ent_coef: Tensor = temperature[0]
        self.ent_coef_optimizer = self.new_optimizer("ent_coef_optimizer", temperature)

        self.fast_act, self.fast_update = capture(self.act, always=True), capture(self.update, always=True)
        self.warm_up(self.fast_act, self.tensor(self.collector.observations), self.draw_action_noise())
        blank = self.blank_batch(), *self.draw_update_noise()
        self.warm_up(self.fast_update, *blank, True)
        if settings.target_update_interval > 1:
            self.warm_up(self.fast_update, *blank, False)

    def run_round(self, use_helpers: bool) -> None:
        """Collect, and then learn."""
        settings, progress = self.settings, self.progress
        self.follow_learning_rate_schedule()
        for _ in range(settings.train_freq):
            if progress.steps < settings.learning_starts:
                actions = self.random_actions()
            else:
                observations = self.tensor(self.collector.observations)
                actions = self.fast_act(observations, self.draw_action_noise()).cpu().numpy()
            self.replay.add(self.collector.step(actions))
            progress.steps += settings.n_envs

        if progress.steps > settings.learning_starts:
            for gradient_step in range(settings.updates_per_round):
                moves_targets = gradient_step % settings.target_update_interval == 0
                self.figures.append(self.fast_update(self.sample_batch(), *self.draw_update_noise(), moves_targets))
                progress.updates += 1

    @hooks.phase("forward")
    def update(self, batch: Transitions, noise: Tensor, next_noise: Tensor, moves_targets: bool) -> Figures:
        """Take one step for the temperature, one for the critics and one for the actor."""
        settings = self.settings
        actions, log_probabilities = self.sample_actions(batch.observations, noise)

        # The temperature rises while the policy's entropy is below its target, and falls while it is above.
        if isinstance(settings.ent_coef, str):
            ent_coef = self.log_ent_coef.detach().exp()
            ent_coef_loss = -(self.log_ent_coef * (log_probabilities.detach() + self.target_entropy)).mean()
            self.ent_coef_optimizer.descend(ent_coef_loss)
        else:
            ent_coef = torch.full_like(self.log_ent_coef, settings.ent_coef)

        # The critics learn the reward, plus the next state's value with its entropy bonus.
        with torch.no_grad():
            next_actions, next_log_probabilities = self.sample_actions(batch.next_observations, next_noise)
            next_values = lowest(q_values(self.target_critics, batch.next_observations, next_actions))
            soft_next_values = next_values - ent_coef * next_log_probabilities
            td_targets = batch.rewards + (1 - batch.terminated) * settings.gamma * soft_next_values
        critic_loss = 0.5 * squared_error(q_values(self.critics, batch.observations, batch.actions), td_targets)
        self.critic_optimizer.descend(critic_loss)

        # The actor seeks actions that the critics value, and pays for being predictable.
        values = lowest(q_values(self.critics, batch.observations, actions))
        actor_loss = (ent_coef * log_probabilities - values).mean()
        self.actor_optimizer.descend(actor_loss)

        if moves_targets:
            move_towards(self.target_critics, self.critics, settings.tau)
        return {"critic_loss": critic_loss.detach(), "actor_loss": actor_loss.detach(), "ent_coef": ent_coef}

    @hooks.phase("act")
    def act(self, observations: Tensor, noise: Tensor) -> Tensor:
        with torch.no_grad():
            return self.sample_actions(observations, noise)[0]

    def sample_actions(self, observations: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Turn standard normal noise into actions from -1 to 1, and return them with their log-probabilities."""
        means, log_stds = self.actor(observations).chunk(2, dim=1)
        log_stds = log_stds.clamp(_LOG_STD_MIN, _LOG_STD_MAX)
        actions = torch.tanh(means + log_stds.exp() * noise)
        of_the_gaussian = -0.5 * noise.square() - log_stds - LOG_SQRT_TWO_PI
        of_the_squash = torch.log(1 - actions.square() + _SQUASH_EPSILON)
        return actions, (of_the_gaussian - of_the_squash).sum(1)

    def draw_action_noise(self) -> Tensor:
        return self.normal(self.settings.n_envs, self.action_size)

    def draw_update_noise(self) -> tuple[Tensor, Tensor]:
        shape = self.settings.batch_size, self.action_size
        return self.normal(*shape), self.normal(*shape)
