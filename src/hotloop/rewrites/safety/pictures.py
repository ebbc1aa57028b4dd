"""Does anything need a picture that would no longer be drawn: a film, a screenshot, or the game itself?"""

import ast
import re
from collections.abc import Iterator

from hotloop.rewrites.rewrite import Doubt
from hotloop.source import effects, names, origins
from hotloop.source.program import Place, Program, Statement

_DRAWING_PACKAGES = ("pygame", "pyglet", "matplotlib", "pylab", "tkinter", "turtle", "gym.envs", "IPython")
_READS_PIXELS = re.compile(
    r"^pygame\.(surfarray\.(array|pixels)|image\.(save|tostring|tobytes)|PixelArray|mask\.)"
    r"|\.(get_at|get_view|get_buffer|grab_frame|snap|buffer_rgba|tostring_rgb|tostring_argb|add_figure|postscript)$"
    r"|\.(PdfPages|RenderCollection|ArtistAnimation)$|^wandb\.Image$"
)


def doubts_about_skipping(program: Program, drawing: list[Statement]) -> Iterator[Doubt]:
    """Find what these statements do, or make possible, besides showing a picture."""
    reached = set(origins.reached_from(program, drawing))
    for effect in effects.effects_of(program, drawing):
        if effect.kind == "file":
            yield Doubt(effect.statement, "writes what is drawn to a file")
        elif effect.kind == "random":
            yield Doubt(effect.statement, "draws random numbers, so the training's later ones would change")
        elif effect.kind == "state" and _is_read_elsewhere(program, Place(effect.statement, effect.node), reached):
            yield Doubt(effect.statement, "changes something that the rest of the script reads")
    for statement in pixel_readers(program):
        if statement not in reached:
            yield Doubt(statement, "needs the pictures that are drawn")


def pixel_readers(program: Program) -> Iterator[Statement]:
    """Yield the statements that read a picture back, or collect pictures for a film."""
    for statement in program.statements:
        collects = any(isinstance(part, ast.Constant) and part.value == "rgb_array_list" for part in statement.parts)
        if collects or any(map(_READS_PIXELS.search, statement.full_names)):
            yield statement


def prints(program: Program, drawing: list[Statement]) -> bool:
    """Return whether the picture is made of printed text, which a log would keep."""
    return any(effect.kind == "print" for effect in effects.effects_of(program, drawing))


def _is_read_elsewhere(program: Program, changed: Place, reached: set[Statement]) -> bool:
    if is_canvas(program, changed):
        return False
    statement, node = changed
    if isinstance(node, ast.Name) and node.id in statement.scope.parameters and not names.is_written(changed):
        return True
    return any(read.statement not in reached for read in names.reads_of(program, changed))


def is_canvas(program: Program, changed: Place) -> bool:
    """Return whether it is a window, a surface or a figure, whose content only `pixel_readers` can see."""
    statement, node = changed
    parent = statement.parent_of(node)
    is_filled = isinstance(parent, ast.Attribute) and parent.attr == "fill" and "pygame" in statement.imports.values()
    is_setting = statement.imported_name(node).startswith(_DRAWING_PACKAGES)  # as `plt.rcParams` is
    return (
        is_filled
        or is_setting
        or any(
            isinstance(made, ast.Call)
            and maker.imported_name(made.func).startswith(_DRAWING_PACKAGES)
            and not _READS_PIXELS.search(maker.imported_name(made.func))
            for maker, made in origins.origins_of(program, changed)
        )
    )
