"""Put an optimizer's step on the tape as tensor arithmetic.

PyTorch's own steps read the step count and the learning rate into Python, which would freeze them. So the real step
runs unrecorded, and the same formulas are recorded from here, with their writes skipped.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch.optim.optimizer import _global_optimizer_post_hooks, _global_optimizer_pre_hooks

from hotloop.capture.guard.walk import NATIVE_OPTIMIZERS
from hotloop.capture.record.inputs import InputRecorder
from hotloop.capture.record.numbers import MovingNumber
from hotloop.capture.record.operators import OperatorRecorder
from hotloop.capture.refusal import MOVE_IT_OUT, CaptureRefused

Tensors = list[torch.Tensor]
_SHORTEST_TRUSTED_AVERAGE = 5.0  # in steps
_HOOK_ID = -1  # a hook that is registered properly takes the next id, and guards would take that for a new hook


class ParameterGroup:
    """The parameters of one group that have gradients, with their options and state."""

    def __init__(self, optimizer: torch.optim.Optimizer, options: dict[str, Any], rate: torch.Tensor) -> None:
        self.options = options
        self.rate = rate
        self.parameters = [parameter for parameter in options["params"] if parameter.grad is not None]
        self._states = [optimizer.state.get(parameter, {}) for parameter in self.parameters]

    def state(self, name: str) -> Tensors:
        if any(not isinstance(state.get(name), torch.Tensor) for state in self._states):
            raise CaptureRefused("the optimizer is still creating its state")
        return [state[name] for state in self._states]

    def gradients(self, *, with_decay: bool) -> Tensors:
        gradients = [parameter.grad for parameter in self.parameters]
        if self.options["maximize"]:
            gradients = list(torch._foreach_neg(gradients))
        if with_decay and self.options["weight_decay"]:
            gradients = list(torch._foreach_add(gradients, self.parameters, alpha=self.options["weight_decay"]))
        return gradients

    def like_parameters(self, factors: torch.Tensor) -> torch.Tensor:
        return factors.to(self.parameters[0].device, self.parameters[0].dtype)

    def descend(self, directions: Tensors) -> None:
        torch._foreach_sub_(self.parameters, torch._foreach_mul(directions, self.like_parameters(self.rate)))


def _count_step(group: ParameterGroup) -> torch.Tensor:
    """Return the number of this step, for each parameter."""
    torch._foreach_add_(group.state("step"), 1)
    return torch.stack(group.state("step")).double()


def _update_moments(group: ParameterGroup, decouples_decay: bool) -> tuple[Tensors, Tensors]:
    options = group.options
    beta1, beta2 = options["betas"]
    means, squares = group.state("exp_avg"), group.state("exp_avg_sq")
    gradients = group.gradients(with_decay=not decouples_decay)
    if decouples_decay and options["weight_decay"]:
        torch._foreach_mul_(group.parameters, group.like_parameters(1 - group.rate * options["weight_decay"]))
    torch._foreach_lerp_(means, gradients, 1 - beta1)
    torch._foreach_mul_(squares, beta2)
    torch._foreach_addcmul_(squares, gradients, gradients, 1 - beta2)
    return means, squares


def _adam(group: ParameterGroup, *, decouples_decay: bool) -> None:
    options, counts = group.options, _count_step(group)
    beta1, beta2 = options["betas"]
    step_sizes = group.like_parameters(group.rate / (1 - beta1**counts)).unbind()
    corrections = group.like_parameters((1 - beta2**counts).rsqrt()).unbind()
    means, squares = _update_moments(group, decouples_decay)
    if options["amsgrad"]:
        torch._foreach_maximum_(group.state("max_exp_avg_sq"), squares)
        squares = group.state("max_exp_avg_sq")
    denominators = torch._foreach_sqrt(squares)
    torch._foreach_mul_(denominators, corrections)
    torch._foreach_add_(denominators, options["eps"])
    torch._foreach_addcdiv_(group.parameters, torch._foreach_mul(means, step_sizes), denominators, -1)


def _radam(group: ParameterGroup) -> None:
    """Until the variance can be trusted, the step is one of plain momentum (Liu et al., 2020)."""
    options, counts = group.options, _count_step(group)
    beta1, beta2 = options["betas"]
    longest, decayed = 2 / (1 - beta2) - 1, beta2**counts
    length = longest - 2 * counts * decayed / (1 - decayed)
    rectifier = ((length - 4) * (length - 2) * longest / ((longest - 4) * (longest - 2) * length)).sqrt()
    is_adaptive = length > _SHORTEST_TRUSTED_AVERAGE
    factors = torch.where(is_adaptive, rectifier * (1 - decayed).sqrt(), 1.0)
    step_sizes = group.like_parameters(group.rate / (1 - beta1**counts) * factors).unbind()
    adaptive, plain = (group.like_parameters(flags).unbind() for flags in (is_adaptive, ~is_adaptive))

    means, squares = _update_moments(group, options["decoupled_weight_decay"])
    denominators = torch._foreach_sqrt(squares)
    torch._foreach_add_(denominators, options["eps"])
    torch._foreach_mul_(denominators, adaptive)
    torch._foreach_add_(denominators, plain)
    torch._foreach_addcdiv_(group.parameters, torch._foreach_mul(means, step_sizes), denominators, -1)


def _rmsprop(group: ParameterGroup) -> None:
    options, squares = group.options, group.state("square_avg")
    torch._foreach_add_(group.state("step"), 1)
    gradients = group.gradients(with_decay=True)
    torch._foreach_mul_(squares, options["alpha"])
    torch._foreach_addcmul_(squares, gradients, gradients, 1 - options["alpha"])
    if options["centered"]:
        means = group.state("grad_avg")
        torch._foreach_lerp_(means, gradients, 1 - options["alpha"])
        squares = list(torch._foreach_addcmul(squares, means, means, -1))
    denominators = torch._foreach_sqrt(squares)
    torch._foreach_add_(denominators, options["eps"])
    directions = list(torch._foreach_div(gradients, denominators))
    if options["momentum"]:
        velocities = group.state("momentum_buffer")
        torch._foreach_mul_(velocities, options["momentum"])
        torch._foreach_add_(velocities, directions)
        directions = velocities
    group.descend(directions)


def _sgd(group: ParameterGroup) -> None:
    options = group.options
    directions = group.gradients(with_decay=True)
    if options["momentum"]:
        velocities = group.state("momentum_buffer")
        torch._foreach_mul_(velocities, options["momentum"])
        torch._foreach_add_(velocities, directions, alpha=1 - options["dampening"])
        if options["nesterov"]:
            directions = list(torch._foreach_add(directions, velocities, alpha=options["momentum"]))
        else:
            directions = velocities
    group.descend(directions)


def _rate_of(group: dict[str, Any], numbers: Any) -> Any:
    return group["lr"]


@contextmanager
def watching_rates(groups: list[dict[str, Any]], operators: OperatorRecorder, inputs: InputRecorder) -> Iterator[None]:
    """Within this block the learning rates are moving numbers, so that the user's own code may read them."""
    rates = [(group, group["lr"]) for group in groups if isinstance(group["lr"], int | float)]
    for group, rate in rates:
        group["lr"] = inputs.moving_number(rate, partial(_rate_of, group))
    stand_ins = [group["lr"] for group, _ in rates]
    try:
        yield
    finally:
        for (group, rate), stand_in in zip(rates, stand_ins, strict=True):
            if group["lr"] is stand_in:
                group["lr"] = rate
                continue
            operators.refuse("it sets a learning rate", MOVE_IT_OUT)
            if isinstance(group["lr"], MovingNumber):
                group["lr"] = group["lr"].value


