"""Keep the pictures between convolutions with their channels last, so that no step has to transpose them."""

from collections import defaultdict

from hotloop.capture.cpu.lowering import lower
from hotloop.capture.cpu.statements import LoweredStep
from hotloop.capture.tape import Assertion, Buffer, Operator, Storage, Tape, View, views_of


def lower_with_channels_last(tape: Tape) -> list[LoweredStep]:
    """Lower a tape. A picture that one of PyTorch's operators touches keeps the layout in which it was recorded."""
    pictures = _private_pictures(tape) if any(map(_is_convolution, tape.steps)) else set()
    while True:
        lowered = lower([_rearranged(step, pictures) for step in tape.steps])
        operators = [step for step in lowered if isinstance(step, Operator)]
        touched = {view.buffer for view in views_of(operators)}
        if pictures.isdisjoint(touched):
            return lowered
        pictures = set() if any(map(_is_convolution, operators)) else pictures - touched


def _is_convolution(step: Operator | Assertion) -> bool:
    return isinstance(step, Operator) and step.name == "convolution"


def _private_pictures(tape: Tape) -> set[Buffer]:
    """Return the temporaries that are only ever seen whole, with the same four axes, and never leave the tape."""
    views: dict[Buffer, set[View]] = defaultdict(set)
    for view in views_of(tape.steps):
        views[view.buffer].add(view)
    alike = [view for view, *others in views.values() if not others and view.buffer.storage is Storage.TEMPORARY]
    whole = [view for view in alike if len(view.shape) == 4 and view.is_contiguous and view.numel == view.buffer.size]
    return {view.buffer for view in whole} - {view.buffer for view in tape.results}


def _rearranged(step: Operator | Assertion, pictures: set[Buffer]) -> Operator | Assertion:
    def rearrange(view: View) -> View:
        if view.buffer not in pictures:
            return view
        _, channels, height, width = view.shape
        return view._replace(strides=(height * width * channels, 1, width * channels, channels))

    return step.with_views(rearrange) if pictures else step
