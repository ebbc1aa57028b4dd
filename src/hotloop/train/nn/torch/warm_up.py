"""Get a captured function's first calls out of the way.

They run plain, and round differently from replays. Once they are undone, a resumed run does the same arithmetic as an
unbroken one.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import torch

from hotloop.capture import CapturedFunction

_MOST_CALLS = 6  # capture replays from the third call on, unless it has to leave the function plain


def warm_up(function: CapturedFunction[..., Any], arguments: Sequence[Any], changing: Iterable[torch.Tensor]) -> None:
    """Call the function until it is replayed for such arguments, and put back the tensors that it changes."""
    saved = [(tensor, tensor.clone()) for tensor in changing]
    replays = function.report().replays
    for _ in range(_MOST_CALLS):
        function(*arguments)
        for tensor, before in saved:
            tensor.copy_(before)
        if function.report().replays > replays:
            return