def _record_step(optimizer: torch.optim.Optimizer, inputs: InputRecorder) -> None:
    for options in optimizer.param_groups:
        numbers = [*options.values(), *options.get("betas", ())]
        if options.get("differentiable") or any(isinstance(each, torch.Tensor) for each in numbers):
            raise CaptureRefused("the optimizer is differentiable, or has a tensor for a rate", "Use a float.")
        rate = inputs.number_tensor(options["lr"], partial(_rate_of, options))
        group = ParameterGroup(optimizer, options, rate)
        if len({(each.device, each.dtype) for each in group.parameters}) > 1:
            raise CaptureRefused("one parameter group mixes devices or dtypes", "Give each its own group.")
        if not group.parameters:
            continue
        if isinstance(optimizer, torch.optim.SGD):
            _sgd(group)
        elif isinstance(optimizer, torch.optim.RMSprop):
            _rmsprop(group)
        elif isinstance(optimizer, torch.optim.RAdam):
            _radam(group)
        else:
            is_adamw = isinstance(optimizer, torch.optim.AdamW)
            _adam(group, decouples_decay=options.get("decoupled_weight_decay", is_adamw))


@contextmanager
def recording_optimizers(operators: OperatorRecorder, inputs: InputRecorder, stepped: list[Any]) -> Iterator[None]:
    """Within this block, each step of a known optimizer is recorded by its formula, and the optimizer is noted."""

    def before_step(optimizer: torch.optim.Optimizer, args: Any, kwargs: Any) -> None:
        if not torch._C._len_torch_dispatch_stack():  # another thread's optimizer
            return
        inputs.staged.conditions.is_recording = False  # the real step's arithmetic on the rate decides nothing
        if type(optimizer) not in NATIVE_OPTIMIZERS:
            operators.refuse(f"it steps {type(optimizer).__name__}", "Use Adam, AdamW, RAdam, RMSprop or SGD.")
        elif any(map(callable, (*args[1:], *kwargs.values()))):
            operators.refuse("it gives the optimizer a closure", "Call the closure before `step()`.")
        elif operators.refusal is None and not operators.is_paused:
            stepped.append(optimizer)
            operators.skips_writes = True
            with operators.noting_refusals(), torch.no_grad():
                _record_step(optimizer, inputs)
            operators.skips_writes = False
        operators.is_paused = True

    def after_step(optimizer: torch.optim.Optimizer, args: Any, kwargs: Any) -> None:
        if torch._C._len_torch_dispatch_stack():
            operators.is_paused = False
            inputs.staged.conditions.is_recording = True

    _global_optimizer_pre_hooks[_HOOK_ID] = before_step
    _global_optimizer_post_hooks[_HOOK_ID] = after_step
    try:
        yield
    finally:
        del _global_optimizer_pre_hooks[_HOOK_ID], _global_optimizer_post_hooks[_HOOK_ID]
