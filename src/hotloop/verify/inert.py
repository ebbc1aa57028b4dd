"""Recognise the statements and options that change how fast a script runs or what it shows live, and nothing else."""

import ast

from hotloop.source import syntax
from hotloop.source.program import Statement

SPEED_OPTIONS = frozenset(
    {
        "fused", "foreach", "capturable", "validate_args", "render_mode", "verbose", "refresh", "inplace", "copy",
        "set_to_none", "non_blocking", "pin_memory", "memory_format", "device", "jit_compile", "reduce_retracing",
        "input_signature", "progress_bar", "mininterval", "miniters", "flush", "buffering", "shared_memory",
    }
)  # fmt: skip
_DRAWING_AND_WAITING = {
    "render",
    "sleep",
    "tick",
    "pause",
    "waitKey",
    "flush",
    "close",
    "set_description",
    "set_postfix",
}
_SPEED_CALLS = {
    "set_num_threads", "set_num_interop_threads", "setNumThreads", "set_default_device", "set_detect_anomaly",
    "set_default_validate_args", "empty_cache", "synchronize", "clear_session", "set_intra_op_parallelism_threads",
    "set_inter_op_parallelism_threads", "run_functions_eagerly", "disable_interactive_logging",
}  # fmt: skip
_SPEED_PREFIXES = ("pygame.display.", "pygame.draw.", "pygame.time.", "gc.", "cv2.imshow")
_SPEED_SETTINGS = ("render_mode", "render_fps", "benchmark", "_NUM_THREADS")
_OUTPUT_CALLS = {"print", "write", "savefig", "monotonic", "perf_counter", "time"}
_OUTPUT_PREFIXES = ("matplotlib.", "logging.", "pygame.", "atexit.")


def is_inert(statement: Statement) -> bool:
    """Whether a statement only draws, waits or tunes the speed. So does an `if` with nothing else under it."""
    node = statement.node
    if isinstance(node, ast.If):
        return len(statement.body) > 1 and all(map(is_inert, statement.body[1:]))
    if isinstance(node, ast.Assign):
        return all(syntax.last_name(syntax.path_of(target) or "").endswith(_SPEED_SETTINGS) for target in node.targets)
    call = statement.bare_call
    if not call or not statement.block:
        return isinstance(node, ast.Pass)
    name = syntax.called_name(call)
    return name in _DRAWING_AND_WAITING | _SPEED_CALLS or statement.full_name(call).startswith(_SPEED_PREFIXES)


def is_in_speed_option(statement: Statement, node: ast.AST) -> bool:
    """Whether this part of a statement lies within an argument such as `fused=...`."""
    return any(getattr(outer, "arg", "") in SPEED_OPTIONS for outer in statement.parents_of(node))


def only_reports(statement: Statement) -> bool:
    """Whether a statement is inert, or only prints or plots, and so cannot change what is learned."""
    node = statement.node
    if isinstance(node, ast.If):
        return len(statement.body) > 1 and all(map(only_reports, statement.body[1:]))
    if isinstance(node, ast.Expr | ast.Assign) and isinstance(call := node.value, ast.Call):
        name, full_name = syntax.called_name(call), statement.full_name(call)
        if name in _OUTPUT_CALLS | _DRAWING_AND_WAITING or full_name.startswith(_OUTPUT_PREFIXES):
            return True
    return is_inert(statement)
