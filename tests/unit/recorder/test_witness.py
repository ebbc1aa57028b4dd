"""What the witness reads from a step."""

import numpy as np
import pytest
import torch

from hotloop_recorder.frameworks import array_of, copy_of
from hotloop_recorder.witness.transitions import TransitionFollower, TransitionWriter


@pytest.mark.parametrize(
    "make",
    [
        np.array,
        lambda values: torch.tensor(values, requires_grad=True),
        lambda values: torch.tensor(values, dtype=torch.bfloat16),
        lambda values: torch.tensor(values).to_sparse(),
    ],
)
def test_an_action_is_compared_by_its_numbers_whatever_holds_them(tmp_path, make):
    path = str(tmp_path / "transitions")
    writer = TransitionWriter(path)
    for _ in range(2):
        writer.add((make([0.5, 2.0]),), None, {})
    writer.close()
    follower = TransitionFollower(path)
    assert follower.compare(([0.5, 2.0],), None, {}) is None
    assert follower.compare((make([0.5, 3.0]),), None, {}) == ("action", "3 against 2 in item 1")
    follower._file.close()


def test_only_a_copy_keeps_its_values_when_the_tensor_changes():
    tensor = torch.zeros(2)
    shared, copy = array_of(tensor), copy_of(tensor)
    tensor += 1
    assert (shared.tolist(), copy.tolist()) == ([1, 1], [0, 0])
