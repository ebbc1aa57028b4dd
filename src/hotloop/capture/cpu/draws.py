"""Draw random numbers straight into the replay's own memory, so that no tensor has to be made for them."""

import torch

from hotloop.capture.tape import Assertion, Operator

aten = torch.ops.aten
# PyTorch itself makes an empty tensor and fills it in these ways, so the numbers are the same.
_FILLS = {
    "rand": aten.uniform_.default,
    "rand_like": aten.uniform_.default,
    "randn": aten.normal_.default,
    "randn_like": aten.normal_.default,
    "randint": getattr(aten.random_, "from"),
}


def drawn_in_place(step: Operator | Assertion) -> Operator | Assertion:
    """Return the in-place form of a step that makes a tensor of random numbers, and any other step as it is."""
    if not isinstance(step, Operator) or step.name not in _FILLS or step.mutated:
        return step
    [target] = step.writes
    bounds = (0, *step.args[:-1])[-2:] if step.name == "randint" else ()  # the size comes last, and `low` is optional
    return Operator.in_place(_FILLS[step.name], target, *bounds, generator=step.kwargs.get("generator"))
