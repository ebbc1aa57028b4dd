"""What a library's frame, or a call's name, says about the phase."""

import re

from hotloop.recording.events import Frame
from hotloop.recording.model import Stack
from hotloop.source.program import Statement

# Matched against "path/in/library.py:function".
_FRAMES = {
    "checkpoint": r"torch/serialization|h5py/|keras/.*saving/|numpy/lib/_?npyio.*:save|^pickle\.py:dump|joblib/numpy_pickle"
    r"|safetensors/|tensorflow/.*(checkpoint|saved_model|saver)|stable_baselines3/.*:save",
    "logging": r"^(matplotlib|seaborn|plotly|tqdm|rich|wandb|mlflow|tensorboardX?|logging|IPython)/|torch/utils/tensorboard/"
    r"|^csv\.py|summary_ops|stable_baselines3/common/logger|:_?dump_logs$|:_update_info_buffer$",
    "render": r"^(pygame|pyglet|tkinter|imageio|moviepy)/|^turtle\.py",
    "optimizer": r"torch/optim/|torch/nn/utils/clip_grad|:(zero_grad|load_state_dict|state_dict|[gs]et_weights|polyak_update)$"
    r"|:clip_by_(global_)?norm$",
}
# The steps of a library's own training loop, where the script has no lines to go by. The innermost match decides.
_LOOP_FRAMES = {
    "forward": r"(stable_baselines3|sb3_contrib|sbx)/.*:(train|compute_returns_and_advantage|predict_values)$",
    "replay": r"stable_baselines3/common/buffers\.py:(add|sample|get|reset)$|:_store_transition$",
    "act": r"(stable_baselines3|sb3_contrib|sbx)/.*:(_sample_action|collect_rollouts|evaluate_policy)$",
    "optimizer": r"stable_baselines3/.*:_update_learning_rate$|dqn\.py:_on_step$",
    "logging": r"stable_baselines3/common/callbacks\.py:",
}
_NETWORK_FRAME = re.compile(
    r"torch/nn/modules/module\.py:_call_impl|keras/.*(layer|training|model)\.py:__call__|flax/.*:apply"
)

# Matched against a call's full name. These are written in C, or are the user's own, so no frame gives them away.
_CALLS = {
    "checkpoint": r"^(torch(\.jit)?\.save|(pickle|joblib|dill)\.dump|numpy\.save\w*)$|\.(save|save_weights)$",
    "logging": r"^(print|pprint\.pprint|sys\.std(out|err)\.\w+|json\.dump|(matplotlib|logging|wandb)\..*)$"
    r"|\.(add_scalars?|writerow|set_description|set_postfix|savefig|to_csv)$",
    "render": r"^pygame\.|^cv2\.(imshow|waitKey)$|\.(blit|tick|tick_busy_loop|update_idletasks|render)$",
    "sleep": r"^time\.sleep$",
    "optimizer": r"\.(zero_grad|load_state_dict|set_weights|clip_grad_\w+)$",
}


def _compiled(table: dict[str, str]) -> list[tuple[str, re.Pattern[str]]]:
    return [(phase, re.compile(pattern)) for phase, pattern in table.items()]


_frames, _loop_frames, _calls = _compiled(_FRAMES), _compiled(_LOOP_FRAMES), _compiled(_CALLS)
_known: dict[tuple[int, Frame], str | None] = {}


def _match(table: list[tuple[str, re.Pattern[str]]], frame: Frame) -> str | None:
    key = (id(table), frame)
    if key not in _known:
        name = "" if frame.is_users else f"{frame.file}:{frame.function}"
        _known[key] = next((phase for phase, pattern in table if pattern.search(name)), None)
    return _known[key]


def phase_of_library(stack: Stack) -> str | None:
    return next((phase for frame in stack if (phase := _match(_frames, frame))), None)


def phase_in_library_loop(stack: Stack) -> str | None:
    return next((phase for frame in reversed(stack) if (phase := _match(_loop_frames, frame))), None)


def runs_network(stack: Stack) -> bool:
    return any(not frame.is_users and _NETWORK_FRAME.search(f"{frame.file}:{frame.function}") for frame in stack)


def has_frame(stack: Stack, pattern: str) -> bool:
    return any(not frame.is_users and re.search(pattern, f"{frame.file}:{frame.function}") for frame in stack)


def purpose_of_calls(statement: Statement) -> str | None:
    """A phase, or `sleep`, if the statement calls something that has only one purpose."""
    return next((phase for phase, pattern in _calls if any(map(pattern.search, statement.full_names))), None)
