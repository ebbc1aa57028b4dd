import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hotloop.train.replay import Replay, empty_batch, fill_batch

steps = st.tuples(st.integers(-5, 5), st.sampled_from(["goes on"] * 3 + ["terminated", "truncated", "both"]))


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(st.lists(steps, min_size=1, max_size=30), st.integers(1, 12), st.integers(1, 15), st.floats(0, 1))
def test_batches_match_a_plain_list(history, capacity, n_steps, gamma):
    """Across wrap-around, both kinds of episode end, and the write cursor."""
    replay = Replay(capacity, feature_count=1)
    for time, (reward, ending) in enumerate(history):
        terminated, truncated = ending in ("terminated", "both"), ending in ("truncated", "both")
        replay.add(np.array([time]), time % 3, reward, np.array([time + 0.5]), terminated, truncated)
    stored = min(capacity, len(history))
    batch = empty_batch(stored + 1, feature_count=1)
    draws = np.append((np.arange(stored) + 0.5) / stored, np.nextafter(1, 0))

    fill_batch(batch, replay.transitions, replay.added, draws, n_steps, gamma)

    assert set(batch.observations[:, 0]) == set(range(len(history) - stored, len(history)))
    for observation, next_observation, action, total, discount in zip(*batch, strict=True):
        start = int(observation[0])
        window = history[start : start + n_steps]
        length = next((count for count, (_, ending) in enumerate(window, 1) if ending != "goes on"), len(window))
        assert action == start % 3
        assert next_observation[0] == start + length - 0.5
        assert total == pytest.approx(sum(gamma**k * window[k][0] for k in range(length)), abs=1e-5)
        bootstraps = window[length - 1][1] in ("goes on", "truncated")
        assert discount == pytest.approx(gamma**length if bootstraps else 0, abs=1e-6)


def test_size_estimate_is_the_real_size():
    assert sum(array.nbytes for array in Replay(7, 5).transitions) == 7 * Replay.bytes_per_transition(5)
