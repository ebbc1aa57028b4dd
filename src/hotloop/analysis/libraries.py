"""What a library's frame, or a call's name, says about the phase."""

import functools
import re

from hotloop.recording.events import Frame
from hotloop.recording.model import Stack
from hotloop.source.program import Statement

_BASELINES = r"^(stable_baselines3|sb3_contrib|sbx)/.*"
_TRAINERS = r"(^|/)hotloop/train/"

# Matched against "path/in/library.py:function". The outermost match decides.
_FRAMES = {
    "checkpoint": [
        r"^(torch/serialization|h5py/|safetensors/|joblib/numpy_pickle|pickle\.py:dump)",
        r"keras/.*saving/|^tensorflow/.*(checkpoint|saved_model|saver)|^numpy/lib/_?npyio.*:save",
        _BASELINES + ":save",
        _TRAINERS + r"loop\.py:_save$",
    ],
    "logging": [
        r"^(matplotlib|seaborn|plotly|tqdm|rich|wandb|mlflow|tensorboardX?|logging|IPython)/",
        r"^torch/utils/tensorboard/|^csv\.py|summary_ops",
        _BASELINES + r"(/logger\.py|:_?dump_logs$|:_update_info_buffer$)",
        _TRAINERS + r"loop\.py:(_log|_log_training|_report)$",
    ],
    "render": [r"^(pygame|pyglet|tkinter|imageio|moviepy)/|^turtle\.py"],
    "optimizer": [
        r"^torch/optim/|^torch/nn/utils/clip_grad|:clip_by_(global_)?norm$",
        r":(zero_grad|load_state_dict|state_dict|[gs]et_weights|polyak_update)$",
    ],
}
# The parts of a library's own training loop, where the script has no lines to go by. The innermost match decides.
_LOOP_FRAMES = {
    "forward": [
        _BASELINES + ":(train|compute_returns_and_advantage|predict_values)$",
        _TRAINERS + r"learners/torch/(dqn|policy_gradient)\.py:|" + _TRAINERS + r"rollout\.py:",
    ],
    "replay": [
        _BASELINES + r"(buffers\.py:(add|sample|get|reset)|:_store_transition)$",
        _TRAINERS + r"collector\.py:_store_outcome$",
    ],
    "preprocess": [_BASELINES + ":(obs_to_tensor|obs_as_tensor)$"],
    "other": [_BASELINES + r"off_policy_algorithm\.py:collect_rollouts$"],
    "act": [
        _BASELINES + ":(_sample_action|predict|collect_rollouts|evaluate_policy)$",
        _TRAINERS + r"(collector\.py:(_act|collect)$|evaluation\.py:)",
    ],
    "optimizer": [_BASELINES + r"(:_update_learning_rate|dqn\.py:_on_step)$", _TRAINERS + r".*:update_target$"],
    "logging": [_BASELINES + r"/callbacks\.py:"],
}
_NETWORK = r"^torch/nn/modules/module\.py:_call_impl|keras/.*(layer|training|model)\.py:__call__|^flax/.*:apply"

# Matched against a call's full name. These are written in C, or are the user's own, so no frame gives them away.
_CALLS = {
    "checkpoint": [r"^(torch(\.jit)?\.save|(pickle|joblib|dill)\.dump|numpy\.save\w*)$", r"\.(save|save_weights)$"],
    "logging": [
        r"^(print|pprint\.pprint|sys\.std(out|err)\.\w+|json\.dump|(matplotlib|pylab|logging|wandb)\..*)$",
        r"\.(add_scalars?|writerow|set_description|set_postfix|savefig|to_csv)$",
    ],
    "render": [r"^pygame\.(?!surfarray)|^cv2\.(imshow|waitKey)$|\.(blit|tick|tick_busy_loop|update_idletasks|render)$"],
    "sleep": [r"^time\.sleep$"],
    "optimizer": [r"\.(zero_grad|load_state_dict|set_weights|clip_grad_\w+)$"],
}


def phase_of_library(stack: Stack) -> str | None:
    return next(filter(None, map(_phase_of_frame, stack)), None)


def phase_in_library_loop(stack: Stack) -> str | None:
    if has_frame(stack, _BASELINES + ":set_training_mode$") and not has_frame(stack, _BASELINES + ":predict$"):
        return "other"
    if has_frame(stack, _BASELINES + ":train$") and has_frame(stack, r"^numpy/.*:mean$"):
        return "logging"  # the mean of the losses, for the logger
    return next(filter(None, map(_loop_phase_of_frame, reversed(stack))), None)


def runs_network(stack: Stack) -> bool:
    return has_frame(stack, _NETWORK)


def runs_own_trainer(stack: Stack) -> bool:
    return has_frame(stack, _TRAINERS)


def has_frame(stack: Stack, pattern: str) -> bool:
    return any(_matches(frame, pattern) for frame in stack)


def purpose_of_calls(statement: Statement) -> str | None:
    """A phase, or `sleep`, if the statement calls something that has only one purpose."""
    return _purpose_of(frozenset(statement.full_names))


@functools.cache
def _matches(frame: Frame, pattern: str) -> bool:
    return not frame.is_users and re.search(pattern, f"{frame.file}:{frame.function}") is not None


@functools.cache
def _phase_of_frame(frame: Frame) -> str | None:
    return next((phase for phase, patterns in _FRAMES.items() if _matches(frame, "|".join(patterns))), None)


@functools.cache
def _loop_phase_of_frame(frame: Frame) -> str | None:
    return next((phase for phase, patterns in _LOOP_FRAMES.items() if _matches(frame, "|".join(patterns))), None)


@functools.cache
def _purpose_of(names: frozenset[str]) -> str | None:
    matching = (phase for phase, patterns in _CALLS.items() for name in names if re.search("|".join(patterns), name))
    return next(matching, None)
