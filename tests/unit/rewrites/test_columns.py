"""A replay of tuples becomes columns, and gives the same batches, also after it has wrapped round."""

import pytest
import torch

from unit.rewrites.harness import Script

REPLAY = """
    import random
    from collections import deque, namedtuple

    import numpy as np
    import torch

    Row = namedtuple("Row", "state action reward after done")

    class Replay:
        def __init__(self):
            self.rows = deque(maxlen=30)

        def push(self, *fields):
            self.rows.append(Row(*fields))

        def batch(self, size):
            {batch}

    replay, batches = Replay(), []
    for step in range(70):
        state = {state}
        replay.push(state, step % 3, 1 if step < 9 else step / 7, {after}, step % 5 == 0)
        if len(replay.rows) >= 20:
            batches.append(replay.batch(16))
"""
ARRAY, ROW_ARRAY, TENSOR = "np.float32(np.random.rand(4))", "np.random.rand(1, 4)", "torch.rand(1, 4)"
SAMPLE = "batch = random.sample(self.rows, size)  # here"


def script_of(lines, state=ARRAY, after="-state"):
    text = REPLAY.format(batch="\n            ".join(lines), state=state, after=after)
    return Script("replay-of-tuples", text, node="self.rows")


FORMS = {
    "mapped": ([SAMPLE, "return list(map(np.stack, zip(*batch)))"], ARRAY, [0, 1, 2, 3, 4]),
    "in one line": (
        ["return [torch.from_numpy(np.array(c)) for c in zip(*random.sample(self.rows, size))]  # here"],
        ARRAY,
        [0, 1, 2, 3, 4],
    ),
    "unpacked": (
        [
            SAMPLE,
            "s, a, r, s2, d = zip(*batch)",
            "numbers = torch.LongTensor(a), torch.tensor(r), torch.FloatTensor(d)",
            "return torch.FloatTensor(np.array(s)), np.stack(s2), *numbers, len(batch)",
        ],
        ARRAY,
        [0, 1, 3, 4],
    ),
    "a field at a time": (
        [
            SAMPLE,
            "states = np.vstack([e.state for e in batch if e is not None])",
            "return states, np.vstack([e[2] for e in batch]), np.array([d for s, a, r, s2, d in batch])",
        ],
        ARRAY,
        [0, 2, 4],
    ),
    "rows with a leading one": (
        [SAMPLE, "s, a, r, s2, d = zip(*batch)", "return np.concatenate(s), np.vstack(s2), list(a)"],
        ROW_ARRAY,
        [0, 3],
    ),
    "tensors": (
        [SAMPLE, "batch = Row(*zip(*batch))", "return torch.cat(batch.state), torch.stack(batch.after, dim=0)"],
        TENSOR,
        [0, 3],
    ),
    "by index": (
        [
            "picks = np.random.choice(len(self.rows), size, replace=False)",
            "s, a, r, s2, d = zip(*[self.rows[i] for i in picks])  # here",
            "return np.array(s), np.array(r, dtype=np.float32), np.array(d)",
        ],
        ARRAY,
        [0, 2, 4],
    ),
    "a loop of appends": (
        [
            SAMPLE,
            "states, actions, masks = [], [], []",
            "for row in batch:",
            "    s, a, r, s2, done = row",
            "    states.append(s)",
            "    actions.append([a])",
            "    mask = 0.0 if done else 1.0",
            "    masks.append([mask])",
            "return torch.tensor(np.array(states), dtype=torch.float), torch.tensor(actions), torch.tensor(masks)",
        ],
        ARRAY,
        [0],
    ),
}


def assert_same_batches(script, after):
    assert len(after["batches"]) == len(script.before["batches"]) == 51
    torch.testing.assert_close(after["batches"], script.before["batches"], rtol=0, atol=0)


@pytest.mark.parametrize(("lines", "state", "stacked"), FORMS.values(), ids=FORMS)
def test_the_same_batches_are_drawn(lines, state, stacked):
    script = script_of(lines, state)
    fixed = script.fixed()
    after = fixed.run()
    assert fixed.safety == "safe" and after["replay"].rows.stacked == stacked
    assert_same_batches(script, after)


def test_a_field_that_may_be_none_stays_a_tuple():
    lines = [
        SAMPLE,
        "batch = Row(*zip(*batch))",
        "return torch.cat(batch.state), torch.cat([s for s in batch.after if s is not None])",
    ]
    script = script_of(lines, TENSOR, after="None if step % 5 == 4 else -state")
    assert_same_batches(script, script.fixed().run())


def test_a_state_of_another_size_is_still_an_error():
    fixed = script_of([SAMPLE, "return list(map(np.array, zip(*batch)))"]).fixed()
    with pytest.raises(ValueError, match="reshape"):
        fixed.run("-state", "-state if step < 40 else np.zeros(1)")


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        (["return [2 * row.reward for row in batch]"], "more than pick one field"),
        (["return batch[0]"], "list of rows"),
        (["return np.array([row.state for row in batch]), self.rows[-1]"], "than its columns offer"),
        (["s = [row.state for row in batch]", "s.reverse()", "return np.array(s)"], "may need a list"),
        (["return [list(column) for column in zip(*batch)]"], "simply stacked"),
    ],
)
def test_other_uses_are_declined(lines, reason):
    assert reason in script_of([SAMPLE, *lines]).refusal()


def test_a_very_large_replay_is_declined():
    text = script_of([SAMPLE, "return list(map(np.array, zip(*batch)))"]).text.replace("maxlen=30", "maxlen=99_000_000")
    assert "far more memory" in Script("replay-of-tuples", text, node="self.rows").refusal()


def test_a_list_keeps_its_rows_and_loses_np_stack():
    text = script_of([SAMPLE, "return list(map(np.stack, zip(*batch)))"]).text.replace("deque(maxlen=30)", "[]")
    script = Script("replay-of-tuples", text, node="self.rows")
    fixed = script.fixed()
    assert fixed.safety == "safe" and "np.stack" not in fixed.text
    assert_same_batches(script, fixed.run())


def test_a_librarys_method_of_the_same_name_is_not_taken_for_the_replays():
    script = script_of([SAMPLE, "return list(map(np.stack, zip(*batch)))"])
    text = script.text.replace("return list(map(np.stack, zip(*batch)))", "return batch")
    text = text.replace("append(replay.batch(16))", "append(list(map(np.stack, zip(*replay.batch(16)))))")
    text += "\ndef unused(loader):\n    return [loader.batch()]\n"
    assert Script("replay-of-tuples", text, node="self.rows").fixed().safety == "safe"


def test_a_list_that_is_used_as_an_index_does_not_become_a_tuple():
    lines = [SAMPLE, "return np.array([row.state for row in batch]), np.arange(3.0)[[row.action for row in batch]]"]
    assert script_of(lines).refusal().endswith("this may need a list, where it would get a tuple")
